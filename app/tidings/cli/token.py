import re
from datetime import timedelta
from pathlib import Path

import click

from tidings.auth import MAX_GRANTED_TENANTS, mint_token
from tidings.cli.installation import data_dir_option, find_settings
from tidings.domain import KINDS, Recipient
from tidings.validation import validate_id

SECONDS_PER_UNIT = {"": 1, "s": 1, "m": 60, "h": 3600, "d": 86_400}


def _parse_ttl(text: str) -> timedelta:
    if not (match := re.fullmatch(r"([1-9][0-9]{0,8})(s?)|([1-9][0-9]{0,4})([mhd])", text.lower())):
        raise ValueError("must be a number of seconds, or a duration such as 15m, 12h or 7d")
    return timedelta(seconds=int(match[1] or match[3]) * SECONDS_PER_UNIT[match[4] or ""])


@click.command()
@click.option("--kind", required=True, type=click.Choice(KINDS, case_sensitive=False))
@click.option("--id", "recipient_id", required=True, type=validate_id, metavar="ID")
@click.option(
    "--tenant",
    "tenants",
    multiple=True,
    type=validate_id,
    metavar="ID",
    help="A tenant to grant; may be repeated.",
)
@click.option(
    "--ttl",
    default="1h",
    show_default=True,
    type=_parse_ttl,
    metavar="DURATION",
    help="Seconds, or 15m, 12h, 7d.",
)
@data_dir_option
def token_command(
    kind: str, recipient_id: str, tenants: tuple[str, ...], ttl: timedelta, data_dir: Path | None
) -> None:
    """Print a token that authorizes access to one recipient's inbox."""
    if len(tenants) > MAX_GRANTED_TENANTS:
        raise click.BadParameter(
            f"may be repeated at most {MAX_GRANTED_TENANTS} times", param_hint="--tenant"
        )
    click.echo(mint_token(find_settings(data_dir, "jwt_secret"), Recipient(kind, recipient_id), ttl, tenants))
