"""A later event with the same event_id replaces a scheduled one."""

import json

import pytest

from tests.support.dispatching import dispatch_until_idle
from tests.support.events import get_outcomes, get_trace, send_events
from tests.support.factories import FAR_FUTURE, build_message, build_user, from_now, generate_id
from tests.support.waiting import wait_until
from tidings.events import claims
from tidings.events.trace import trace_event
from tidings.retention.pruning import prune_records

MUCH_LATER = "3001-01-01T00:00:00Z"  # `make_due` leaves it in the future
EVERYONE = {"kind": "everyone", "id": "user"}


def build_event(to, text, deliver_at=FAR_FUTURE):
    return build_message(to, text, event_id="e", deliver_at=deliver_at)


def make_due(manual_dispatch, deliver_at):
    manual_dispatch.execute_sql(
        "UPDATE tidings.events SET body = replace(body, %(at)s, '2001-01-01T00:00:00Z'), run_at = now()"
        " WHERE run_at = %(at)s::text::timestamptz",
        {"at": deliver_at},
    )
    dispatch_until_idle(manual_dispatch.dispatcher)


def list_texts(manual_dispatch):
    for name in "abc":
        manual_dispatch.list_titles(name)  # copies announcements in
    return dict(manual_dispatch.execute_sql("SELECT recipient_id, body FROM tidings.notifications"))


def list_states(manual_dispatch):
    return [state for (state,) in manual_dispatch.execute_sql("SELECT state FROM tidings.events ORDER BY id")]


def test_a_replaced_event_is_not_delivered_at_its_deliver_at(service):
    inbox, event_id, old_time = service.get_inbox(), generate_id(), from_now(seconds=1)
    service.publish(build_message(inbox, "old", event_id=event_id, deliver_at=old_time))
    service.publish(build_message(inbox, "new", event_id=event_id, deliver_at=FAR_FUTURE))
    send_events(service, build_message(inbox, "marker", deliver_at=from_now(seconds=1)))
    assert [item["body"] for item in inbox.list_items()] == ["marker"]
    trace = get_trace(service, event_id)
    assert (trace["state"], trace["due_at"], trace["recipients"]) == ("scheduled", FAR_FUTURE, [])
    assert get_outcomes(send_events(service, build_message(inbox, "now", event_id=event_id))) == {
        inbox.id: "delivered"
    }
    assert [item["body"] for item in inbox.list_items()] == ["now", "marker"]
    states = service.execute_sql(
        "SELECT state FROM tidings.events WHERE event_id = %s ORDER BY id", [event_id]
    )
    assert states == [("cancelled",), ("cancelled",), ("done",)]


@pytest.mark.parametrize("is_one_batch", [False, True])
def test_a_fully_replaced_event_is_cancelled_and_its_body_deleted(manual_dispatch, is_one_batch):
    publish = manual_dispatch.publish if is_one_batch else manual_dispatch.send
    publish(
        build_event([build_user("a"), build_user("b")], "old text"),
        build_event(build_user("a"), "for a", MUCH_LATER),
    )
    manual_dispatch.send(build_event(build_user("b"), "for b", MUCH_LATER))
    assert (list_states(manual_dispatch), manual_dispatch.find_tables_containing("old text")) == (
        ["cancelled", "scheduled", "scheduled"],
        set(),
    )


@pytest.mark.parametrize(
    ("earlier_to", "later_to", "expected_old", "expected_new"),
    [
        ([build_user("a"), build_user("b")], build_user("a"), "b", "a"),
        (build_user("a"), build_user("b"), "a", "b"),
        ("ab", build_user("a"), "b", "a"),
        ([build_user("a"), build_user("b")], "bc", "a", "bc"),
        ("ab", "bc", "a", "bc"),
        ("ab", "ab", "", "ab"),
        (EVERYONE, build_user("a"), "bc", "a"),
        (build_user("a"), EVERYONE, "", "abc"),
        ([EVERYONE, build_user("a")], EVERYONE, "", "abc"),
    ],
    ids=json.dumps,
)
def test_an_event_is_replaced_only_for_the_recipients_of_the_later_event(
    manual_dispatch, earlier_to, later_to, expected_old, expected_new
):
    topics = {name: manual_dispatch.add_topic(name, list(name)) for name in ("ab", "bc")}
    earlier_to, later_to = (topics[to] if isinstance(to, str) else to for to in (earlier_to, later_to))
    manual_dispatch.send(build_event(earlier_to, "old"))
    manual_dispatch.send(build_event(later_to, "new", MUCH_LATER))
    prune_records(manual_dispatch.db, manual_dispatch.get_catalog())
    make_due(manual_dispatch, FAR_FUTURE)
    assert list_texts(manual_dispatch) == dict.fromkeys(expected_old, "old")
    with manual_dispatch.db.connect() as conn:
        assert trace_event(conn, manual_dispatch.get_catalog(), "e").state == "scheduled"
    make_due(manual_dispatch, MUCH_LATER)
    assert list_texts(manual_dispatch) == dict.fromkeys(expected_old, "old") | dict.fromkeys(
        expected_new, "new"
    )


def test_a_chunked_fanout_skips_the_replaced_recipient(manual_dispatch):
    topic = manual_dispatch.add_topic("large", [str(number) for number in range(1200)])
    manual_dispatch.send(build_event(topic, "old"), build_event(build_user("999"), "new", MUCH_LATER))
    make_due(manual_dispatch, FAR_FUTURE)
    assert manual_dispatch.execute_sql(
        "SELECT count(*), bool_or(recipient_id = '999') FROM tidings.notifications"
    ) == [(1199, False)]


@pytest.mark.parametrize("is_first_dispatched", [False, True])
def test_a_replacement_behind_a_backlog_takes_effect(manual_dispatch, monkeypatch, is_first_dispatched):
    monkeypatch.setattr(claims, "MAX_CLAIM_ROWS", 2)
    old_time = from_now(seconds=2)
    (manual_dispatch.send if is_first_dispatched else manual_dispatch.publish)(
        build_event(build_user("a"), "old", old_time)
    )
    manual_dispatch.publish(*[build_message(build_user("b"))] * 6, build_event(build_user("a"), "new"))
    wait_until(lambda: manual_dispatch.execute_sql("SELECT now() > %s", [old_time]) == [(True,)])
    while manual_dispatch.dispatcher.dispatch_due_work() | bool(
        manual_dispatch.dispatcher.dispatch_new_events()
    ):
        pass
    assert (manual_dispatch.list_titles("a"), len(manual_dispatch.list_titles("b"))) == ([], 6)


def test_an_invalid_event_replaces_nothing(manual_dispatch):
    manual_dispatch.send(build_event(build_user("a"), "old"))
    manual_dispatch.send(build_event(build_user("a"), "new", MUCH_LATER) | {"type": "MISSPELT"})
    make_due(manual_dispatch, FAR_FUTURE)
    assert list_texts(manual_dispatch) == {"a": "old"}


def test_stored_addresses_are_erased_with_their_recipient_and_pruned_after_delivery(manual_dispatch):
    manual_dispatch.send(build_event([build_user("ann-7"), build_user("a")], "text"))
    manual_dispatch.erase_recipient()
    assert manual_dispatch.execute_sql("SELECT id FROM tidings.scheduled_addresses") == [("a",)]
    make_due(manual_dispatch, FAR_FUTURE)
    prune_records(manual_dispatch.db, manual_dispatch.get_catalog())
    assert (
        manual_dispatch.execute_sql("TABLE tidings.scheduled_addresses"),
        list_texts(manual_dispatch),
    ) == ([], {"a": "text"})
