"""Snooze, archive, delete, mute and read-all, each with its Undo."""

from datetime import UTC, datetime, timedelta

import pytest
from playwright.sync_api import expect

from tests.support.events import fill_inbox
from tests.support.waiting import wait_until
from tests.widget.events import send_like, send_messages


@pytest.mark.parametrize("sockets", [True, False], ids=["live", "polling"])
def test_undo_reverts_each_change(show_widget, inbox, sockets):
    send_messages(inbox, "Read", "Middle", "Top")
    inbox.mark_read(inbox.list_items()[2]["id"])
    widget = show_widget(inbox, sockets=sockets, status="live" if sockets else "polling").open_panel()
    # The last number is the server's count: a deletion is not sent while it can be undone.
    for apply_change, confirmation, server_count in [
        (lambda: widget.choose_option("Middle", "Remind me", "tomorrow"), "Snoozed", 1),
        (lambda: widget.click_row_action("Middle", "Archive"), "Archived", 1),
        (lambda: widget.choose_option("Middle", "More options", "Delete"), "Deleted", 2),
        (lambda: widget.click_button("Mark all as read"), "Marked as read", 0),
    ]:
        apply_change()
        widget.get_part("undo").hover()
        expect(widget.get_part("confirmation")).to_contain_text(confirmation)
        expect(widget.badge).to_have_text(["1"] if server_count else [])
        inbox.wait_for_count(server_count)
        widget.click_button("Undo")
        inbox.wait_for_count(2)
        widget.assert_equals_rest()
        states = [(item["body"], item["read"]) for item in inbox.list_items()]
        assert states == [("Top", False), ("Middle", False), ("Read", True)]


@pytest.mark.parametrize("item_count", [30, 120])
def test_read_all_is_undone_for_items_that_are_not_loaded(show_widget, inbox, item_count):
    inbox.mark_read(fill_inbox(inbox, item_count + 1)[25])
    widget = show_widget(inbox).open_panel()
    expect(widget.rows).to_have_count(20)
    widget.click_button("Mark all as read")
    widget.get_part("undo").hover()
    expect(widget.badge).to_have_count(0)
    widget.click_button("Undo")
    expect(widget.button).to_have_accessible_name(f"Notifications, {item_count} unread")
    inbox.wait_for_count(item_count)
    widget.click_button("Mark all as read")
    expect(widget.badge).to_have_count(0)
    widget.click_button("Close")
    inbox.wait_for_count(0)


def test_a_deletion_is_sent_when_its_undo_ends(show_widget, inbox, host):
    send_messages(inbox, "Kept", "Unload", "Close", "Timeout", "Next change")
    widget = show_widget(inbox, prepare_page=lambda page: page.clock.install()).open_panel()
    widget.choose_option("Next change", "More options", "Delete")
    widget.choose_option("Timeout", "More options", "Delete")
    inbox.wait_for_count(4)
    widget.get_part("heading").hover()
    widget.page.clock.fast_forward(9000)
    inbox.wait_for_count(3)
    widget.choose_option("Close", "More options", "Delete")
    widget.click_button("Close")
    inbox.wait_for_count(2)
    widget.open_panel().choose_option("Unload", "More options", "Delete")
    widget.page.goto(f"{host.url}/elsewhere")
    inbox.wait_for_count(1)


def test_a_deleted_item_stays_out_of_the_badge_in_another_view(show_widget, inbox):
    send_messages(inbox, "Kept", "Deleted")
    # The Undo's timer never fires.
    script = (
        "const schedule = setTimeout; setTimeout = (callback, ms) => ms == 8000 || schedule(callback, ms)"
    )
    widget = show_widget(inbox, prepare_page=lambda page: page.add_init_script(script)).open_panel()
    widget.choose_option("Deleted", "More options", "Delete")
    widget.select_tab("Archive")
    expect(widget.get_part("empty")).to_contain_text("Show unread (1)")
    assert (widget.badge.text_content(), inbox.get_unread_count()) == ("1", 2)


def test_a_deferred_read_all_is_never_sent_for_the_next_user(show_widget, inbox, host, service):
    next_inbox = service.get_inbox()
    fill_inbox(inbox, 60)
    send_messages(next_inbox, "Unread")
    widget = show_widget(inbox).open_panel()
    widget.click_button("Mark all as read")
    widget.get_part("undo").hover()
    host.make_token = lambda: next_inbox.token
    widget.element.evaluate("e => e.reset()")
    expect(widget.get_part("body")).to_have_text(["Unread"])
    widget.click_button("Close")
    widget.element.evaluate("e => e.client.markSeen()")  # Sent after any deferred request.
    assert next_inbox.get_unread_count() == 1


def test_the_snoozed_view_shows_the_time_and_can_cancel_it(show_widget, inbox):
    send_messages(inbox, "Later", "Now")
    widget = show_widget(inbox, timezone_id="UTC").open_panel()
    widget.choose_option("Later", "Remind me", "in 1 hour")
    inbox.wait_for_count(1)
    widget.assert_equals_rest()
    until = datetime.fromisoformat(inbox.list_items(snoozed="true")[0]["snoozedUntil"])
    assert timedelta(minutes=55) < until - datetime.now(UTC) <= timedelta(hours=1)
    widget.select_tab("Snoozed")
    expect(widget.get_part("time")).to_contain_text([f"{until:%-I:%M}"])
    inbox.send_action(f"/{inbox.list_items()[0]['id']}/snooze", until=until.isoformat())
    expect(widget.get_part("body")).to_have_text(["Now", "Later"])
    widget.click_row_action("Later", "Cancel reminder")
    inbox.wait_for_count(1)
    widget.assert_equals_rest(snoozed="true")


def test_on_a_sunday_tomorrow_and_next_week_differ(show_widget, inbox):
    send_messages(inbox, "Later")
    widget = show_widget(
        inbox, timezone_id="UTC", prepare_page=lambda page: page.clock.set_fixed_time("2030-03-10T15:00Z")
    ).open_panel()
    widget.click_row_action("Later", "Remind me")
    expect(widget.get_part("option")).to_have_text(
        ["in 1 hour4:00 PM", "tomorrowMon, Mar 11, 9:00 AM", "next weekMon, Mar 18, 9:00 AM"]
    )


def test_a_thread_is_muted_from_its_item_and_unmuted_in_the_preferences(show_widget, inbox):
    send_like(inbox, "Ann")
    widget = show_widget(inbox).open_panel()
    widget.choose_option("Ann liked", "More options", "Mute this thread")
    wait_until(lambda: inbox.get("/preferences")["mutedRefs"])
    assert send_like(inbox, "Bob")["recipients"][0]["outcome"] == "muted"
    widget.click_row_action("Ann liked", "More options")
    expect(widget.get_part("option")).to_have_text(["Unmute", "Delete"])
    widget.click_button("Preferences")
    widget.click_button("Unmute: Ann liked your listing")
    wait_until(lambda: inbox.get("/preferences")["mutedRefs"] == [])


def test_archive_all_read_keeps_the_unread_items(show_widget, inbox):
    send_messages(inbox, "Unread", "Read")
    inbox.mark_read(inbox.list_items()[0]["id"])
    widget = show_widget(inbox).open_panel()
    expect(widget.rows).to_have_count(2)
    widget.get_part("header").get_by_role("button", name="More options").click()
    widget.click_button("Archive all read")
    expect(widget.get_part("body")).to_have_text(["Unread"])
