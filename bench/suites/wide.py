"""Every route, command and job of Tidings, timed on a small and a large input."""

from contextlib import nullcontext
from itertools import groupby
from typing import Any

from bench.checks import MEASUREMENT_ERRORS
from bench.config import Options, select_names
from bench.endpoints import (
    changes,
    channels,
    clients,
    commands,
    content,
    delivery,
    directory,
    events,
    jobs,
    pages,
    personal_data,
    reads,
    server_api,
    sockets,
    tenants,
)
from bench.endpoints.case import Case
from bench.environment import Environment
from bench.report import Figure, Table
from bench.sampling import collect_samples
from bench.systems.tidings import Tidings

# The keys are values of `--rows`.
GROUPS = {
    "reads": reads.CASES,
    "changes": changes.CASES,
    "content": content.CASES,
    "pages": pages.CASES,
    "events": events.CASES,
    "delivery": delivery.CASES,
    "directory": directory.CASES,
    "server": server_api.CASES,
    "people": personal_data.CASES,
    "tenants": tenants.CASES,
    "sockets": sockets.CASES,
    "jobs": jobs.CASES,
    "channels": channels.CASES,
    "clients": clients.CASES,
    "commands": commands.CASES,
}


def select_cases(rows: tuple[str, ...]) -> list[Case]:
    all_cases = [(group, case) for group, cases in GROUPS.items() for case in cases]
    names = select_names(rows, [*GROUPS, *(case.name for _, case in all_cases)])
    return [case for group, case in all_cases if case.name in rows or (group in names and not case.is_opt_in)]


async def _measure_batch(system: Tidings, cases: list[Case], options: Options, table: Table) -> None:
    """`cases` share their setup and input sizes."""
    setup, input_sizes = cases[0].setup, cases[0].get_input_sizes(options.sizes)
    sizes_text = " and ".join(f"{size:,}" for size in input_sizes if size)
    lines: list[dict[str, Any]] = [
        {"case": case.name, "work": case.description, "n": sizes_text} for case in cases
    ]
    for column, size in zip(("small", "large"), input_sizes, strict=False):
        try:
            async with setup(system, size) if setup else nullcontext():
                for case, line in zip(cases, lines, strict=True):
                    line[column] = await _measure_case(system, case, size, options, table)
        except MEASUREMENT_ERRORS as error:
            lines[0][column] = table.record_failure(f"the setup of {cases[0].name}", error)
    for line in lines:
        if isinstance(small := line.get("small"), Figure) and isinstance(large := line.get("large"), Figure):
            line["large ÷ small"] = f"{large.median / small.median:,.1f}"
        table.add_line(line)


async def _measure_case(
    system: Tidings, case: Case, size: int, options: Options, table: Table
) -> Figure | str:
    try:
        [[durations]] = await collect_samples(
            [case.iter_samples(system, size)], 1 if case.once else options.repeats
        )
    except MEASUREMENT_ERRORS as error:
        return table.record_failure(case.name, error)
    return Figure([duration * 1000 for duration in durations], " ms")


async def run_suite(environment: Environment, options: Options) -> list[Table]:
    table = Table("Every route, command and job")
    with Tidings(environment) as system:
        is_used = needs_restart = False
        for _, batch in groupby(
            select_cases(options.rows), lambda case: (case.setup or case, case.get_input_sizes(options.sizes))
        ):
            cases, failure_count = list(batch), len(table.failures)
            if not cases[0].setup and (needs_restart or (is_used and cases[0].isolated)):
                system.restart_empty()
            await _measure_batch(system, cases, options, table)
            is_used = True
            needs_restart = bool(cases[0].setup) or cases[0].isolated or len(table.failures) > failure_count
    return [table]
