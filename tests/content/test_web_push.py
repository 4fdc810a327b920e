"""The web_push channel, from an event to the loopback push service."""

import json
from dataclasses import replace
from datetime import UTC, datetime

import pytest
from cryptography.exceptions import InvalidSignature
from cryptography.hazmat.primitives.asymmetric import ec

from tests.support.catalogs import load_presets
from tests.support.events import get_trace
from tests.support.factories import from_now
from tests.support.push_service import CURVE, decode_base64, decrypt_body, verify_authorization
from tests.support.waiting import wait_until
from tidings.catalog.model import Channel
from tidings.channels.interface import ChannelContext, Message
from tidings.channels.web_push import MAX_PAYLOAD_BYTES, WebPushTransport, build_payload
from tidings.domain import Recipient
from tidings.errors import SettingsError
from tidings.inbox.notifications import NotificationRecord
from tidings.settings import Settings


def get_push_delivery(inbox, event_id):
    [recipient] = get_trace(inbox.service, event_id)["recipients"]
    [delivery] = recipient["channels"]
    return delivery["state"], delivery["reason"]


def wait_for_push_delivery(inbox, event_id):
    wait_until(lambda: get_push_delivery(inbox, event_id)[0] != "pending")
    return get_push_delivery(inbox, event_id)


def send_message(inbox, title="Hello", **fields):
    """Return the final state and reason of its push delivery."""
    return wait_for_push_delivery(inbox, inbox.send("message", args={"title": title}, **fields)["event_id"])


def create_transport(**settings):
    return WebPushTransport(
        ChannelContext(Channel(name="web_push"), load_presets(), Settings(**settings), None, {})
    )


def build_message(*texts, link=None, remaining_count=0):
    """Its notifications have literal text."""
    now = datetime.now(UTC).replace(tzinfo=None)
    empty = NotificationRecord(*[None] * len(NotificationRecord._fields))
    records = [
        empty._replace(id=1, title=text, body=text, activity_at=now, imported_link=link) for text in texts
    ]
    message = Message(
        id="1",
        recipient=Recipient("user", "7"),
        address="",
        notifications=records,
        created_at=now,
        locale="en",
    )
    return replace(message, remaining_count=remaining_count)


def test_push_service_decrypts_the_example_of_rfc_8291():
    private_key = ec.derive_private_key(
        int.from_bytes(decode_base64("q1dXpw3UpT5VOmu_cf_v6ih07Aems3njxI-JWgLcM94")), CURVE
    )
    body = decode_base64(
        "DGv6ra1nlYgDCS1FRnbzlwAAEABBBP4z9KsN6nGRTbVYI_c7VJSPQTBtkgcy27mlmlMoZIIgDll6e3vCYLocInmYWAmS6TlzAC8wEqKK6PBru"
        "3jl7A_yl95bQpu6cVPTpK4Mqgkf1CXztLVBSt2Ks3oZwbuwXPXLWyouBWLVWGNWQexSgSxsj_Qulcy4a-fN"
    )
    plaintext = decrypt_body(body, private_key, decode_base64("BTBZMqHH6r4Tts7J_aSIgg"))
    assert plaintext == b"When I grow up, I want to be a watermelon"


def test_authorization_is_reused_and_valid_only_for_its_key():
    transport, origin = create_transport(vapid_private_key="k" * 43), "https://push.example"
    header = transport.get_authorization(origin)
    token, key = header.split(", k=")
    assert transport.get_authorization(origin) == header
    assert "sub" not in verify_authorization(header, origin, key)
    other_key = create_transport(vapid_private_key="o" * 43).get_authorization(origin).split(", k=")[1]
    with pytest.raises(InvalidSignature):
        verify_authorization(f"{token}, k={other_key}", origin, other_key)


@pytest.mark.parametrize("key", ["", "A" * 43])
def test_unusable_key_is_named(key):
    with pytest.raises(SettingsError, match="TIDINGS_VAPID_PRIVATE_KEY"):
        create_transport(vapid_private_key=key)


@pytest.mark.parametrize("character", ["a", "👩‍👩‍👧", "\x01", '"'])
@pytest.mark.parametrize("link_length", [2000, 5000])
def test_long_text_is_truncated_to_the_payload_limit(character, link_length):
    payload = build_payload(build_message(character * 9000, link="/" * link_length), load_presets())
    fields = json.loads(payload)
    assert len(payload) <= MAX_PAYLOAD_BYTES
    assert fields["title"].endswith(f"{character}…")
    assert fields["url"] == ("/" * link_length if link_length == 2000 else None)


def test_digest_lists_its_newest_titles():
    fields = json.loads(
        build_payload(build_message(*"abcdefgh", link="/a", remaining_count=10), load_presets())
    )
    assert (fields["title"], fields["body"], fields["url"]) == ("a", "b\nc\nd\ne\nf\n+12", None)


def test_every_browser_of_the_recipient_gets_the_message(inbox, push_service):
    browsers = [push_service.subscribe_inbox(inbox) for _ in range(2)]
    other_browser = push_service.subscribe_inbox(inbox.service.get_inbox(inbox.kind))
    inbox.send(
        "message", args={"title": "Hi", "body": "通" * 2000, "target": "/a"}, expires_at=from_now(hours=1)
    )
    for browser in browsers:
        [message] = browser.wait_for_messages(1)
        assert (message.payload["title"], message.payload["url"]) == ("Hi", "/a")
        assert message.payload["body"] == "通" * 999 + "…"
        assert 3000 < int(message.headers["TTL"]) <= 3600
        assert message.claims["sub"] == "https://shop.example"
    assert other_browser.request_count == 0


def test_text_has_the_locale_and_time_zone_of_the_recipient(service, push_service):
    browser = push_service.subscribe_inbox(inbox := service.get_inbox())
    contact = {"locale": "de", "timezone": "Europe/Berlin"}
    service.call_api("PUT", f"/api/v1/recipients/user/{inbox.id}", json=contact).raise_for_status()
    inbox.send("meeting", args={"starts_at": "2030-07-01T00:00:00Z"})
    [message] = browser.wait_for_messages(1)
    assert (message.payload["title"], message.payload["lang"]) == ("01.07.2030, 02:00", "de")


def test_replacement_has_the_same_tag_and_topic(service, push_service):
    browser = push_service.subscribe_inbox(inbox := service.get_inbox())
    for key in ("a", "a", "b"):
        send_message(inbox, collapse_key=key)
    first, second, third = [(each.payload["tag"], each.headers["Topic"]) for each in browser.messages]
    assert first == second != third


def test_browser_gets_only_the_tenants_of_its_token(service, push_service):
    inbox = service.get_inbox()
    plain_browser = push_service.subscribe_inbox(inbox)
    inbox.token = service.mint_token("user", inbox.id, tenant="acme")
    acme_browser = push_service.subscribe_inbox(inbox)
    states = [send_message(inbox, str(tenant), tenant=tenant)[0] for tenant in (None, "acme", "globex")]
    assert states == ["sent", "sent", "no_address"]
    assert [each.payload["title"] for each in plain_browser.messages] == ["None"]
    assert [each.payload["title"] for each in acme_browser.messages] == ["None", "acme"]


@pytest.mark.parametrize("status", [404, 410])
def test_expired_subscription_is_deleted(service, push_service, status):
    browser = push_service.subscribe_inbox(inbox := service.get_inbox())
    browser.responses.append((status, {}))
    assert send_message(inbox) == ("no_address", f"HTTP {status}")
    assert inbox.get("/push-subscriptions")["endpoints"] == []
    assert (send_message(inbox), browser.request_count) == (("no_address", None), 1)


def test_retry_skips_the_browser_that_accepted_the_message(service, push_service):
    inbox = service.get_inbox()
    healthy, failing = (push_service.subscribe_inbox(inbox) for _ in range(2))
    failing.responses += [(503, {}), (408, {})]
    assert send_message(inbox)[0] == "sent"
    assert (healthy.request_count, failing.request_count, len(failing.messages)) == (1, 3, 1)


def test_retry_after_delays_only_its_subscription(service, push_service):
    inbox = service.get_inbox()
    healthy, limited = (push_service.subscribe_inbox(inbox) for _ in range(2))
    limited.responses.append((429, {"Retry-After": "600"}))
    event_ids = []
    for reason in ("HTTP 429", "Retry-After"):
        event_ids.append(inbox.send("message", args={"title": reason})["event_id"])
        wait_until(lambda reason=reason: get_push_delivery(inbox, event_ids[-1]) == ("pending", reason))
    assert (healthy.request_count, limited.request_count) == (2, 1)
    service.execute_sql(
        "UPDATE tidings.push_subscriptions SET retry_at = now() WHERE endpoint = %s", [limited.endpoint]
    )
    query = """
        UPDATE tidings.channel_deliveries SET run_at = now()
        WHERE event_id = ANY (%s) AND run_at > now() + '9 minutes' RETURNING id
    """
    assert len(service.execute_sql(query, [event_ids])) == 2
    assert [wait_for_push_delivery(inbox, event_id)[0] for event_id in event_ids] == ["sent", "sent"]
    assert (healthy.request_count, len(limited.messages)) == (2, 2)


@pytest.mark.parametrize("status", [307, 403])
def test_redirect_or_rejection_fails_without_another_request(service, push_service, status):
    browser = push_service.subscribe_inbox(inbox := service.get_inbox())
    target = push_service.create_browser(browser.public_key)
    browser.responses.append((status, {"Location": target.endpoint}))
    assert send_message(inbox) == ("failed", f"HTTP {status}")
    assert (browser.request_count, target.request_count) == (1, 0)
    assert browser.endpoint not in service.read_logs()


def test_allowlist_is_checked_again_before_sending(service, push_service):
    """The stored endpoint names the same loopback service by a host that is not in the list."""
    browser = push_service.subscribe_inbox(inbox := service.get_inbox())
    query = "UPDATE tidings.push_subscriptions SET endpoint = %s WHERE endpoint = %s"
    service.execute_sql(query, [browser.endpoint.replace("127.0.0.1", "localhost"), browser.endpoint])
    assert send_message(inbox) == ("failed", "endpoint: is not at a push service in TIDINGS_WEB_PUSH_HOSTS")


def test_doctor_checks_the_key(service):
    public_key = service.get_inbox().get("/push-subscriptions")["publicKey"]
    assert public_key in service.run_cli("doctor").stdout
    result = service.run_cli("doctor", env={"TIDINGS_VAPID_PRIVATE_KEY": "A" * 43})
    assert result.returncode != 0
    assert "TIDINGS_VAPID_PRIVATE_KEY is not a private key" in result.stdout


def test_command_sends_a_sample_message(service, push_service):
    browser = push_service.subscribe_inbox(inbox := service.get_inbox())
    result = service.run_cli("channels", "test", "web_push", "--to", f"user:{inbox.id}")
    assert result.returncode == 0, result.stderr
    [message] = browser.messages
    assert message.payload["title"]
