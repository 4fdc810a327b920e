"""Events from an external outbox, against the same events published in Tidings' own database."""

import asyncio
import statistics
import time

from bench.checks import MEASUREMENT_ERRORS, assert_equal
from bench.config import Options, Sizes, select_names
from bench.environment import Environment
from bench.load.subscribers import Subscribers
from bench.report import Figure, Table
from bench.sampling import Samples, collect_samples
from bench.scenarios.dispatch import measure_backlog
from bench.scenarios.push import (
    BASELINE_SOCKET_COUNT,
    SLEEP_INTERVAL,
    WARM_UP_EVENT_COUNT,
    compute_percentile,
    measure_delivery_rate,
)
from bench.systems.tidings import ExternalOutboxTidings, Tidings, build_envelope
from bench.workload import get_user_ids


async def _measure_commit_latency(system: Tidings, sizes: Sizes) -> Samples:
    """Each event has its own transaction. Its latency runs from the return of COMMIT to the frame."""
    users = get_user_ids(BASELINE_SOCKET_COUNT)
    with Subscribers(system) as subscribers:
        await subscribers.connect_users(users)
        await measure_delivery_rate(subscribers, WARM_UP_EVENT_COUNT)
        while True:
            events, commit_times = system.workload.generate_events(sizes.round_trip_count, users), {}
            for event in events:
                system.commit_events([build_envelope(event)])
                commit_times[event.ref] = time.perf_counter()
                await subscribers.wait_for_items(1)
                await asyncio.sleep(SLEEP_INTERVAL)
            arrival_times = await subscribers.verify_items(events)
            latencies = [(arrival_times[ref] - commit_times[ref]) * 1000 for ref in commit_times]
            yield statistics.median(latencies), compute_percentile(latencies, 0.99)


# Each scenario, with the label and unit of each of its metrics.
ROWS = {
    "backlog": (measure_backlog, [("a backlog of {backlog_size:,} events, committed to stored", "/s")]),
    "latency": (_measure_commit_latency, [("commit to frame, p50", " ms"), ("commit to frame, p99", " ms")]),
}


async def run_suite(environment: Environment, options: Options) -> list[Table]:
    table = Table("External outboxes")
    for name in select_names(options.rows, ROWS):
        measure, metrics = ROWS[name]
        try:
            with Tidings(environment) as shared, ExternalOutboxTidings(environment) as external:
                sources = [measure(system, options.sizes) for system in (shared, external)]
                samples = await collect_samples(sources, options.repeats)
                assert_equal(external.has_source_events(), False, "events in the external outbox")
        except MEASUREMENT_ERRORS as error:
            table.add_line({"work": name, "external outbox": table.record_failure(name, error)})
            continue
        for (label, unit), shared_values, external_values in zip(metrics, *samples, strict=True):
            baseline, subject = Figure(shared_values, unit), Figure(external_values, unit)
            table.add_line(
                {
                    "work": options.sizes.format_label(label),
                    "shared database": baseline,
                    "external outbox": subject,
                    "ratio": f"{subject.median / baseline.median:.2f}×",
                }
            )
    return [table]
