"""Operations in the states that are worst for them: a held snapshot, a backlog, many scheduled events."""

import time

import psycopg

from bench.checks import assert_equal
from bench.config import Sizes
from bench.cpu import BACKENDS, measure_cpu
from bench.endpoints.events import EVENTS_PATH, SCHEDULED_COUNT_SQL, schedule_events
from bench.endpoints.personal_data import USERS_PATH
from bench.load.subscribers import Subscribers
from bench.sampling import Samples
from bench.scenarios.push import BASELINE_SOCKET_COUNT, WARM_UP_EVENT_COUNT, measure_latencies
from bench.systems.tidings import Tidings, build_envelope
from bench.workload import Event, allocate_ids, get_user_ids


async def measure_database_cpu(system: Tidings, sizes: Sizes, *, holds_snapshot: bool) -> Samples:
    """Yield the CPU seconds of the Postgres backends per separate event, after a backlog has passed."""
    with psycopg.connect(system.url) as conn, Subscribers(system) as subscribers:
        conn.isolation_level = psycopg.IsolationLevel.REPEATABLE_READ
        conn.autocommit = not holds_snapshot
        conn.execute("select")
        await system.store_backlog(_generate_backlog(system, sizes))
        system.db.execute("vacuum analyze")  # otherwise autovacuum would run during some of the samples
        await subscribers.connect_users(allocate_ids(BASELINE_SOCKET_COUNT))
        await measure_latencies(subscribers, WARM_UP_EVENT_COUNT)
        while True:
            with measure_cpu(system) as seconds_by_role:
                await measure_latencies(subscribers, sizes.everyday_event_count)
            query = "select backend_xmin is not null from pg_stat_activity where pid = %s"
            assert_equal(system.query_scalar(query, conn.info.backend_pid), holds_snapshot, "the snapshot")
            yield (seconds_by_role[BACKENDS] / sizes.everyday_event_count,)


def _generate_backlog(system: Tidings, sizes: Sizes) -> list[Event]:
    return system.workload.generate_events(sizes.backlog_size, get_user_ids(sizes.inbox_count))


async def measure_critical_latency(system: Tidings, sizes: Sizes) -> Samples:
    """Yield the seconds from publishing to the frame, by SQL and by HTTP, just after a backlog has committed."""
    users = allocate_ids(2)
    with Subscribers(system) as subscribers:
        await subscribers.connect_users(users)
        while True:
            backlog = _generate_backlog(system, sizes)
            by_sql, by_http = events = [
                Event(user, "LISTING_BANNED", "LISTING", str(ref), {"listing_title": "Sofa"}, None, "Sofa")
                for user, ref in zip(users, allocate_ids(2), strict=True)
            ]
            system.commit_events(map(build_envelope, backlog))
            started = time.perf_counter()
            system.commit_events([build_envelope(by_sql)])
            response = await system.call_api("POST", EVENTS_PATH, build_envelope(by_http))
            await subscribers.wait_for_items(len(events))
            arrival_times = await subscribers.verify_items(events)
            await system.wait_until_drained()
            system.assert_stored_count([event.ref for event in backlog], len(backlog))
            yield arrival_times[by_sql.ref] - started, arrival_times[by_http.ref] - response.sent_at


async def measure_outbox_lookups(system: Tidings, event_count: int) -> Samples:
    """Yield the seconds to trace an event in an outbox of `event_count`, withdraw it, and export its recipient."""
    system.fill_outbox(event_count)
    while True:
        event = system.workload.generate_event(allocate_ids(1)[0])
        envelope = build_envelope(event)
        system.commit_events([envelope])
        path = f"{EVENTS_PATH}/{envelope['event_id']}"
        trace = await system.call_api("GET", path)
        assert_equal(trace.parse_json()["state"], "pending", "the state in the trace")
        export = await system.fetch_page(f"{USERS_PATH}/{event.user}/export")
        assert_equal(envelope["event_id"].encode() in export.body, True, "the event in the export")
        withdrawal = await system.call_api("DELETE", path)
        assert_equal(withdrawal.parse_json(), {"cancelled": 1, "withdrawn": 0}, "the withdrawal")
        assert_equal(system.query_scalar("select count(*) from tidings.outbox"), event_count, "the outbox")
        yield trace.seconds, withdrawal.seconds, export.seconds


async def measure_unknown_erasure(system: Tidings, scheduled_count: int) -> Samples:
    await schedule_events(system, scheduled_count)
    system.db.execute("vacuum analyze")
    while True:
        response = await system.call_api("POST", f"{USERS_PATH}/{allocate_ids(1)[0]}/erase")
        assert_equal(response.parse_json(), {"notifications": 0, "acts": 0, "events": 0}, "the erasure")
        assert_equal(system.query_scalar(SCHEDULED_COUNT_SQL), scheduled_count, "scheduled events")
        yield (response.seconds,)
