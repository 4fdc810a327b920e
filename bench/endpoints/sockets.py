"""WebSocket cases: mass reconnection, resumption, announcements, and the first push after an idle period."""

import asyncio
import time

from bench.checks import assert_equal, wait_until
from bench.endpoints.case import Case
from bench.load.subscribers import Subscribers
from bench.scenarios.push import measure_delivery_rate, measure_latencies
from bench.systems.seeding import seed_notifications
from bench.systems.tidings import Tidings, build_envelope
from bench.workload import allocate_ids, get_user_ids

MAX_LISTENERS = 1000


async def _measure_reconnect(system: Tidings, count: int) -> float:
    users = allocate_ids(count)
    with Subscribers(system) as previous_subscribers:
        await previous_subscribers.connect_users(users)
    with Subscribers(system) as subscribers:
        subscriptions = [(user, system.build_subscription(user)) for user in users]
        started = time.perf_counter()
        await subscribers.open_sockets(subscriptions, concurrency=count)
        seconds = time.perf_counter() - started
        await measure_delivery_rate(subscribers, 100)
    return seconds


async def _measure_resume(system: Tidings, missed_count: int) -> float:
    [user] = allocate_ids(1)
    await system.store_backlog(system.workload.generate_events(missed_count, [user]))
    with Subscribers(system) as subscribers:
        started = time.perf_counter()
        await subscribers.open_sockets([(user, system.build_subscription(user, since=0))])
        socket = subscribers.sockets[user]
        await wait_until(
            lambda: (
                len(socket.items) == missed_count
                or any(b'"resync"' in message for message in socket.other_messages)
            ),
            "the missed items or a resync",
        )
        return time.perf_counter() - started


async def _measure_announcement(system: Tidings, recipient_count: int) -> float:
    if (inbox_count := system.query_scalar("select count(*) from tidings.inboxes")) < recipient_count:
        seed_notifications(system.db, "user", get_user_ids(recipient_count)[inbox_count:], 1)
    users = get_user_ids(recipient_count)[:: max(recipient_count // MAX_LISTENERS, 1)]
    event = system.workload.generate_group_event()
    with Subscribers(system) as subscribers:
        await subscribers.connect_users(users)
        previous_counts = {user: await system.fetch_unread_count(user) for user in users}
        body = build_envelope(event, {"kind": "everyone", "id": "user"})
        response = await system.call_api("POST", "/api/v1/events", body)
        await subscribers.wait_for_items(len(users))
        arrival_times = []
        for user, socket in subscribers.sockets.items():
            [(arrived_at, message)] = socket.items
            assert_equal(system.parse_notification(message).ref, event.ref, "the announcement")
            assert_equal(await system.fetch_unread_count(user), previous_counts[user] + 1, "the unread count")
            arrival_times.append(arrived_at)
    return max(arrival_times) - response.sent_at


async def _measure_push_after_idle(system: Tidings, seconds: int) -> float:
    with Subscribers(system) as subscribers:
        await subscribers.connect_users(allocate_ids(1))
        await measure_latencies(subscribers, 10)
        await asyncio.sleep(seconds)
        return (await measure_latencies(subscribers, 1))[0] / 1000


CASES = (
    Case("resume", "subscribe with `since`, n missed", _measure_resume, large=2000),
    Case("reconnect", "n sockets reconnect at once", _measure_reconnect, "idle_socket_count", isolated=True),
    Case(
        "announcement",
        f"POST to the last of up to {MAX_LISTENERS:,} sockets, among n recipients",
        _measure_announcement,
        "broadcast_size",
        isolated=True,
    ),
    Case(
        "idle",
        "POST to frame after n idle seconds",
        _measure_push_after_idle,
        "idle_seconds",
        small=1,
        once=True,
        is_opt_in=True,
    ),
)
