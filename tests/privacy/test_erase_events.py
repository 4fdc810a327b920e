"""Erasure of a subject from events in each state, also while a dispatcher has claimed them."""

import json
from concurrent.futures import ThreadPoolExecutor

import pytest

from tests.support.factories import (
    ANN,
    ANN_ACTOR,
    ANN_AVATAR,
    ANN_NAME,
    FAR_FUTURE,
    build_like,
    build_message,
    build_user,
)
from tests.support.waiting import wait_until
from tidings.db.connection import open_connection
from tidings.events.repository import replay_event_records

SECRET = "only for Ann"
LIST_BLOCKED_BACKENDS = (
    "SELECT FROM pg_stat_activity WHERE datname = current_database() AND wait_event_type = 'Lock'"
)


@pytest.mark.parametrize("stage", ["outbox", "scheduled", "failed"])
def test_undelivered_events_lose_the_subject_or_are_cancelled(manual_dispatch, stage):
    schedule_fields = {} if stage == "outbox" else {"deliver_at": FAR_FUTURE}
    manual_dispatch.publish(
        build_message(build_user(ANN.id), SECRET, event_id="alone", **schedule_fields),
        build_message([build_user(ANN.id), build_user("x")], event_id="shared", **schedule_fields),
        build_message(build_user("y"), actor=ANN_ACTOR, event_id="acted", **schedule_fields),
        build_like("z", ANN_ACTOR, event_id="liked", **schedule_fields),
    )
    if schedule_fields:
        manual_dispatch.send()
    if stage == "failed":
        manual_dispatch.make_due()
        manual_dispatch.execute_sql(
            "UPDATE tidings.events SET state = 'failed', run_at = NULL, finished_at = now()"
        )
    assert manual_dispatch.erase_recipient().events == 4
    assert manual_dispatch.find_tables_containing(ANN_NAME, ANN_AVATAR, SECRET, ANN.id) == set()

    manual_dispatch.make_due()
    with manual_dispatch.db.connect() as conn:
        for event_id in manual_dispatch.get_states():
            replay_event_records(conn, event_id)
    manual_dispatch.send()
    assert manual_dispatch.get_states() == {
        "alone": "cancelled",
        "shared": "done",
        "acted": "done",
        "liked": "cancelled",
    }
    assert [len(manual_dispatch.list_titles(each)) for each in (ANN.id, "x", "y", "z")] == [0, 1, 1, 0]


def test_a_finished_event_keeps_its_arguments_only_for_its_other_recipients(manual_dispatch):
    manual_dispatch.send(
        build_message(build_user(ANN.id), SECRET),
        build_message([build_user(ANN.id), build_user("x")], "for both"),
    )
    manual_dispatch.erase_recipient()
    [(stored_body,)] = manual_dispatch.execute_sql("SELECT body FROM tidings.events WHERE body IS NOT NULL")
    assert json.loads(stored_body) == build_message([build_user("x")], "for both")
    assert set(manual_dispatch.get_states().values()) == {"done"}


@pytest.mark.parametrize("is_dispatched", [False, True])
def test_the_subject_is_removed_from_malformed_events(manual_dispatch, is_dispatched):
    manual_dispatch.publish(
        build_message(build_user("x"), "nul \0 and surrogate \ud83d", actor=ANN_ACTOR),
        build_message(None, to="x", actor=ANN_ACTOR),
        build_message(build_user(ANN.id), SECRET, type="UNKNOWN"),
        json.dumps(json.dumps(build_like("x", ANN_ACTOR))),
        json.dumps(build_like("x", ANN_ACTOR))[:-1],
        "not about them",
    )
    if is_dispatched:
        manual_dispatch.send()
    assert manual_dispatch.erase_recipient().events == 5
    assert manual_dispatch.find_tables_containing(ANN_NAME, ANN_AVATAR, SECRET, ANN.id) == set()
    assert manual_dispatch.find_tables_containing("not about them") != set()


@pytest.mark.parametrize(("id", "encoded_id"), [("7", "7"), ("7", r'"\u0037"'), ("é/1", r'"\u00e9\/1"')])
def test_an_id_is_found_in_any_json_encoding(manual_dispatch, id, encoded_id):
    manual_dispatch.publish(
        json.dumps(build_message(build_user("?"), SECRET)).replace('"?"', encoded_id),
        build_message(build_user("77")),
    )
    assert manual_dispatch.erase_recipient(ANN._replace(id=id)).events == 1
    assert manual_dispatch.find_tables_containing(SECRET) == set()


def test_other_recipients_get_an_event_whose_event_type_no_longer_matches(manual_dispatch):
    to = [{"kind": "personal_customer", "id": "1"}, {"kind": "account", "id": "1"}]
    event = {"type": "package.expiring", "to": to, "args": {"package_name": "Pro"}, "expires_at": FAR_FUTURE}
    manual_dispatch.publish(event | {"event_type": "notification.mixed.requested"})
    manual_dispatch.erase_recipient(ANN._replace(kind="account", id="1"))
    manual_dispatch.send()
    assert len(manual_dispatch.list_titles("1", "personal_customer")) == 1


def test_a_fan_out_in_flight_finishes_without_the_subject(manual_dispatch):
    topic = manual_dispatch.add_topic("news", [*(f"a{number}" for number in range(1500)), ANN.id])
    manual_dispatch.publish(build_message(topic, actor=ANN_ACTOR))
    manual_dispatch.dispatcher.dispatch_new_events()
    manual_dispatch.dispatcher.dispatch_due_work()
    assert "chunks" in manual_dispatch.find_tables_containing(ANN.id)
    manual_dispatch.erase_recipient()
    manual_dispatch.send()
    assert manual_dispatch.execute_sql("SELECT count(*) FROM tidings.notifications") == [(1500,)]
    assert manual_dispatch.find_tables_containing(ANN_NAME, ANN_AVATAR, ANN.id) == set()


def test_an_announcement_loses_its_actor_and_does_not_refill_the_erased_inbox(manual_dispatch):
    everyone = {"kind": "everyone", "id": "user"}
    manual_dispatch.send(
        build_message(build_user(ANN.id)),
        build_like("x", ANN_ACTOR, type="UNLOCK_PHONE", to=everyone),
        build_like("x", ANN_ACTOR, to=everyone),
    )
    assert len(manual_dispatch.list_titles("early")) == 2
    manual_dispatch.erase_recipient()
    assert [count for _, count in manual_dispatch.list_titles("late")] == [0]
    assert manual_dispatch.list_titles(ANN.id) == []
    assert manual_dispatch.find_tables_containing(ANN_NAME, ANN_AVATAR) == set()


@pytest.mark.parametrize("claimed_work", ["a new event", "a scheduled event", "a chunk", "a group's members"])
def test_a_dispatch_in_flight_delivers_nothing_after_the_erasure(manual_dispatch, claimed_work):
    manual_dispatch.send(build_message(build_user("a0")))
    dispatch = manual_dispatch.dispatcher.dispatch_due_work
    if claimed_work == "a new event":
        manual_dispatch.publish(build_like("a0", ANN_ACTOR), build_message(build_user(ANN.id), SECRET))
        dispatch = manual_dispatch.dispatcher.dispatch_new_events
    elif claimed_work == "a scheduled event":
        manual_dispatch.send(build_like("a0", ANN_ACTOR, deliver_at=FAR_FUTURE))
        manual_dispatch.make_due()
    elif claimed_work == "a chunk":
        manual_dispatch.publish(
            build_message(
                manual_dispatch.add_topic("t", [f"a{number}" for number in range(1001)]), actor=ANN_ACTOR
            )
        )
        manual_dispatch.dispatcher.dispatch_new_events()
        manual_dispatch.dispatcher.dispatch_due_work()
        manual_dispatch.execute_sql(
            'UPDATE tidings.chunks SET members = \'[["user", "a0", null], ["user", "b", null]]\''
        )
    else:
        manual_dispatch.publish(build_message(manual_dispatch.add_topic("t", ["a0", ANN.id])))
        dispatch = manual_dispatch.dispatcher.dispatch_new_events

    with ThreadPoolExecutor(2) as executor:
        with open_connection(manual_dispatch.url) as blocker, blocker.transaction():
            blocker.execute("SELECT FROM tidings.inboxes WHERE recipient_id = 'a0' FOR UPDATE")
            dispatch_future = executor.submit(dispatch)
            wait_until(lambda: manual_dispatch.execute_sql(LIST_BLOCKED_BACKENDS))
            erasure_future = executor.submit(manual_dispatch.erase_recipient)
            with pytest.raises(TimeoutError):
                erasure_future.result(0.5)
        assert dispatch_future.result()
        erasure_future.result()
    assert manual_dispatch.find_tables_containing(ANN_NAME, ANN_AVATAR, SECRET) == set()
    assert manual_dispatch.list_titles(ANN.id) == []


def test_the_same_id_under_another_kind_is_not_the_actor_of_an_event_for_a_topic(manual_dispatch):
    account = ANN._replace(kind="account")
    manual_dispatch.publish(build_like("x", ANN_ACTOR, to=manual_dispatch.add_topic("watchers", ["x"])))
    assert ANN_NAME not in json.dumps(manual_dispatch.export_recipient(account), ensure_ascii=False)
    manual_dispatch.erase_recipient(account)
    manual_dispatch.send()
    assert [count for _, count in manual_dispatch.list_titles("x")] == [1]
