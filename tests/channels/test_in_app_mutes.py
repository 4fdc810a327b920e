"""Muting only `in_app`: the other channels carry a notification that the inbox never shows."""

import pytest

from tests.channels.queue_harness import EMAIL
from tests.support.factories import build_like, build_message, build_user
from tidings.dispatch.withdrawal import withdraw_event
from tidings.domain import Recipient
from tidings.retention.cleanup import delete_old_notifications

MUTED = {"in_app": {"muted_types": ["SYSTEM_ANNOUNCEMENT", "LISTING_FAVORITED"]}}
CREDIT_LOW = {"type": "CREDIT_LOW", "to": build_user("x")}


@pytest.fixture
def muted_queue(queue):
    queue.install_channels(EMAIL)
    queue.save_settings(channels=MUTED)
    return queue


def test_notification_is_sent_but_not_counted_pushed_or_accessible(muted_queue):
    queue = muted_queue
    hidden_events = [
        *(build_like("x", actor) for actor in ("Ann", "Bob")),
        *(build_message("x", text, collapse_key="k") for text in "ab"),
    ]
    queue.send(*hidden_events, CREDIT_LOW)
    queue.send(build_like("x", "Cy"), build_message("x", "c", collapse_key="k"))
    queue.advance_time("10 minutes")
    records = {record.type: record for message in queue.messages["email"] for record in message.notifications}
    assert queue.list_states() == [("sent", None)] * 3
    assert (records["LISTING_FAVORITED"].actor_count, records["SYSTEM_ANNOUNCEMENT"].body) == (3, "c")
    assert records["SYSTEM_ANNOUNCEMENT"].expired_at is None

    assert queue.execute_sql("SELECT type, total FROM tidings.counters") == [("CREDIT_LOW", 1)]
    assert queue.execute_sql(
        "SELECT version, ids FROM tidings.changes WHERE change <> 'preferences'"
    ) == queue.execute_sql(
        "SELECT arrived_version, ARRAY[id] FROM tidings.notifications WHERE type = 'CREDIT_LOW'"
    )
    assert queue.execute_sql(
        "SELECT v.type FROM tidings.notifications n, tidings.find_visible_notification('user', 'x', ARRAY[''], n.id) v"
    ) == [("CREDIT_LOW",)]
    exported = queue.export_recipient(Recipient("user", "x"))["notifications"]
    assert sorted(item["place"] for item in exported) == ["hidden", "hidden", "inbox"]


def test_withdrawal_stops_the_message(muted_queue):
    muted_queue.send(build_message("x", event_id="e"))
    withdraw_event(muted_queue.db, muted_queue.get_catalog(), "e")
    muted_queue.advance_time("10 minutes")
    assert muted_queue.list_states() == [("skipped", "withdrawn")]


def test_mute_leaves_a_visible_aggregate_unchanged_and_unmuting_shows_the_next_event(queue):
    queue.install_channels(EMAIL)
    visible_counts = "SELECT actor_count FROM tidings.notifications WHERE place = 'inbox'"
    for actor, muted_types, expected_count in (
        ("Ann", [], 1),
        ("Bob", ["LISTING_FAVORITED"], 1),
        ("Cy", [], 2),
    ):
        queue.save_settings(channels={"in_app": {"muted_types": muted_types}})
        queue.send(build_like("x", actor))
        assert queue.execute_sql(visible_counts) == [(expected_count,)]


def test_silent_replacement_updates_a_visible_notification_and_sends_nothing(queue):
    queue.install_channels(EMAIL)
    queue.send(build_message("x", "10%", collapse_key="k"))
    queue.save_settings(channels=MUTED)
    queue.send(build_message("x", "40%", collapse_key="k", silent=True))
    assert queue.execute_sql("SELECT body, place, expired_at FROM tidings.notifications") == [
        ("40%", "inbox", None)
    ]
    assert len(queue.list_states()) == 1


def test_event_that_no_other_channel_carries_is_muted(queue):
    queue.install_channels(EMAIL + 'kinds = ["account"]')
    queue.save_settings(channels=MUTED)
    queue.send(build_message("x"), build_message({"kind": "everyone", "id": "user"}))
    assert queue.list_titles("x") == []
    assert queue.execute_sql("SELECT outcome FROM tidings.deliveries") == [("muted",)] * 2


def test_retention_deletes_a_hidden_notification(queue):
    queue.install_channels(EMAIL + '[categories.SYSTEM]\nretention = "1d"')
    queue.save_settings(channels=MUTED)
    queue.send(build_message("x"))
    queue.execute_sql("UPDATE tidings.notifications SET activity_at = now() - interval '2 days'")
    assert delete_old_notifications(queue.db, queue.get_catalog()).deleted_counts["SYSTEM"] == 1
