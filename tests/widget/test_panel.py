from datetime import UTC, datetime, timedelta

import pytest
from playwright.sync_api import expect

from tests.support.browser import find_axe_violations
from tests.support.events import fill_inbox
from tests.support.waiting import wait_until
from tests.widget.events import send_like, send_messages, send_samples


def test_pushed_items_are_listed_and_likes_are_aggregated(show_widget, inbox):
    widget = show_widget(inbox).open_panel()
    expect(widget.get_part("empty")).to_have_text("Nothing here yet")
    send_like(inbox, "Ann")
    send_messages(inbox, "Hello")
    send_like(inbox, "Bob")
    send_like(inbox, "Cy")
    expect(widget.get_part("title")).to_have_text(["Cy and 2 others liked your listing", "Announcement"])
    expect(widget.get_part("avatar")).to_have_text("C")
    expect(widget.get_part("time")).to_have_text(["now", "now"])
    expect(widget.button).to_have_accessible_name("Notifications, 2 unread")


def test_every_tab_equals_rest_after_reads_and_archiving(show_widget, inbox):
    send_samples(inbox)
    widget = show_widget(inbox).open_panel()
    expect(widget.get_part("priority")).to_have_text(["Important", "Urgent"])
    widget.click_row_action("Hello", "Mark as read")
    widget.click_row_action("Welcome", "Archive")
    expect(widget.badge).to_have_text("3")
    widget.assert_equals_rest()
    widget.select_tab("Unread")
    widget.assert_equals_rest(read="false")
    widget.select_tab("Account and security")
    widget.assert_equals_rest(category="ACCOUNT")
    widget.click_button("Mark all as read")
    expect(widget.badge).to_have_text("2")
    widget.select_tab("Archive")
    widget.assert_equals_rest(archived="true")
    widget.click_row_action("Welcome", "Move to inbox")
    expect(widget.get_part("empty")).to_be_visible()
    widget.select_tab("All")
    widget.click_row_action("Hello", "Mark as unread")
    expect(widget.badge).to_have_text("4")
    widget.assert_equals_rest()


def test_opening_marks_all_seen_and_none_read(show_widget, inbox):
    send_messages(inbox, "Hello")
    show_widget(inbox).open_panel()
    wait_until(lambda: inbox.get("/unread-count")["unseenCount"] == 0)
    assert inbox.get_unread_count() == 1


def test_opening_before_the_first_count_marks_all_seen(show_widget, inbox, host):
    send_messages(inbox, "Hello")
    with host.pause_token_source():
        show_widget(inbox, status=None).open_panel()
    wait_until(lambda: inbox.get("/unread-count")["unseenCount"] == 0)


def test_rows_are_grouped_by_local_day(show_widget, inbox, service):
    send_messages(inbox, "0", "1", "2", "3", "4")
    times = [
        "2030-01-01 12:00Z",
        "2030-03-11 12:00Z",
        "2030-03-13 14:59Z",
        "2030-03-13 15:01Z",
        "2030-03-14 01:00Z",
    ]
    for index, time in enumerate(times):
        query = "UPDATE tidings.notifications SET activity_at = %s WHERE recipient_id = %s AND body = %s"
        service.execute_sql(query, [time, inbox.id, str(index)])
    widget = show_widget(
        inbox,
        timezone_id="Asia/Tokyo",
        prepare_page=lambda page: page.clock.set_fixed_time("2030-03-14T03:00Z"),
    ).open_panel()
    expect(widget.element.locator(".day, .body")).to_have_text(
        ["today", "4", "3", "yesterday", "2", "Monday", "1", "Jan 1, 2030", "0"]
    )


def test_a_reopened_panel_shows_the_selected_tab_and_why_it_is_empty(show_widget, inbox):
    send_like(inbox, "Ann")
    widget = show_widget(inbox).open_panel()
    expect(widget.get_part("tab")).to_have_count(10)
    label = widget.get_part("tab").last.text_content()
    widget.select_tab(label)
    widget.click_button("Close")
    widget.open_panel().assert_in_viewport("selected")
    expect(widget.get_part("empty")).to_contain_text(f"Nothing in “{label}”")
    widget.click_button("Show unread (1)")
    expect(widget.rows).to_contain_text(["Ann liked"])
    widget.assert_in_viewport("selected")


def test_a_reload_of_300_items_keeps_the_scroll_position(show_widget, inbox):
    fill_inbox(inbox, 300)
    widget = show_widget(inbox).open_panel()
    widget.element.evaluate("async ({client}) => { while (client.state.hasMore) await client.loadMore() }")
    row = widget.rows.filter(has=widget.page.get_by_text("n10", exact=True))
    row.scroll_into_view_if_needed()
    position = row.bounding_box()
    send_messages(inbox, "Newer")
    widget.element.evaluate("e => e.client.refresh()")
    expect(widget.get_part("new-items")).to_have_text("New (1)")
    expect(widget.rows).to_have_count(301)
    assert row.bounding_box() == pytest.approx(position, abs=1)


def test_the_inline_mode_is_a_list_in_the_page(show_widget, inbox):
    send_messages(inbox, *range(25))
    widget = show_widget(inbox, "inline toasts")
    expect(widget.rows).to_have_count(20)
    wait_until(lambda: inbox.get("/unread-count")["unseenCount"] == 0)
    assert [widget.get_part(name).count() for name in ("bell", "close")] == [0, 0]
    widget.page.locator("#after").click()
    expect(widget.rows).to_have_count(25)
    send_like(inbox, "Ann")
    widget.click_row_action("Ann liked", "Archive")
    inbox.wait_for_count(25)
    assert widget.get_part("toast").count() == 0
    assert find_axe_violations(widget.page) == []


def test_scrolling_loads_every_item_once_while_more_arrive(show_widget, inbox):
    send_messages(inbox, *range(45))
    widget = show_widget(inbox).open_panel()
    expect(widget.rows).to_have_count(20)
    send_messages(inbox, "Meanwhile")
    for row_count in (21, 41):
        expect(widget.rows).to_have_count(row_count)
        widget.get_part("content").evaluate("list => list.scrollTop = list.scrollHeight")
    widget.assert_equals_rest()
    expect(widget.get_part("more")).to_have_count(0)


def test_timestamps_are_relative_for_a_week_and_then_absolute(show_widget, inbox):
    send_messages(inbox, "Hello")
    widget = show_widget(inbox, prepare_page=lambda page: page.clock.install()).open_panel()
    widget.page.clock.fast_forward(5 * 60_000 + 30_000)
    expect(widget.get_part("time")).to_have_text("5 minutes ago")
    widget.page.clock.fast_forward(3 * 86_400_000)
    expect(widget.get_part("time")).to_have_text("3 days ago")
    widget.page.clock.fast_forward(10 * 86_400_000)
    expect(widget.get_part("time")).to_contain_text(str(datetime.now(UTC).year))


def test_preferences_are_saved_and_synchronized_between_tabs(show_widget, inbox):
    widget, other_widget = show_widget(inbox).open_panel(), show_widget(inbox).open_panel()
    for tab in (widget, other_widget):
        tab.click_button("Preferences")
        tab.click_button("Listings")
    widget.panel.get_by_role("switch", name="Listing liked").click()
    widget.panel.get_by_role("switch", name="Offers").click()
    for name in ("Listing liked", "Offers"):
        expect(other_widget.panel.get_by_role("switch", name=name)).not_to_be_checked()
    preferences = inbox.get("/preferences")
    assert (preferences["mutedCategories"], preferences["mutedTypes"]) == (
        ["MARKETING"],
        ["LISTING_FAVORITED"],
    )
    other_widget.panel.get_by_role("switch", name="Offers").click()
    expect(widget.panel.get_by_role("switch", name="Offers")).to_be_checked()
    widget.click_button("Account and security")
    expect(widget.panel.get_by_text("Always on")).to_have_count(2)


@pytest.mark.parametrize("kind", ["account", "personal_customer"])
def test_the_other_kinds_have_the_same_panel(show_widget, service, kind):
    inbox = service.get_inbox(kind)
    widget = show_widget(inbox).open_panel()
    tomorrow = (datetime.now(UTC) + timedelta(days=1)).isoformat()
    for name in ("First", "Second", "Third"):
        inbox.send("package.expiring", args={"package_name": name}, expires_at=tomorrow)
    widget.click_row_action("First", "Mark as read")
    widget.click_row_action("Second", "Archive")
    expect(widget.badge).to_have_text("1")
    widget.assert_equals_rest()
    widget.select_tab("Unread")
    expect(widget.rows).to_contain_text(["Third"])
    expect(widget.rows).to_have_count(1)
    widget.click_button("Mark all as read")
    expect(widget.get_part("empty")).to_have_text("You’re all caught up")
    widget.click_button("Preferences")
    widget.panel.get_by_role("switch", name="Expiry reminders").click()
    wait_until(lambda: inbox.get("/preferences")["muted_categories"] == ["expiry"])


def test_markup_in_text_is_rendered_literally(show_widget, inbox, host):
    texts = ["<img src=x onerror=alert(1)>", "{count} $& Trần 提醒 🎉 £9", "a\n\ncode:b", "W" * 2000]
    widget = show_widget(inbox, "toasts").open_panel()
    send_messages(inbox, *texts)
    send_like(inbox, "<b onclick=x>", avatar='/no"onerror="x.png')
    expect(widget.get_part("title").first).to_have_text("<b onclick=x> liked your listing")
    assert sorted(widget.get_part("body").all_text_contents()[1:]) == sorted(texts)
    expect(widget.panel.locator("b, img:visible")).to_have_count(0)
    assert widget.get_part("content").evaluate("list => list.scrollWidth == list.clientWidth")


def test_an_avatar_image_is_loaded(show_widget, inbox, host):
    host.files["/ann.svg"] = (
        "image/svg+xml",
        '<svg xmlns="http://www.w3.org/2000/svg" width="9" height="9"/>',
    )
    send_like(inbox, "Ann", avatar="/ann.svg")
    image = show_widget(inbox).open_panel().get_part("avatar").locator("img")
    expect(image).to_have_js_property("naturalWidth", 9)
    expect(image).to_be_visible()
