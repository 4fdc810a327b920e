"""Keyboard operation, screen readers, languages, themes and small screens."""

import pytest
from playwright.sync_api import expect

from tests.support.browser import find_axe_violations
from tests.widget.events import send_like, send_messages, send_samples


def test_every_action_works_by_keyboard_without_losing_focus(show_widget, inbox):
    send_like(inbox, "Ann")
    send_messages(inbox, "One", "Two")
    top_id, middle_id, like_id = (item["id"] for item in inbox.list_items())
    widget = show_widget(inbox)

    def send_keys(*keys):
        for key in keys:
            widget.page.keyboard.press(key)
        widget.page.evaluate("new Promise(requestAnimationFrame)")
        return widget.get_focus()

    assert send_keys("Tab", "Enter") == ["panel", None]
    expect(widget.rows).to_have_count(3)
    assert send_keys("Tab", "Tab", "Enter") == ["back", None]
    assert send_keys("Enter") == ["preferences", None]
    assert send_keys("Tab", "Tab", "Tab", "ArrowRight") == ["tab", None]
    expect(widget.panel.get_by_role("tab", selected=True)).to_contain_text("Unread")
    expect(widget.rows).to_have_count(3)
    assert send_keys("Tab", "End") == ["summary", like_id]
    send_like(inbox, "Bob")
    expect(widget.rows.first).to_contain_text("Bob")
    assert send_keys() == ["summary", like_id]
    assert send_keys("ArrowDown", "Tab", "Tab", "Enter", "ArrowDown", "Tab") == ["option", top_id]
    assert send_keys("Escape") == ["snooze", top_id]
    assert send_keys("Tab", "Enter") == ["summary", middle_id]
    inbox.wait_for_count(2)
    assert send_keys("Control+z") == ["summary", middle_id]
    expect(widget.rows).to_have_count(3)
    inbox.wait_for_count(3)
    assert send_keys("Escape") == ["bell", None]
    expect(widget.panel).to_be_hidden()
    send_keys("Enter", "Shift+Tab", "Shift+Tab")
    widget.page.locator("#after").focus()
    expect(widget.panel).to_be_hidden()


@pytest.mark.parametrize("scheme", ["light", "dark"])
def test_axe_reports_no_violation_on_any_screen(show_widget, inbox, scheme):
    widget = show_widget(inbox, "toasts", color_scheme=scheme, viewport={"width": 900, "height": 900})
    send_like(inbox, "Ann")
    widget.get_part("toast").hover()
    assert find_axe_violations(widget.page) == []
    send_samples(inbox)
    widget.open_panel().click_row_action("Hello", "Mark as read")
    widget.click_row_action("Welcome", "Archive")
    widget.get_part("undo").focus()  # Prevents its expiry.
    widget.click_row_action("Ann liked", "Remind me")
    assert find_axe_violations(widget.page) == []
    widget.select_tab("Snoozed")
    expect(widget.get_part("empty")).to_be_visible()
    assert find_axe_violations(widget.page) == []
    widget.click_button("Preferences")
    widget.click_button("Account and security")
    widget.page.context.set_offline(True)
    expect(widget.get_part("notice")).to_contain_text("Offline")
    assert find_axe_violations(widget.page) == []


def test_the_widget_uses_the_page_language(show_widget, inbox):
    send_like(inbox, "Ann")
    widget = show_widget(inbox, html_attributes='lang="vi_VN"').open_panel()
    expect(widget.get_part("heading")).to_have_text("Thông báo")
    expect(widget.get_part("title")).to_have_text("Ann đã thích tin đăng của bạn")
    widget.page.evaluate("document.documentElement.lang = 'zh-CN'")
    expect(widget.get_part("tab").first).to_have_text("全部")
    send_like(inbox, "Bob")
    expect(widget.get_part("title")).to_have_text("Bob和其他 1 人收藏了您发布的信息")
    expect(widget.get_part("time")).to_have_text("现在")
    widget.element.evaluate("e => e.lang = 'not a language!'")
    expect(widget.get_part("heading")).to_have_text("Notifications")


def test_labels_icons_and_tabs_can_be_replaced(show_widget, inbox):
    send_like(inbox, "Ann")
    widget = show_widget(inbox, 'categories="LISTING, NO_SUCH"').open_panel()
    widget.element.evaluate(
        "e => { e.labels = {title: '<i>Post</i>', bell: n => `${n} neu`}; e.icons = {heart: 'M1 1h9'} }"
    )
    expect(widget.get_part("heading")).to_have_text("<i>Post</i>")
    expect(widget.button).to_have_accessible_name("1 neu")
    expect(widget.get_part("emblem").locator("path")).to_have_attribute("d", "M1 1h9")
    expect(widget.get_part("tab")).to_have_text(["All", "Unread1", "Snoozed", "Archive", "Listings"])


def test_color_scheme_attribute_variables_and_parts_set_the_theme(show_widget, inbox):
    widget = show_widget(inbox, color_scheme="dark").open_panel()
    expect(widget.panel).to_have_css("background-color", "rgb(26, 27, 33)")
    widget.element.evaluate("e => e.setAttribute('theme', 'light')")
    expect(widget.panel).to_have_css("background-color", "rgb(255, 255, 255)")
    widget.page.evaluate(
        "css => { const sheet = new CSSStyleSheet(); sheet.replaceSync(css); document.adoptedStyleSheets = [sheet] }",
        "body { --tidings-background: rgb(1, 2, 3) } tidings-inbox::part(heading) { font-size: 30px }",
    )
    expect(widget.panel).to_have_css("background-color", "rgb(1, 2, 3)")
    expect(widget.get_part("heading")).to_have_css("font-size", "30px")


def test_right_to_left_mirrors_the_layout_and_the_arrow_keys(show_widget, inbox):
    send_messages(inbox, "مرحبا")
    widget = show_widget(inbox, html_attributes='lang="ar" dir="rtl"').open_panel()
    icon, text, panel = (
        locator.bounding_box() for locator in (widget.get_part("icon"), widget.get_part("text"), widget.panel)
    )
    assert icon["x"] > text["x"]
    assert 0 < panel["x"] < widget.page.viewport_size["width"] - panel["width"]
    widget.get_part("tab").first.press("ArrowLeft")
    expect(widget.panel.get_by_role("tab", selected=True)).to_contain_text("غير المقروءة")
    assert find_axe_violations(widget.page) == []


def test_the_panel_fills_a_phone_viewport_and_needs_no_hover(show_widget, inbox):
    send_samples(inbox)
    phone_viewport = {"width": 360, "height": 700}
    widget = show_widget(
        inbox, viewport=phone_viewport, is_mobile=True, has_touch=True, reduced_motion="reduce"
    )
    widget.button.tap()
    assert widget.panel.bounding_box() == {"x": 0, "y": 0, **phone_viewport}
    expect(widget.get_part("actions").last).to_have_css("opacity", "1")
    assert find_axe_violations(widget.page) == []
    widget.get_part("close").tap()
    expect(widget.panel).to_be_hidden()


def test_the_panel_opens_upward_and_unclipped_at_the_bottom_of_the_viewport(show_widget, inbox):
    send_samples(inbox)
    widget = show_widget(inbox, reduced_motion="reduce")
    widget.page.evaluate(
        "document.querySelector('main').style.cssText = 'position: fixed; bottom: 0; contain: paint'"
    )
    panel, button = widget.open_panel().panel.bounding_box(), widget.button.bounding_box()
    assert 0 <= panel["y"] < button["y"] - panel["height"]
    widget.click_row_action("Ann liked", "Mark as read")
    inbox.wait_for_count(4)
