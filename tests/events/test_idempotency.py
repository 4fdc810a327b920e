from concurrent.futures import ThreadPoolExecutor

import pytest

from tests.support.events import get_outcomes, list_item_ids, send_events
from tests.support.factories import build_message, from_now, generate_id
from tests.support.waiting import wait_until


def test_concurrent_and_later_duplicates_leave_one_notification_that_stays_read(service):
    first, second = service.get_inbox(), service.get_inbox()
    event = build_message(first, event_id=generate_id(), to=[first.to, second.to, first.to])
    with ThreadPoolExecutor(20) as pool:
        assert set(pool.map(service.publish, [event] * 20)) == {event["event_id"]}
    first.wait_for_count(1)
    first.mark_read(*list_item_ids(first))
    assert get_outcomes(send_events(service, event)) == {first.id: "delivered", second.id: "delivered"}
    query = "SELECT count(*) FROM tidings.events WHERE event_id = %s AND state = 'done'"
    wait_until(lambda: service.execute_sql(query, [event["event_id"]]) == [(21,)])
    assert [[item["read"] for item in inbox.list_items()] for inbox in (first, second)] == [[True], [False]]


def test_the_idempotency_key_is_retained_after_the_notification_is_deleted(service):
    inbox = service.get_inbox()
    event = build_message(inbox, event_id=generate_id())
    send_events(service, event)
    service.execute_sql("DELETE FROM tidings.notifications WHERE recipient_id = %s", [inbox.id])
    send_events(service, event)
    assert inbox.list_items() == []


def test_the_same_event_id_reaches_another_recipient_and_shares_a_trace(service):
    user, event_id = service.get_inbox(), generate_id()
    customer = service.get_inbox("personal_customer", user.id)
    send_events(service, build_message(user, event_id=event_id))
    trace = send_events(service, build_message(customer, event_id=event_id))
    assert trace["recipients"] == [inbox.to | {"outcome": "delivered"} for inbox in (customer, user)]
    assert (trace["type"], user.get_unread_count(), customer.get_unread_count()) == ("package.expiring", 1, 1)


@pytest.mark.parametrize("is_one_call", [False, True])
def test_another_type_under_the_same_key_is_a_conflict(service, is_one_call):
    inbox, event_id = service.get_inbox(), generate_id()
    events = [
        {"type": name, "to": inbox.to, "event_id": event_id} for name in ("CREDIT_LOW", "UPGRADE_PROMPT")
    ]
    if not is_one_call:
        send_events(service, events.pop(0))
    assert get_outcomes(send_events(service, *events)) == {inbox.id: "conflict"}
    assert [item["type"] for item in inbox.list_items()] == ["CREDIT_LOW"]
    assert get_outcomes(inbox.send("CREDIT_LOW", event_id=event_id)) == {inbox.id: "delivered"}


def test_a_rejected_event_does_not_use_the_key(service):
    inbox, event_id = service.get_inbox(), generate_id()
    service.execute_sql("SELECT tidings.publish(jsonb_build_object('event_id', %s::text))", [event_id])
    assert service.wait_for_trace(event_id)["state"] == "rejected"
    trace = inbox.send("CREDIT_LOW", event_id=event_id)
    assert (trace["state"], trace["reason"], inbox.get_unread_count()) == ("done", None, 1)


def test_an_unavailable_recipient_does_not_use_the_key(service):
    inbox = service.get_inbox("account", generate_id())
    event = build_message(inbox, event_id=generate_id())
    for _ in range(2):
        trace = send_events(service, event, event)
        assert (trace["resolution"], get_outcomes(trace)) == ("no_recipient", {inbox.id: "unavailable"})
    service.call_api("PUT", f"/api/v1/recipients/account/{inbox.id}")
    assert get_outcomes(send_events(service, event, event)) == {inbox.id: "delivered"}
    assert inbox.get_unread_count() == 1


def test_an_event_that_is_expired_on_arrival_uses_its_key(service):
    inbox, event_id = service.get_inbox(), generate_id()
    for expires_at in (from_now(seconds=-1), None):
        assert get_outcomes(inbox.send("CREDIT_LOW", event_id=event_id, expires_at=expires_at)) == {
            inbox.id: "expired"
        }
    assert inbox.list_items() == []
