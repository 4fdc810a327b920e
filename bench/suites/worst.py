"""The worst cases, each against a baseline or an absolute goal."""

from collections.abc import Callable
from contextlib import ExitStack
from dataclasses import dataclass
from functools import partial
from typing import Any

from bench.checks import MEASUREMENT_ERRORS
from bench.config import Options, Sizes, select_names
from bench.environment import Environment
from bench.report import Figure, Table, format_goal_status
from bench.sampling import INTERLEAVED_SAMPLES_PER_REPEAT, Samples, collect_samples
from bench.scenarios import worst_cases
from bench.suites.wide import select_cases
from bench.systems.tidings import Tidings

type Measure = Callable[[Tidings, Sizes], Samples]


@dataclass(frozen=True)
class WorstCase:
    labels: tuple[str, ...]  # one per value of a sample, which is in seconds
    goal: float  # a maximum: a multiple of the baseline, or without one, seconds
    measure: Measure
    measure_baseline: Measure | None = None  # on a second installation, in alternating samples


def _compare_with_tenth(
    labels: tuple[str, ...], measure: Callable[[Tidings, int], Samples], size_field: str
) -> WorstCase:
    return WorstCase(
        tuple(f"{label}, against a tenth" for label in labels),
        2,
        lambda system, sizes: measure(system, getattr(sizes, size_field)),
        lambda system, sizes: measure(system, getattr(sizes, size_field) // 10),
    )


def _reuse_wide_case(name: str, label: str, max_seconds: float) -> WorstCase:
    [case] = select_cases((name,))
    return WorstCase(
        (label,), max_seconds, lambda system, sizes: case.iter_samples(system, sizes.large_inbox_size)
    )


ROWS = {
    "snapshot": WorstCase(
        ("database CPU per event after {backlog_size:,} have passed an open snapshot, against none open",),
        1.5,
        partial(worst_cases.measure_database_cpu, holds_snapshot=True),
        partial(worst_cases.measure_database_cpu, holds_snapshot=False),
    ),
    "critical": WorstCase(
        tuple(f"a CRITICAL event by {way} behind {{backlog_size:,}}" for way in ("SQL", "HTTP")),
        1,
        worst_cases.measure_critical_latency,
    ),
    "outbox": _compare_with_tenth(
        tuple(f"{verb} with {{outbox_size:,}} in the outbox" for verb in ("trace", "withdraw", "export")),
        worst_cases.measure_outbox_lookups,
        "outbox_size",
    ),
    "erase-unknown": _compare_with_tenth(
        ("erase an unknown person beside {scheduled_count:,} scheduled events",),
        worst_cases.measure_unknown_erasure,
        "scheduled_count",
    ),
    "read-all": _reuse_wide_case("read-all", "read-all of {large_inbox_size:,}", 0.87),
    "erase-actor": _reuse_wide_case("erase-actor", "erase an actor from {large_inbox_size:,} inboxes", 7.3),
}


async def _measure_case(environment: Environment, options: Options, case: WorstCase) -> list[dict[str, Any]]:
    """Return the cells of each of the case's lines."""
    measures = list(filter(None, (case.measure, case.measure_baseline)))
    sample_count = options.repeats * (INTERLEAVED_SAMPLES_PER_REPEAT if case.measure_baseline else 1)
    with ExitStack() as stack:
        sources = [measure(stack.enter_context(Tidings(environment)), options.sizes) for measure in measures]
        samples = await collect_samples(sources, sample_count)
    lines = []
    for durations in zip(*samples, strict=True):
        result, *baselines = (Figure([seconds * 1000 for seconds in each], " ms") for each in durations)
        cells = {"result": result, "baseline": "", "ratio": "", "goal": f"≤ {case.goal} s"}
        value = result.median / (baselines[0].median if baselines else 1000)
        if baselines:
            cells |= {"baseline": baselines[0], "ratio": f"{value:.2f}×", "goal": f"≤ {case.goal}×"}
        lines.append(cells | {"": format_goal_status(value <= case.goal)})
    return lines


async def run_suite(environment: Environment, options: Options) -> list[Table]:
    table = Table("Worst cases")
    for name in select_names(options.rows, ROWS):
        case = ROWS[name]
        try:
            lines = await _measure_case(environment, options, case)
        except MEASUREMENT_ERRORS as error:
            lines = [{"result": table.record_failure(name, error)}] * len(case.labels)
        for label, cells in zip(case.labels, lines, strict=True):
            table.add_line({"work": options.sizes.format_label(label), **cells})
    return [table]
