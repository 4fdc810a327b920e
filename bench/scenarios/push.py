"""Push throughput, latency and memory: from a POST to a frame on the recipient's socket."""

import asyncio
import math
import os
import statistics
from collections.abc import Iterator, Sequence

from bench.checks import assert_equal
from bench.config import BATCH_SIZE, CLIENT_COUNT, Sizes
from bench.load.http import TIMEOUT, LoadResult, Request, send_requests
from bench.load.subscribers import Subscribers
from bench.processes import iter_descendants, read_pss
from bench.sampling import Samples
from bench.systems.base import PushSystem
from bench.workload import Event, get_user_ids

BATCH_CLIENT_COUNT = 4
BASELINE_SOCKET_COUNT = 100
WARM_UP_EVENT_COUNT = 100
SLEEP_INTERVAL = 0.002  # seconds between sequential events, so that work after a push can finish


def _build_requests(system: PushSystem, events: Sequence[Event], batch_size: int) -> list[Request]:
    return [
        system.build_publish_request(events[offset : offset + batch_size])
        for offset in range(0, len(events), batch_size)
    ]


def _iter_accepted_events(system: PushSystem, result: LoadResult) -> Iterator[Event]:
    for response in result.responses:
        assert_equal(system.count_accepted(response.parse_json()), len(response.context), "events accepted")
        yield from response.context


async def measure_delivery_rate(
    subscribers: Subscribers, event_count: int, batch_size: int = 1, seconds: float = TIMEOUT
) -> float:
    """Publish up to `event_count` events, and return the rate from the first POST to the last frame."""
    system = subscribers.system
    requests = _build_requests(
        system, system.workload.generate_events(event_count, list(subscribers.sockets)), batch_size
    )
    result = await send_requests(
        system.push_port, requests, CLIENT_COUNT if batch_size == 1 else BATCH_CLIENT_COUNT, seconds
    )
    await subscribers.wait_for_items(sum(len(response.context) for response in result.responses))
    arrival_times = await subscribers.verify_items(list(_iter_accepted_events(system, result)))
    return len(arrival_times) / (
        max(result.started + result.seconds, *arrival_times.values()) - result.started
    )


async def measure_latencies(subscribers: Subscribers, event_count: int) -> list[float]:
    """Return the milliseconds from POST to frame, for events sent one at a time over one connection."""
    system = subscribers.system
    events = system.workload.generate_events(event_count, list(subscribers.sockets))

    async def wait_for_item() -> None:
        await subscribers.wait_for_items(1)
        await asyncio.sleep(SLEEP_INTERVAL)

    result = await send_requests(
        system.push_port, _build_requests(system, events, 1), after_each=wait_for_item
    )
    return await compute_latencies(subscribers, result)


async def compute_latencies(subscribers: Subscribers, result: LoadResult) -> list[float]:
    arrival_times = await subscribers.verify_items(list(_iter_accepted_events(subscribers.system, result)))
    return [
        (arrival_times[response.context[0].ref] - response.sent_at) * 1000 for response in result.responses
    ]


def compute_percentile(values: Sequence[float], fraction: float) -> float:
    return sorted(values)[math.ceil(len(values) * fraction) - 1]


async def _measure_throughput(system: PushSystem, sizes: Sizes, batch_size: int) -> Samples:
    system.create_users(sizes.socket_count)
    with Subscribers(system) as subscribers:
        await subscribers.connect_users(get_user_ids(sizes.socket_count))
        await measure_delivery_rate(subscribers, WARM_UP_EVENT_COUNT)
        while True:
            yield (
                await measure_delivery_rate(
                    subscribers, sizes.batched_event_count, batch_size, sizes.sample_seconds
                ),
            )


def measure_batches(system: PushSystem, sizes: Sizes) -> Samples:
    return _measure_throughput(system, sizes, min(BATCH_SIZE, system.max_batch_size))


def measure_singles(system: PushSystem, sizes: Sizes) -> Samples:
    return _measure_throughput(system, sizes, 1)


async def measure_latency(system: PushSystem, sizes: Sizes) -> Samples:
    system.create_users(BASELINE_SOCKET_COUNT)
    with Subscribers(system) as subscribers:
        await subscribers.connect_users(get_user_ids(BASELINE_SOCKET_COUNT))
        await measure_delivery_rate(subscribers, WARM_UP_EVENT_COUNT)
        while True:
            latencies = await measure_latencies(subscribers, sizes.round_trip_count)
            yield statistics.median(latencies), compute_percentile(latencies, 0.99)


async def measure_idle_memory(system: PushSystem, sizes: Sizes) -> Samples:
    users = get_user_ids(sizes.idle_socket_count)
    while True:
        system.create_users(len(users))
        with Subscribers(system) as subscribers:
            # The baseline includes lazy imports and connection pools, which are not a per-socket cost.
            await subscribers.connect_users(users[:BASELINE_SOCKET_COUNT])
            baseline_pss = read_pss(iter_descendants(os.getpid()))
            await subscribers.connect_users(users[BASELINE_SOCKET_COUNT:])
            added_pss = read_pss(iter_descendants(os.getpid())) - baseline_pss
            await measure_delivery_rate(
                subscribers, WARM_UP_EVENT_COUNT
            )  # verifies that every socket is still open
        yield (added_pss / 1024 / (len(users) - BASELINE_SOCKET_COUNT),)
        system.restart_empty()  # a used process would reuse memory that it has already allocated
