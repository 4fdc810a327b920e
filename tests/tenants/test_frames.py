"""A socket gets no frame of a tenant outside its scope, live or when it resumes."""

from contextlib import ExitStack

import pytest

from tests.support.factories import build_message, generate_id
from tests.support.sockets import RawSocket, Socket
from tidings.domain import KINDS


def send_message(inbox, tenant):
    return inbox.service.wait_for_trace(inbox.service.publish(build_message(inbox, tenant=tenant)))


@pytest.mark.parametrize("kind", KINDS)
def test_sockets_of_one_inbox_get_only_their_scope(service, kind):
    inbox = service.get_inbox(kind)
    both = inbox.with_scope(["acme", "globex"])
    clients = [inbox, inbox.with_scope("acme"), inbox.with_scope(["acme", "globex"], "acme"), both]
    with ExitStack() as stack:
        sockets = plain, acme, narrowed, wide = [stack.enter_context(Socket(client)) for client in clients]
        send_message(inbox, "globex")
        narrowed.wait_until(lambda: narrowed.counts[-1]["tenants"] == {"acme": 0, "globex": 1})
        send_message(inbox, "acme")
        wide.wait_for_items(2)
        both.send_action("/read-all")
        send_message(inbox, None)
        for socket in sockets:
            socket.assert_mirrors_rest()

    assert [[item["tenant"] for item in socket.items] for socket in sockets] == [
        [None],
        ["acme", None],
        ["acme", None],
        ["globex", "acme", None],
    ]
    assert plain.changes == []
    assert acme.changes == narrowed.changes == [{"change": "read", "ids": [acme.items[0]["id"]]}]
    assert [count["count"] for count in plain.counts] == [0, 1]


def test_a_resumed_socket_has_the_scope_of_its_new_token(service):
    inbox = service.get_inbox()
    both = inbox.with_scope(["acme", "globex"])
    with Socket(both) as socket:
        version = socket.version
    for tenant in ("acme", "globex"):
        send_message(inbox, tenant)
    both.with_scope("globex", "globex").send_request(
        "PUT", "/preferences", json={"mutedTypes": ["CREDIT_LOW"]}
    )
    both.send_action("/read-all")
    both.send_action("/archive-read")
    for item in both.list_items(archived=True):
        both.send_action(f"/{item['id']}/unarchive")

    with Socket(inbox.with_scope("acme"), since=version) as socket:
        [item] = socket.items
    assert item["tenant"] == "acme"
    assert [(each["change"], each["ids"]) for each in socket.changes] == [
        (change, [item["id"]]) for change in ("read", "archived", "unarchived")
    ]
    assert [count["tenants"] for count in socket.counts] == [{"acme": 0}]


@pytest.mark.parametrize("claim", [None, "acme"])
def test_connect_rejects_a_tenant_that_is_not_granted(service, claim):
    with RawSocket(service.ws_url) as socket:
        socket.connect(service.mint_token("user", generate_id(), tenant=claim), {"tenant": "globex"})
        assert socket.wait_closed() == "forbidden"


@pytest.mark.parametrize("kind", KINDS)
def test_an_announcement_is_copied_only_for_tokens_that_grant_its_tenant(service, kind):
    tenant, other_tenant = f"org:{generate_id()}", generate_id()
    online, offline, outsider = (service.get_inbox(kind) for _ in range(3))
    everyone = {"kind": "everyone", "id": kind}
    with Socket(online.with_scope([tenant, other_tenant], other_tenant)) as narrowed:
        event_id = service.publish(build_message(online, to=everyone, tenant=tenant))
        narrowed.wait_until(lambda: narrowed.counts[-1]["tenants"][tenant] == 1)
    assert narrowed.items == []
    assert (
        offline.with_scope([tenant, other_tenant], other_tenant).get("/unread-count")["tenants"][tenant] == 1
    )
    assert outsider.list_items() == outsider.with_scope(other_tenant).list_items() == []
    assert {each["id"] for each in service.wait_for_trace(event_id)["recipients"]} == {online.id, offline.id}

    # Opening the inbox without the grant did not skip the announcement.
    assert [item["tenant"] for item in outsider.with_scope(tenant).list_items()] == [tenant]
    service.call_api("DELETE", f"/api/v1/events/{event_id}").raise_for_status()
    assert (
        outsider.with_scope(tenant).list_items()
        == service.get_inbox(kind).with_scope(tenant).list_items()
        == []
    )


def test_deleting_a_tenant_updates_its_sockets_and_is_audited(service):
    inbox, tenant = service.get_inbox(), generate_id()
    with Socket(inbox.with_scope([tenant, "acme"])) as socket:
        traces = [send_message(inbox, each) for each in (tenant, "acme")]
        socket.wait_for_count(2)
        assert service.call_api("DELETE", f"/api/v1/tenants/{tenant}").json() == {
            "notifications": 1,
            "events": 1,
        }
        socket.assert_mirrors_rest()
    assert socket.counts[-1]["tenants"] == {tenant: 0, "acme": 1}
    assert [trace["tenant"] for trace in traces] == [tenant, "acme"]
    audit_query = "SELECT action FROM tidings.audit_log WHERE subject = %s"
    assert service.execute_sql(audit_query, [f"tenant:{tenant}"]) == [("delete tenant",)]
