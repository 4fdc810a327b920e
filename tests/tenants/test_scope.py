"""A token reaches only the tenants that it grants, through every route."""

from dataclasses import replace
from datetime import timedelta

import pytest

from tests.support.factories import ANN, build_like, build_message, from_now, generate_id
from tidings.auth import TokenVerifier, mint_token
from tidings.domain import KINDS, NO_TENANTS
from tidings.settings import Settings

TENANTS = (None, "acme", "globex")


def send_to_tenants(inbox, tenants=TENANTS, **fields):
    for event_id in inbox.service.publish([build_message(inbox, tenant=each, **fields) for each in tenants]):
        inbox.service.wait_for_trace(event_id)


def list_tenants(inbox, **params):
    return [item["tenant"] for item in reversed(inbox.list_items(**params))]


def get_key(inbox, user_key, other_key):
    return user_key if inbox.kind == "user" else other_key


@pytest.fixture(params=KINDS)
def inbox(request, service):
    inbox = service.get_inbox(request.param)
    send_to_tenants(inbox)
    return inbox


def test_lists_and_counts_follow_the_claim_and_the_query_parameter(inbox):
    for claim, tenant, expected_tenants, expected_counts in [
        (None, None, [None], None),
        ("", None, [None], None),
        ([], None, [None], {}),
        ("acme", None, [None, "acme"], {"acme": 1}),
        (["ACME", 7], None, [None], {"ACME": 0, "7": 0}),
        (["acme", "globex"], None, [None, "acme", "globex"], {"acme": 1, "globex": 1}),
        (["acme", "globex"], "globex", [None, "globex"], {"acme": 1, "globex": 1}),
    ]:
        scoped = inbox.with_scope(claim, tenant)
        count, expected_count = scoped.get("/unread-count"), len(expected_tenants)
        assert list_tenants(scoped) == expected_tenants
        assert (count["count"], count.get("tenants")) == (expected_count, expected_counts)
        assert count[get_key(inbox, "unseenCount", "unseen_count")] == expected_count
        if inbox.kind == "account":
            assert scoped.get()["total"] == scoped.get("/unread-summary")["total"] == expected_count


def test_state_changes_do_not_reach_another_tenant(inbox):
    acme, globex = inbox.with_scope("acme"), inbox.with_scope("globex")
    item = globex.list_items()[0]
    for outsider in (inbox, acme, inbox.with_scope(["acme", "globex"], "acme")):
        for change in ("read", "archive"):
            assert outsider.send_action(f"/{item['id']}/{change}").status_code == 204
        assert outsider.send_action(f"/{item['id']}/snooze", until=from_now(days=1)).status_code == 204
        assert outsider.send_request("DELETE", f"/{item['id']}").status_code == 204
    assert [acme.send_action(path).json()["updated"] for path in ("/seen", "/read-all")] == [2, 2]
    assert globex.list_items()[0] == item

    globex.mark_read(item["id"])
    acme.send_action(f"/{item['id']}/unread")
    assert acme.send_action("/archive-read").json() == {"updated": 2}
    assert (list_tenants(globex), list_tenants(globex, archived=True)) == (["globex"], [None])
    assert globex.get_unread_count() == 0


def test_every_inbox_route_rejects_a_tenant_that_is_not_granted(service):
    token = service.mint_token("user", generate_id(), tenant="acme")
    operations = [
        (method, path.format(id="1", key="a"), operation)
        for path, methods in service.send_request("GET", "/openapi.json").json()["paths"].items()
        for method, operation in methods.items()
        if path.startswith("/api/notifications") and method != "parameters"
    ]
    assert len(operations) > 10
    for method, path, operation in operations:
        assert "tenant" in [parameter["name"] for parameter in operation["parameters"]]
        response = service.send_request(
            method, path, params={"tenant": "globex"}, headers={"Authorization": f"Bearer {token}"}
        )
        assert (response.status_code, response.json()["message"]) == (
            403,
            "tenant: is not granted by the token",
        )


@pytest.mark.parametrize(
    "claim", [{"id": "acme"}, True, [None], [""], [["acme"]], "x" * 129, list(range(101))]
)
def test_a_malformed_claim_is_unauthorized(service, claim):
    response = service.get_inbox().with_scope(claim).send_request("GET")
    assert response.status_code == 401
    assert "the claim tenant" in response.json()["message"]


@pytest.mark.parametrize("tenant", ["", [], ["acme"], True, "x" * 129])
def test_an_invalid_event_tenant_is_rejected(service, tenant):
    response = service.call_api("POST", "/api/v1/events", json=build_message("7", tenant=tenant))
    assert response.status_code == 422
    assert [field.split(".")[-1] for field in response.json()["errors"]] == ["tenant"]


def test_pages_merge_the_tenants_in_order(service):
    inbox, tenants = service.get_inbox(), [None, "a", "a", "c", "b", "a", None, "c", "b", "b", "a"]
    send_to_tenants(inbox, tenants)
    scoped, expected = inbox.with_scope(["a", "b"]), [each for each in reversed(tenants) if each != "c"]
    items = [item for page in range(1, 5) for item in scoped.list_items(size=3, page=page)]
    assert [item["tenant"] for item in items] == expected
    assert scoped.list_items(cursor=scoped.get(size=4)["nextCursor"]) == items[4:]


def test_a_reference_filter_stays_in_the_scope(service):
    inbox, reference = service.get_inbox(), {"refType": "LISTING", "refId": "9"}
    send_to_tenants(inbox, ref={"type": "LISTING", "id": "9"})
    assert list_tenants(inbox.with_scope("acme"), **reference) == [None, "acme"]
    assert inbox.with_scope("acme").send_action("/read-all", **reference).json() == {"updated": 2}
    assert inbox.with_scope("globex").get_unread_count() == 1


def test_aggregates_are_separate(service):
    inbox = service.get_inbox().with_scope(["acme", "globex"])
    likes = [("Ann", "acme"), ("Bob", "globex"), ("Cat", None), ("Dan", "acme")]
    for event_id in service.publish([build_like(inbox, name, tenant=tenant) for name, tenant in likes]):
        service.wait_for_trace(event_id)
    assert [(item["tenant"], item["actorCount"]) for item in inbox.list_items()] == [
        ("acme", 2),
        (None, 1),
        ("globex", 1),
    ]


def test_a_tenants_mutes_add_to_the_recipients_own(service):
    inbox = service.get_inbox()
    acme = inbox.with_scope(["acme", "globex"], "acme")
    inbox.send_request("PUT", "/preferences", json={"mutedTypes": ["CREDIT_LOW"]})
    saved = acme.send_request("PUT", "/preferences", json={"mutedCategories": ["MARKETING"]}).json()

    assert saved == acme.get("/preferences")
    assert (saved["mutedCategories"], saved["mutedTypes"]) == (["MARKETING"], [])
    options = {each["type"]: each for category in saved["categories"] for each in category["types"]}
    assert [
        (options[name]["muted"], options[name]["inherited"]) for name in ("CREDIT_LOW", "UPGRADE_PROMPT")
    ] == [
        (True, True),
        (True, False),
    ]
    assert inbox.get("/preferences")["mutedCategories"] == []
    for name, expected in [
        ("CREDIT_LOW", ["muted"] * 3),
        ("UPGRADE_PROMPT", ["delivered", "muted", "delivered"]),
    ]:
        assert [inbox.send(name, tenant=each)["recipients"][0]["outcome"] for each in TENANTS] == expected


def test_an_event_id_that_is_reused_in_another_tenant_conflicts(service):
    inbox, event_id = service.get_inbox(), generate_id()
    traces = [
        inbox.send("CREDIT_LOW", event_id=event_id, tenant=each) for each in ("acme", "globex", None, "acme")
    ]
    assert [trace["recipients"][0]["outcome"] for trace in traces] == [
        "delivered",
        "conflict",
        "conflict",
        "delivered",
    ]
    assert list_tenants(inbox.with_scope(["acme", "globex"])) == ["acme"]


def test_a_target_is_unavailable_outside_the_scope(service):
    inbox = service.get_inbox("account")
    send_to_tenants(inbox, ["acme"], ref={"type": "package", "id": "1"})
    [item] = inbox.with_scope("acme").list_items()
    responses = [inbox.with_scope(claim).get(f"/{item['id']}/target") for claim in TENANTS]
    assert [response["available"] for response in responses] == [False, True, False]


def test_the_commands_publish_to_a_tenant_and_grant_it(service):
    inbox = service.get_inbox()
    published = service.run_cli(
        "publish", "--type", "CREDIT_LOW", "--to", f"user:{inbox.id}", "--tenant", "acme"
    )
    service.wait_for_trace(published.stdout.strip())
    options = ("--kind", "user", "--id", inbox.id, "--tenant", "acme", "--tenant", "globex")
    inbox.token = service.run_cli("token", *options).stdout.strip()
    assert inbox.get("/unread-count")["tenants"] == {"acme": 1, "globex": 0}


def test_the_claim_name_is_a_setting():
    settings = Settings(jwt_secret="s" * 32, jwt_tenant_claim="org_id")
    token = mint_token(settings, ANN, timedelta(hours=1), ["acme"])
    assert TokenVerifier(settings).verify_token(token).scope.granted_tenants == ["acme"]
    assert TokenVerifier(replace(settings, jwt_tenant_claim="tenant")).verify_token(token).scope == NO_TENANTS
