"""Publishing, tracing, scheduling and withdrawing events."""

import statistics
import time
from datetime import UTC, datetime, timedelta
from typing import Any

from bench.checks import assert_equal
from bench.endpoints.case import Case, start_empty
from bench.load.subscribers import Subscribers
from bench.sampling import Samples
from bench.scenarios.push import measure_latencies
from bench.systems.seeding import seed_directory, seed_group
from bench.systems.tidings import HAS_PENDING_WORK_SQL, Tidings, build_envelope
from bench.workload import Event, allocate_ids, get_user_ids

EVENTS_PATH = "/api/v1/events"
SCHEDULED_COUNT_SQL = "select count(*) from tidings.events where state = 'scheduled'"


async def _measure_post(system: Tidings, count: int) -> float:
    events = system.workload.generate_events(count, allocate_ids(count))
    response = await system.call_api("POST", EVENTS_PATH, list(map(build_envelope, events)))
    await system.wait_until_drained()
    system.assert_stored_count([event.ref for event in events], count)
    return response.seconds


async def _publish_to_topic(system: Tidings, member_count: int) -> tuple[Event, str]:
    event = system.workload.generate_group_event()
    await system.send_to_group(event, member_count)
    return event, f"{EVENTS_PATH}/{build_envelope(event)['event_id']}"


async def _measure_trace(system: Tidings, member_count: int) -> Samples:
    _, path = await _publish_to_topic(system, member_count)
    while True:
        response = await system.call_api("GET", path)
        assert_equal(response.parse_json()["recipients"][0]["outcome"], "delivered", "the trace")
        yield (response.seconds,)


async def _measure_withdrawal(system: Tidings, member_count: int) -> float:
    event, path = await _publish_to_topic(system, member_count)
    response = await system.call_api("DELETE", path)
    await system.wait_until_drained()
    seconds = time.perf_counter() - response.sent_at
    assert_equal(system.fetch_stored([event.ref]), [], "notifications remaining after the withdrawal")
    return seconds


def build_account_group_case(kind: str) -> Case:
    async def measure_samples(system: Tidings, member_count: int) -> Samples:
        ids, group = allocate_ids(member_count), {"kind": kind, "id": str(member_count)}
        seed_directory(system.db, "account", ids)
        seed_group(system.db, kind, group["id"], "account", ids)
        while True:
            ref = {"type": "refund", "id": system.workload.generate_group_event().ref}
            event = {"type": "approval.result", "to": group, "args": {"subject": "Refund", "approved": True}}
            seconds = await system.publish_all([event | {"ref": ref}])
            system.assert_stored_count([ref["id"]], member_count)
            yield (seconds,)

    return Case(
        kind.replace("_", "-"),
        f"one event to a `{kind}` of n",
        measure_samples,
        "group_size",
        setup=start_empty,
    )


def _build_like(user: int, actor: int) -> dict[str, Any]:
    return {
        "type": "LISTING_FAVORITED",
        "to": {"kind": "user", "id": user},
        "ref": {"type": "LISTING", "id": "1"},
        "actor": {"id": f"fan-{actor}", "name": f"Fan {actor}"},
    }


async def _assert_actor_count(system: Tidings, user: int, actor_count: int) -> None:
    page = (await system.call_inbox(user)).parse_json()
    assert_equal([item["actorCount"] for item in page["items"]], [actor_count], "the aggregate's actors")


async def _measure_aggregation(system: Tidings, actor_count: int) -> float:
    [user] = allocate_ids(1)
    seconds = await system.publish_all(_build_like(user, actor) for actor in range(actor_count))
    await _assert_actor_count(system, user, actor_count)
    return seconds


async def _measure_like_and_withdrawal(system: Tidings, actor_count: int) -> Samples:
    [user] = allocate_ids(1)
    await system.publish_all(_build_like(user, actor) for actor in range(actor_count))
    while True:
        like = await system.call_api("POST", EVENTS_PATH, _build_like(user, actor_count))
        await system.wait_until_drained()
        await _assert_actor_count(system, user, actor_count + 1)
        withdrawal = await system.call_api("DELETE", f"{EVENTS_PATH}/{like.parse_json()['event_ids'][0]}")
        await _assert_actor_count(system, user, actor_count)
        yield (withdrawal.sent_at + withdrawal.seconds - like.sent_at,)


async def schedule_events(system: Tidings, count: int) -> None:
    schedule = {"deliver_at": (datetime.now(UTC) + timedelta(days=7)).isoformat()}
    previous_count = system.query_scalar(SCHEDULED_COUNT_SQL)
    events = system.workload.generate_events(count, get_user_ids(10_000))
    await system.publish_all(build_envelope(event) | schedule for event in events)
    assert_equal(system.query_scalar(SCHEDULED_COUNT_SQL) - previous_count, count, "scheduled events")


async def _measure_latency_with_scheduled(system: Tidings, count: int) -> Samples:
    await schedule_events(system, count)
    with Subscribers(system) as subscribers:
        await subscribers.connect_users(allocate_ids(10))
        while True:
            yield (statistics.median(await measure_latencies(subscribers, 50)) / 1000,)


async def _measure_rescheduling(system: Tidings, count: int) -> float:
    events = system.workload.generate_events(count, get_user_ids(10_000))
    envelopes = [build_envelope(event) | {"event_id": event.ref} for event in events]
    for days in (7, 8):
        schedule = {"deliver_at": (datetime.now(UTC) + timedelta(days=days)).isoformat()}
        started_at = time.perf_counter()
        await system.publish_all(envelope | schedule for envelope in envelopes)
    seconds = time.perf_counter() - started_at
    count_sql = "select count(*) from tidings.events where state = 'cancelled' and event_id = any(%s)"
    assert_equal(system.query_scalar(count_sql, [event.ref for event in events]), count, "replaced events")
    return seconds


async def _measure_latency_during_fanout(system: Tidings, member_count: int) -> Samples:
    seed_group(system.db, "topic", str(member_count), "user", get_user_ids(member_count))
    with Subscribers(system) as subscribers:
        await subscribers.connect_users(allocate_ids(10))
        while True:
            event = system.workload.generate_group_event()
            body = build_envelope(event, {"kind": "topic", "id": str(member_count)})
            await system.call_api("POST", EVENTS_PATH, body)
            latencies = await measure_latencies(subscribers, 5)
            while system.query_scalar(HAS_PENDING_WORK_SQL):
                latencies += await measure_latencies(subscribers, 5)
            system.assert_stored_count([event.ref], member_count)
            yield (max(latencies) / 1000,)


CASES = (
    Case("post", f"`POST {EVENTS_PATH}` with n events", _measure_post, large=1000, small=1),
    Case("trace", f"`GET {EVENTS_PATH}/{{id}}`, sent to n", _measure_trace, "group_size", setup=start_empty),
    Case(
        "withdraw",
        f"`DELETE {EVENTS_PATH}/{{id}}`, sent to n",
        _measure_withdrawal,
        "group_size",
        setup=start_empty,
    ),
    build_account_group_case("shop"),
    build_account_group_case("platform_role"),
    Case("aggregate", "n actors join one aggregate", _measure_aggregation, "backlog_size", setup=start_empty),
    Case(
        "aggregate-step",
        "add and withdraw one actor, in an aggregate of n",
        _measure_like_and_withdrawal,
        setup=start_empty,
    ),
    Case(
        "scheduled",
        "POST to frame, with n events scheduled",
        _measure_latency_with_scheduled,
        "scheduled_count",
        isolated=True,
    ),
    Case("reschedule", "reschedule n events", _measure_rescheduling, "backlog_size", isolated=True),
    Case(
        "fan-out",
        "slowest POST to frame during a fan-out to n",
        _measure_latency_during_fanout,
        "group_size",
        isolated=True,
    ),
)
