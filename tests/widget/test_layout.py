"""The panel and its menus stay on the screen. On a phone the panel is modal."""

import pytest
from playwright.sync_api import expect

from tests.support.waiting import wait_until
from tests.widget.events import send_like, send_messages

PHONE = {"viewport": {"width": 360, "height": 700}, "is_mobile": True, "has_touch": True}
IS_ON_SCREEN = """element => {
    const {left, top, right, bottom} = element.getBoundingClientRect();
    const {offsetLeft, offsetTop, width, height} = visualViewport;
    return Math.min(left - offsetLeft, top - offsetTop, offsetLeft + width - right, offsetTop + height - bottom) > -1;
}"""


@pytest.mark.parametrize(
    ("options", "style"),
    [
        ({"viewport": {"width": 1280, "height": 620}}, ""),
        ({"viewport": {"width": 640, "height": 360}}, ""),
        ({"viewport": {"width": 1280, "height": 600}}, "position: fixed; top: 220px; width: 60px"),
        (PHONE, "width: 900px; height: 3000px"),
    ],
    ids=["desktop", "landscape_phone", "sidebar", "wide_page"],
)
def test_the_panel_and_the_menu_of_the_lowest_row_are_on_screen(show_widget, inbox, options, style):
    send_messages(inbox, *range(12))
    widget = show_widget(inbox, **options)
    widget.page.evaluate("style => document.querySelector('main').style.cssText = style", style)
    widget.open_panel()
    expect(widget.rows).to_have_count(12)
    widget.rows.last.hover()
    widget.get_part("snooze").last.click()
    for name in ("panel", "menu"):
        assert widget.get_part(name).evaluate(IS_ON_SCREEN), name
    assert widget.panel.bounding_box()["height"] >= 340
    widget.get_part("option").last.click()
    inbox.wait_for_count(11)


def test_on_a_phone_the_focus_stays_inside_and_back_closes_the_panel(show_widget, inbox, host):
    send_messages(inbox, "Hello")
    widget = show_widget(inbox, **PHONE).open_panel()
    expect(widget.panel).to_have_attribute("aria-modal", "true")
    row_id = widget.rows.get_attribute("data-id")
    widget.page.keyboard.press("Shift+Tab")
    assert widget.get_focus() == ["options", row_id]
    widget.page.keyboard.press("Tab")
    assert widget.get_focus() == ["read-all", None]
    widget.page.evaluate("history.back()")
    expect(widget.panel).to_be_hidden()
    expect(widget.page).to_have_url(f"{host.url}/")


def test_on_a_phone_the_panel_leaves_no_history_entry(show_widget, inbox, host):
    def get_entry_index():
        return widget.page.evaluate("navigation.currentEntry.index")

    send_like(inbox, "Ann")
    widget = show_widget(inbox, **PHONE)
    initial_index = get_entry_index()
    widget.open_panel().click_button("Close")
    wait_until(lambda: get_entry_index() == initial_index)
    widget.open_panel().get_part("summary").tap()
    widget.page.wait_for_url(f"{host.url}/account/listings/42")
    assert get_entry_index() == initial_index + 1
    inbox.wait_for_count(0)
