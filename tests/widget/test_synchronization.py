"""After any connection failure, the panel converges to the REST state."""

import re
import time
from datetime import UTC, datetime, timedelta

import pytest
from playwright.sync_api import expect

from tests.support.waiting import wait_until
from tests.widget.events import send_like, send_messages
from tests.widget.page_object import Widget

INBOX_API = re.compile(r"/api/notifications")
# While `isDown`, requests and sockets fail. Retry delays have jitter, so they are the timeouts with a fraction.
SWITCHABLE_NETWORK = """
    window.isDown = false;
    window.retryDelays = [];
    const [send, Socket, schedule] = [fetch, WebSocket, setTimeout];
    window.fetch = (url, options) => isDown && url != "/token" ? Promise.reject(TypeError()) : send(url, options);
    window.WebSocket = function (...parameters) { if (isDown) throw TypeError(); return new Socket(...parameters) };
    window.setTimeout = (callback, ms) => (ms % 1 && retryDelays.push(ms), schedule(callback, ms));
"""


class SocketProxy:
    """Intercepts the page's WebSocket, to record, drop and replay frames."""

    def __init__(self):
        self.sent, self.received, self.is_dropping = [], [], False

    def __call__(self, page):
        page.route_web_socket(re.compile("/ws$"), self._handle_route)

    def _handle_route(self, route):
        self.route, server = route, route.connect_to_server()
        route.on_message(lambda frame: (self.sent.append(frame), server.send(frame)))
        server.on_message(lambda frame: (self.received.append(frame), self.is_dropping or route.send(frame)))


def test_two_tabs_stay_synchronized_including_a_count_of_zero(show_widget, inbox):
    send_messages(inbox, "One", "Two", "Three")
    widget = show_widget(inbox).open_panel()
    other_widget = Widget(widget.page.context.new_page(), inbox)
    other_widget.page.goto(widget.page.url)
    other_widget.open_panel().select_tab("Archive")
    widget.click_row_action("One", "Archive")
    expect(other_widget.rows).to_contain_text(["One"])
    other_widget.click_row_action("One", "Move to inbox")
    expect(widget.rows).to_have_count(3)
    other_widget.select_tab("Unread")
    widget.click_button("Mark all as read")
    expect(other_widget.badge).to_have_count(0)
    expect(other_widget.rows).to_have_count(0)
    widget.click_row_action("Two", "Mark as unread")
    expect(other_widget.rows).to_contain_text(["Two"])
    widget.assert_equals_rest()
    other_widget.assert_equals_rest(read="false")


def test_deleted_rows_are_removed_with_or_without_a_change_entry(show_widget, inbox, service):
    send_messages(inbox, "One", "Two")
    widget = show_widget(inbox).open_panel()
    first, second = (int(item["id"]) for item in inbox.list_items())
    service.execute_sql(f"DELETE FROM tidings.notifications WHERE id = {first}")
    expect(widget.rows).to_have_count(1)
    service.execute_sql(f"SET tidings.silent = on; DELETE FROM tidings.notifications WHERE id = {second}")
    expect(widget.get_part("empty")).to_be_visible()
    widget.assert_equals_rest()


def test_read_all_skips_items_newer_than_the_rendered_version(show_widget, inbox):
    send_like(inbox, "Ann")
    send_messages(inbox, "Shown")
    widget = show_widget(inbox, prepare_page=(proxy := SocketProxy())).open_panel()
    proxy.is_dropping = True
    send_like(inbox, "Bob")
    with widget.page.expect_response(re.compile("read-all")):
        widget.click_button("Mark all as read")
    assert [(item["actorCount"], item["read"]) for item in inbox.list_items()] == [(2, False), (0, True)]


def test_a_stale_frame_does_not_revert_an_aggregate(show_widget, inbox):
    widget = show_widget(inbox, prepare_page=(proxy := SocketProxy())).open_panel()
    send_like(inbox, "Ann")
    expect(widget.rows).to_contain_text(["Ann liked"])
    [stale_frame] = [frame for frame in proxy.received if "Ann liked" in frame]
    send_like(inbox, "Bob")
    widget.element.evaluate("e => e.client.refresh()")
    proxy.route.send(stale_frame)
    send_messages(inbox, "After")
    expect(widget.rows).to_contain_text(["After", "Bob and 1 other liked"])
    widget.assert_equals_rest()


def test_missed_changes_are_replayed_with_since_without_a_reload(show_widget, inbox):
    send_like(inbox, "Ann")
    send_messages(inbox, "Old")
    widget = show_widget(inbox, prepare_page=(proxy := SocketProxy())).open_panel()
    wait_until(lambda: widget.element.evaluate("e => e.client.state.unseenCount") == 0)
    version, proxy.is_dropping = inbox.get()["version"], True
    inbox.mark_read(inbox.list_items()[0]["id"])
    send_messages(inbox, *range(7))
    send_like(inbox, "Bob")
    wait_until(lambda: widget.page.title() and any("Bob" in frame for frame in proxy.received))
    requests, proxy.is_dropping = [], False
    widget.page.on("request", lambda request: requests.append(request.url))
    proxy.route.close()
    widget.assert_equals_rest()
    assert proxy.sent[-1].count(f"since:{version}\n") == 3
    assert [url for url in requests if INBOX_API.search(url)] == []


def test_the_widget_reconnects_after_a_server_restart(show_widget, start_web_node):
    service = start_web_node()
    inbox = service.get_inbox()
    send_messages(inbox, "Before")
    widget = show_widget(inbox, 'poll-interval="1"').open_panel()
    service.web_process.stop()
    expect(widget.get_part("notice")).to_have_text("Offline. Reconnecting…")
    widget.click_row_action("Before", "Archive")
    expect(widget.get_part("notice")).to_have_text("That didn’t work. Try again.")
    expect(widget.rows).to_contain_text(["Before"])
    event = f'{{"type": "ACCOUNT_WELCOME", "to": {{"kind": "user", "id": "{inbox.id}"}}}}'
    service.execute_sql("SELECT tidings.publish(%s::text)", [event])
    service.web_process.start()
    widget.wait_for_status("live")
    expect(widget.rows).to_contain_text(["Welcome", "Before"])
    widget.assert_equals_rest()


def test_the_socket_reopens_within_5_seconds_after_an_outage_of_30_seconds(show_widget, inbox):
    def prepare_page(page):
        page.clock.install()
        page.clock.pause_at(datetime.now(UTC) + timedelta(seconds=10))
        page.add_init_script(SWITCHABLE_NETWORK)

    def run_retries(duration_ms):
        """Advance the clock from one retry to the next, until `duration_ms` has passed or the socket is live."""
        wait_for_retry = "e => e.client.state.status == 'live' || retryDelays.shift()"
        while (delay := wait_until(lambda: widget.element.evaluate(wait_for_retry))) is not True:
            if (duration_ms := duration_ms - delay) < 0:
                return delay
            widget.page.clock.run_for(int(delay) + 1)
        return None

    widget = show_widget(inbox, prepare_page=prepare_page, status=None)
    wait_until(lambda: widget.element.evaluate("e => e.client?.state.status") == "live")
    widget.page.evaluate("isDown = true; dispatchEvent(new Event('offline'))")
    pending_delay = run_retries(30_000)
    widget.page.evaluate("delay => { isDown = false; retryDelays.push(delay) }", pending_delay)
    assert run_retries(5000) is None


def test_a_token_that_expires_offline_is_replaced_and_missed_items_load(show_widget, inbox, host, service):
    widget = show_widget(inbox).open_panel()
    expiry = int(time.time()) + 3
    host.make_token = lambda: service.mint_token("user", inbox.id, exp=expiry)
    with widget.page.expect_response(re.compile("/token")):
        widget.element.evaluate(
            "e => { e.token = () => fetch('/token').then(r => r.json()).then(r => r.token) }"
        )
    widget.page.context.set_offline(True)
    widget.wait_for_status("offline")
    host.make_token = lambda: inbox.token
    send_messages(inbox, "While offline")
    wait_until(lambda: time.time() > expiry)
    widget.page.context.set_offline(False)
    widget.wait_for_status("live")
    widget.assert_equals_rest()


def test_a_token_that_expires_on_an_open_socket_is_replaced(show_widget, inbox, host, service):
    host.make_token = lambda: service.mint_token(
        "user", inbox.id, exp=int(time.time()) + 3, nonce=time.time()
    )
    widget = show_widget(inbox).open_panel()
    widget.select_tab("Unread")
    host.make_token, previous_count = lambda: inbox.token, host.token_request_count
    wait_until(lambda: host.token_request_count > previous_count)
    widget.wait_for_status("live")
    send_messages(inbox, "Still here")
    widget.assert_equals_rest()
    expect(widget.get_part("selected")).to_contain_text("Unread")


def test_an_expired_fixed_token_is_reported_until_another_is_set(show_widget, inbox, service):
    send_messages(inbox, "Hello")
    widget = show_widget(
        inbox, f'token="{service.mint_token("user", inbox.id, exp=1)}"', status="unauthorized"
    ).open_panel()
    expect(widget.get_part("notice")).to_contain_text("Sign in again")
    widget.element.evaluate("(e, token) => e.setAttribute('token', token)", inbox.token)
    widget.wait_for_status("live")
    widget.assert_equals_rest()


def test_a_token_of_another_recipient_clears_the_previous_inbox(show_widget, inbox, service):
    send_messages(inbox, "Private", "Also private")
    widget = show_widget(inbox).open_panel()
    widget.inbox = service.get_inbox("account")
    widget.element.evaluate("(e, token) => { e.token = () => token }", widget.inbox.token)
    expect(widget.get_part("empty")).to_be_visible()
    send_messages(inbox, "For the first")
    widget.inbox.send("system.notice", args={"subject": "For the second"})
    widget.assert_equals_rest()


def test_the_widget_polls_if_sockets_are_blocked(show_widget, inbox):
    widget = show_widget(inbox, 'toasts poll-interval="0.3"', sockets=False, status="polling")
    send_like(inbox, "Ann")
    expect(widget.get_part("toast")).to_contain_text("Ann liked")
    widget.open_panel()
    send_messages(inbox, "Hello")
    widget.click_row_action("Ann liked", "Mark as read")
    expect(widget.badge).to_have_text("1")
    widget.assert_equals_rest()


@pytest.mark.parametrize(
    ("status", "max_delays"),
    [(503, [1000, 2000, *[3000] * 7]), (429, [1000, 2000, 4000, 8000, *[15000] * 5])],
    ids=["outage", "rate_limit"],
)
def test_retries_back_off_with_jitter(show_widget, inbox, status, max_delays):
    def prepare_page(page):
        page.route(INBOX_API, lambda route: route.fulfill(status=status))
        # Records each delay, and skips the first eight.
        page.add_init_script(
            "const schedule = setTimeout; window.delays = [];"
            "window.setTimeout = (callback, ms) => schedule(callback, delays.push(ms) < 9 ? 0 : ms)"
        )

    page = show_widget(inbox, prepare_page=prepare_page, status="offline").page
    wait_until(lambda: page.evaluate("delays.length") == 9)
    delays = page.evaluate("delays")
    for delay, max_delay in zip(delays, max_delays, strict=True):
        assert max_delay / 2 <= delay <= max_delay
    assert len(set(delays[4:])) == 5


def test_a_failed_load_shows_an_error_until_a_retry_succeeds(show_widget, inbox):
    send_messages(inbox, "Hello")
    pending_routes = []
    widget = show_widget(
        inbox,
        prepare_page=lambda page: page.route(INBOX_API, lambda route: pending_routes.append(route)),
        status=None,
    )
    expect(widget.open_panel().panel.get_by_role("img", name="Loading…")).to_be_visible()
    widget.page.route(INBOX_API, lambda route: route.abort())
    for route in wait_until(lambda: widget.page.title() and pending_routes):
        route.abort()
    expect(widget.get_part("error")).to_contain_text("Couldn’t load notifications")
    # Automatic retries fail until the click.
    widget.element.evaluate("e => e.addEventListener('click', () => window.retried = true)")
    widget.page.route(
        INBOX_API,
        lambda route: route.continue_() if widget.page.evaluate("window.retried") else route.abort(),
    )
    widget.click_button("Try again")
    widget.assert_equals_rest()


def test_a_removed_element_closes_its_socket(show_widget, inbox):
    sockets = []
    widget = show_widget(
        inbox, prepare_page=lambda page: page.on("websocket", lambda socket: sockets.append(socket))
    )
    widget.element.evaluate("e => e.remove()")
    wait_until(lambda: widget.page.title() and sockets[0].is_closed())
    assert len(sockets) == 1
