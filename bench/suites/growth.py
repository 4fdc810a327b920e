"""How throughput scales with table and inbox size, and how memory scales with input size."""

from collections.abc import Awaitable, Iterator, Sequence
from typing import Any

from bench.checks import MEASUREMENT_ERRORS
from bench.config import SMALL_INBOX_SIZE, Options, Sizes, select_names
from bench.environment import Environment
from bench.processes import measure_peak_memory
from bench.report import Figure, Table, format_goal_status, log_progress
from bench.sampling import INTERLEAVED_SAMPLES_PER_REPEAT, collect_samples
from bench.scenarios import scaling
from bench.scenarios.scaling import Dataset
from bench.systems.seeding import seed_directory, seed_notifications
from bench.systems.tidings import Tidings
from bench.workload import allocate_ids, get_user_ids

MIN_THROUGHPUT_RATIO = 0.8
MAX_MEMORY_RATIO = 1.1
INBOXES_PER_KIND = 4
OPERATIONS = {
    "count": scaling.measure_count,
    "summary": scaling.measure_summary,
    "cursor page": scaling.measure_cursor_page,
    "mark one read": scaling.measure_mark_read,
    "dispatch": scaling.measure_dispatch,
}


def _seed_dataset(
    system: Tidings, user_count: int, account_count: int, inbox_size: int, sample_limit: int
) -> Dataset:
    """Seed the inboxes, and select up to `sample_limit` of each kind, evenly spaced."""
    log_progress(f"seeding {(user_count + account_count) * inbox_size:,} notifications")
    user_ids, account_ids = allocate_ids(user_count), allocate_ids(account_count)
    seed_directory(system.db, "account", account_ids)
    seed_notifications(system.db, "account", account_ids, inbox_size)
    seed_notifications(system.db, "user", user_ids, inbox_size)
    system.db.execute("checkpoint")  # otherwise the seeded pages would be flushed during the measurement
    return Dataset(
        *(ids[:: max(len(ids) // sample_limit, 1)][:sample_limit] for ids in (user_ids, account_ids)),
        inbox_size,
    )


def _seed_table_sizes(systems: Sequence[Tidings], sizes: Sizes) -> Iterator[tuple[str, Dataset]]:
    for system, stored_count in zip(systems, (sizes.stored_count // 10, sizes.stored_count), strict=True):
        inbox_count = max(stored_count // SMALL_INBOX_SIZE, 2)
        account_count = max(inbox_count // 10, 1)
        user_count = inbox_count - account_count
        dataset = _seed_dataset(system, user_count, account_count, SMALL_INBOX_SIZE, sizes.reader_count)
        yield f"{stored_count:,} stored", dataset


def _seed_inbox_sizes(systems: Sequence[Tidings], sizes: Sizes) -> Iterator[tuple[str, Dataset]]:
    for system, inbox_size in zip(systems, (SMALL_INBOX_SIZE, sizes.large_inbox_size), strict=True):
        dataset = _seed_dataset(system, INBOXES_PER_KIND, INBOXES_PER_KIND, inbox_size, INBOXES_PER_KIND)
        yield f"{inbox_size:,} per inbox", dataset


async def _measure_throughput(environment: Environment, options: Options, name: str) -> Table:
    table = Table(f"Throughput as the {name} grows")
    results: dict[str, dict[str, Any]] = {}
    with Tidings(environment) as small_system, Tidings(environment) as large_system:
        systems = (small_system, large_system)
        datasets = dict(SEEDERS[name](systems, options.sizes))
        for operation, measure in OPERATIONS.items():
            sources = [measure(*pair, options.sizes) for pair in zip(systems, datasets.values(), strict=True)]
            try:
                samples = await collect_samples(sources, options.repeats * INTERLEAVED_SAMPLES_PER_REPEAT)
                results[operation] = {
                    stage: Figure(values, "/s") for stage, [values] in zip(datasets, samples, strict=True)
                }
            except MEASUREMENT_ERRORS as error:
                results[operation] = dict.fromkeys(datasets, table.record_failure(operation, error))
    for operation, figures in results.items():
        small, large = figures.values()
        if isinstance(small, Figure) and isinstance(large, Figure):
            ratio = large.median / small.median
            figures |= {
                "large ÷ small": f"{ratio:.0%}",
                "goal": f"≥ {MIN_THROUGHPUT_RATIO:.0%}",
                "": format_goal_status(ratio >= MIN_THROUGHPUT_RATIO),
            }
        table.add_line({"work": operation, **figures})
    return table


async def _run_fanout(system: Tidings, member_count: int) -> None:
    event = system.workload.generate_group_event()
    await system.send_to_group(event, member_count)
    system.assert_stored_count([event.ref], member_count)


async def _run_backlog(system: Tidings, count: int) -> None:
    events = system.workload.generate_events(count, get_user_ids(count // 10))
    await system.store_backlog(events)
    system.assert_stored_count([event.ref for event in events], count)


def _run_export(system: Tidings, size: int) -> Awaitable[float]:
    return system.measure_export(system.create_inbox("user", size), size)


async def _measure_memory(environment: Environment, sizes: Sizes) -> Table:
    table = Table("Peak memory as the input grows tenfold")
    for name, process_name, operation, size in (
        ("fan-out", "worker", _run_fanout, sizes.group_size),
        ("backlog", "worker", _run_backlog, sizes.backlog_size),
        ("export", "web", _run_export, sizes.large_inbox_size),
    ):
        line: dict[str, Any] = {"work": f"{name} of {size:,}", "processes": process_name}
        try:
            with Tidings(environment) as system:
                small, large = [
                    await measure_peak_memory(system.find_pids(process_name), operation(system, n))
                    for n in (size // 10, size)
                ]
            line |= {"small": Figure([small], " MB"), "large": Figure([large], " MB")}
            line |= {"ratio": f"{large / small:.2f}×", "goal": f"≤ {MAX_MEMORY_RATIO}×"}
            line[""] = format_goal_status(large / small <= MAX_MEMORY_RATIO)
        except MEASUREMENT_ERRORS as error:
            line["large"] = table.record_failure(name, error)
        table.add_line(line)
    return table


SEEDERS = {"table": _seed_table_sizes, "inbox": _seed_inbox_sizes}


async def run_suite(environment: Environment, options: Options) -> list[Table]:
    return [
        await (
            _measure_throughput(environment, options, name)
            if name in SEEDERS
            else _measure_memory(environment, options.sizes)
        )
        for name in select_names(options.rows, [*SEEDERS, "memory"])
    ]
