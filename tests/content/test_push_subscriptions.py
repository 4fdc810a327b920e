import time

import pytest

from tests.support.events import get_field_errors
from tests.support.manual_dispatch import find_tables_containing
from tests.support.push_service import encode_base64
from tidings.channels.push_subscriptions import MAX_SUBSCRIPTIONS, split_endpoint
from tidings.errors import InvalidError
from tidings.settings import Settings

PATH = "/push-subscriptions"


def list_endpoints(inbox):
    return inbox.get(PATH)["endpoints"]


def test_subscription_is_saved_once_and_deleted(inbox, push_service):
    browser = push_service.subscribe_inbox(inbox)
    assert inbox.send_request("PUT", PATH, json=browser.to_json()).status_code == 204
    assert list_endpoints(inbox) == [browser.endpoint]
    assert inbox.send_request("DELETE", PATH, json={"endpoint": browser.endpoint}).status_code == 204
    assert list_endpoints(inbox) == []


def test_endpoint_has_one_owner(service, push_service):
    first, second = service.get_inbox(), service.get_inbox("account")
    browser = push_service.subscribe_inbox(first)
    second.send_request("PUT", PATH, json=browser.to_json())
    assert first.send_request("DELETE", PATH, json=browser.to_json()).status_code == 204
    assert (list_endpoints(first), list_endpoints(second)) == ([], [browser.endpoint])


def test_oldest_subscription_is_evicted(service, push_service):
    inbox = service.get_inbox()
    endpoints = [push_service.subscribe_inbox(inbox).endpoint for _ in range(MAX_SUBSCRIPTIONS + 1)]
    assert list_endpoints(inbox) == endpoints[1:]


@pytest.mark.parametrize(
    ("change", "field"),
    [
        ({"endpoint": "https://push.invalid/x"}, "endpoint"),
        ({"endpoint": 7}, "endpoint"),
        ({"p256dh": encode_base64(b"\x04" + bytes(64))}, "keys.p256dh"),
        ({"p256dh": "é"}, "keys.p256dh"),
        ({"auth": encode_base64(bytes(15))}, "keys.auth"),
    ],
)
def test_invalid_subscription_is_rejected_by_field(service, push_service, change, field):
    inbox, body = service.get_inbox(), push_service.create_browser("").to_json()
    (body if "endpoint" in change else body["keys"]).update(change)
    assert list(get_field_errors(inbox.send_request("PUT", PATH, json=body))) == [field]
    assert list_endpoints(inbox) == []


@pytest.mark.parametrize(
    ("endpoint", "origin"),
    [
        ("https://fcm.googleapis.com/fcm/send/a:b", "https://fcm.googleapis.com"),
        (
            "https://updates.push.services.mozilla.com:443/wpush/v2/a",
            "https://updates.push.services.mozilla.com",
        ),
        ("https://web.push.apple.com/a", "https://web.push.apple.com"),
        ("https://wns2-a.notify.windows.com/w/?token=a%2b", "https://wns2-a.notify.windows.com"),
    ],
)
def test_default_allowlist_has_the_vendors(endpoint, origin):
    """It only parses the endpoint."""
    assert split_endpoint(endpoint, Settings())[0] == origin


@pytest.mark.parametrize(
    "endpoint",
    [
        "http://push.example/a",
        "https://push.example:8443/a",
        "https://push.example.invalid/a",
        "https://other-wild.example/a",
        "https://push.example@other.invalid/a",
        "https://other.invalid\\.wild.example/a",
        "https://other.invalid#.wild.example/a",
        "https://push.example/a\r\nHost: x",
        "https://push.example/a b",
        "https://a.wild.example:99999/a",
        "https://push.example/" + "a" * 2048,
    ],
)
def test_other_endpoint_is_rejected(endpoint):
    settings = Settings(web_push_hosts=("push.example:443", "*.wild.example"))
    assert split_endpoint("https://a.wild.example:8443/b?c", settings) == (
        "https://a.wild.example:8443",
        "/b?c",
    )
    with pytest.raises(InvalidError, match=r"^endpoint: "):
        split_endpoint(endpoint, settings)


def test_revocation_deletes_subscriptions_and_the_old_token_cannot_restore_them(service, push_service):
    inbox, other = service.get_inbox(), service.get_inbox()
    browser, other_browser = map(push_service.subscribe_inbox, (inbox, other))
    service.call_api("POST", f"/api/v1/recipients/user/{inbox.id}/revoke-tokens").raise_for_status()
    assert inbox.send_request("PUT", PATH, json=browser.to_json()).status_code == 401
    inbox.token = service.mint_token("user", inbox.id, iat=int(time.time()))
    assert (list_endpoints(inbox), list_endpoints(other)) == ([], [other_browser.endpoint])


def test_subscription_is_exported_without_keys_and_erased(service, push_service):
    inbox = service.get_inbox()
    browser, path = push_service.subscribe_inbox(inbox), f"/api/v1/recipients/user/{inbox.id}"
    export = service.call_api("GET", f"{path}/export")
    assert [row["endpoint"] for row in export.json()["push_subscriptions"]] == [browser.endpoint]
    assert browser.to_json()["keys"]["auth"] not in export.text
    service.call_api("POST", f"{path}/erase").raise_for_status()
    assert find_tables_containing(service.env["TIDINGS_DATABASE_URL"], browser.endpoint) == set()
