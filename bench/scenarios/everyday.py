"""Everyday traffic: separate events that arrive at random times, far below saturation."""

import asyncio
import itertools
import random
import statistics

from bench.config import CLIENT_COUNT, EVERYDAY_RATE, Sizes
from bench.cpu import measure_cpu
from bench.load.http import send_requests
from bench.load.subscribers import Subscribers
from bench.report import log_progress
from bench.sampling import Samples
from bench.scenarios.push import (
    BASELINE_SOCKET_COUNT,
    WARM_UP_EVENT_COUNT,
    compute_latencies,
    compute_percentile,
    measure_delivery_rate,
)
from bench.systems.base import InboxSystem
from bench.workload import get_user_ids

SETTLE_SECONDS = 0.5  # work that follows the last frame also counts


async def measure_everyday(system: InboxSystem, sizes: Sizes) -> Samples:
    """Yield the CPU milliseconds per event, and the p50 and p99 from POST to frame. Log the CPU of each role."""
    users, arrivals = get_user_ids(BASELINE_SOCKET_COUNT), random.Random(1)
    system.create_users(len(users))
    with Subscribers(system) as subscribers:
        await subscribers.connect_users(users)
        await measure_delivery_rate(subscribers, WARM_UP_EVENT_COUNT)
        while True:
            events = system.workload.generate_events(sizes.everyday_event_count, users)
            requests = [system.build_publish_request([event]) for event in events]
            offsets = list(itertools.accumulate(arrivals.expovariate(EVERYDAY_RATE) for _ in events))
            with measure_cpu(system) as seconds_by_role:
                result = await send_requests(system.push_port, requests, CLIENT_COUNT, send_offsets=offsets)
                await subscribers.wait_for_items(len(events))
                await asyncio.sleep(SETTLE_SECONDS)
            latencies = await compute_latencies(subscribers, result)
            cpu_ms = {role: seconds * 1000 / len(events) for role, seconds in seconds_by_role.items()}
            split = ", ".join(f"{role} {ms:.2f}" for role, ms in sorted(cpu_ms.items()))
            log_progress(f"{system.name}: {sum(cpu_ms.values()):.2f} ms of CPU per event: {split}")
            yield sum(cpu_ms.values()), statistics.median(latencies), compute_percentile(latencies, 0.99)
