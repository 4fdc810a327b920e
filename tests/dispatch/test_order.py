"""The order of delivery, and the order of the list when an event is overtaken."""

import json
from concurrent.futures import ThreadPoolExecutor

import pytest

from tests.support.dispatching import (
    dispatch_until_idle,
    execute_query,
    open_dispatcher,
    publish_in_transaction,
)
from tests.support.factories import BOB_ACTOR, FAR_FUTURE, build_like, build_message, build_user
from tests.support.waiting import wait_until
from tidings.dispatch.withdrawal import withdraw_event
from tidings.events import claims
from tidings.inbox.commands import lock_inboxes

LOCK_WAITERS = "SELECT FROM pg_stat_activity WHERE wait_event_type = 'Lock' AND datname = current_database()"


def list_bodies(db, recipient_id, order):
    query = f"SELECT body FROM tidings.notifications WHERE recipient_id = %s ORDER BY {order}"
    return [body for (body,) in execute_query(db, query, [recipient_id])]


def list_delivered(db, recipient_id):
    return list_bodies(db, recipient_id, "arrived_version")


def list_by_activity(db, recipient_id):
    return list_bodies(db, recipient_id, "activity_at, id")


def test_direct_events_are_delivered_in_publication_order_across_workers(service):
    inbox = service.get_inbox()
    for start in range(0, 3000, 1000):
        service.publish([build_message(inbox, str(number)) for number in range(start, start + 1000)])
    inbox.wait_for_count(3000)
    query = "SELECT body::integer FROM tidings.notifications WHERE recipient_id = %s ORDER BY arrived_version"
    assert [number for (number,) in service.execute_sql(query, [inbox.id])] == list(range(3000))


@pytest.mark.parametrize(("dispatcher_count", "is_topic"), [(1, False), (3, False), (3, True)])
def test_an_event_beyond_the_capacity_of_its_batch_is_not_overtaken(
    manual_dispatch, dispatcher_count, is_topic
):
    ids = ["reader", *map(str, range(5))]
    wide_to = manual_dispatch.add_topic("t", ids) if is_topic else [build_user(user_id) for user_id in ids]
    # Each narrow event would fit in a batch that has no capacity for the wide one before it.
    events = [
        build_message(build_user("reader") if index % 9 == 8 else wide_to, str(index))
        for index in range(2100)
    ]
    publish_in_transaction(manual_dispatch.db, events)

    def dispatch_outbox():
        with open_dispatcher(manual_dispatch.db) as dispatcher:
            dispatch_until_idle(dispatcher)

    with ThreadPoolExecutor(dispatcher_count) as threads:
        for future in [threads.submit(dispatch_outbox) for _ in range(dispatcher_count)]:
            future.result()
    expected = [str(index) for index in range(2100)]
    assert (
        list_delivered(manual_dispatch.db, "reader")
        == list_by_activity(manual_dispatch.db, "reader")
        == expected
    )


def test_a_batch_waits_across_a_gap_in_ids_until_the_stall_timeout(db, monkeypatch):
    publish_in_transaction(db, [build_message([build_user("blocked"), build_user("reader")], "first")])
    with open_dispatcher(db) as first, open_dispatcher(db) as second, ThreadPoolExecutor(1) as thread:
        with db.transaction() as conn:
            lock_inboxes(conn, [("user", "blocked")])
            blocked_batch = thread.submit(first.dispatch_new_events)
            wait_until(lambda: execute_query(db, LOCK_WAITERS))
            execute_query(db, "SELECT nextval('tidings.outbox_id_seq') FROM generate_series(1, 500)")
            publish_in_transaction(db, [build_message(build_user("reader"), "second")])
            monkeypatch.setattr(claims, "STALL_TIMEOUT_SECONDS", 3600)
            for _ in range(3):
                second.dispatch_new_events()
            assert list_delivered(db, "reader") == []
            monkeypatch.setattr(claims, "STALL_TIMEOUT_SECONDS", 0)
            dispatch_until_idle(second)
            assert list_delivered(db, "reader") == ["second"]
        blocked_batch.result()
    assert list_by_activity(db, "reader") == ["first", "second"]


@pytest.mark.parametrize("cause", ["large topic", "retry", "late commit"])
def test_an_overtaken_event_is_listed_by_its_publication_time(manual_dispatch, cause):
    first, second = (
        build_message(build_user("reader"), "first"),
        build_message(build_user("reader"), "second"),
    )
    if cause == "large topic":
        manual_dispatch.send(
            first | {"to": manual_dispatch.add_topic("t", ["reader", *map(str, range(1000))])}, second
        )
    elif cause == "retry":
        manual_dispatch.execute_sql(
            "ALTER TABLE tidings.notifications ADD CONSTRAINT injected_error CHECK (body <> 'first')"
        )
        manual_dispatch.send(first, second)
        manual_dispatch.execute_sql("ALTER TABLE tidings.notifications DROP CONSTRAINT injected_error")
        manual_dispatch.execute_sql("UPDATE tidings.events SET run_at = now() WHERE state = 'pending'")
    else:
        with manual_dispatch.db.transaction() as conn:
            conn.execute("SELECT tidings.publish(%s::text)", [json.dumps(first)])
            manual_dispatch.send(second)
    manual_dispatch.send()
    assert list_delivered(manual_dispatch.db, "reader") == ["second", "first"]
    assert list_by_activity(manual_dispatch.db, "reader") == ["first", "second"]


def test_a_bump_is_listed_between_the_events_published_around_it(manual_dispatch):
    manual_dispatch.send(build_like("reader", BOB_ACTOR))
    manual_dispatch.send(
        build_message(build_user("reader"), "before"),
        build_like("reader", {"id": "cy", "name": "Cy"}),
        build_message(build_user("reader"), "after"),
    )
    before, _, after = list_by_activity(manual_dispatch.db, "reader")
    assert (before, after) == ("before", "after")


@pytest.mark.parametrize("late_names", [["Bob"], ["Cy"], ["Cy", "Di", "Ed", "Bob"]], ids="+".join)
def test_an_aggregate_shows_the_event_published_last_after_an_earlier_one_is_delivered(
    manual_dispatch, late_names
):
    def build_named_inquiry(name, text):
        fields = {"type": "INQUIRY_RECEIVED", "ref": {"type": "INQUIRY", "id": "9"}, "event_id": text}
        return build_like(
            "reader", {"id": name, "name": f"{name} ({text})"}, args={"listing_title": text}, **fields
        )

    def get_state():
        [state] = manual_dispatch.execute_sql(
            "SELECT actors -> 0 ->> 'name', template_args ->> 'listing_title', expired_at IS NOT NULL, actor_count,"
            " is_read FROM tidings.notifications"
        )
        return state

    with manual_dispatch.db.transaction() as conn:
        for name in late_names:
            event = build_named_inquiry(name, f"old {name}") | {"expires_at": FAR_FUTURE}
            conn.execute("SELECT tidings.publish(%s::text)", [json.dumps(event)])
        manual_dispatch.send(build_named_inquiry("Bob", "new"))
        manual_dispatch.execute_sql(
            "SELECT tidings.apply_state_change('read', array_agg(id)) FROM tidings.notifications"
        )
    manual_dispatch.send()
    assert get_state() == ("Bob (new)", "new", False, len({"Bob", *late_names}), False)
    assert "Bob (new)" in manual_dispatch.list_titles("reader")[0][0]

    withdraw_event(manual_dispatch.db, manual_dispatch.get_catalog(), "new")
    name = late_names[-1]
    assert get_state() == (f"{name} (old {name})", f"old {name}", True, len(late_names), False)


def test_a_bump_published_before_a_read_is_not_treated_as_covered_by_that_read(manual_dispatch):
    manual_dispatch.send(build_like("reader", BOB_ACTOR))
    manual_dispatch.publish(build_like("reader", {"id": "cy", "name": "Cy"}))
    manual_dispatch.execute_sql(
        "SELECT tidings.apply_state_change('read', array_agg(id)) FROM tidings.notifications"
    )
    manual_dispatch.send(build_like("reader", {"id": "di", "name": "Di"}, event_id="withdrawn"))
    withdraw_event(manual_dispatch.db, manual_dispatch.get_catalog(), "withdrawn")
    assert manual_dispatch.execute_sql("SELECT actor_count, is_read FROM tidings.notifications") == [
        (2, False)
    ]
