"""CRITICAL events overtake a backlog, unless that could change a result."""

import json

import pytest

from tests.support.dispatching import open_dispatcher, publish_in_transaction
from tests.support.factories import FAR_FUTURE, build_message, build_user
from tidings.dispatch import overtaking
from tidings.events import claims

BATCH_SIZE = 2
BACKLOG = [build_message("other")] * (BATCH_SIZE * 5)


@pytest.fixture(autouse=True)
def _small_batches(monkeypatch):
    monkeypatch.setattr(claims, "MAX_CLAIM_ROWS", BATCH_SIZE)
    monkeypatch.setattr(overtaking, "MAX_CLAIM_ROWS", BATCH_SIZE)


def build_critical(event_id, recipient_id="7", **fields):
    return {"event_id": event_id, "type": "PACKAGE_RENEW_FAILED", "to": build_user(recipient_id), **fields}


def run_iteration(dispatcher):
    assert dispatcher.dispatch_new_events() == BATCH_SIZE
    return dispatcher.dispatch_critical_events()


def list_delivered(manual_dispatch):
    query = """
        SELECT event_id FROM tidings.deliveries d JOIN tidings.notifications n ON n.id = d.notification_id
        WHERE d.recipient_id = '7' ORDER BY arrived_version
    """
    return [event_id for (event_id,) in manual_dispatch.execute_sql(query)]


def test_critical_events_overtake_in_their_own_order(manual_dispatch):
    normal = build_message("7", "PACKAGE_RENEW_FAILED", event_id="normal")
    critical = [build_critical(event_id, deliver_at=None, silent=False) for event_id in "abc"]
    publish_in_transaction(manual_dispatch.db, [*BACKLOG, normal, *critical])
    manual_dispatch.publish('{"type": "PACKAGE_RENEW_FAILED"')
    assert [run_iteration(manual_dispatch.dispatcher) for _ in range(3)] == [2, 1, 0]
    assert list_delivered(manual_dispatch) == ["a", "b", "c"]
    manual_dispatch.send()
    assert list_delivered(manual_dispatch) == ["a", "b", "c", "normal"]


def test_the_dispatch_loop_delivers_a_critical_event_first(manual_dispatch):
    events = [*BACKLOG, build_message("7", event_id="normal"), build_critical("critical")]
    publish_in_transaction(manual_dispatch.db, events)
    manual_dispatch.dispatcher.run(60, lambda: bool(list_delivered(manual_dispatch)))
    assert list_delivered(manual_dispatch) == ["critical"]


def test_a_critical_event_that_commits_after_the_scan_overtakes(manual_dispatch):
    publish_in_transaction(manual_dispatch.db, BACKLOG)
    with manual_dispatch.db.transaction() as conn:
        conn.execute("SELECT tidings.publish(%s::text)", [json.dumps(build_critical("late"))])
        publish_in_transaction(manual_dispatch.db, BACKLOG)
        assert run_iteration(manual_dispatch.dispatcher) == 0
    assert run_iteration(manual_dispatch.dispatcher) == 1
    assert list_delivered(manual_dispatch) == ["late"]


def test_an_event_does_not_overtake_if_that_changes_a_result(manual_dispatch):
    events = [
        build_message("7", event_id="reused"),
        build_message("7", event_id="rescheduled", deliver_at=FAR_FUTURE),
        build_message("7", event_id="loud", collapse_key="k"),
        build_critical("reused"),
        build_critical("rescheduled"),
        build_critical("silent", collapse_key="k", silent=True),
        build_critical("scheduled", deliver_at=FAR_FUTURE),
        build_critical("shared"),
        build_critical("shared", "8"),
    ]
    publish_in_transaction(manual_dispatch.db, [*BACKLOG, *events])
    assert sum(run_iteration(manual_dispatch.dispatcher) for _ in range(3)) == 2
    assert list_delivered(manual_dispatch) == ["shared"]
    manual_dispatch.send()
    outcomes = "SELECT event_id, type, outcome FROM tidings.deliveries WHERE recipient_id = '7' ORDER BY 1"
    assert manual_dispatch.execute_sql(outcomes) == [
        ("loud", "SYSTEM_ANNOUNCEMENT", "delivered"),
        ("rescheduled", "PACKAGE_RENEW_FAILED", "delivered"),
        ("reused", "SYSTEM_ANNOUNCEMENT", "delivered"),
        ("shared", "PACKAGE_RENEW_FAILED", "delivered"),
        ("silent", "PACKAGE_RENEW_FAILED", "replaced"),
    ]
    states = "SELECT state FROM tidings.events WHERE event_id = 'rescheduled' ORDER BY id"
    assert manual_dispatch.execute_sql(states) == [("cancelled",), ("done",)]


def test_an_overtaken_event_does_not_replace_the_critical_one(manual_dispatch):
    events = [build_message("7", event_id="old", collapse_key="k"), build_critical("new", collapse_key="k")]
    publish_in_transaction(manual_dispatch.db, [*BACKLOG, *events])
    assert run_iteration(manual_dispatch.dispatcher) == 1
    manual_dispatch.send()
    assert list_delivered(manual_dispatch) == ["new"]


def test_a_critical_event_does_not_overtake_one_that_another_dispatcher_has_claimed(manual_dispatch):
    publish_in_transaction(manual_dispatch.db, [*BACKLOG, build_critical("a"), build_critical("b")])
    with open_dispatcher(manual_dispatch.db) as dispatcher:
        with manual_dispatch.db.transaction() as conn:
            conn.execute("SELECT FROM tidings.outbox WHERE event_id = 'a' FOR UPDATE")
            assert run_iteration(dispatcher) == 0
        assert run_iteration(dispatcher) == 2
    assert list_delivered(manual_dispatch) == ["a", "b"]


def test_an_overtaking_claim_ends_before_a_row_that_another_dispatcher_has_claimed(manual_dispatch):
    """That dispatcher waits for the earlier row, so waiting for it would block both until lock_timeout."""
    publish_in_transaction(manual_dispatch.db, [*BACKLOG, build_critical("a"), build_critical("b")])
    with manual_dispatch.db.transaction() as conn:
        conn.execute("SELECT FROM tidings.outbox WHERE event_id = 'b' FOR UPDATE")
        assert run_iteration(manual_dispatch.dispatcher) == 1
    assert run_iteration(manual_dispatch.dispatcher) == 1
    assert list_delivered(manual_dispatch) == ["a", "b"]


def test_a_stalled_overtaking_claim_causes_one_stall_timeout(manual_dispatch, monkeypatch):
    monkeypatch.setattr(claims, "STALL_TIMEOUT_SECONDS", 0)
    publish_in_transaction(manual_dispatch.db, [build_critical("stalled"), build_message("8")] * 3)
    with manual_dispatch.db.transaction() as conn:
        conn.execute("SELECT FROM tidings.claim_overtaking_events('{1,3,5}', 10000)")
        for _ in range(5):  # two order conflicts, then three batches
            manual_dispatch.dispatcher.dispatch_new_events()
        assert manual_dispatch.execute_sql("SELECT id FROM tidings.outbox ORDER BY id") == [(1,), (3,), (5,)]


def test_a_scan_does_not_keep_the_gaps_that_rollbacks_have_left(manual_dispatch):
    publish_in_transaction(manual_dispatch.db, [build_message("other")] * 600)
    manual_dispatch.execute_sql("DELETE FROM tidings.outbox WHERE mod(id, 2) = 1")
    manual_dispatch.dispatcher.dispatch_due_work()
    query = (
        "SELECT scanned_ids::text FROM tidings.find_overtaking_events('{CRITICAL_TYPE}', 0, 10, '{}', '{}')"
    )
    assert manual_dispatch.execute_sql(query) == [("{[2,601)}",)]
