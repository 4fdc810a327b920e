"""Withdrawing or reading by reference covers every event committed before the call, in any state."""

import json
from concurrent.futures import ThreadPoolExecutor

import pytest

from tests.support.dispatching import dispatch_until_idle
from tests.support.factories import BOB_ACTOR, FAR_FUTURE, build_like, build_message, build_user
from tests.support.waiting import wait_until
from tidings.dispatch.delivery import Delivery
from tidings.dispatch.withdrawal import mark_read_by_reference, withdraw_by_reference
from tidings.domain import Recipient, Ref
from tidings.events import rescheduling
from tidings.events.references import ReferenceFilter
from tidings.events.repository import replay_event_records
from tidings.retention.pruning import prune_records

REF = Ref("LISTING", "đ/9")
EVERYONE = {"kind": "everyone", "id": "user"}
ONLY_A = frozenset({Recipient("user", "a")})
LOCK_WAITERS = "SELECT FROM pg_stat_activity WHERE datname = current_database() AND wait_event_type = 'Lock'"


def build_event(to, text="covered", **fields):
    return build_message(to, text, ref={"type": REF.type, "id": REF.id}, event_id=text) | fields


def apply_action(manual_dispatch, action, type_name=None, **fields):
    selection = ReferenceFilter(REF, type_name, **fields)
    if action == "read":
        return mark_read_by_reference(manual_dispatch.db, selection)
    return withdraw_by_reference(manual_dispatch.db, manual_dispatch.get_catalog(), selection)


def list_read_states(manual_dispatch, recipient_id="a"):
    manual_dispatch.list_titles(recipient_id)  # copies announcements in
    return dict(
        manual_dispatch.execute_sql(
            "SELECT body, is_read FROM tidings.notifications WHERE recipient_id = %s", [recipient_id]
        )
    )


def store_event_in_state(manual_dispatch, state, event):
    if state == "outbox":
        manual_dispatch.publish(event)
        return
    manual_dispatch.send(event | {"deliver_at": FAR_FUTURE})
    if state != "scheduled":
        manual_dispatch.execute_sql(
            "UPDATE tidings.events SET state = %s, body = replace(body, '2999-', '2001-'),"
            " run_at = CASE WHEN %s THEN now() END WHERE event_id = 'covered'",
            [state, state == "pending"],
        )


@pytest.mark.parametrize("action", ["read", "withdraw"])
@pytest.mark.parametrize("to", [build_user("a"), EVERYONE], ids=["direct", "announcement"])
@pytest.mark.parametrize("state", ["outbox", "scheduled", "pending", "failed", "rejected"])
def test_the_call_applies_to_an_undelivered_event_but_not_to_a_later_one(manual_dispatch, state, to, action):
    store_event_in_state(manual_dispatch, state, build_event(to))
    manual_dispatch.publish(build_event(to, "other resource", ref={"type": "WALLET", "id": REF.id}))
    assert apply_action(manual_dispatch, action) == 0
    manual_dispatch.publish(build_event(to, "later"))
    prune_records(manual_dispatch.db, manual_dispatch.get_catalog())
    manual_dispatch.make_due()
    with manual_dispatch.db.connect() as conn:
        replay_event_records(conn, "covered")
    dispatch_until_idle(manual_dispatch.dispatcher)
    expected = {"other resource": False, "later": False} | ({"covered": True} if action == "read" else {})
    assert list_read_states(manual_dispatch) == expected
    assert manual_dispatch.get_states()["covered"] == {"read": "done", "withdraw": "cancelled"}[action]
    prune_records(manual_dispatch.db, manual_dispatch.get_catalog())
    assert manual_dispatch.execute_sql("TABLE tidings.pending_reads") == []


def test_a_reference_matches_any_json_encoding_and_a_type_filters_the_call(manual_dispatch):
    event = build_event(build_user("a"))
    manual_dispatch.publish(
        json.dumps(event, ensure_ascii=False),
        json.dumps(event | {"event_id": "escaped"}).replace("/", "\\/"),
        json.dumps(event | {"event_id": "unparsable in SQL", "unknown": "\0"}),
        f"not JSON {REF.type} {REF.id}",
        build_like("a", BOB_ACTOR, ref=event["ref"], event_id="other type"),
    )
    apply_action(manual_dispatch, "withdraw", event["type"])
    assert manual_dispatch.get_states() == dict.fromkeys(
        ["covered", "escaped", "unparsable in SQL"], "cancelled"
    )


@pytest.mark.parametrize("action", ["read", "withdraw"])
@pytest.mark.parametrize("step_count", [0, 1, 2])
def test_the_call_applies_to_a_fanout_at_each_stage(manual_dispatch, action, step_count):
    manual_dispatch.publish(
        build_event(manual_dispatch.add_topic("large", [str(number) for number in range(2500)]))
    )
    manual_dispatch.dispatcher.dispatch_new_events()
    for _ in range(step_count):
        manual_dispatch.dispatcher.dispatch_due_work()
    assert manual_dispatch.get_states() == {"covered": "pending"}
    apply_action(manual_dispatch, action)
    dispatch_until_idle(manual_dispatch.dispatcher)
    counts = manual_dispatch.execute_sql(
        "SELECT count(*), count(*) FILTER (WHERE NOT is_read) FROM tidings.notifications"
    )
    assert (counts, manual_dispatch.execute_sql("TABLE tidings.chunks")) == (
        [(2500 if action == "read" else 0, 0)],
        [],
    )


@pytest.mark.parametrize("action", ["read", "withdraw"])
def test_the_call_waits_for_a_dispatcher_that_has_claimed_the_event(manual_dispatch, monkeypatch, action):
    replace_scheduled_events = rescheduling.replace_scheduled_events
    with ThreadPoolExecutor(1) as pool:
        calls = []

        def call_before_commit(*args):
            calls.append(pool.submit(apply_action, manual_dispatch, action))
            wait_until(lambda: manual_dispatch.execute_sql(LOCK_WAITERS))
            replace_scheduled_events(*args)

        monkeypatch.setattr(rescheduling, "replace_scheduled_events", call_before_commit)
        manual_dispatch.send(build_event(build_user("a")))
        assert [call.result() for call in calls] == [1]
    assert list_read_states(manual_dispatch) == ({"covered": True} if action == "read" else {})


@pytest.mark.parametrize(
    ("before", "after", "expected_is_read"),
    [(None, None, True), ("read", None, True), (None, "unread", False), (None, "snooze", False)],
)
def test_a_snoozed_notification_is_read_when_its_snooze_ends(
    manual_dispatch, before, after, expected_is_read
):
    def apply_mark(mark):
        if mark:
            manual_dispatch.execute_sql(
                "SELECT tidings.apply_state_change(%s, array_agg(id), %s) FROM tidings.notifications",
                [mark, FAR_FUTURE],
            )

    manual_dispatch.send(build_event(build_user("a")))
    apply_mark(before)
    apply_mark("snooze")
    apply_action(manual_dispatch, "read")
    apply_mark(after)
    manual_dispatch.execute_sql("UPDATE tidings.notifications SET snoozed_until = now()")
    assert list_read_states(manual_dispatch) == {"covered": expected_is_read}


def test_an_undelivered_event_joins_its_aggregate_without_making_it_unread(manual_dispatch):
    ref = {"type": REF.type, "id": REF.id}
    manual_dispatch.send(build_like("a", BOB_ACTOR, ref=ref))
    manual_dispatch.publish(build_like("a", {"id": "cy", "name": "Cy"}, ref=ref))
    assert apply_action(manual_dispatch, "read") == 1
    dispatch_until_idle(manual_dispatch.dispatcher)
    assert manual_dispatch.execute_sql("SELECT actor_count, is_read FROM tidings.notifications") == [
        (2, True)
    ]


@pytest.mark.parametrize("action", ["read", "withdraw"])
@pytest.mark.parametrize("address", ["direct", "topic", "announcement"])
@pytest.mark.parametrize("state", ["outbox", "scheduled", "done"])
def test_a_call_with_recipients_spares_the_other_recipients(manual_dispatch, state, address, action):
    topic = manual_dispatch.add_topic("watchers", ["a", "b"])
    to = {"direct": [build_user("a"), build_user("b")], "topic": topic, "announcement": EVERYONE}[address]
    if state == "done":
        manual_dispatch.send(build_event(to))
    else:
        store_event_in_state(manual_dispatch, state, build_event(to))
    apply_action(manual_dispatch, action, recipients=ONLY_A)
    manual_dispatch.publish(build_event(to, "later"))
    prune_records(manual_dispatch.db, manual_dispatch.get_catalog())
    manual_dispatch.make_due()
    dispatch_until_idle(manual_dispatch.dispatcher)
    prune_records(manual_dispatch.db, manual_dispatch.get_catalog())
    assert list_read_states(manual_dispatch) == {"later": False} | (
        {"covered": True} if action == "read" else {}
    )
    assert list_read_states(manual_dispatch, "b") == {"covered": False, "later": False}
    assert bool(manual_dispatch.execute_sql("TABLE tidings.recipient_updates")) == (address == "announcement")
    manual_dispatch.erase_recipient(*ONLY_A)
    assert manual_dispatch.execute_sql("TABLE tidings.recipient_updates") == []


@pytest.mark.parametrize("action", ["read", "withdraw"])
def test_a_call_with_recipients_waits_for_an_uncommitted_delivery(manual_dispatch, monkeypatch, action):
    apply_outcomes = Delivery.apply_outcomes
    with ThreadPoolExecutor(1) as pool:
        calls = []

        def call_before_commit(*args):
            apply_outcomes(*args)
            calls.append(pool.submit(apply_action, manual_dispatch, action, recipients=ONLY_A))
            wait_until(lambda: manual_dispatch.execute_sql(LOCK_WAITERS))

        monkeypatch.setattr(Delivery, "apply_outcomes", call_before_commit)
        manual_dispatch.send(build_event(build_user("a")))
        assert [call.result() for call in calls] == [1]
    assert list_read_states(manual_dispatch) == ({"covered": True} if action == "read" else {})


@pytest.mark.parametrize("to", [build_user("a"), EVERYONE], ids=["direct", "announcement"])
@pytest.mark.parametrize("state", ["outbox", "done"])
def test_a_call_with_a_tenant_spares_the_other_tenants(manual_dispatch, state, to):
    events = [build_event(to, str(tenant), tenant=tenant) for tenant in (7, "globex", None)]
    (manual_dispatch.send if state == "done" else manual_dispatch.publish)(*events)
    apply_action(manual_dispatch, "withdraw", tenant="7")
    dispatch_until_idle(manual_dispatch.dispatcher)
    manual_dispatch.execute_sql("SELECT tidings.open_inbox('user', 'a', NULL, '{7,globex}')")
    assert list_read_states(manual_dispatch) == {"globex": False, "None": False}
