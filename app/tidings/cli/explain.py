from pathlib import Path

import click

from tidings.catalog.model import Catalog
from tidings.cli.database import open_installation
from tidings.cli.installation import data_dir_option
from tidings.cli.terminal import escape_unprintable
from tidings.db.database import Database
from tidings.domain import KINDS, Recipient
from tidings.ops.explain.explanation import Explanation, build_explanation, format_address, parse_recipient
from tidings.ops.explain.queries import format_timestamp
from tidings.ops.search import find_event_ids, find_recipients


def parse_recipient_option(text: str) -> Recipient:
    kind, colon, recipient_id = text.partition(":")
    if not colon:
        raise ValueError("must be KIND:ID, such as user:7")
    return parse_recipient(kind, recipient_id)


@click.command()
@click.argument("subject", metavar="[EVENT_ID | [KIND:]ID]", required=False)
@click.option("--event-id", "--event", metavar="ID", help="The event to explain.")
@click.option(
    "--to", "--recipient", type=parse_recipient_option, metavar="KIND:ID", help="The recipient to explain."
)
@click.option("--kind", type=click.Choice(KINDS, case_sensitive=False), help="With --id, the same as --to.")
@click.option("--id", "recipient_id", metavar="ID")
@click.option("--page", type=click.IntRange(1, 10_000), default=1, help="Each page has 50 outcomes.")
@data_dir_option
def explain_command(
    subject: str | None,
    event_id: str | None,
    to: Recipient | None,
    kind: str | None,
    recipient_id: str | None,
    page: int,
    data_dir: Path | None,
) -> None:
    """Report why an event was or was not delivered. Provide an event id, a recipient, or both."""
    if kind or recipient_id:
        if to or not (kind and recipient_id):
            raise click.UsageError("specify the recipient with --to, or with both --kind and --id")
        to = click.types.convert_type(parse_recipient_option)(f"{kind}:{recipient_id}")
    if subject and event_id:
        raise click.UsageError("provide one event id; specify a recipient with --to")
    if not (subject or event_id or to):
        raise click.UsageError("provide an event id, a recipient such as user:7, or both")
    with open_installation(data_dir) as (db, catalog):
        if subject:
            event_id, to = _resolve_subject(db, catalog, subject, to)
        explanation = build_explanation(db, catalog, event_id, to, page)
    _print_explanation(explanation)
    if explanation.has_more:
        click.echo(f"\nFor more outcomes, add --page {page + 1}.")


def _resolve_subject(
    db: Database, catalog: Catalog, subject: str, to: Recipient | None
) -> tuple[str | None, Recipient | None]:
    """An event id may have the form KIND:ID, so an event takes precedence over a recipient."""
    with db.connect() as conn:
        event_ids, recipients = find_event_ids(conn, subject), find_recipients(conn, catalog, subject)
    if event_ids or to or not recipients:
        return next(iter(event_ids), subject), to
    if len(recipients) > 1 and ":" not in subject:
        raise click.UsageError(f"specify the kind: {' or '.join(map(format_address, recipients))}")
    return None, recipients[0]


def _print_explanation(explanation: Explanation) -> None:
    _print_line(explanation.subject, bold=True)
    for sentence in (*explanation.summary, *explanation.preferences):
        _print_line(f"  {sentence}")
    for report in explanation.reports:
        click.echo()
        _print_line(f"{report.outcome}: {report.event_id} to {format_address(report.recipient)}", bold=True)
        _print_line(f"  {format_timestamp(report.created_at)}  {report.type or ''}".rstrip())
        _print_line(f"  {report.description}")


def _print_line(text: str, bold: bool = False) -> None:
    click.secho(escape_unprintable(text), bold=bold)
