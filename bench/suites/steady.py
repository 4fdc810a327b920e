"""A constant load of events and reads, to detect growth in memory, table size or latency."""

import asyncio
import gc
import itertools
import statistics
import time
from collections.abc import Awaitable, Callable
from typing import Any

from bench.checks import MEASUREMENT_ERRORS, assert_equal
from bench.config import CLIENT_COUNT, Options
from bench.environment import Environment
from bench.load.http import send_requests
from bench.load.subscribers import Subscribers
from bench.processes import MB, read_pss
from bench.report import Figure, Table
from bench.scenarios.push import compute_latencies, compute_percentile
from bench.systems.tidings import Tidings
from bench.workload import get_user_ids

MAX_WINDOW_SECONDS = 60
MIN_WINDOW_COUNT = 4
TABLES = ("outbox", "inboxes", "counters", "changes")


def _create_rate_limiter(rate: float) -> Callable[[], Awaitable[None]]:
    """Return a function that sleeps until the next of `rate` evenly spaced slots per second."""
    send_times = itertools.count(time.perf_counter(), 1 / rate)
    return lambda: asyncio.sleep(next(send_times) - time.perf_counter())


async def measure_window(
    system: Tidings, subscribers: Subscribers, seconds: float, rate: int
) -> dict[str, Any]:
    users = list(subscribers.sockets)
    events = system.workload.generate_events(int(seconds * rate), users)
    publish_requests = [system.build_publish_request([event]) for event in events]
    builders = (system.build_count_request, system.build_list_request)
    read_requests = itertools.cycle([build_read(user) for user in users for build_read in builders])
    publish_result, read_result = await asyncio.gather(
        send_requests(system.port, publish_requests, CLIENT_COUNT, seconds, _create_rate_limiter(rate)),
        send_requests(system.port, read_requests, CLIENT_COUNT, seconds, _create_rate_limiter(rate / 2)),
    )
    await subscribers.wait_for_items(len(publish_result.responses))
    latencies = await compute_latencies(subscribers, publish_result)
    return {
        "events": Figure([publish_result.rate], "/s"),
        "latency p50": Figure([statistics.median(latencies)], " ms"),
        "latency p99": Figure([compute_percentile(latencies, 0.99)], " ms"),
        "read p50": Figure([read_result.median_seconds * 1000], " ms"),
    }


async def _mark_all_read(system: Tidings, subscribers: Subscribers, users: range) -> None:
    for user in users:
        assert_equal(
            await system.fetch_unread_count(user), subscribers.unread_counts[user], "the unread count"
        )
        response = await system.call_inbox(user, "/read-all", method="POST")
        assert_equal(response.parse_json(), {"updated": subscribers.unread_counts.pop(user, 0)}, "read-all")


def _measure_sizes(system: Tidings) -> dict[str, Figure]:
    byte_counts = {name: read_pss(system.find_pids(name)) for name in ("web", "worker")}
    byte_counts["all processes"] = read_pss(system.find_pids(""))
    byte_counts |= {
        name: system.query_scalar("select pg_total_relation_size(%s)", f"tidings.{name}") for name in TABLES
    }
    byte_counts["database"] = system.query_scalar("select pg_database_size(current_database())")
    return {name: Figure([size / MB], " MB") for name, size in byte_counts.items()}


async def run_suite(environment: Environment, options: Options) -> list[Table]:
    users = get_user_ids(options.sizes.reader_count)
    window_count = max(MIN_WINDOW_COUNT, round(options.minutes * 60 / MAX_WINDOW_SECONDS))
    table = Table(f"{options.rate} events per second to {len(users):,} sockets, and half as many reads")
    with Tidings(environment) as system, Subscribers(system) as subscribers:
        started = time.monotonic()
        try:
            await subscribers.connect_users(users)
            for window in range(window_count):
                figures = await measure_window(
                    system, subscribers, options.minutes * 60 / window_count, options.rate
                )
                await _mark_all_read(system, subscribers, users[window % 10 :: 10])
                minute = round((time.monotonic() - started) / 60, 2)
                table.add_line({"minute": minute, **figures, **_measure_sizes(system)})
                gc.collect()
        except MEASUREMENT_ERRORS as error:
            table.record_failure("the steady load", error)
    return [table]
