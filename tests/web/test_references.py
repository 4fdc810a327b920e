"""Filtering and muting by reference, and deleting an item."""

import pytest

from tests.support.events import (
    deliver_events,
    fill_inbox,
    get_field_errors,
    get_field_name,
    get_outcomes,
    list_item_ids,
    send_events,
)
from tests.support.factories import build_message, from_now
from tests.support.manual_dispatch import find_tables_containing
from tests.support.sockets import Socket
from tidings.inbox.muted_references import MAX_MUTED_REFERENCES


def build_ref(inbox, ref_id):
    return {"type": "LISTING" if inbox.kind == "user" else "package", "id": ref_id}


def build_filter(inbox, ref_id):
    ref = build_ref(inbox, ref_id)
    return {get_field_name(inbox, "ref_type"): ref["type"], get_field_name(inbox, "ref_id"): ref_id}


def send_about(inbox, ref_id, **fields):
    """Return the outcome."""
    trace = send_events(inbox.service, build_message(inbox, ref=build_ref(inbox, ref_id), **fields))
    return get_outcomes(trace)[inbox.id]


def get_muted_refs(inbox, **params):
    return inbox.get("/preferences", **params)[get_field_name(inbox, "muted_refs")]


def test_delete_removes_one_item_and_accepts_any_id(inbox):
    kept, snoozed, deleted = fill_inbox(inbox, 3)
    inbox.send_action(f"/{snoozed}/snooze", until=from_now(hours=1))
    with Socket(inbox) as socket:
        for item_id in (snoozed, deleted, deleted, "unknown"):
            assert inbox.send_request("DELETE", f"/{item_id}").status_code == 204
        socket.assert_mirrors_rest()
        assert socket.changes == [{"change": "removed", "ids": [each]} for each in (snoozed, deleted)]
    assert (list_item_ids(inbox), list_item_ids(inbox, snoozed="true"), inbox.get_unread_count()) == (
        [kept],
        [],
        1,
    )


def test_list_filters_by_reference_with_pages_and_cursors(inbox):
    other = inbox.service.get_inbox(inbox.kind)
    to = [inbox.to, other.to]
    deliver_events(
        inbox.service, *(build_message(inbox, to=to, ref=build_ref(inbox, each)) for each in "11211")
    )
    newest, archived, _, second, oldest = list_item_ids(inbox)
    inbox.send_action(f"/{archived}/archive")
    params = build_filter(inbox, "1") | {get_field_name(inbox, "page_size"): 2}
    page = inbox.get(**params)
    assert ([item["id"] for item in page["items"]], page.get("total", 3)) == ([newest, second], 3)
    assert page["version"] == inbox.get()["version"]
    for position in ({"page": 2}, {"cursor": page[get_field_name(inbox, "next_cursor")]}):
        assert [item["id"] for item in inbox.list_items(**params, **position)] == [oldest]
    assert list_item_ids(inbox, archived="true", **build_filter(inbox, "1")) == [archived]
    assert list_item_ids(inbox, **build_filter(inbox, "3")) == []
    swapped_case = {name: value.swapcase() for name, value in build_filter(inbox, "2").items()}
    assert len(list_item_ids(inbox, **swapped_case)) == 1


def test_read_all_clears_one_reference_for_one_reader(inbox):
    other = inbox.service.get_inbox(inbox.kind)
    to = [inbox.to, other.to]
    deliver_events(
        inbox.service, *(build_message(inbox, to=to, ref=build_ref(inbox, each)) for each in "112")
    )
    bound = {get_field_name(inbox, "up_to"): inbox.get()["version"]}
    send_about(inbox, "1")
    assert inbox.send_action("/read-all", **build_filter(inbox, 1), **bound).json() == {"updated": 2}
    assert inbox.send_action("/read-all", **build_filter(inbox, "1")).json() == {"updated": 1}
    assert (inbox.get_unread_count(), other.get_unread_count()) == (1, 3)


@pytest.mark.parametrize(("present", "absent"), [("ref_type", "ref_id"), ("ref_id", "ref_type")])
def test_half_a_reference_is_rejected(inbox, present, absent):
    values, expected = {get_field_name(inbox, present): "1"}, [get_field_name(inbox, absent)]
    assert list(get_field_errors(inbox.send_request("GET", params=values))) == expected
    assert list(get_field_errors(inbox.send_action("/read-all", **values))) == expected


def test_mute_skips_later_events_about_the_reference_until_unmute(inbox):
    send_about(inbox, "1")
    [item_id] = list_item_ids(inbox)
    with Socket(inbox) as socket:
        assert [inbox.send_action(f"/{item_id}/mute").status_code for _ in range(2)] == [204, 204]
        socket.assert_mirrors_rest()
        assert socket.changes == [{"change": "preferences"}]
    assert inbox.send_request("PUT", "/preferences", json={}).ok
    assert (get_muted_refs(inbox), list_item_ids(inbox)) == ([build_ref(inbox, "1")], [item_id])
    assert (send_about(inbox, "1"), send_about(inbox, "2")) == ("muted", "delivered")
    assert inbox.send_action(f"/{item_id}/unmute").status_code == 204
    assert (get_muted_refs(inbox), send_about(inbox, "1")) == ([], "delivered")


def test_mute_ignores_an_item_without_a_reference_and_a_type_that_is_not_mutable(service):
    inbox = service.get_inbox()
    send_about(inbox, "1")
    for item_id in fill_inbox(inbox, 1):
        assert inbox.send_action(f"/{item_id}/mute").status_code == 204
    assert get_muted_refs(inbox) == [build_ref(inbox, "1")]
    assert send_about(inbox, "1", type="LISTING_BANNED", args={}) == "delivered"


def test_a_selected_tenant_lists_and_saves_the_muted_references_without_a_tenant(service):
    inbox = service.get_inbox()
    inbox.token = service.mint_token("user", inbox.id, tenant="acme")
    send_about(inbox, "1")
    inbox.send_action(f"/{list_item_ids(inbox)[0]}/mute?tenant=acme")
    own_ref, tenant_ref = build_ref(inbox, "1") | {"tenant": None}, build_ref(inbox, "2")
    assert get_muted_refs(inbox, tenant="acme") == [own_ref]

    inbox.send_request("PUT", "/preferences?tenant=acme", json={"mutedRefs": [own_ref, tenant_ref]})
    assert get_muted_refs(inbox) == [tenant_ref | {"tenant": "acme"}, build_ref(inbox, "1")]
    inbox.send_request("PUT", "/preferences?tenant=acme", json={"mutedRefs": [tenant_ref]})
    assert (send_about(inbox, "1"), send_about(inbox, "2", tenant="acme")) == ("delivered", "muted")


def test_filters_mutes_and_deletes_stay_within_the_tenant_scope(service):
    inbox = service.get_inbox()
    for tenant in ("acme", "globex", None):
        send_about(inbox, "1", tenant=tenant)
    inbox.token = service.mint_token("user", inbox.id, tenant=["acme", "globex"])
    no_tenant_id, globex_id, acme_id = list_item_ids(inbox)
    inbox.send_action(f"/{globex_id}/mute")
    globex_ref = build_ref(inbox, "1") | {"tenant": "globex"}
    assert (get_muted_refs(inbox), get_muted_refs(inbox, tenant="acme")) == ([globex_ref], [])

    all_tenants_token, inbox.token = inbox.token, service.mint_token("user", inbox.id, tenant="acme")
    assert list_item_ids(inbox, **build_filter(inbox, "1")) == [no_tenant_id, acme_id]
    assert inbox.send_action("/read-all", **build_filter(inbox, "1")).json() == {"updated": 2}
    inbox.send_action(f"/{globex_id}/unmute")
    inbox.send_request("DELETE", f"/{globex_id}")
    assert inbox.send_request("PUT", "/preferences", json={"mutedRefs": []}).json()["mutedRefs"] == []
    response = inbox.send_request("PUT", "/preferences", json={"mutedRefs": [globex_ref]})
    assert list(get_field_errors(response)) == ["mutedRefs[0].tenant"]

    inbox.token = all_tenants_token
    assert list_item_ids(inbox, read="false") == [globex_id]
    outcomes = [send_about(inbox, "1", tenant=tenant) for tenant in ("acme", "globex", None)]
    assert outcomes == ["delivered", "muted", "delivered"]


def test_put_replaces_the_muted_references_up_to_the_limit(service):
    inbox = service.get_inbox()
    send_about(inbox, "other")
    refs = [build_ref(inbox, f"{index:04}") for index in range(MAX_MUTED_REFERENCES)]
    assert inbox.send_request("PUT", "/preferences", json={"mutedRefs": refs}).json()["mutedRefs"] == refs
    response = inbox.send_action(f"/{list_item_ids(inbox)[0]}/mute")
    assert (response.status_code, "1,000" in response.json()["message"]) == (422, True)
    assert (
        inbox.send_request("PUT", "/preferences", json={"mutedRefs": refs[:1]}).json()["mutedRefs"]
        == refs[:1]
    )
    assert (send_about(inbox, "0000"), send_about(inbox, "0001")) == ("muted", "delivered")


def test_muted_references_are_exported_explained_and_erased(service):
    inbox = service.get_inbox()
    ref, path = build_ref(inbox, f"muted-{inbox.id}"), f"/api/v1/recipients/user/{inbox.id}"
    assert inbox.send_request("PUT", "/preferences", json={"mutedRefs": [ref]}).ok
    assert service.call_api("GET", f"{path}/export").json()["preferences"]["muted_refs"] == [ref]
    assert f"LISTING:{ref['id']}" in service.run_cli("explain", "--recipient", f"user:{inbox.id}").stdout
    assert service.call_api("POST", f"{path}/erase").ok
    assert find_tables_containing(service.env["TIDINGS_DATABASE_URL"], ref["id"]) == set()
