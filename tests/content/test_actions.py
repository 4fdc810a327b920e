from concurrent.futures import ThreadPoolExecutor

from tests.channels.receiver import build_responder
from tests.content.reviews import send_review
from tests.support.events import get_field_errors, get_field_name, get_trace, make_column_due
from tests.support.factories import from_now
from tests.support.sockets import Socket
from tests.support.waiting import wait_until


def submit_action(inbox, item, key):
    return inbox.send_action(f"/{item['id']}/actions/{key}").status_code


def get_action_state(inbox):
    [item] = inbox.list_items()
    return item[get_field_name(inbox, "completed_action")], item[get_field_name(inbox, "is_read")]


def list_calls(receiver, inbox):
    return [call for call in receiver.list_calls("/actions") if call.data["recipient"] == inbox.to]


def wait_for_calls(receiver, inbox):
    """Return the inbox's calls once no action is queued."""
    query = "SELECT FROM tidings.channel_deliveries WHERE trigger = 'action' AND state = 'pending'"
    wait_until(lambda: not inbox.service.execute_sql(query))
    return list_calls(receiver, inbox)


def test_choice_is_recorded_once_and_pushed(inbox):
    item = send_review(inbox)
    assert get_action_state(inbox) == (None, False)
    with Socket(inbox) as socket:
        assert submit_action(inbox, item, "approve") == 204
        assert get_action_state(inbox) == ("approve", True)
        socket.assert_mirrors_rest()
        assert socket.wait_for_change("updated")["items"] == inbox.list_items()
    page = inbox.get()
    assert [submit_action(inbox, item, key) for key in ("approve", "decline")] == [204, 409]
    assert inbox.get() == page
    export = inbox.service.call_api("GET", f"/api/v1/recipients/{inbox.kind}/{inbox.id}/export").json()
    assert export["notifications"][0]["completed_action"] == "approve"


def test_choice_in_a_read_item_is_pushed(service):
    inbox = service.get_inbox()
    inbox.mark_read((item := send_review(inbox))["id"])
    with Socket(inbox) as socket:
        submit_action(inbox, item, "decline")
        assert socket.wait_for_change("updated")["items"][0]["completedAction"] == "decline"


def test_concurrent_choices_have_one_winner(service, receiver):
    inbox, keys = service.get_inbox(), ["approve", "decline"] * 4
    item = send_review(inbox)
    with ThreadPoolExecutor(len(keys)) as pool:
        statuses = list(pool.map(lambda key: submit_action(inbox, item, key), keys))
    completed_key, _ = get_action_state(inbox)
    assert statuses == [204 if key == completed_key else 409 for key in keys]
    assert [call.data["key"] for call in wait_for_calls(receiver, inbox)] == [completed_key]


def test_invisible_item_is_not_found(service):
    inbox, other = service.get_inbox(), service.get_inbox()
    item = send_review(inbox, expires_at=from_now(days=1))
    assert submit_action(other, item, "approve") == 404
    assert submit_action(inbox, {"id": "x%00"}, "approve") == 404
    assert get_action_state(inbox) == (None, False)
    make_column_due(service, inbox, "expired_at")
    assert submit_action(inbox, item, "approve") == 404


def test_unknown_and_link_actions_record_nothing(service):
    inbox = service.get_inbox()
    item = send_review(inbox, {"diff": "/diff"})
    assert submit_action(inbox, item, "Approve%00") == 404
    assert list(get_field_errors(inbox.send_action(f"/{item['id']}/actions/view_diff"))) == ["key"]
    assert get_action_state(inbox) == (None, False)


def test_new_actor_makes_an_aggregate_actionable_again(service):
    inbox = service.get_inbox()
    item = send_review(inbox, actor={"id": "ann", "name": "Ann"})
    submit_action(inbox, item, "approve")
    send_review(inbox, actor={"id": "bob", "name": "Bob"})
    assert get_action_state(inbox) == (None, False)
    assert submit_action(inbox, item, "decline") == 204


def test_withdrawing_every_later_bump_restores_the_choice(service):
    inbox = service.get_inbox()
    item = send_review(inbox, actor={"id": "ann", "name": "Ann"})
    submit_action(inbox, item, "approve")
    for name in ("bob", "cat"):
        send_review(inbox, actor={"id": name, "name": name}, event_id=f"{inbox.id}-{name}")
    for name, expected_state in (("bob", (None, False)), ("cat", ("approve", True))):
        service.call_api("DELETE", f"/api/v1/events/{inbox.id}-{name}").raise_for_status()
        assert get_action_state(inbox) == expected_state
    assert submit_action(inbox, item, "decline") == 409


def test_only_a_silent_replacement_of_the_same_type_keeps_the_choice(service):
    inbox = service.get_inbox()
    item = send_review(inbox, collapse_key="review")
    submit_action(inbox, item, "approve")
    send_review(inbox, {"number": 2}, collapse_key="review", silent=True)
    assert get_action_state(inbox) == ("approve", True)
    send_review(inbox, {"number": 3}, collapse_key="review")
    assert get_action_state(inbox) == (None, False)


def test_item_outside_the_tenant_scope_is_not_found(service):
    inbox = service.get_inbox()
    inbox.token = granted_token = service.mint_token("user", inbox.id, tenant=["acme", "globex"])
    item = send_review(inbox, tenant="acme")
    assert submit_action(inbox, item, "approve?tenant=globex") == 404
    for claim in (None, "globex"):
        inbox.token = service.mint_token("user", inbox.id, tenant=claim)
        assert submit_action(inbox, item, "approve") == 404
    inbox.token = granted_token
    assert get_action_state(inbox) == (None, False)
    assert submit_action(inbox, item, "approve?tenant=acme") == 204


def test_webhook_reports_the_choice_once(inbox, receiver):
    inbox.token = inbox.service.mint_token(inbox.kind, inbox.id, tenant="acme")
    item = send_review(inbox, tenant="acme", event_id=inbox.id)
    for key in ("approve", "approve", "decline"):
        submit_action(inbox, item, key)
    [call] = wait_for_calls(receiver, inbox)
    assert call.verify_payload()["type"] == "notification.action"
    expected = {
        "event_id": inbox.id,
        "tenant": "acme",
        "key": "approve",
        "notification_id": item["id"],
        "notification_type": "review_requested",
        "ref": {"type": "issue", "id": "9"},
        "args": {"project_key": "core/api", "number": 1234},
    }
    assert {name: call.data[name] for name in expected} == expected
    [recipient] = get_trace(inbox.service, inbox.id)["recipients"]
    assert recipient["channels"] == [{"channel": "webhook:reviews", "state": "sent", "reason": None}]
    query = "SELECT payload FROM tidings.channel_deliveries WHERE event_id = %s"
    assert inbox.service.execute_sql(query, [inbox.id]) == [(None,)]
    inbox.service.call_api("POST", f"/api/v1/recipients/{inbox.kind}/{inbox.id}/erase").raise_for_status()
    assert not inbox.service.execute_sql(query, [inbox.id])


def test_webhook_is_retried_after_the_notification_is_withdrawn(service, receiver):
    inbox = service.get_inbox()
    item = send_review(inbox, event_id=inbox.id)

    def withdraw_and_fail(handler):
        del receiver.responders["/actions"]
        service.call_api("DELETE", f"/api/v1/events/{inbox.id}").raise_for_status()
        build_responder(500)(handler)

    wait_for_calls(receiver, inbox)
    receiver.responders["/actions"] = withdraw_and_fail
    submit_action(inbox, item, "decline")
    first, second = wait_for_calls(receiver, inbox)
    assert first.headers["webhook-id"] == second.headers["webhook-id"]
    assert (second.data["key"], second.data["args"]["number"], second.data["notification"]) == (
        "decline",
        1234,
        None,
    )
