import pytest
from playwright.sync_api import expect

from tests.support.events import send_events
from tests.support.factories import build_like
from tests.widget.events import send_like, send_messages

COUNT_TOASTS = """({shadowRoot}) => {
    window.maxToasts = 0;
    new MutationObserver(() => maxToasts = Math.max(maxToasts, shadowRoot.querySelectorAll('.toast').length))
        .observe(shadowRoot, {childList: true, subtree: true})
}"""


def test_an_aggregate_has_one_toast_which_expires(show_widget, inbox):
    send_messages(inbox, "From before the page was opened")
    widget = show_widget(inbox, "toasts", prepare_page=lambda page: page.clock.install())
    send_like(inbox, "Ann")
    send_like(inbox, "Bob")
    expect(widget.get_part("toast")).to_contain_text(["Bob and 1 other liked"])
    expect(widget.get_part("toast")).to_have_count(1)
    widget.page.clock.fast_forward(7000)
    expect(widget.get_part("toast")).to_have_count(0)


def test_a_burst_of_500_collapses_into_one_toast(show_widget, inbox):
    widget = show_widget(inbox, "toasts")
    widget.element.evaluate(COUNT_TOASTS)
    send_messages(inbox, *range(500))
    expect(widget.button).to_have_accessible_name("Notifications, 500 unread")
    expect(widget.badge).to_have_text("99+")
    expect(widget.get_part("toast")).to_have_text(["500 new notifications"])
    assert widget.page.evaluate("maxToasts") <= 3
    widget.get_part("many").click()
    expect(widget.panel).to_be_visible()


def test_without_toasts_a_notification_is_only_announced(show_widget, inbox):
    widget = show_widget(inbox)
    send_like(inbox, "Ann")
    expect(widget.page.get_by_role("status")).to_have_text("Ann liked your listing")
    expect(widget.get_part("toast")).to_have_count(0)


@pytest.mark.parametrize("change", ["withdrawal", "archive"])
def test_a_toast_closes_when_its_item_leaves_the_inbox(show_widget, inbox, change):
    widget = show_widget(inbox, "toasts")
    trace = send_like(inbox, "Ann")
    widget.get_part("toast").hover()  # Prevents its expiry.
    if change == "archive":
        inbox.send_action(f"/{inbox.list_items()[0]['id']}/archive")
    else:
        inbox.service.call_api("DELETE", f"/api/v1/events/{trace['event_id']}").raise_for_status()
    expect(widget.get_part("toast")).to_have_count(0)


def test_a_toast_clamps_its_title_and_body_to_two_lines(show_widget, inbox):
    widget = show_widget(inbox, "toasts")
    send_events(inbox.service, build_like(inbox, "W" * 100, args={"listing_title": "Long title " * 9}))
    heights = [widget.get_part(name).bounding_box()["height"] for name in ("title", "body")]
    assert max(heights) <= 41
