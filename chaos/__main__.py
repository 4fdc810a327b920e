import shutil
import tempfile
from dataclasses import replace
from pathlib import Path
from typing import Any

import click

from chaos.config import FAILOVER, FULL, SHORT
from chaos.runner import run_chaos
from chaos.sabotage import SABOTAGE


@click.command()
@click.option("--short", is_flag=True, help="Inject each fault once, under a light load.")
@click.option("--failover", is_flag=True, help="Kill the primaries of a Patroni and a Sentinel cluster.")
@click.option("--seed", type=int, help="Determines the events and the faults.  [default: 1]")
@click.option(
    "--events", "min_event_count", type=click.IntRange(1), help="Publish at least this many events."
)
@click.option("--faults", "fault_count", type=click.IntRange(0), help="Inject this many faults.")
@click.option(
    "--recovery-seconds",
    type=click.FloatRange(0, min_open=True),
    help="The time limit for delivery to recover after a fault.  [default: 10]",
)
@click.option(
    "--sabotage",
    type=click.Choice(list(SABOTAGE)),
    multiple=True,
    help="Introduce a defect, to verify that a check detects it.",
)
def main(short: bool, failover: bool, **options: Any) -> None:
    """Run a workload on a private Tidings while injecting faults, then verify the delivery guarantees."""
    overrides = {name: value for name, value in options.items() if value is not None}
    directory = Path(tempfile.mkdtemp(prefix="tidings-chaos-"))
    has_passed = False
    try:
        has_passed = run_chaos(
            replace(FAILOVER if failover else SHORT if short else FULL, **overrides), directory
        )
    finally:
        if has_passed:
            shutil.rmtree(directory)
        else:
            print(f"\nThe logs and the database are in {directory}")
    raise SystemExit(0 if has_passed else 1)


if __name__ == "__main__":
    main(prog_name="python -m chaos")
