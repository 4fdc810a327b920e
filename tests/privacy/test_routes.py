"""Export, erase and revoke-tokens over HTTP, with open sockets."""

import secrets
import time
from contextlib import ExitStack
from urllib.parse import quote

import pytest

from tests.support.factories import build_like
from tests.support.manual_dispatch import find_tables_containing
from tests.support.sockets import Socket
from tidings.db.connection import open_connection
from tidings.domain import Recipient
from tidings.inbox.access import revoke_tokens_until

ROUTES = [("GET", "export"), ("POST", "erase"), ("POST", "revoke-tokens")]


def build_path(inbox, action=""):
    return f"/api/v1/recipients/{inbox.kind}/{quote(inbox.id, safe='')}/{action}".removesuffix("/")


def call_route(inbox, action):
    response = inbox.service.call_api("GET" if action == "export" else "POST", build_path(inbox, action))
    assert response.status_code == (204 if action == "revoke-tokens" else 200), response.text
    return response.json() if response.content else None


def test_exported_data_is_erased_from_every_table_and_sockets_are_notified(service):
    ann, owner, marker = (
        service.get_inbox(id=f"a/{secrets.token_hex(4)}"),
        service.get_inbox(),
        secrets.token_hex(8),
    )
    service.call_api(
        "PUT", build_path(ann), json={"locale": "vi", "attributes": {"note": marker}}
    ).raise_for_status()
    service.call_api(
        "PUT", f"/api/v1/groups/topic/{owner.id}", json={"members": [ann.to | {"role": marker}]}
    ).raise_for_status()
    ann.send_request(
        "PUT", "/preferences", json={"mutedCategories": ["MARKETING"], "mutedTypes": []}
    ).raise_for_status()
    welcome = ann.send("ACCOUNT_WELCOME", args={"name": marker})["event_id"]
    service.wait_for_trace(
        service.publish(build_like(owner.id, {"id": ann.id, "name": marker, "avatar": f"/{marker}.png"}))
    )

    exported = call_route(ann, "export")
    assert exported["directory"] == {
        "enabled": True,
        "deleted": False,
        "locale": "vi",
        "attributes": {"note": marker},
        "email": None,
        "timezone": None,
    }
    assert exported["memberships"] == [{"kind": "topic", "id": owner.id, "role": marker}]
    assert exported["preferences"] == {"muted_categories": ["MARKETING"], "muted_types": []}
    assert [each["id"] for each in exported["notifications"]] == [each["id"] for each in ann.list_items()]
    schemas = service.send_request("GET", "/openapi.json").json()["components"]["schemas"]
    assert exported.keys() == schemas["Export"]["properties"].keys()

    with Socket(ann) as subject_socket, Socket(owner) as owner_socket:
        assert call_route(ann, "erase") == {"notifications": 1, "acts": 1, "events": 2}
        subject_socket.wait_for_count(0)
        owner_socket.wait_for_change("updated")
    assert find_tables_containing(service.settings.database_url, marker) == set()
    [item] = owner.list_items(headers={"Accept-Language": "vi"})
    assert (item["title"], item["latestActor"]) == ("Ai đó đã thích tin đăng của bạn", None)
    assert ann.get()["version"] > exported["inbox"]["version"]
    assert ann.get("/preferences")["mutedCategories"] == []
    assert call_route(ann, "erase") == {"notifications": 0, "acts": 0, "events": 0}

    assert ann.send("ACCOUNT_WELCOME", event_id=welcome)["recipients"] == []
    assert ann.list_items() == call_route(ann, "export")["deliveries"] == []
    ann.send("ACCOUNT_WELCOME")
    assert ann.get_unread_count() == 1


@pytest.mark.parametrize("entry", [{"enabled": False}, {"deleted": True}])
def test_a_disabled_recipient_stays_disabled_and_an_unused_key_stays_unused(service, entry):
    ann = service.get_inbox()
    service.call_api(
        "PUT", build_path(ann), json=entry | {"locale": "vi", "attributes": {"a": 1}}
    ).raise_for_status()
    event_id = ann.send("CREDIT_LOW")["event_id"]
    call_route(ann, "erase")
    cleared = {"locale": None, "attributes": {}, "email": None, "timezone": None}
    assert call_route(ann, "export")["directory"] == {"enabled": True, "deleted": False} | cleared | entry
    assert ann.send_request("GET").status_code == 403
    service.call_api("PUT", build_path(ann), json={}).raise_for_status()
    assert ann.send("CREDIT_LOW", event_id=event_id)["recipients"][0]["outcome"] == "delivered"


def test_revocation_rejects_earlier_tokens_and_closes_their_sockets_on_every_node(service):
    ann, other_inbox = service.get_inbox(), service.get_inbox()
    token_without_iat, ann.token = ann.token, service.mint_token("user", ann.id, iat=int(time.time()))
    node = service.start_process("web")
    try:
        with (
            Socket(ann) as local_socket,
            Socket(ann, url=node.ws_url) as remote_socket,
            Socket(other_inbox) as other_socket,
        ):
            call_route(ann, "revoke-tokens")
            new_token = service.mint_token("user", ann.id, iat=int(time.time()))
            assert local_socket.wait_closed() == remote_socket.wait_closed() == "token_revoked"
            assert other_socket.is_open
    finally:
        node.stop()
    call_route(ann, "erase")
    for token, status in ((ann.token, 401), (token_without_iat, 401), (new_token, 200)):
        assert ann.send_request("GET", headers={"Authorization": f"Bearer {token}"}).status_code == status


def test_a_revocation_closes_only_the_sockets_of_earlier_tokens(service):
    inbox, now = service.get_inbox(), int(time.time())
    with ExitStack() as stack:
        sockets = []
        for issued_at in (now - 20, now - 19):
            inbox.token = service.mint_token("user", inbox.id, iat=issued_at)
            sockets.append(stack.enter_context(Socket(inbox)))
        with open_connection(service.settings.database_url) as conn:
            revoke_tokens_until(conn, Recipient("user", inbox.id), now - 20)
        assert sockets[0].wait_closed() == "token_revoked"
        inbox.send("CREDIT_LOW")
        sockets[1].wait_for_count(1)


def test_a_token_is_revoked_even_if_it_was_never_used(service):
    ann = service.get_inbox("personal_customer")
    call_route(ann, "revoke-tokens")
    assert ann.send_request("GET").status_code == 401


@pytest.mark.parametrize(("method", "action"), ROUTES)
def test_each_route_is_authenticated_documented_and_audited(service, method, action):
    ann = service.get_inbox()
    assert (
        service.call_api(
            method, build_path(ann, action), headers={"Authorization": f"Bearer {ann.token}"}
        ).status_code
        == 401
    )
    for invalid_path, field in (("shop/1", "kind"), ("user/%00", "id"), ("user/" + "x" * 129, "id")):
        assert list(
            service.call_api(method, f"/api/v1/recipients/{invalid_path}/{action}").json()["errors"]
        ) == [field]
    call_route(ann, action)
    audit_rows = service.execute_sql(
        "SELECT principal, action FROM tidings.audit_log WHERE subject = %s", [f"user:{ann.id}"]
    )
    assert audit_rows == [("producer", action.replace("-", " "))]
    paths = service.send_request("GET", "/openapi.json").json()["paths"]
    assert method.lower() in paths["/api/v1/recipients/{kind}/{id}/" + action]
