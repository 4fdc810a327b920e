import pytest

from tests.support.events import fill_inbox, list_item_ids, send_events
from tests.support.factories import build_message, from_now, generate_id

UNAVAILABLE_TARGET = {"target_type": None, "target_id": None, "target_key": None, "available": False}


def apply_every_state_change(inbox, item_id):
    for change in ("read", "unread", "archive", "unarchive", "unsnooze", "mute", "unmute"):
        assert inbox.send_action(f"/{item_id}/{change}").status_code == 204
    assert inbox.send_action(f"/{item_id}/snooze", until=from_now(hours=1)).status_code == 204
    assert inbox.send_request("DELETE", f"/{item_id}").status_code == 204
    for path in ("/read-all", "/seen", "/archive-read"):
        assert inbox.send_action(path).json() == {"updated": 0}


def read_row(service, item_id):
    return service.execute_sql("SELECT * FROM tidings.notifications WHERE id = %s", [item_id])


def test_other_recipients_item_is_treated_as_missing(inbox):
    [item_id] = fill_inbox(inbox, 1)
    before = read_row(inbox.service, item_id)
    apply_every_state_change(inbox.service.get_inbox(inbox.kind), item_id)
    assert read_row(inbox.service, item_id) == before


@pytest.mark.parametrize("kind", ["account", "user"])
def test_same_id_with_another_kind_is_another_recipient(service, kind):
    customer = service.get_inbox("personal_customer", generate_id())
    same_id_inbox = service.get_inbox(kind, customer.id)
    send_events(service, build_message(customer, ref={"type": "package", "id": 1}))
    [item_id] = list_item_ids(customer)
    before = read_row(service, item_id)
    apply_every_state_change(same_id_inbox, item_id)
    assert (same_id_inbox.list_items(), same_id_inbox.get_unread_count(), read_row(service, item_id)) == (
        [],
        0,
        before,
    )
    if kind == "account":
        assert same_id_inbox.get(f"/{item_id}/target") == UNAVAILABLE_TARGET


@pytest.mark.parametrize(
    ("kind", "type_name", "is_visible"),
    [
        ("personal_customer", "sync.failed", False),
        ("personal_customer", "left.the.catalog", False),
        ("account", "CREDIT_LOW", False),
        ("account", "left.the.catalog", True),
        ("user", "left.the.catalog", True),
    ],
)
def test_stored_row_is_listed_only_if_type_is_visible_to_kind(service, kind, type_name, is_visible):
    inbox = service.get_inbox(kind)
    [(item_id,)] = service.execute_sql(
        "INSERT INTO tidings.notifications (recipient_kind, recipient_id, type, category, title)"
        " VALUES (%s, %s, %s, 'expiry', 'Stored') RETURNING id",
        [kind, inbox.id, type_name],
    )
    assert ([item["title"] for item in inbox.list_items()], inbox.get_unread_count()) == (
        ["Stored"] * is_visible,
        int(is_visible),
    )
    if not is_visible:
        before = read_row(service, item_id)
        apply_every_state_change(inbox, item_id)
        assert (read_row(service, item_id), inbox.get()["total"]) == (before, 0)
