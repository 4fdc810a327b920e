"""The client against a running Tidings."""

import asyncio
import secrets
import time
from datetime import UTC, datetime, timedelta

import jwt
import pytest

from tests.support.factories import generate_id
from tests.support.waiting import wait_until
from tidings_client import (
    Cancellation,
    Client,
    Event,
    Group,
    InvalidError,
    NotFoundError,
    Recipient,
    RefusedError,
    Resource,
    account,
    apublish,
    mint_token,
    publish,
    user,
)


def publish_and_get_outcomes(service, client, to):
    event_id = client.publish("system.notice", to=to, args={"subject": "Stocktake"})
    service.wait_for_trace(event_id)
    return {entry.id: entry.outcome for entry in client.trace(event_id).recipients}


def test_method_function_and_async_function_all_deliver(service, client, monkeypatch):
    inbox = service.get_inbox()
    monkeypatch.setenv("TIDINGS_URL", f"{service.url}/")
    monkeypatch.setenv("TIDINGS_API_KEY", service.env["TIDINGS_API_KEY"])
    Client().publish("CREDIT_LOW", to=user(inbox.id))
    publish(client, "ACCOUNT_WELCOME", to=user(inbox.id), args={"name": "Trần 🎉"})
    asyncio.run(apublish(client, "UPGRADE_PROMPT", to=user(inbox.id)))
    inbox.wait_for_count(3)
    [welcome] = inbox.list_items(type="ACCOUNT_WELCOME")
    assert "Trần 🎉" in welcome["title"] + welcome["body"]


def test_rejected_batch_names_the_field_and_stores_nothing(client):
    valid, invalid = (
        Event("CREDIT_LOW", to=user(generate_id())),
        Event("CREDIT_LOW", to=user(1), args={"x": 1}),
    )
    with pytest.raises(RefusedError, match=r"events\[1\]\.args\.x") as caught:
        client.publish_many([valid, invalid])
    assert (caught.value.status, list(caught.value.errors)) == (422, ["events[1].args.x"])
    with pytest.raises(NotFoundError):
        client.trace(valid.event_id)


def test_invalid_api_key_is_rejected_and_not_quoted(service):
    with pytest.raises(RefusedError, match="HTTP 401") as caught:
        Client(service.url, "wrong-key").publish("CREDIT_LOW", to=user(1))
    assert "wrong-key" not in str(caught.value)


def test_event_id_with_special_characters_is_traced_and_withdrawn(service, client):
    inbox = service.get_inbox()
    event_id = client.publish("CREDIT_LOW", to=user(inbox.id), event_id=f"a/b?c#d 提%2F{generate_id()}")
    inbox.wait_for_count(1)
    trace = client.trace(event_id)
    assert (trace.event_id, trace.state, trace.resolution) == (event_id, "done", "delivered")
    assert trace.recipients == (("user", inbox.id, "delivered"),)
    assert client.replay(event_id) == 0
    assert client.cancel(event_id) == Cancellation(cancelled=0, withdrawn=1)
    assert inbox.get_unread_count() == 0


def test_cancel_scheduled_event(client):
    event_id = client.publish(
        "CREDIT_LOW", to=user(generate_id()), deliver_at=datetime.now(UTC) + timedelta(days=1)
    )
    assert client.cancel(event_id) == Cancellation(cancelled=1, withdrawn=0)
    assert client.trace(event_id).state == "cancelled"


def test_mark_read_and_withdraw_by_reference(service, client):
    inbox, ref = service.get_inbox(), ("LISTING", generate_id())
    client.publish_many(
        Event(name, to=user(inbox.id), ref=ref) for name in ("LISTING_APPROVED", "LISTING_EXPIRED")
    )
    inbox.wait_for_count(2)
    assert (client.mark_read(ref, type="LISTING_EXPIRED"), inbox.get_unread_count()) == (1, 1)
    assert (client.withdraw(ref), inbox.list_items()) == (2, [])


def test_directory_updates_change_group_recipients(service, client):
    shop, (disabled, removed, deleted, added) = ("shop", generate_id()), (generate_id() for _ in range(4))
    client.put_recipients(
        *(Recipient("account", account_id, locale="vi") for account_id in (disabled, removed, deleted, added))
    )
    client.put_groups(
        Group(
            *shop, members=[("account", account_id, "primary") for account_id in (disabled, removed, deleted)]
        )
    )
    client.change_members(shop, add=[("account", added, "salesperson")], remove=[account(removed)])
    client.delete_recipients(account(deleted))
    client.put_recipients(Recipient("account", disabled, enabled=False))
    assert publish_and_get_outcomes(service, client, shop) == {disabled: "unavailable", added: "delivered"}
    client.delete_groups(shop)
    assert publish_and_get_outcomes(service, client, shop) == {}


def test_target_is_available_until_its_resource_is_deleted(service, client):
    inbox, shop, refund = service.get_inbox("account"), ("shop", generate_id()), ("refund", generate_id())
    client.put_groups(Group(*shop, members=[("account", inbox.id, "primary")]))
    client.put_resources(Resource(*refund, group=shop))
    service.wait_for_trace(client.publish("system.notice", to=shop, args={"subject": "Refund"}, ref=refund))
    target = f"/{inbox.list_items()[0]['id']}/target"
    assert inbox.get(target)["available"] is True
    client.delete_resources(refund)
    assert inbox.get(target)["available"] is False


def test_long_lists_are_batched_and_traces_are_paginated(service, client):
    shop, ids = ("shop", generate_id()), [generate_id() for _ in range(1100)]
    client.put_recipients(*(Recipient("account", account_id) for account_id in ids))
    client.change_members(shop, add=(("account", account_id, "salesperson") for account_id in ids))
    assert publish_and_get_outcomes(service, client, shop) == dict.fromkeys(ids, "delivered")
    assert client.list_members(shop) == [("account", account_id, "salesperson") for account_id in sorted(ids)]
    assert client.list_groups(account(ids[0])) == [(*shop, "salesperson")]


def test_inbox_is_listed_counted_and_updated_per_tenant(service, client):
    inbox, other = service.get_inbox(), service.get_inbox()
    to, ref, tenant = [user(inbox.id), user(other.id)], ("LISTING", generate_id()), f"a/{generate_id()}"
    event_ids = client.publish_many(
        Event("LISTING_APPROVED", to=to, ref=ref, tenant=each) for each in (tenant, "b")
    )
    service.wait_for_trace(event_ids[-1])
    assert client.trace(event_ids[0]).tenant == tenant
    assert client.mark_read(ref, to=to[0], tenant=tenant) == 1
    assert client.get_unread_counts([*map(user, range(-1000, 0)), *to])[-3:] == [0, 1, 2]
    assert client.get_unread_counts(to, tenant=tenant) == [0, 1]
    [item] = client.list_notifications(to[0], ref=ref, is_read=True, locale="vi")["items"]
    inbox.token = mint_token(to[0], tenant=tenant, secret=service.env["TIDINGS_JWT_SECRET"])
    assert [each["title"] for each in inbox.list_items(headers={"Accept-Language": "vi"})] == [item["title"]]
    client.delete_notification(to[0], item["id"])
    assert client.delete_tenant(tenant) == {"notifications": 1, "events": 1}
    assert len(client.export_recipient(to[1])["notifications"]) == 1
    assert client.erase_recipient(to[1])["notifications"] == 1


def test_update_preferences_keeps_the_omitted_keys(client):
    to, quiet_hours = user(generate_id()), {"start": "22:00", "end": "07:00"}
    client.update_preferences(to, muted_types=["UPGRADE_PROMPT"], quiet_hours=quiet_hours)
    client.update_preferences(to, channels={"in_app": {"muted_categories": ["LISTING"]}})
    preferences = client.get_preferences(to)
    assert (preferences["muted_types"], preferences["quiet_hours"]) == (["UPGRADE_PROMPT"], quiet_hours)
    assert preferences["channels"]["in_app"]["muted_categories"] == ["LISTING"]
    assert client.get_preferences(to, tenant="acme")["muted_types"] == []


def test_contact_fields_are_stored_and_the_chat_url_stays_secret(client):
    entry = Recipient(
        "user",
        generate_id(),
        email="a@example.com",
        timezone="Asia/Tokyo",
        chat_url="json://127.0.0.1/secret",
    )
    client.put_recipients(entry)
    stored = client.get_recipient(user(entry.id))
    assert (stored["email"], stored["timezone"], stored["has_chat_url"]) == (
        "a@example.com",
        "Asia/Tokyo",
        True,
    )
    assert "secret" not in repr(entry)


@pytest.mark.parametrize("filters", [{"to": None}, {"tenant": None}, {"tenant": ""}])
def test_unset_filter_does_not_widen_a_withdrawal(client, filters):
    with pytest.raises(InvalidError, match=f"^{next(iter(filters))}: "):
        client.withdraw(("LISTING", generate_id()), **filters)


def test_minted_token_is_valid_until_revoked(service, client, monkeypatch):
    monkeypatch.setenv("TIDINGS_JWT_SECRET", service.env["TIDINGS_JWT_SECRET"])
    inbox = service.get_inbox(id=f"提醒/{generate_id()}")
    inbox.token = mint_token(user(inbox.id))
    assert inbox.get_unread_count() == 0
    client.revoke_tokens(user(inbox.id))
    assert inbox.send_request("GET").status_code == 401

    def is_new_token_accepted():
        inbox.token = mint_token(user(inbox.id))
        return inbox.send_request("GET").ok

    wait_until(is_new_token_accepted)


def test_minted_token_is_a_standard_jwt():
    secret, before = secrets.token_hex(32), int(time.time())
    token = mint_token(account(7), secret=secret, ttl=timedelta(minutes=5), claims={"aud": "bell"})
    claims = jwt.decode(token, jwt.Key.load(secret, "HS256"), ["HS256"], audience="bell")
    assert before <= claims["iat"] <= time.time()
    assert claims == {
        "sub": "7",
        "kind": "account",
        "aud": "bell",
        "iat": claims["iat"],
        "exp": claims["iat"] + 300,
    }


@pytest.mark.parametrize(
    ("tenant", "expected_claim"), [("acme", "acme"), (0, "0"), (("acme", 7, "7"), ["acme", "7"]), ([], None)]
)
def test_minted_token_has_the_tenant_claim(tenant, expected_claim):
    secret = secrets.token_hex(32)
    token = mint_token(user(7), tenant=tenant, secret=secret)
    assert jwt.decode(token, jwt.Key.load(secret, "HS256"), ["HS256"]).get("tenant") == expected_claim


@pytest.mark.parametrize(
    ("recipient", "options", "message"),
    [
        (("shop", 1), {}, "recipient.kind: must be one of"),
        (user(None), {}, "recipient.id"),
        (user(1), {"secret": "short"}, "at least 32 bytes"),
        (user(1), {"secret": None}, "set TIDINGS_JWT_SECRET"),
        (user(1), {"tenant": ["acme", None]}, r"tenant\[1\]: must be"),
        (user(1), {"tenant": range(101)}, "tenant: must list at most 100"),
        (user(1), {"ttl": 60}, "ttl: must be a timedelta"),
        (user(1), {"claims": {"sub": "2"}}, "claims: must not contain sub"),
    ],
)
def test_mint_token_rejects_invalid_arguments(recipient, options, message, monkeypatch):
    monkeypatch.delenv("TIDINGS_JWT_SECRET", raising=False)
    with pytest.raises(InvalidError, match=message):
        mint_token(recipient, **{"secret": "s" * 32, **options})
