"""The API key's access to inboxes, preferences and the directory."""

import pytest

from tests.support.events import (
    fill_inbox,
    get_field_errors,
    get_field_name,
    list_item_ids,
    make_column_due,
    send_events,
)
from tests.support.factories import build_like, build_message, from_now, generate_id

REF = {"type": "asset", "id": "9"}


def get_path(inbox, suffix=""):
    return f"/api/v1/recipients/{inbox.kind}/{inbox.id}{suffix}"


def get_json(service, path, headers=None, **params):
    response = service.call_api("GET", path, headers, params=params)
    assert response.status_code == 200, response.text
    return response.json()


def list_items(inbox, **params):
    return get_json(inbox.service, get_path(inbox, "/notifications"), **params)["items"]


def get_counts(*inboxes, **fields):
    body = {"recipients": [inbox.to for inbox in inboxes], **fields}
    response = inboxes[0].service.call_api("POST", "/api/v1/unread-counts", json=body)
    assert response.status_code == 200, response.text
    return response.json()["counts"]


def list_pages(service, path, page_size):
    pages = [get_json(service, path, page_size=page_size)]
    while cursor := pages[-1]["next_cursor"]:
        pages.append(get_json(service, path, page_size=page_size, cursor=cursor))
    return [page["items"] for page in pages]


def send_to_tenants(inbox, *tenants, **fields):
    send_events(inbox.service, *(build_message(inbox, tenant=tenant, **fields) for tenant in tenants))


def test_list_equals_the_readers_and_changes_no_state(inbox, service):
    ids = fill_inbox(inbox, 5)
    before = inbox.get(), inbox.get("/unread-count")
    pages = list_pages(service, get_path(inbox, "/notifications"), 2)
    assert [[item["id"] for item in page] for page in pages] == [ids[:2], ids[2:4], ids[4:]]
    reader_item = {key: value for key, value in before[0]["items"][0].items() if key != "userId"}
    assert (
        reader_item.items()
        <= {get_field_name(inbox, key): value for key, value in pages[0][0].items()}.items()
    )
    assert get_counts(inbox) == [5]
    assert (inbox.get(), inbox.get("/unread-count")) == before


def test_list_has_every_filter_for_every_kind(inbox):
    send_events(
        inbox.service, build_message(inbox, ref=REF | {"type": "LISTING"} if inbox.kind == "user" else REF)
    )
    read_id, archived_id, snoozed_id, ref_id = fill_inbox(inbox, 3)
    inbox.mark_read(read_id)
    inbox.send_action(f"/{archived_id}/archive")
    inbox.send_action(f"/{snoozed_id}/snooze", until=from_now(days=1))
    [item] = list_items(inbox, is_read="false")
    for filters, expected_ids in [
        ({"is_read": "true"}, [read_id]),
        ({"archived": "true"}, [archived_id]),
        ({"snoozed": "true"}, [snoozed_id]),
        ({"ref_type": item["ref_type"], "ref_id": "9"}, [ref_id]),
        ({name: item[name] for name in ("type", "category", "priority")}, [read_id, ref_id]),
        ({"priority": "LOW"}, []),
    ]:
        assert [each["id"] for each in list_items(inbox, **filters)] == expected_ids, filters


def test_list_has_the_link_and_actor_in_the_requested_language(service):
    inbox, headers = service.get_inbox(), {"Accept-Language": "vi"}
    send_events(service, build_like(inbox, "Ann"))
    [item] = get_json(service, get_path(inbox, "/notifications"), headers)["items"]
    assert (item["link"], item["latest_actor"]["name"]) == ("/account/listings/9", "Ann")
    assert item["title"] == inbox.list_items(headers=headers)[0]["title"] != inbox.list_items()[0]["title"]


def test_list_and_counts_span_tenants_unless_one_is_selected(inbox, service):
    send_to_tenants(inbox, None, "acme", "globex")
    assert [item["tenant"] for item in list_items(inbox)] == ["globex", "acme", None]
    assert [item["tenant"] for item in list_items(inbox, tenant="acme")] == ["acme", None]
    assert get_counts(inbox, service.get_inbox(inbox.kind), inbox) == [3, 0, 3]
    assert get_counts(inbox, tenant="acme") == [2]


def test_counts_and_list_are_exact_after_an_expiry(inbox, service):
    other = service.get_inbox(inbox.kind)
    for each in (inbox, other):
        send_events(service, build_message(each), build_message(each, expires_at=from_now(days=1)))
        make_column_due(service, each, "expired_at", list_item_ids(each)[0])
    assert (get_counts(inbox), len(list_items(other))) == ([1], 1)


def test_revoked_and_disabled_recipient_is_readable_only_by_the_server(inbox, service):
    fill_inbox(inbox, 1)
    service.call_api("PUT", get_path(inbox), json={"enabled": False}).raise_for_status()
    assert inbox.send_request("GET").status_code == 403
    service.call_api("POST", get_path(inbox, "/revoke-tokens")).raise_for_status()
    assert (len(list_items(inbox)), get_counts(inbox)) == (1, [1])
    assert get_json(service, get_path(inbox, "/preferences"))["muted_types"] == []


def test_delete_removes_only_that_recipients_notification(inbox, service):
    other = service.get_inbox(inbox.kind)
    send_to_tenants(inbox, "acme", None)
    [other_id], (kept_id, deleted_id) = fill_inbox(other, 1), (item["id"] for item in list_items(inbox))
    for notification_id in (deleted_id, deleted_id, other_id, "unknown"):
        assert (
            service.call_api("DELETE", get_path(inbox, f"/notifications/{notification_id}")).status_code
            == 204
        )
    assert ([item["id"] for item in list_items(inbox)], list_item_ids(other)) == ([kept_id], [other_id])
    assert service.execute_sql(
        "SELECT DISTINCT action FROM tidings.audit_log WHERE subject = %s AND action LIKE 'delete%%'",
        [f"{inbox.kind}:{inbox.id}"],
    ) == [("delete notification",)]


def test_preferences_are_the_readers_own(inbox, service):
    path, type_name = get_path(inbox, "/preferences"), build_message(inbox)["type"]
    key = get_field_name(inbox, "muted_types")
    saved = service.call_api("PUT", path, params={"tenant": "acme"}, json={"muted_types": [type_name]})
    assert saved.json()["muted_types"] == get_json(service, path, tenant="acme")["muted_types"] == [type_name]
    assert inbox.get("/preferences")[key] == []
    send_to_tenants(inbox, "acme", "globex")
    assert [item["tenant"] for item in list_items(inbox)] == ["globex"]

    inbox.send_request("PUT", "/preferences", json={key: [type_name]}).raise_for_status()
    assert service.call_api("PUT", path, json={"muted_types": []}).ok
    assert inbox.get("/preferences")[key] == []
    assert list(get_field_errors(service.call_api("PUT", path, json={"muted_types": ["x"]}))) == [
        "muted_types"
    ]


def test_recipient_entry_omits_the_chat_url(inbox, service):
    entry = {"locale": "vi", "email": "ann@example.com", "timezone": "Asia/Tokyo", "attributes": {"a": [1]}}
    service.call_api(
        "PUT", get_path(inbox), json=entry | {"chat_url": "json://127.0.0.1/secret"}
    ).raise_for_status()
    flags = {"enabled": True, "deleted": False, "has_chat_url": True}
    assert get_json(service, get_path(inbox)) == inbox.to | entry | flags
    assert service.call_api("GET", get_path(inbox, "-unknown")).status_code == 404


def test_groups_and_members_are_paged_in_key_order(inbox, service):
    prefix = generate_id()
    members = [{"kind": "user", "id": f"{prefix}:{name}", "role": None} for name in ("a", "b/通")]
    groups = [{"kind": kind, "id": f"{prefix}:{number}"} for kind in ("shop", "topic") for number in (1, 2)]
    member = inbox.to | {"role": "primary"}
    body = [group | {"members": [*members, member]} for group in reversed(groups)]
    service.call_api("PUT", "/api/v1/groups", json=body).raise_for_status()
    expected = [group | {"role": "primary"} for group in groups]
    assert list_pages(service, get_path(inbox, "/groups"), 2) == [expected[:2], expected[2:]]
    expected = sorted([*members, member], key=lambda each: (each["kind"], each["id"]))
    assert list_pages(service, f"/api/v1/groups/shop/{prefix}:1/members", 1) == [[each] for each in expected]
    assert list_pages(service, f"/api/v1/groups/shop/{prefix}/members", 1) == [[]]


@pytest.mark.parametrize("action", ["read", "withdraw"])
def test_reference_update_is_limited_by_to_and_tenant(inbox, service, action):
    other = service.get_inbox(inbox.kind)
    ref = {"type": "LISTING" if inbox.kind == "user" else "asset", "id": generate_id()}
    for each in (inbox, other):
        send_to_tenants(each, None, "acme", "globex", ref=ref)
    for body, expected_counts, expected_updated in [
        ({"to": []}, [3, 3], 0),
        ({"to": inbox.to, "tenant": "acme"}, [2, 3], 1),
        ({"tenant": "globex"}, [1, 2], 2),
        ({"to": [other.to]}, [1, 0], 2),
    ]:
        response = service.call_api(
            "POST", f"/api/v1/references/{ref['type']}/{ref['id']}/{action}", json=body
        )
        assert (response.json(), get_counts(inbox, other)) == ({"updated": expected_updated}, expected_counts)
    assert len(list_items(other)) == (3 if action == "read" else 0)


@pytest.mark.parametrize(
    ("path", "body", "field"),
    [
        ("/recipients/admin/1/notifications", None, "kind"),
        ("/recipients/user/1/notifications?page_size=51", None, "page_size"),
        ("/recipients/user/1/notifications?tenant=", None, "tenant"),
        ("/recipients/user/1/notifications?tenant=%00", None, "tenant"),
        ("/recipients/user/1/notifications?category=sync", None, "category"),
        ("/recipients/user/1/groups?cursor=x", None, "cursor"),
        ("/groups/shop/1/members?page_size=1001", None, "page_size"),
        ("/unread-counts", {"recipients": [{"kind": "shop", "id": 1}]}, "recipients[0].kind"),
        ("/unread-counts", {"recipients": [{"kind": "user", "id": 1}] * 1001}, "recipients"),
        ("/unread-counts", {"recipients": [], "tenant": ""}, "tenant"),
        ("/references/a/1/withdraw", {"to": None}, "to"),
        ("/references/a/1/withdraw", {"tenant": None}, "tenant"),
        ("/references/a/1/read", {"to": {"kind": "topic", "id": 1}}, "to[0].kind"),
    ],
)
def test_invalid_input_names_the_field(service, path, body, field):
    response = service.call_api("POST" if body else "GET", f"/api/v1{path}", json=body)
    assert list(get_field_errors(response)) == [field]


@pytest.mark.parametrize("suffix", ["", "/notifications", "/preferences", "/groups"])
def test_recipient_token_is_rejected(service, suffix):
    inbox = service.get_inbox()
    headers = {"Authorization": f"Bearer {inbox.token}"}
    assert service.send_request("GET", get_path(inbox, suffix), headers=headers).status_code == 401
