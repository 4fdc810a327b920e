"""Compares Tidings with its peers: each scenario runs on each system, on empty storage."""

from collections.abc import Callable
from contextlib import ExitStack
from dataclasses import dataclass
from typing import Any

from bench.checks import MEASUREMENT_ERRORS
from bench.config import EVERYDAY_RATE, Options, Sizes, select_names
from bench.environment import Environment
from bench.report import Figure, Table, format_goal_status, log_progress
from bench.sampling import INTERLEAVED_SAMPLES_PER_REPEAT, Samples, collect_samples
from bench.scenarios import commits, dispatch, email, everyday, push, reads, storage
from bench.systems.base import System
from bench.systems.django import Django
from bench.systems.ntfy import CAVEATS, Ntfy
from bench.systems.plain import PlainInsert
from bench.systems.tidings import TenantedTidings, Tidings

SYSTEMS = {system.name: system for system in (Tidings, Django, Ntfy, PlainInsert, TenantedTidings)}


@dataclass(frozen=True)
class Metric:
    """A measured quantity. `goal` is a multiple of the value of `peer`, or without a peer an absolute value.

    It is a minimum for a rate, else a maximum.
    """

    label: str
    unit: str
    goal: float
    peer: type[System] | None = None
    subject: type[System] = Tidings

    @property
    def is_rate(self) -> bool:
        return self.unit.endswith("/s")


@dataclass(frozen=True)
class Scenario:
    measure: Callable[[Any, Sizes], Samples]
    metrics: tuple[Metric, ...]
    other_peers: tuple[type[System], ...] = ()  # measured, but not part of a goal
    # Run all systems at once and alternate their samples, because machine drift exceeds their difference.
    is_interleaved: bool = False

    def is_system_supported(self, system: type[System]) -> bool:
        return system in (
            *(each for metric in self.metrics for each in (metric.subject, metric.peer)),
            *self.other_peers,
        )


def _build_scenario(measure: Callable[[Any, Sizes], Samples], *metric: Any, **options: Any) -> Scenario:
    return Scenario(measure, (Metric(*metric),), **options)


SCENARIOS = {
    "backlog": _build_scenario(
        dispatch.measure_backlog,
        "events stored, backlog of {backlog_size:,} over {inbox_count:,} inboxes (Django: {django_backlog_size:,})",
        "/s", 15, Django,
    ),
    "tenants": _build_scenario(
        dispatch.measure_backlog, "the same backlog with 100 tenants", "/s", 0.9, Tidings, TenantedTidings,
        is_interleaved=True,
    ),
    "fanout": _build_scenario(
        dispatch.measure_fanout, "one event to a group of {group_size:,} (Django: {django_group_size:,})",
        " rows/s", 4, Django
    ),
    "batches": _build_scenario(
        push.measure_batches, "batches of 500, received on {socket_count:,} sockets", "/s", 5, Ntfy
    ),
    "singles": _build_scenario(
        push.measure_singles,
        "one POST per event, 16 clients, received on {socket_count:,} sockets",
        "/s", 1, Ntfy, other_peers=(Django,),
    ),
    "latency": Scenario(
        push.measure_latency,
        (
            Metric("POST to frame, one at a time, p50", " ms", 0.67, Django),
            Metric("POST to frame, one at a time, p99", " ms", 1, Django),
        ),
        other_peers=(Ntfy,),
        is_interleaved=True,
    ),
    "everyday": Scenario(
        everyday.measure_everyday,
        (
            Metric(f"CPU per event, Poisson arrivals at {EVERYDAY_RATE}/s", " ms", 0.5, Django),
            Metric(f"POST to frame at {EVERYDAY_RATE}/s, p50", " ms", 0.67, Django),
            Metric(f"POST to frame at {EVERYDAY_RATE}/s, p99", " ms", 1, Django),
        ),
        is_interleaved=True,
    ),
    "storage": Scenario(
        storage.measure_storage,
        (Metric("disk per notification", " bytes", 1000), Metric("WAL per notification", " bytes", 1900)),
    ),
    "count": _build_scenario(
        reads.measure_small_count, "unread count, 40 unread, 16 clients", "/s", 5, Django, is_interleaved=True
    ),
    "count-large": _build_scenario(
        reads.measure_large_count, "unread count, {large_inbox_size:,} unread", "/s", 8, Django, is_interleaved=True
    ),
    "page": _build_scenario(reads.measure_first_page, "first page of 20", "/s", 6, Django, is_interleaved=True),
    "email": _build_scenario(
        email.measure_email, "{email_count:,} e-mails to a local SMTP server (Django: {django_email_count:,})",
        "/s", 3, Django
    ),
    "memory": _build_scenario(
        push.measure_idle_memory, "memory per idle socket, at {idle_socket_count:,}",
        " KB", 1, Ntfy, other_peers=(Django,)
    ),
    "commits": _build_scenario(
        commits.measure_while_dispatching, "host commits, 32 writers, Tidings dispatching", "/s", 0.7, PlainInsert
    ),
    "commits-stopped": _build_scenario(
        commits.measure_while_stopped,
        "host commits, 32 writers, Tidings stopped",
        "/s", 0.75, PlainInsert, is_interleaved=True,
    ),
}  # fmt: skip


def _compare_with_goal(metric: Metric, figures: dict[str, Figure | str]) -> dict[str, str]:
    goal_unit = f"× {metric.peer.name}" if metric.peer else metric.unit
    cells = {"ratio": "", "goal": f"{'≥' if metric.is_rate else '≤'} {metric.goal:,}{goal_unit}", "": ""}
    if isinstance(tidings_figure := figures.get(metric.subject.name), Figure):
        ratios = {
            name: tidings_figure.median / figure.median
            for name, figure in figures.items()
            if isinstance(figure, Figure) and figure is not tidings_figure and figure.median > 0
        }
        cells["ratio"] = ", ".join(f"{ratio:.2f}× {name}" for name, ratio in ratios.items())
        if (value := ratios.get(metric.peer.name) if metric.peer else tidings_figure.median) is not None:
            cells[""] = format_goal_status(value >= metric.goal if metric.is_rate else value <= metric.goal)
    return cells


async def _measure_scenario(
    environment: Environment, scenario: Scenario, systems: list[type[System]], options: Options
) -> list[list[Any]]:
    """Return figures indexed by [system][metric]."""
    with ExitStack() as stack:
        running = [stack.enter_context(system(environment)) for system in systems]
        sample_count = options.repeats * (INTERLEAVED_SAMPLES_PER_REPEAT if scenario.is_interleaved else 1)
        samples = await collect_samples(
            [scenario.measure(system, options.sizes) for system in running], sample_count
        )
    return [
        [Figure(values, metric.unit) for values, metric in zip(system_results, scenario.metrics, strict=True)]
        for system_results in samples
    ]


async def run_suite(environment: Environment, options: Options) -> list[Table]:
    scenarios = {name: SCENARIOS[name] for name in select_names(options.rows, SCENARIOS)}
    selected_systems = [SYSTEMS[name] for name in select_names(options.systems, SYSTEMS)]
    systems = [
        system
        for system in selected_systems
        if any(scenario.is_system_supported(system) for scenario in scenarios.values())
    ]
    for system in systems:
        system.ensure_installed()
    table = Table("Tidings compared with its peers", notes=[CAVEATS] if Ntfy in systems else [])
    for name, scenario in scenarios.items():
        results: list[dict[str, Figure | str]] = [
            {system.name: "" for system in systems} for _ in scenario.metrics
        ]
        participants = list(filter(scenario.is_system_supported, systems))
        for group in [participants] if scenario.is_interleaved else [[system] for system in participants]:
            log_progress(label := f"{name} on {', '.join(system.name for system in group)}")
            try:
                measured = await _measure_scenario(environment, scenario, group, options)
            except MEASUREMENT_ERRORS as error:
                measured = [[table.record_failure(label, error)] * len(scenario.metrics)] * len(group)
            for system, system_results in zip(group, measured, strict=True):
                for figures, figure in zip(results, system_results, strict=True):
                    figures[system.name] = figure
        for metric, figures in zip(scenario.metrics, results, strict=True):
            cells = {"work": options.sizes.format_label(metric.label), **figures}
            table.add_line(cells | _compare_with_goal(metric, figures))
    return [table]
