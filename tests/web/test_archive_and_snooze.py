"""Seen, archive and snooze."""

import pytest

from tests.support.events import (
    deliver_events,
    fill_inbox,
    get_field_errors,
    get_field_name,
    list_item_ids,
    make_column_due,
)
from tests.support.factories import build_like, from_now
from tests.support.sockets import Socket
from tests.support.waiting import wait_until


def get_counts(inbox):
    count = inbox.get("/unread-count")
    return count["count"], count[get_field_name(inbox, "unseen_count")]


def test_seen_resets_unseen_count_but_not_unread_count(inbox):
    fill_inbox(inbox, 2)
    version = inbox.get()["version"]
    fill_inbox(inbox, 1)
    assert inbox.send_action("/seen", **{get_field_name(inbox, "up_to"): version}).json() == {"updated": 2}
    assert get_counts(inbox) == (3, 1)
    assert [inbox.send_action("/seen").json()["updated"] for _ in range(2)] == [1, 0]
    assert get_counts(inbox) == (3, 0)


def test_archive_hides_item_and_unarchive_restores_its_position(inbox):
    newest, middle, oldest = fill_inbox(inbox, 3)
    assert inbox.send_action(f"/{middle}/archive").status_code == 204
    assert (list_item_ids(inbox), list_item_ids(inbox, archived="true"), inbox.get_unread_count()) == (
        [newest, oldest],
        [middle],
        2,
    )
    assert inbox.list_items(archived="true")[0][get_field_name(inbox, "archived_at")]
    assert inbox.send_action("/read-all").json() == {"updated": 2}
    assert inbox.send_action(f"/{middle}/unarchive").status_code == 204
    assert (list_item_ids(inbox), list_item_ids(inbox, archived="true"), inbox.get_unread_count()) == (
        [newest, middle, oldest],
        [],
        1,
    )


def test_archive_read_skips_unread_items(inbox):
    unread, *read = fill_inbox(inbox, 3)
    for item_id in read:
        inbox.mark_read(item_id)
    assert [inbox.send_action("/archive-read").json()["updated"] for _ in range(2)] == [2, 0]
    assert (list_item_ids(inbox), list_item_ids(inbox, archived="true")) == ([unread], read)


def test_snoozed_item_returns_first_and_unread(inbox):
    newer, older = fill_inbox(inbox, 2)
    inbox.mark_read(older)
    assert inbox.send_action(f"/{older}/snooze", until=from_now(hours=1)).status_code == 204
    assert (list_item_ids(inbox), list_item_ids(inbox, archived="true"), inbox.get_unread_count()) == (
        [newer],
        [],
        1,
    )
    version = inbox.get()["version"]
    make_column_due(inbox.service, inbox, "snoozed_until")
    assert (list_item_ids(inbox), get_counts(inbox)) == ([older, newer], (2, 2))
    assert inbox.send_action("/read-all", **{get_field_name(inbox, "up_to"): version}).json() == {
        "updated": 1
    }


def test_unsnooze_restores_the_position_and_read_state_without_an_arrival(inbox):
    newest, middle, oldest = fill_inbox(inbox, 3)
    inbox.mark_read(middle)
    expected_items = inbox.list_items()
    with Socket(inbox) as socket:
        for item_id in (middle, oldest):
            inbox.send_action(f"/{item_id}/snooze", until="2099-01-01T00:00:00Z")
        page = inbox.get(snoozed="true")
        key = get_field_name(inbox, "snoozed_until")
        assert [(item["id"], item[key]) for item in page["items"]] == [
            (each, "2099-01-01T00:00:00Z") for each in (middle, oldest)
        ]
        assert page.get("total", 2) == 2
        for item_id in (newest, middle, oldest):
            assert inbox.send_action(f"/{item_id}/unsnooze").status_code == 204
        socket.assert_mirrors_rest()
        assert [each["change"] for each in socket.changes] == ["snoozed"] * 2 + ["unsnoozed"] * 2
        assert socket.items == []
    assert (inbox.list_items(), inbox.list_items(snoozed="true")) == (expected_items, [])


def test_archived_item_returns_to_the_archive_on_unsnooze_and_to_the_list_when_due(service):
    inbox = service.get_inbox()
    [item_id] = fill_inbox(inbox, 1)
    inbox.send_action(f"/{item_id}/archive")
    inbox.send_action(f"/{item_id}/snooze", until=from_now(hours=1))
    assert [item["archivedAt"] for item in inbox.list_items(snoozed="true")] == [None]
    inbox.send_action(f"/{item_id}/unsnooze")
    assert list_item_ids(inbox, archived="true") == [item_id]
    inbox.send_action(f"/{item_id}/snooze", until=from_now(hours=1))
    make_column_due(service, inbox, "snoozed_until")
    assert list_item_ids(inbox) == [item_id]


def test_every_change_to_a_snoozed_item_is_pushed_as_snoozed(service):
    inbox = service.get_inbox()
    deliver_events(service, build_like(inbox, "Ann"))
    [item_id] = list_item_ids(inbox)
    inbox.send_action(f"/{item_id}/snooze", until=from_now(hours=1))
    with Socket(inbox) as socket:
        deliver_events(service, build_like(inbox, "Bob"))
        inbox.send_action(f"/{item_id}/snooze", until=from_now(hours=2))
        socket.assert_mirrors_rest()
        assert (socket.changes, socket.items) == ([{"change": "snoozed", "ids": [item_id]}] * 2, [])


def test_snoozed_and_archived_lists_cannot_be_combined(service):
    response = service.get_inbox().send_request("GET", params={"snoozed": "true", "archived": "true"})
    assert list(get_field_errors(response)) == ["snoozed"]


def test_snooze_ends_at_its_timestamp(service):
    inbox = service.get_inbox()
    newer, older = fill_inbox(inbox, 2)
    wait_until(lambda: inbox.send_action(f"/{older}/snooze", until=from_now(seconds=0.5)).ok)
    wait_until(lambda: list_item_ids(inbox) == [older, newer])


def test_item_that_expires_while_snoozed_does_not_return(service):
    inbox = service.get_inbox("personal_customer")
    [item_id] = fill_inbox(inbox, 1)
    inbox.send_action(f"/{item_id}/snooze", until=from_now(hours=1))
    service.execute_sql(
        "UPDATE tidings.notifications SET expired_at = now(), snoozed_until = now() WHERE id = %s", [item_id]
    )
    assert (list_item_ids(inbox), inbox.get_unread_count()) == ([], 0)


@pytest.mark.parametrize(
    "body", [{}, {"until": "2020-01-01T00:00:00Z"}, {"until": "2099-01-01T00:00:00"}, {"until": 5}]
)
def test_snooze_requires_future_timestamp_with_offset(service, body):
    assert list(get_field_errors(service.get_inbox().send_action("/1/snooze", **body))) == ["until"]
