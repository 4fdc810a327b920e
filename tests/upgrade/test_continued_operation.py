"""The current processes finish the old release's pending work and change its rows."""

from pathlib import Path

import pytest

from tests.support.commands import run_tidings
from tests.support.manual_dispatch import find_tables_containing
from tests.support.waiting import wait_until
from tests.upgrade.scenario import (
    FAR_FUTURE,
    TOPIC_MEMBERS,
    build_actor_event,
    build_import_lines,
    build_message,
)

LATE_TYPE = '[types.LATE_TYPE]\ncategory = "billing"\ntitle.en = "Late"\nbody.en = "late type"\n'


def dispatch_event(service, event):
    """Return the outcome for each recipient."""
    return [
        recipient["outcome"] for recipient in service.wait_for_trace(service.publish(event))["recipients"]
    ]


def list_bodies(service, user_id):
    return [
        item["body"]
        for item in service.get_inbox("user", user_id).list_items()
        if item["body"] != "announcement"
    ]


def get_aggregate(service, user_id, ref_id):
    """Return its id, actor count, latest actor and read state."""
    [item] = [item for item in service.get_inbox("user", user_id).list_items() if item["refId"] == ref_id]
    return item["id"], item["actorCount"], item["latestActor"]["name"], item["read"]


def test_waiting_events_are_delivered_once(upgraded_service):
    for event_id in ("outbox", "overdue", "retrying", "fan-out", "unread"):
        assert upgraded_service.wait_for_trace(event_id)["state"] == "done"
    assert sorted(list_bodies(upgraded_service, "waiting")) == ["outbox", "overdue"]
    assert list_bodies(upgraded_service, "teammate").count("retrying") == 1
    assert list_bodies(upgraded_service, "reader").count("unread") == 1
    for member in TOPIC_MEMBERS:
        assert list_bodies(upgraded_service, member) == ["fan-out"]


def test_an_inbox_that_was_not_opened_gets_the_announcement(upgraded_service):
    items = upgraded_service.get_inbox("user", "absent").list_items()
    assert [item["body"] for item in items] == ["announcement", "before-announcement"]


def test_pending_webhooks_are_called(upgraded_service, receiver):
    for path in ("/invoices", "/reminders"):
        data = receiver.wait_for_calls(path)[0].data
        assert (data["event_id"], data["notification"]["body"]) == ("invoice", "Please pay €49.90.")


@pytest.mark.parametrize("state", ["read", "archived", "snoozed", "withdrawn", "expired"])
def test_an_idempotency_key_stays_used(upgraded_service, state):
    upgraded_service.wait_for_trace("unread")
    inbox = upgraded_service.get_inbox("user", "reader")
    expected_page = inbox.get()
    dispatch_event(upgraded_service, build_message(state, "user:reader", args={"message": "again"}))
    assert inbox.get() == expected_page


def test_imported_rows_keep_their_keys_and_actor_counts(upgraded_service):
    inbox = upgraded_service.get_inbox("user", "importer")
    expected_page = inbox.get()
    result = run_tidings("import", "-", env=upgraded_service.env, input=build_import_lines())
    assert result.returncode == 0, result.stderr
    assert inbox.get() == expected_page
    notification_id, actor_count, *_ = get_aggregate(upgraded_service, "importer", "5")
    for event_id, name in (("imported-like", "Eve"), ("new-like", "Fay")):
        event = build_actor_event(event_id, "LISTING_FAVORITED", "LISTING:5", name)
        dispatch_event(upgraded_service, event | {"to": inbox.to})
    assert get_aggregate(upgraded_service, "importer", "5") == (
        notification_id,
        actor_count + 1,
        "Fay",
        False,
    )


def test_mutes_and_the_directory_still_apply(upgraded_service):
    for to, outcome in (("user:muter", "muted"), ("user:disabled", "unavailable")):
        event = build_message(f"to-{to}", to, type="ACCOUNT_WELCOME", args={})
        assert dispatch_event(upgraded_service, event) == [outcome]


def test_an_old_aggregate_merges_and_loses_withdrawn_actors(upgraded_service):
    notification_id, *state = get_aggregate(upgraded_service, "seller", "1")
    assert state == [4, "Dan", True]
    event = build_actor_event("like-5", "LISTING_FAVORITED", "LISTING:1", "Eve")
    assert dispatch_event(upgraded_service, event) == ["merged"]
    assert get_aggregate(upgraded_service, "seller", "1") == (notification_id, 5, "Eve", False)
    # Ann sent like-0 and like-2, so she stays until both are withdrawn.
    for index, actor_count, name in (
        (5, 4, "Dan"),
        (4, 3, "Chi"),
        (0, 3, "Chi"),
        (3, 2, "Bao"),
        (1, 1, "Ann"),
    ):
        assert upgraded_service.fetch_json("DELETE", f"/events/like-{index}")["withdrawn"] == 1
        assert get_aggregate(upgraded_service, "seller", "1") == (notification_id, actor_count, name, True)
    upgraded_service.fetch_json("DELETE", "/events/like-2")
    assert notification_id not in [
        item["id"] for item in upgraded_service.get_inbox("user", "seller").list_items()
    ]


@pytest.mark.parametrize(
    ("event_type", "ref", "is_once_per_actor"),
    [
        ("LISTING_FAVORITED", "LISTING:2", True),
        ("INQUIRY_RECEIVED", "INQUIRY:3", False),
        ("post.commented", "post:4", False),
    ],
)
def test_a_known_actor_bumps_unless_the_stored_preset_has_once_per_actor(
    upgraded_service, event_type, ref, is_once_per_actor
):
    ref_id = ref.partition(":")[2]
    notification_id, actor_count, _, is_read = get_aggregate(upgraded_service, "seller", ref_id)
    assert is_read
    dispatch_event(upgraded_service, build_actor_event(f"again-{ref_id}", event_type, ref, "Ann"))
    expected = (notification_id, actor_count, "Ann", is_once_per_actor)
    assert get_aggregate(upgraded_service, "seller", ref_id) == expected


def test_an_old_scheduled_event_can_be_replaced(upgraded_service):
    assert upgraded_service.fetch_json("GET", "/events/scheduled")["due_at"] == FAR_FUTURE
    event = build_message(
        "scheduled", "user:scheduled", deliver_at="2001-01-01T00:00:00Z", args={"message": "new"}
    )
    assert dispatch_event(upgraded_service, event) == ["delivered"]
    assert list_bodies(upgraded_service, "scheduled") == ["new"]
    wait_until(
        lambda: not upgraded_service.execute_sql("SELECT FROM tidings.events WHERE state = 'scheduled'")
    )


def test_an_old_malformed_event_is_exported_and_erased(upgraded_service):
    [event] = upgraded_service.fetch_json("GET", "/recipients/user/erased/export")["events"]
    assert event["event"]["args"] == {"message": "rejected-address"}
    assert upgraded_service.fetch_json("POST", "/recipients/user/erased/erase")["events"] == 1
    assert find_tables_containing(upgraded_service.admin_url, "user:erased") <= {"audit_log"}


def test_failed_and_rejected_events_replay(upgraded_service, tmp_path, receiver):
    catalog = (
        (Path(__file__).parent / "catalog.toml").read_text().replace("http://receiver.invalid", receiver.url)
    )
    (tmp_path / "catalog.toml").write_text(catalog + LATE_TYPE)
    upgraded_service.run_migration(TIDINGS_CATALOG=f"marketplace,backoffice,{tmp_path / 'catalog.toml'}")
    for event_id in ("failed", "rejected", "rejected-avatar"):
        assert upgraded_service.fetch_json("POST", f"/events/{event_id}/replay") == {"replayed": 1}
        assert upgraded_service.wait_for_trace(event_id)["resolution"] == "delivered"
    assert "failed" in list_bodies(upgraded_service, "teammate")
    wait_until(lambda: list_bodies(upgraded_service, "replay") == ["rejected-avatar", "late type"])
