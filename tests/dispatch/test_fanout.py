import psycopg
import pytest
from redis import Redis

from tests.support.events import get_event_path, get_trace, send_events
from tests.support.factories import build_message, generate_id
from tests.support.waiting import wait_until

MEMBER_COUNT = 3500
LOCK_WAITERS = (
    "SELECT pid FROM pg_stat_activity WHERE datname = current_database() AND wait_event_type = 'Lock'"
)


@pytest.fixture
def blocked_fanout(module_service):
    """A fan-out whose worker has delivered two chunks, and in the third waits for an inbox lock of `blocker`."""
    service, event_id = module_service, generate_id()
    members = [{"kind": "user", "id": f"{event_id}-{number:04}"} for number in range(MEMBER_COUNT)]
    assert service.call_api("PUT", f"/api/v1/groups/topic/{event_id}", json={"members": members}).ok
    with psycopg.connect(service.env["TIDINGS_DATABASE_URL"]) as blocker:
        blocker.execute("SELECT tidings.lock_inboxes('{user}', %s)", [[members[2500]["id"]]])
        service.publish(
            {
                "event_id": event_id,
                "type": "CREDIT_LOW",
                "to": [{"kind": "topic", "id": event_id}, members[9]],
            }
        )
        wait_until(lambda: service.execute_sql(LOCK_WAITERS))
        yield service, event_id, blocker


def count_delivered(service, event_id):
    query = (
        "SELECT count(*), count(DISTINCT recipient_id) FROM tidings.notifications WHERE recipient_id ^@ %s"
    )
    [(row_count, recipient_count)] = service.execute_sql(query, [event_id])
    assert row_count == recipient_count
    return row_count


def test_a_fanout_resumes_after_a_kill_while_other_events_are_delivered(blocked_fanout):
    service, event_id, blocker = blocked_fanout
    assert 0 < count_delivered(service, event_id) <= 2000
    service.processes["dispatch"].kill()
    service.processes["dispatch"].start()
    other_inbox = service.get_inbox()
    assert send_events(service, build_message(other_inbox))["resolution"] == "delivered"
    assert get_trace(service, event_id)["state"] == "pending"
    blocker.rollback()
    assert (service.wait_for_trace(event_id)["resolution"], count_delivered(service, event_id)) == (
        "delivered",
        MEMBER_COUNT,
    )
    assert service.execute_sql("SELECT FROM tidings.chunks") == []


def test_one_worker_dispatches_a_new_event_before_the_next_chunk(blocked_fanout):
    service, event_id, blocker = blocked_fanout
    service.publish({"type": "CREDIT_LOW", "to": {"kind": "user", "id": f"{event_id}-other"}})
    blocker.rollback()
    service.wait_for_trace(event_id)
    recipient_ids = service.execute_sql(
        "SELECT recipient_id FROM tidings.notifications WHERE recipient_id ^@ %s ORDER BY id", [event_id]
    )
    assert recipient_ids.index((f"{event_id}-other",)) <= 3000 < len(recipient_ids)


def test_a_failing_chunk_does_not_affect_the_others_and_a_replay_completes_it(blocked_fanout):
    service, event_id, blocker = blocked_fanout
    service.processes["dispatch"].kill()
    blocker.rollback()
    service.execute_sql(
        f"ALTER TABLE tidings.notifications ADD CONSTRAINT injected_error CHECK (recipient_id <> '{event_id}-2500')"
    )
    service.processes["dispatch"].start()
    wait_until(lambda: not service.execute_sql("SELECT FROM tidings.chunks"))
    assert (get_trace(service, event_id)["state"], count_delivered(service, event_id)) == (
        "failed",
        MEMBER_COUNT - 1000,
    )
    service.execute_sql("ALTER TABLE tidings.notifications DROP CONSTRAINT injected_error")
    service.call_api("POST", f"{get_event_path(event_id)}/replay")
    assert (service.wait_for_trace(event_id)["state"], count_delivered(service, event_id)) == (
        "done",
        MEMBER_COUNT,
    )


def test_events_are_delivered_once_despite_a_killed_worker_and_a_flushed_redis(module_service):
    service, inbox = module_service, module_service.get_inbox()
    with psycopg.connect(service.env["TIDINGS_DATABASE_URL"]) as blocker:
        blocker.execute("SELECT tidings.lock_inboxes('{user}', %s)", [[inbox.id]])
        event_ids = service.publish([build_message(inbox)] * 100)
        wait_until(lambda: service.execute_sql(LOCK_WAITERS))
        service.processes["dispatch"].kill()
        with Redis.from_url(service.redis.url) as redis:
            redis.flushall()
    service.processes["dispatch"].start()
    assert (service.wait_for_trace(event_ids[-1])["attempts"], inbox.get_unread_count()) == (0, 100)


def test_a_partially_delivered_fanout_can_be_withdrawn(blocked_fanout):
    service, event_id, blocker = blocked_fanout
    blocker.rollback()
    result = service.call_api("DELETE", get_event_path(event_id)).json()
    assert result["withdrawn"] >= 1999
    send_events(service, build_message(service.get_inbox()))
    assert (get_trace(service, event_id)["state"], count_delivered(service, event_id)) == ("cancelled", 0)
    assert service.execute_sql("SELECT FROM tidings.chunks") == []
