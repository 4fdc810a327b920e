"""The preferences screen with channels, in the panel and as <tidings-preferences>."""

import re
import shutil

import pytest
from playwright.sync_api import expect

from tests.support.browser import find_axe_violations
from tests.support.push_service import use_loopback_subscription
from tests.support.waiting import wait_until
from tests.widget.host import Reply
from tests.widget.page_object import Widget

PUSH_LABEL = "Notify me in this browser"
COUNT_PROMPTS = """window.promptCount = 0;
const requestPermission = Notification.requestPermission;
Notification.requestPermission = () => (promptCount++, requestPermission())"""


@pytest.fixture
def inbox(tracker):
    return tracker.get_inbox()


@pytest.fixture
def show_preferences(host, open_page):
    def show_preferences(inbox, attributes="", **options):
        body = f"""<script type="module" src="{inbox.service.url}/widget/tidings.js"></script>
            <tidings-preferences token-url="/token" {attributes}></tidings-preferences>"""
        return open_page(host.add_page(inbox, body), reduced_motion="reduce", **options)

    return show_preferences


def wait_for_preferences(inbox, predicate, **params):
    wait_until(lambda: predicate(inbox.get("/preferences", **params)))


def test_the_grid_mutes_a_category_or_type_per_channel(show_preferences, inbox):
    page = show_preferences(inbox)
    expect(page.get_by_role("columnheader")).to_have_text(["Inbox", "Push", "Chat"])
    expect(page.get_by_label("Exports: Push")).to_have_count(0)
    page.get_by_role("button", name="Work").click()
    page.get_by_label("Meetings: Push").click()
    page.get_by_label("Work: Chat").click()
    expect(page.get_by_label("Meetings: Chat")).to_be_disabled()
    wait_for_preferences(inbox, lambda saved: saved["channels"]["chat"]["mutedCategories"] == ["work"])
    assert inbox.get("/preferences")["channels"]["web_push"]["mutedTypes"] == ["meeting"]

    for channel in ("Inbox", "Chat"):
        page.get_by_label(f"Exports: {channel}").click()
    wait_for_preferences(inbox, lambda saved: saved["mutedCategories"] == ["exports"])
    page.get_by_label("Exports: Chat").click()
    wait_for_preferences(inbox, lambda saved: saved["mutedCategories"] == [])
    page.reload()
    expect(page.get_by_label("Exports: Chat")).to_be_checked()
    expect(page.get_by_label("Exports: Inbox")).not_to_be_checked()


@pytest.mark.parametrize(("kind", "scheme"), [("user", "light"), ("account", "dark")])
def test_frequency_and_quiet_hours_are_saved_with_the_time_zone(show_preferences, tracker, kind, scheme):
    inbox, key = tracker.get_inbox(kind), "quietHours" if kind == "user" else "quiet_hours"
    page = show_preferences(inbox, timezone_id="Asia/Tokyo", color_scheme=scheme)
    page.get_by_label("Frequency: Push").select_option("Daily")
    page.get_by_role("switch", name="Quiet hours").click()
    page.get_by_label("Until").fill("06:30")
    wait_for_preferences(inbox, lambda saved: saved[key] == {"start": "22:00", "end": "06:30"})
    saved = inbox.get("/preferences")
    assert (saved["channels"]["web_push"]["frequency"], saved["timezone"]) == ("daily", "Asia/Tokyo")
    assert find_axe_violations(page) == []
    page.get_by_label("Time zone").select_option("Europe/Paris")
    page.get_by_role("switch", name="Quiet hours").click()
    wait_for_preferences(inbox, lambda saved: (saved[key], saved["timezone"]) == (None, "Europe/Paris"))


def test_a_mute_for_all_tenants_is_locked_inside_one(show_preferences, inbox):
    inbox.token = inbox.service.mint_token("user", inbox.id, tenant="acme")
    inbox.send_request("PUT", "/preferences", json={"mutedCategories": ["exports"]}).raise_for_status()
    page = show_preferences(inbox, 'tenant="acme"')
    expect(page.get_by_label("Exports: Chat")).to_be_disabled()
    page.get_by_label("Work: Chat").click()
    wait_for_preferences(inbox, lambda saved: saved["channels"]["chat"]["mutedCategories"], tenant="acme")
    assert inbox.get("/preferences")["channels"]["chat"]["mutedCategories"] == []


@pytest.mark.parametrize("click_count", [2, 3])
def test_a_switch_moves_at_once_and_ends_in_the_last_state(show_preferences, service, host, click_count):
    inbox, responses = service.get_inbox(), []
    page = show_preferences(inbox)
    page.on("response", lambda response: response.request.method == "PUT" and responses.append(response))
    switch = page.get_by_role("switch", name="Offers")
    expect(switch).to_be_checked()
    with host.pause_token_source():  # No write is sent meanwhile.
        for index in range(click_count):
            switch.click()
            expect(switch).to_be_checked(checked=index == 1)
    wait_until(lambda: page.title() and len(responses) == click_count)
    expect(switch).to_be_checked(checked=click_count == 2)
    assert inbox.get("/preferences")["mutedCategories"] == ([] if click_count == 2 else ["MARKETING"])


def test_a_failed_save_is_reverted_and_reported(show_preferences, inbox):
    page = show_preferences(inbox)
    expect(page.get_by_label("Work: Chat")).to_be_checked()
    page.route(re.compile("/preferences"), lambda route: route.abort())
    page.get_by_label("Work: Chat").click()
    expect(page.get_by_role("status")).to_have_text("That didn’t work. Try again.")
    expect(page.get_by_label("Work: Chat")).to_be_checked()


def test_push_is_enabled_by_a_click_and_ends_at_sign_out(browser, host, inbox, push_service, tmp_path):
    def list_endpoints():
        page.title()
        return inbox.get("/push-subscriptions")["endpoints"]

    def enable_push():
        widget.open_panel().click_button("Preferences")
        expect(switch).not_to_be_checked()
        assert page.evaluate("promptCount") == 0
        switch.click()
        wait_until(list_endpoints)

    url = host.add_widget_page(inbox, 'service-worker="/worker.js"', 'lang="en"', sockets=True)
    host.files["/worker.js"] = (
        "text/javascript",
        f'importScripts("{inbox.service.url}/widget/service-worker.js")',
    )
    host.policy = f"default-src 'self' {inbox.service.url} {inbox.service.ws_url}"
    # An incognito profile cannot have the permission.
    with browser.browser_type.launch_persistent_context(
        tmp_path,
        executable_path=shutil.which("chromium"),
        args=["--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"],
        permissions=["notifications"],
    ) as context:
        page = context.new_page()
        widget, switch = Widget(page, inbox), page.get_by_role("switch", name=PUSH_LABEL)
        use_loopback_subscription(
            page, push_service.create_browser(inbox.get("/push-subscriptions")["publicKey"])
        )
        page.add_init_script(COUNT_PROMPTS)
        for sign_out in ("e => e.reset()", "e => e.client.retry()"):
            host.make_token = lambda: inbox.token
            page.goto(url)
            enable_push()
            host.make_token = lambda: Reply(status=401)
            widget.element.evaluate(sign_out)
            wait_until(lambda: not list_endpoints())
            assert page.evaluate("PushManager.prototype.getSubscription()") is None
