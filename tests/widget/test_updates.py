"""Changes that replace a whole item, and text that contains bidirectional controls."""

import re
from datetime import UTC, datetime, timedelta

import pytest
from playwright.sync_api import expect

from tests.support.waiting import wait_until
from tests.widget.events import send_like, send_messages

# The x coordinates of the first and last character of each matching element.
MEASURE_TEXT = """elements => elements.map(element => {
    const text = document.createTreeWalker(element, NodeFilter.SHOW_TEXT).nextNode(), range = new Range();
    return [0, text.length - 1].map(index => {
        range.setStart(text, index);
        range.setEnd(text, index + 1);
        return range.getBoundingClientRect().x;
    });
})"""


def withdraw_event(inbox, trace):
    inbox.service.call_api("DELETE", f"/api/v1/events/{trace['event_id']}").raise_for_status()


@pytest.mark.parametrize("sockets", [True, False], ids=["live", "polling"])
def test_a_withdrawal_restores_text_read_state_and_position_in_every_view(show_widget, inbox, sockets):
    send_like(inbox, "Ann")
    inbox.mark_read(inbox.list_items()[0]["id"])
    send_messages(inbox, "Later")
    trace = send_like(inbox, "Bao")
    status = "live" if sockets else "polling"
    widget, unread_widget = (
        show_widget(inbox, 'poll-interval="0.3"', sockets=sockets, status=status).open_panel()
        for _ in range(2)
    )
    unread_widget.select_tab("Unread")
    expect(unread_widget.rows).to_contain_text(["Bao and 1 other", "Later"])
    withdraw_event(inbox, trace)
    expect(widget.rows).to_contain_text(["Later", "Ann liked"])
    expect(widget.rows.last).to_contain_class("read")
    expect(widget.get_part("avatar")).to_have_text("A")
    widget.assert_equals_rest()
    unread_widget.assert_equals_rest(read="false")


def test_an_item_that_moves_below_the_loaded_page_appears_once_with_its_own_page(show_widget, inbox):
    send_like(inbox, "Ann")
    send_messages(inbox, *range(25))
    trace = send_like(inbox, "Bao")
    widget = show_widget(inbox).open_panel()
    expect(widget.rows).to_have_count(20)
    withdraw_event(inbox, trace)
    expect(widget.rows).to_have_count(19)
    widget.get_part("content").evaluate("content => content.scrollTop = content.scrollHeight")
    expect(widget.rows.last).to_contain_text("Ann liked")
    widget.assert_equals_rest()


@pytest.mark.parametrize("sockets", [True, False], ids=["live", "polling"])
def test_an_item_that_arrives_read_is_listed_without_a_toast(show_widget, inbox, service, sockets):
    widget = show_widget(
        inbox, 'toasts poll-interval="0.3"', sockets=sockets, status="live" if sockets else "polling"
    )
    widget.page.evaluate(
        "window.titles = []; addEventListener('tidings-notification', e => titles.push(e.detail.item.title))"
    )
    event = {
        "type": "LISTING_APPROVED",
        "to": inbox.to,
        "ref": {"type": "LISTING", "id": inbox.id},
        "deliver_at": (datetime.now(UTC) + timedelta(seconds=3)).isoformat(),
    }
    event_id = service.publish(event)
    service.call_api("POST", f"/api/v1/references/LISTING/{inbox.id}/read").raise_for_status()
    service.wait_for_trace(event_id)
    send_like(inbox, "Ann")
    assert wait_until(lambda: widget.page.evaluate("titles")) == ["Ann liked your listing"]
    expect(widget.open_panel().rows).to_have_count(2)
    expect(widget.badge).to_have_text("1")
    widget.assert_equals_rest()


@pytest.mark.parametrize("direction", ["ltr", "rtl"])
def test_bidirectional_controls_do_not_affect_neighbouring_text(show_widget, inbox, direction):
    def inject_controls(route):
        response = route.fetch()
        page = response.json()
        page["items"][0] |= {"title": "Ann\u2069\u202e", "body": "Plain body"}
        page["items"][0]["latestActor"]["name"] = "\u202eAnn"
        page["items"][1] |= {"title": "Plain title", "body": "Body\u202e"}
        route.fulfill(response=response, json=page)

    send_messages(inbox, "Hello")
    send_like(inbox, "Ann")
    # The server may neutralise controls, so they are injected into its response.
    widget = show_widget(
        inbox,
        html_attributes=f'lang="en" dir="{direction}"',
        prepare_page=lambda page: page.route(re.compile(r"/api/notifications\?"), inject_controls),
    ).open_panel()
    expect(widget.get_part("avatar")).to_have_text("A")
    positions = (
        widget.element.locator(".title, .body, .time")
        .filter(has_text=re.compile("Plain|now"))
        .evaluate_all(MEASURE_TEXT)
    )
    assert [first < last for first, last in positions] == [True] * 4
