import logging
from pathlib import Path

import click

from tidings.cli.installation import data_dir_option, find_full_environment
from tidings.ops.doctor.checks import CheckStatus
from tidings.ops.doctor.runner import run_checks

_COLORS = {CheckStatus.OK: "green", CheckStatus.WARN: "yellow", CheckStatus.FAIL: "red"}


@click.command()
@data_dir_option
def doctor_command(data_dir: Path | None) -> None:
    """Check the database, Redis, the processes, the secrets and the catalog, and suggest fixes.

    The exit status is 1 if a check fails. A warning does not change it.
    """
    logging.disable()  # log records would duplicate the results
    failure_count = 0
    for name, result in run_checks(find_full_environment(data_dir)):
        label = click.style(f"{result.status:<4}", fg=_COLORS.get(result.status))
        click.echo(f"{label}  {name:<10}  {result.message}")
        if result.remediation:
            click.echo(f"{'':18}{result.remediation}")
        failure_count += result.status == CheckStatus.FAIL
    if failure_count:
        raise click.ClickException(f"{failure_count} {'check' if failure_count == 1 else 'checks'} failed")
