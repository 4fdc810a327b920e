"""Action buttons, `data`, in-place updates and the browser's time zone."""

import pytest
from playwright.sync_api import expect

from tests.support.browser import find_axe_violations
from tests.support.waiting import wait_until
from tests.widget.events import request_review

RECORD_ACTIONS = """isPrevented => {
    window.actions = [];
    addEventListener('tidings-action', event => {
        if (isPrevented) event.preventDefault();
        actions.push([event.detail.action.key, event.detail.item.data]);
    })
}"""


@pytest.fixture
def inbox(tracker):
    return tracker.get_inbox()


@pytest.mark.parametrize("kind", ["user", "account"])
def test_an_action_is_emitted_recorded_and_shown_as_completed(show_widget, tracker, kind):
    inbox = tracker.get_inbox(kind)
    request_review(inbox, "api")
    widget = show_widget(inbox).open_panel()
    widget.page.evaluate(RECORD_ACTIONS, False)
    expect(widget.get_part("primary")).to_have_text("Approve")
    assert find_axe_violations(widget.page) == []
    widget.get_part("primary").dblclick()
    inbox.wait_for_count(0)
    widget.element.evaluate("e => e.client.refresh()")
    expect(widget.get_part("completed")).to_have_text("Done: Approve")
    expect(widget.panel.get_by_role("button", name="Decline")).to_have_count(0)
    assert widget.page.evaluate("actions") == [["approve", {"project_name": "api"}]]


def test_prevent_default_leaves_the_action_to_the_host(show_widget, inbox, host):
    request_review(inbox, "api")
    widget = show_widget(inbox).open_panel()
    widget.page.evaluate(RECORD_ACTIONS, True)
    widget.click_button("Approve")
    widget.panel.get_by_role("link", name="View changes").click()
    assert [key for key, _ in widget.page.evaluate("actions")] == ["approve", "diff"]
    # It would be rejected with 409 if the click had completed `approve`.
    widget.element.evaluate("({client}) => client.completeAction(client.state.items[0].id, 'decline')")
    expect(widget.get_part("completed")).to_contain_text("Decline")
    expect(widget.page).to_have_url(f"{host.url}/")


def test_a_link_action_only_navigates(show_widget, inbox, host):
    request_review(inbox, "api")
    widget = show_widget(inbox).open_panel()
    widget.panel.get_by_role("link", name="View changes").click()
    expect(widget.page).to_have_url(f"{host.url}/issues/api/diff")
    assert inbox.list_items()[0]["completedAction"] is None


def test_a_conflict_shows_the_action_that_another_device_completed(show_widget, inbox):
    request_review(inbox, "api")
    widget = show_widget(inbox, 'poll-interval="600"', sockets=False, status="polling").open_panel()
    widget.element.evaluate("e => e.client.stop()")
    inbox.send_action(f"/{inbox.list_items()[0]['id']}/actions/decline").raise_for_status()
    widget.click_button("Approve")
    expect(widget.get_part("completed")).to_contain_text("Decline")
    expect(widget.get_part("notice")).to_be_empty()


@pytest.mark.parametrize("sockets", [True, False], ids=["live", "polling"])
def test_a_silent_replacement_updates_in_place_without_a_toast(show_widget, inbox, sockets):
    def send_progress(progress, **fields):
        inbox.send("export", args={"progress": progress}, collapse_key="export", **fields)

    status = "live" if sockets else "polling"
    widget = show_widget(inbox, 'toasts poll-interval="0.3"', sockets=sockets, status=status)
    widget.page.evaluate(
        "window.titles = []; addEventListener('tidings-notification', e => titles.push(e.detail.item.title))"
    )
    send_progress("10%")
    widget.get_part("toast").hover()  # Prevents its expiry.
    send_progress("40%", silent=True)
    expect(widget.get_part("title")).to_have_text(["Export 40%"])
    request_review(inbox, "api")
    send_progress("80%", silent=True)
    expect(widget.open_panel().get_part("title")).to_have_text(["Review api", "Export 80%"])
    send_progress("done")
    expect(widget.get_part("title")).to_have_text(["Export done", "Review api"])
    wait_until(lambda: "Export done" in widget.page.evaluate("titles"))
    assert widget.page.evaluate("titles") == ["Export 10%", "Review api", "Export done"]


def test_loaded_and_pushed_times_are_in_the_browsers_zone(show_widget, inbox):
    inbox.send("meeting", args={"start": "2030-01-01T01:15:00Z"})
    widget = show_widget(inbox, timezone_id="Asia/Tokyo").open_panel()
    inbox.send("meeting", args={"start": "2030-01-01T02:15:00Z"})
    expect(widget.get_part("body")).to_contain_text(["11:15", "10:15"])


def test_a_browser_zone_that_the_server_rejects_is_omitted(show_widget, inbox):
    script = "Intl.DateTimeFormat.prototype.resolvedOptions = () => ({timeZone: 'Etc/Unknown'})"
    inbox.send("meeting", args={"start": "2030-01-01T01:15:00Z"})
    widget = show_widget(inbox, prepare_page=lambda page: page.add_init_script(script)).open_panel()
    expect(widget.get_part("body")).to_contain_text(["1:15"])
