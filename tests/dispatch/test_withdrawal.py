"""Scheduling, cancelling, withdrawing, and updates by reference."""

from datetime import datetime

from tests.support.dispatching import dispatch_events, execute_query
from tests.support.events import get_event_path, get_outcomes, get_trace, list_item_ids, send_events
from tests.support.factories import build_message, build_system_notice, from_now, generate_id
from tests.support.waiting import wait_until
from tidings.catalog.repository import CatalogCache
from tidings.dispatch.withdrawal import withdraw_event


def schedule_event(service, event):
    event_id = service.publish(event | {"deliver_at": "2099-01-01T07:00:00+07:00"})
    wait_until(lambda: get_trace(service, event_id)["state"] == "scheduled")
    return event_id


def test_an_event_is_not_delivered_before_its_deliver_at(service):
    inbox, deliver_at = service.get_inbox(), from_now(seconds=1)
    inbox.send("CREDIT_LOW", deliver_at=deliver_at)
    assert datetime.fromisoformat(inbox.list_items()[0]["createdAt"]) >= datetime.fromisoformat(deliver_at)
    assert get_outcomes(inbox.send("CREDIT_LOW", deliver_at=from_now(days=-1))) == {inbox.id: "delivered"}


def test_recipients_are_resolved_when_the_event_is_due(service):
    early, late, topic = service.get_inbox(), service.get_inbox(), {"kind": "topic", "id": generate_id()}
    service.call_api("PUT", "/api/v1/groups", json=[topic | {"members": [early.to]}])
    event_id = schedule_event(service, build_message(early, to=topic))
    assert get_trace(service, event_id)["due_at"] == "2099-01-01T00:00:00Z"
    service.call_api("PUT", "/api/v1/groups", json=[topic | {"members": [late.to]}])
    service.execute_sql(
        "UPDATE tidings.events SET run_at = now(), body = replace(body, '2099-', '2019-') WHERE event_id = %s",
        [event_id],
    )
    assert get_outcomes(service.wait_for_trace(event_id)) == {late.id: "delivered"}


def test_a_scheduled_event_can_be_cancelled_and_its_id_reused(service):
    inbox = service.get_inbox()
    event_id = schedule_event(service, build_message(inbox))
    assert service.call_api("DELETE", get_event_path(event_id)).json() == {"cancelled": 1, "withdrawn": 0}
    assert (get_trace(service, event_id)["state"], get_trace(service, event_id)["due_at"]) == (
        "cancelled",
        None,
    )
    assert service.call_api("POST", f"{get_event_path(event_id)}/replay").json() == {"replayed": 0}
    assert get_outcomes(inbox.send("CREDIT_LOW", event_id=event_id)) == {inbox.id: "delivered"}


def test_an_event_in_the_outbox_can_be_cancelled(db):
    execute_query(
        db,
        """SELECT tidings.publish('{"event_id": "e", "type": "CREDIT_LOW", "to": {"kind": "user", "id": 7}}')""",
    )
    assert withdraw_event(db, CatalogCache(db).get_catalog(), "e").cancelled == 1
    dispatch_events(db)
    assert execute_query(db, "SELECT state, type, body FROM tidings.events") == [
        ("cancelled", "CREDIT_LOW", None)
    ]
    assert execute_query(db, "SELECT FROM tidings.notifications") == []


def test_a_delivered_event_is_withdrawn_in_any_status_and_its_key_stays_used(service):
    inboxes = [service.get_inbox() for _ in range(3)]
    event = build_message(inboxes[0], event_id=generate_id(), to=[inbox.to for inbox in inboxes])
    send_events(service, event)
    inboxes[1].send_action(f"/{list_item_ids(inboxes[1])[0]}/archive")
    inboxes[2].send_action(f"/{list_item_ids(inboxes[2])[0]}/snooze", until=from_now(hours=1))
    results = [service.call_api("DELETE", get_event_path(event["event_id"])).json() for _ in range(2)]
    assert results == [{"cancelled": 0, "withdrawn": 3}, {"cancelled": 0, "withdrawn": 0}]
    assert get_outcomes(send_events(service, event)) == {inbox.id: "withdrawn" for inbox in inboxes}
    query = "SELECT FROM tidings.notifications WHERE recipient_id = ANY (%s)"
    assert (service.execute_sql(query, [[inbox.id for inbox in inboxes]]), inboxes[0].get_unread_count()) == (
        [],
        0,
    )


def test_a_reference_is_marked_read_or_withdrawn_for_all_recipients(service):
    inboxes, ref = [service.get_inbox("account") for _ in range(2)], {"type": "refund", "id": generate_id()}
    to, path = [inbox.to for inbox in inboxes], f"/api/v1/references/refund/{ref['id']}"
    send_events(
        service,
        build_system_notice(to, ref=ref | {"type": "device"}),
        build_message(inboxes[0], to=to, ref=ref),
    )
    event_id = send_events(service, build_system_notice(to, ref=ref))["event_id"]
    scheduled_id = schedule_event(service, build_system_notice(to, ref=ref))

    def update_reference(action, **body):
        return service.call_api("POST", f"{path}/{action}", json=body or None).json()["updated"]

    assert [
        update_reference("read", type="system.notice"),
        update_reference("read"),
        update_reference("read"),
    ] == [2, 2, 0]
    assert [(len(inbox.list_items()), inbox.get_unread_count()) for inbox in inboxes] == [(3, 1)] * 2
    assert [
        update_reference("withdraw", type="approval.result"),
        update_reference("withdraw"),
        update_reference("withdraw"),
    ] == [2, 2, 0]
    assert [item["ref_type"] for inbox in inboxes for item in inbox.list_items()] == ["device"] * 2
    assert set(get_outcomes(get_trace(service, event_id)).values()) == {"withdrawn"}
    assert get_trace(service, scheduled_id)["state"] == "cancelled"
