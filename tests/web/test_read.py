from concurrent.futures import ThreadPoolExecutor

import pytest

from tests.support.events import (
    fill_inbox,
    get_field_errors,
    get_field_name,
    list_item_ids,
    make_column_due,
    send_events,
)
from tests.support.factories import build_message, build_system_notice, from_now


def test_read_at_is_kept_until_marked_unread(inbox):
    [item_id] = fill_inbox(inbox, 1)

    def apply_change(change):
        response = inbox.send_action(f"/{item_id}/{change}")
        assert (response.status_code, response.content) == (204, b"")
        [item] = inbox.list_items()
        return (
            item[get_field_name(inbox, "is_read")],
            item[get_field_name(inbox, "read_at")],
            inbox.get_unread_count(),
        )

    first = apply_change("read")
    assert (first[0], first[2]) == (True, 0)
    assert apply_change("read") == first
    assert apply_change("unread") == (False, None, 1)
    assert apply_change("read")[1] not in (None, first[1])


@pytest.mark.parametrize(
    "missing", ["0", "-1", "007", "9" * 18, "9" * 200, "abc", "%00", "a%2Fb", "%FF", "٣"]
)
def test_missing_id_returns_204(service, missing):
    assert service.get_inbox().mark_read(missing).status_code == 204


def test_expired_item_returns_204_and_is_unchanged(inbox):
    send_events(inbox.service, build_message(inbox, expires_at=from_now(hours=1)))
    [item_id] = list_item_ids(inbox)
    make_column_due(inbox.service, inbox, "expired_at")
    assert inbox.mark_read(item_id).status_code == 204
    assert inbox.send_action("/read-all").json() == {"updated": 0}
    assert inbox.service.execute_sql(
        "SELECT is_read FROM tidings.notifications WHERE id = %s", [item_id]
    ) == [(False,)]


def test_concurrent_reads_decrement_count_once(inbox):
    newest = fill_inbox(inbox, 3)[0]
    with ThreadPoolExecutor(6) as pool:
        assert {response.status_code for response in pool.map(inbox.mark_read, [newest] * 6)} == {204}
    assert inbox.get_unread_count() == 2


def test_read_all_returns_row_count_and_is_idempotent(inbox):
    inbox.mark_read(fill_inbox(inbox, 3)[0])
    assert [inbox.send_action("/read-all").json() for _ in range(2)] == [{"updated": 2}, {"updated": 0}]
    assert inbox.get_unread_count() == 0


def test_read_all_skips_items_after_version(inbox):
    fill_inbox(inbox, 2)
    up_to = {get_field_name(inbox, "up_to"): inbox.get()["version"]}
    newest = fill_inbox(inbox, 1)[0]
    assert inbox.send_action("/read-all", **{get_field_name(inbox, "up_to"): 0}).json() == {"updated": 0}
    assert inbox.send_action("/read-all", **up_to).json() == {"updated": 2}
    assert [item["id"] for item in inbox.list_items() if not item[get_field_name(inbox, "is_read")]] == [
        newest
    ]


def test_read_all_filters_by_category(service):
    inbox = service.get_inbox("account")
    send_events(service, build_system_notice(inbox.to), build_message(inbox))
    assert list(get_field_errors(inbox.send_action("/read-all", category="LISTING"))) == ["category"]
    assert inbox.send_action("/read-all", category="SYSTEM").json() == {"updated": 1}
    assert inbox.get("/unread-summary")["approval"] == 1
    assert inbox.send_action("/read-all", category="").json() == {"updated": 1}


@pytest.mark.parametrize(
    "body", [b"", b"\r\n", b"{}", b"null", b'\xef\xbb\xbf{"upTo": null, "category": null}']
)
def test_read_all_body_is_optional(service, body):
    inbox = service.get_inbox()
    fill_inbox(inbox, 1)
    assert inbox.send_request("POST", "/read-all", data=body).json() == {"updated": 1}


def test_invalid_body_is_rejected_and_changes_nothing(inbox):
    fill_inbox(inbox, 1)
    up_to = get_field_name(inbox, "up_to")
    other_variant_key = "up_to" if inbox.kind == "user" else "upTo"
    for name, value in [
        (other_variant_key, 1),
        ("user_id", 1),
        *[(up_to, invalid) for invalid in (-1, "1", True, 1.5, 2**63)],
    ]:
        assert list(get_field_errors(inbox.send_action("/read-all", **{name: value}))) == [name]
    for body in (b"{", b"[]", b"7", b"\xff", b"[" * 60_000):
        assert list(get_field_errors(inbox.send_request(inbox.verb, "/read-all", data=body))) == ["body"]
    get_field_errors(inbox.send_request(inbox.verb, "/read-all", data=b" " * 70_000), 413)
    assert inbox.get_unread_count() == 1


def test_routing_errors_are_json(inbox):
    get_field_errors(inbox.send_request("PATCH", "/read-all"), 405)
    get_field_errors(inbox.send_request("GET", "/1/2/3"), 404)
