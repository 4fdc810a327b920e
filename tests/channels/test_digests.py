"""The channel option `digest`, frequencies and quiet hours."""

import threading
from datetime import time
from zoneinfo import ZoneInfo

import pytest

from tests.channels.queue_harness import EMAIL, IMMEDIATE_EMAIL, build_current_quiet_hours
from tests.support.factories import build_like, build_message, build_user
from tests.support.waiting import wait_until
from tidings.channels.interface import SendResult, SendStatus
from tidings.channels.runner import ChannelRunner
from tidings.dispatch.withdrawal import withdraw_event
from tidings.settings import Settings

DIGEST = IMMEDIATE_EMAIL + 'digest = "1h"\n'
DAILY = {"email": {"frequency": "daily"}}
CRITICAL = {"type": "PASSWORD_CHANGED", "to": build_user("x")}


def test_window_starts_with_the_first_notification(queue):
    queue.install_channels(DIGEST)
    queue.send(build_message("x", "a"))
    queue.advance_time("50 minutes")
    queue.send(build_message("x", "b"))
    queue.send_due_messages()
    assert (queue.list_bodies(), queue.list_states()) == ([], [("pending", "digest")] * 2)
    queue.advance_time("10 minutes")
    queue.send(build_message("x", "c"))
    queue.advance_time("59 minutes")
    assert queue.list_bodies() == [["b", "a"]]
    assert queue.list_states() == [("sent", "digest"), ("sent", "digest"), ("pending", "digest")]


def test_digest_has_the_newest_twenty_and_counts_an_aggregate_once(queue):
    queue.install_channels(DIGEST)
    queue.send(
        build_like("x", "Ann"),
        build_like("x", "Bob"),
        *(build_message("x", str(index)) for index in range(30)),
    )
    queue.advance_time("1 hour")
    [message] = queue.messages["email"]
    assert queue.list_bodies() == [[str(index) for index in range(29, 9, -1)]]
    assert (message.is_digest, message.remaining_count) == (True, 11)
    assert queue.execute_sql("SELECT count(*), min(state), max(state) FROM tidings.channel_deliveries") == [
        (32, "sent", "sent")
    ]


def test_digest_never_mixes_tenants_or_recipients(queue):
    queue.install_channels(DIGEST, ["x", "y"])
    keys = [(recipient, tenant) for recipient in "xy" for tenant in ("acme", "globex", None)]
    queue.send(
        *(build_message(recipient, f"{recipient} {tenant}", tenant=tenant) for recipient, tenant in keys * 2)
    )
    queue.advance_time("1 hour")
    assert queue.list_bodies() == sorted([f"{recipient} {tenant}"] * 2 for recipient, tenant in keys)
    for message in queue.messages["email"]:
        assert message.notifications[0].body == f"{message.recipient.id} {message.tenant}"


def test_obsolete_members_are_left_out_and_an_empty_digest_is_not_sent(queue):
    queue.install_channels(EMAIL + 'digest = "1h"', ["x", "y"])
    queue.send(
        *(build_message("x", text, event_id=text) for text in ("kept", "read", "withdrawn", "expired")),
        build_message("y", "only"),
    )
    queue.advance_time("10 minutes")
    queue.mark_read("read")
    queue.mark_read("only")
    withdraw_event(queue.db, queue.get_catalog(), "withdrawn")
    queue.execute_sql("UPDATE tidings.notifications SET expired_at = now() WHERE body = 'expired'")
    # Only the first member's window ends, so the others are checked as members of its digest.
    queue.execute_sql(
        "UPDATE tidings.channel_deliveries SET due_at = due_at - interval '1 h', run_at = now()"
        " WHERE event_id NOT IN ('read', 'withdrawn', 'expired')"
    )
    queue.send_due_messages()
    assert queue.list_bodies() == [["kept"]]
    assert queue.list_states() == [
        ("sent", "digest"),
        *(("skipped", reason) for reason in ("read", "withdrawn", "expired", "read")),
    ]


def test_retry_keeps_the_id_checks_again_and_takes_no_new_member(queue):
    queue.install_channels(EMAIL + 'digest = "1h"')
    queue.responders["email"] = lambda _: SendResult(SendStatus.RETRY, "SMTP 451")
    queue.send(build_message("x", "a"), build_message("x", "b"))
    queue.advance_time("70 minutes")
    queue.responders.clear()
    queue.mark_read("a")
    queue.send(build_message("x", "c"))
    queue.advance_time("2 hours")
    first, *later = queue.messages["email"]
    assert {message.notifications[0].body: message.id == first.id for message in later} == {
        "b": True,
        "c": False,
    }
    assert queue.list_bodies() == [["b"], ["b", "a"], ["c"]]


def test_concurrent_workers_send_one_digest_per_recipient(queue):
    ids = [f"u{index}" for index in range(40)]
    queue.install_channels(DIGEST, ids)
    queue.send(*(build_message([build_user(each) for each in ids], text) for text in "abcde"))
    stopped = threading.Event()
    threads = [
        threading.Thread(target=ChannelRunner(queue.db, Settings()).send_messages, args=[60, stopped.is_set])
        for _ in range(2)
    ]
    queue.execute_sql("UPDATE tidings.channel_deliveries SET due_at = due_at - interval '1 h'")
    for thread in threads:
        thread.start()
    try:
        wait_until(lambda: queue.list_states() == [("sent", "digest")] * 200)
    finally:
        stopped.set()
        for thread in threads:
            thread.join()
    assert queue.list_bodies() == [list("edcba")] * 40


@pytest.mark.parametrize(
    ("preferred_zone", "expected_zone"), [(None, "Asia/Tokyo"), ("America/Lima", "America/Lima")]
)
def test_daily_digest_waits_for_nine_o_clock_local_time(queue, preferred_zone, expected_zone):
    queue.install_channels(IMMEDIATE_EMAIL, timezone="Asia/Tokyo")
    queue.save_settings(channels=DAILY, timezone=preferred_zone)
    queue.send(build_message("x", "a"), build_message("x", "b"))
    queue.send_due_messages()
    [(run_at,)] = queue.execute_sql("SELECT DISTINCT run_at FROM tidings.channel_deliveries")
    assert run_at.astimezone(ZoneInfo(expected_zone)).time() == time(9)
    queue.advance_time("1 day")
    assert (queue.list_bodies(), queue.messages["email"][0].timezone.key) == ([["b", "a"]], expected_zone)


def test_change_to_immediate_sends_what_waited_as_one_digest(queue):
    queue.install_channels(IMMEDIATE_EMAIL)
    queue.save_settings(channels={"email": {"frequency": "weekly"}})
    queue.send(build_message("x", "a"), build_message("x", "b"))
    queue.send_due_messages()
    queue.save_settings(channels={"email": {"frequency": "immediate"}})
    queue.send_due_messages()
    assert queue.list_bodies() == [["b", "a"]]


def test_quiet_hours_defer_a_message_until_they_end(queue):
    queue.install_channels(IMMEDIATE_EMAIL)
    queue.save_settings(quiet_hours=(window := build_current_quiet_hours()))
    queue.send(build_message("x", "a"))
    queue.send_due_messages()
    [(run_at,)] = queue.execute_sql("SELECT run_at FROM tidings.channel_deliveries")
    assert (queue.list_states(), run_at.time()) == ([("pending", "quiet_hours")], window.end)
    queue.save_settings(quiet_hours=None)
    queue.send_due_messages()
    assert (queue.list_bodies(), queue.list_states()) == ([["a"]], [("sent", None)])


@pytest.mark.parametrize("catalog", [IMMEDIATE_EMAIL, DIGEST], ids=["single", "digest"])
@pytest.mark.parametrize("frequency", ["immediate", "weekly", "off"])
def test_immutable_type_ignores_preferences_and_takes_no_other_type_with_it(queue, catalog, frequency):
    queue.install_channels(catalog)
    email = {"frequency": frequency, "muted_categories": ["ACCOUNT"]}
    queue.save_settings(channels={"email": email}, quiet_hours=build_current_quiet_hours())
    queue.send(build_message("x"), CRITICAL)
    queue.advance_time("1 hour")
    assert [[record.type for record in each.notifications] for each in queue.messages["email"]] == [
        ["PASSWORD_CHANGED"]
    ]
