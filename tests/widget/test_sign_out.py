"""Sign-out, sign-in and revocation. Tests that use `open_tab` cover both the element and the headless client."""

import re
import secrets
import shutil
from pathlib import Path

import pytest
from playwright.sync_api import expect

from tests.support.browser import find_axe_violations
from tests.support.waiting import wait_until
from tests.widget.events import send_messages
from tests.widget.host import Reply
from tests.widget.page_object import Widget

RECORD_NOTIFICATIONS = """window.notifiedBodies = [];
addEventListener('tidings-notification', ({detail}) => notifiedBodies.push(detail.item.body))"""
# Playwright keeps every page visible and focused, so these two events are synthetic.
SHOW_TAB = "document.dispatchEvent(new Event('visibilitychange', {bubbles: true}))"
FOCUS_TAB = "dispatchEvent(new Event('focus'))"
RESET = "document.querySelector('tidings-inbox').reset()"
POLLING = 'poll-interval="0.3"'


@pytest.fixture
def alice(service, host):
    """Signed in at the start."""
    inbox = service.get_inbox()
    send_messages(inbox, "Alice 1", "Alice 2")
    sign_in(host, inbox)
    return inbox


@pytest.fixture
def bob(service):
    inbox = service.get_inbox()
    send_messages(inbox, "Bob 1")
    return inbox


@pytest.fixture(params=["element", "headless"])
def open_tab(request, host, open_page):
    """open_tab(inbox) returns a Widget whose list is visible. All tabs share one browser context."""
    unused_pages = [open_page(reduced_motion="reduce")]
    context = unused_pages[0].context
    context.add_init_script(RECORD_NOTIFICATIONS)
    host.files["/headless.js"] = (
        "text/javascript",
        (Path(__file__).parent / "apps/headless.js").read_text(),
    )

    def open_tab(inbox, attributes="", *, sockets=True):
        server = inbox.service.url
        script = f"{server}/widget/tidings.js" if request.param == "element" else "/headless.js"
        body = f"""<script type="module" src="{script}"></script>
            <tidings-inbox server="{server}" token-url="/token" persistent {attributes}></tidings-inbox>"""
        page = unused_pages.pop() if unused_pages else context.new_page()
        widget = Widget(page, inbox, expects_violations=not sockets)
        widget.page.goto(host.add_page(inbox, body, sockets=sockets))
        widget.wait_for_status("live" if sockets else "polling")
        if request.param == "element":
            widget.open_panel()
            wait_until(lambda: get_state(widget)["unseenCount"] == 0)
        expect(widget.get_part("body")).to_have_count(len(inbox.list_items()))
        return widget

    return open_tab


def sign_in(host, inbox):
    host.make_token = lambda: inbox.token


def sign_out(host):
    host.make_token = lambda: Reply(status=401)


def get_state(widget):
    return widget.element.evaluate("e => ({...e.client.state, error: e.client.state.error?.code})")


def trigger_revalidation(widget):
    widget.element.evaluate("e => e.client.retry()")


def assert_shows(widget, *bodies):
    expect(widget.get_part("body")).to_have_text(list(bodies))
    expect(widget.badge).to_have_text([str(len(bodies))] if bodies else [])


def assert_signed_out(widget, code=None):
    widget.wait_for_status("unauthorized")
    assert_shows(widget)
    state = get_state(widget)
    assert (state["items"], state["count"], state["preferences"], state["error"]) == ([], 0, None, code)


def revoke_tokens(inbox):
    inbox.service.call_api("POST", f"/api/v1/recipients/user/{inbox.id}/revoke-tokens").raise_for_status()


def set_enabled(inbox, enabled):
    inbox.service.call_api(
        "PUT", f"/api/v1/recipients/user/{inbox.id}", json={"enabled": enabled}
    ).raise_for_status()


@pytest.mark.parametrize("trigger", [SHOW_TAB, FOCUS_TAB, RESET], ids=["shown", "focused", "reset"])
def test_an_event_in_one_tab_switches_both_tabs(open_tab, host, alice, bob, trigger):
    tabs = [open_tab(alice), open_tab(alice)]
    sign_in(host, bob)
    tabs[0].page.evaluate(trigger)
    for tab in tabs:
        assert_shows(tab, "Bob 1")
        tab.wait_for_status("live")
    send_messages(alice, "Alice 3")
    send_messages(bob, "Bob 2")
    for tab in tabs:
        assert_shows(tab, "Bob 2", "Bob 1")
        assert wait_until(lambda tab=tab: tab.page.evaluate("notifiedBodies")) == ["Bob 2"]


@pytest.mark.parametrize("trigger", [SHOW_TAB, RESET], ids=["shown", "reset"])
def test_nothing_is_shown_until_the_token_source_responds(open_tab, host, alice, trigger):
    tab = open_tab(alice)
    with host.pause_token_source():
        tab.page.evaluate(trigger)
        assert (tab.get_part("body").count(), tab.badge.count()) == (0, 0)
    assert_shows(tab, "Alice 2", "Alice 1")


def test_opening_the_panel_revalidates_before_it_shows_or_marks_anything(show_widget, host, alice, bob):
    widget = show_widget(alice)
    sign_in(host, bob)
    with host.pause_token_source():
        expect(widget.open_panel().get_part("loading")).to_be_visible()
        assert widget.rows.count() == 0
    assert_shows(widget, "Bob 1")
    assert alice.get("/unread-count")["unseenCount"] == 2


@pytest.mark.parametrize("has_next_user", [True, False], ids=["other_user", "signed_out"])
def test_a_page_restored_from_the_back_forward_cache_revalidates(browser, host, alice, bob, has_next_user):
    options = {
        "executable_path": shutil.which("chromium"),
        "ignore_default_args": ["--disable-back-forward-cache"],
    }
    with browser.browser_type.launch(**options) as caching_browser:
        widget = Widget(caching_browser.new_page(), alice, expects_violations=True)
        widget.page.goto(host.add_widget_page(alice, "persistent", 'lang="en"', sockets=False))
        assert_shows(widget.open_panel(), "Alice 2", "Alice 1")
        # Playwright cannot inspect a restored page, so the page reports each state to the host.
        reports = []
        for report in (0, 1, 2, "unauthorized"):
            host.files[f"/report/{report}"] = lambda report=report: reports.append(report) or Reply()
        widget.element.evaluate(
            """e => addEventListener('pageshow', () => {
                const report = () => fetch(`/report/${e.shadowRoot.querySelectorAll('.item').length}`)
                    .then(() => fetch(`/report/${e.client.state.status}`));
                report();
                new MutationObserver(report).observe(e.shadowRoot, {childList: true, subtree: true});
            })"""
        )
        wait_until(lambda: alice.get("/unread-count")["unseenCount"] == 0)
        widget.page.goto(f"{host.url}/sign-in")
        sign_in(host, bob) if has_next_user else sign_out(host)
        widget.page.evaluate("history.back()")
        final_report = 1 if has_next_user else "unauthorized"
        wait_until(lambda: final_report in reports)
        assert set(reports) == {0, final_report}


def test_a_notification_for_a_user_who_signed_out_is_not_announced(open_tab, host, alice, bob):
    tab = open_tab(alice)
    sign_in(host, bob)
    send_messages(alice, "Alice 3")
    assert_shows(tab, "Bob 1")
    assert tab.page.evaluate("notifiedBodies") == []


@pytest.mark.parametrize(
    "call",
    [
        "client.archive(client.state.items[0].id)",
        "client.markAllRead()",
        "Promise.all(['LISTING', 'MARKETING'].map(category => client.setMuted({category}, true)))",
    ],
    ids=["archive", "read_all", "mute"],
)
def test_a_write_from_a_stale_view_changes_neither_inbox(open_tab, host, alice, bob, call):
    tab = open_tab(alice)
    sign_in(host, bob)
    assert tab.element.evaluate(f"({{client}}) => {call}.catch(error => error.code)") == "recipient_changed"
    assert_shows(tab, "Bob 1")
    tab.element.evaluate("e => e.client.setMuted({category: 'AFFILIATE'}, true)")  # Queued after the others.
    assert (alice.get_unread_count(), alice.get("/preferences")["mutedCategories"]) == (2, [])
    assert (bob.get_unread_count(), bob.get("/preferences")["mutedCategories"]) == (1, ["AFFILIATE"])


def test_a_clicked_link_is_marked_read_even_if_the_token_source_is_slow(show_widget, host, alice):
    widget = show_widget(alice).open_panel()
    wait_until(lambda: alice.get("/unread-count")["unseenCount"] == 0)
    host.files["/"] = Reply("text/html", "<title>Destination</title>")
    with host.pause_token_source():
        widget.get_part("summary").first.click()
        expect(widget.page).to_have_title("Destination")
        # Shorter than the token source's timeout.
        wait_until(lambda: alice.get_unread_count() == 1, timeout=10)


def test_responses_for_the_previous_user_are_discarded(open_tab, host, alice, bob):
    alice.send_request("PUT", "/preferences", json={"mutedCategories": ["MARKETING"]}).raise_for_status()
    tab = open_tab(alice)
    pending_routes = []

    def defer_alice_request(route):
        is_alice = route.request.headers.get("authorization") == f"Bearer {alice.token}"
        pending_routes.append(route) if is_alice else route.continue_()

    tab.page.route(re.compile("/api/notifications"), defer_alice_request)
    tab.element.evaluate(
        """({client}) => { window.calls = Promise.allSettled(
            [client.refresh(), client.markRead(client.state.items[0].id)]) }"""
    )
    wait_until(lambda: tab.page.title() and len(pending_routes) == 3)
    sign_in(host, bob)
    trigger_revalidation(tab)
    assert_shows(tab, "Bob 1")
    for route in pending_routes:
        route.abort() if route.request.method == "POST" else route.continue_()
    assert (
        tab.page.evaluate("calls.then(all => all.map(each => each.reason.code))") == ["recipient_changed"] * 2
    )
    assert_shows(tab, "Bob 1")
    assert get_state(tab)["preferences"]["mutedCategories"] == []
    assert "".join(tab.get_part("notice").all_text_contents()) == ""


def test_a_token_requested_before_a_reset_is_ignored(open_tab, alice, bob):
    tab = open_tab(alice)
    tab.element.evaluate(
        "e => { window.resolvers = []; e.token = () => new Promise(r => resolvers.push(r)) }"
    )
    wait_until(lambda: tab.page.evaluate("resolvers.length") == 1)
    tab.page.evaluate(RESET)
    wait_until(lambda: tab.page.evaluate("resolvers.length") == 2)
    tab.page.evaluate("token => resolvers[1](token)", bob.token)
    assert_shows(tab, "Bob 1")
    tab.page.evaluate("token => resolvers[0](token)", alice.token)
    send_messages(bob, "Bob 2")
    assert_shows(tab, "Bob 2", "Bob 1")


def test_a_reset_invalidates_the_fixed_token_of_other_tabs_until_one_is_set(open_tab, alice, bob):
    tab, other_tab = (open_tab(alice, f'token="{alice.token}"') for _ in range(2))
    tab.element.evaluate("(e, token) => { e.token = token; e.reset() }", bob.token)
    assert_shows(tab, "Bob 1")
    assert_signed_out(other_tab)
    other_tab.element.evaluate("e => e.lang = 'vi'")  # The element replaces its client.
    assert_signed_out(other_tab)
    other_tab.element.evaluate("(e, token) => e.token = token", bob.token)
    assert_shows(other_tab, "Bob 1")


def test_removing_the_token_attribute_emits_an_empty_state(show_widget, alice):
    widget = show_widget(alice, f'token="{alice.token}"').open_panel()
    widget.element.evaluate(
        """e => {
            e.addEventListener('tidings-change', ({detail}) => document.title = `${detail.count} unread`);
            for (const name of ['token', 'token-url']) e.removeAttribute(name);
        }"""
    )
    expect(widget.page).to_have_title("0 unread")
    expect(widget.button).to_be_disabled()
    assert_shows(widget)


def test_a_sign_out_clears_every_tab_and_a_sign_in_loads_them(open_tab, host, alice, bob):
    tabs = [open_tab(alice), open_tab(alice)]
    sign_out(host)
    tabs[0].page.evaluate(FOCUS_TAB)
    for tab in tabs:
        assert_signed_out(tab)
    sign_in(host, bob)
    tabs[0].page.evaluate(RESET)
    for tab in tabs:
        tab.wait_for_status("live")
        assert_shows(tab, "Bob 1")


def test_every_signed_out_response_of_token_url_clears_the_inbox(show_widget, host, alice):
    widget = show_widget(alice, "persistent").open_panel()
    host.files["/sign-in"] = Reply("text/html", "<title>Sign in</title>")
    replies = [
        Reply(status=401),
        Reply(status=403),
        Reply(status=204),
        Reply("application/json", "null"),
        Reply("application/json", '{"token": null}'),
        Reply(status=302, headers={"Location": "/sign-in"}),
        # Another origin, without CORS headers.
        Reply(status=302, headers={"Location": f"{alice.service.url}/healthz"}),
    ]
    for reply in replies:
        sign_in(host, alice)
        trigger_revalidation(widget)
        assert_shows(widget, "Alice 2", "Alice 1")
        host.make_token = lambda reply=reply: reply
        trigger_revalidation(widget)
        assert_signed_out(widget)
        expect(widget.get_part("notice")).to_have_text("Sign in again to see what’s new")


@pytest.mark.parametrize(
    "function", ["() => undefined", "() => Promise.reject(new Response('', {status: 401}))"]
)
def test_a_token_function_can_report_a_sign_out(open_tab, alice, function):
    tab = open_tab(alice)
    tab.element.evaluate(f"e => {{ e.token = {function} }}")
    assert_signed_out(tab)


@pytest.mark.parametrize("failure", ["unreachable", 429, 503])
def test_an_unavailable_token_source_is_not_a_sign_out_unless_reset_was_called(
    open_tab, host, alice, failure
):
    tab = open_tab(alice)
    tab.page.route(
        "**/token", lambda route: route.abort() if failure == "unreachable" else route.fulfill(status=failure)
    )
    tab.page.evaluate(SHOW_TAB)
    send_messages(alice, "Alice 3")
    assert_shows(tab, "Alice 3", "Alice 2", "Alice 1")
    wait_until(lambda: tab.page.evaluate("notifiedBodies") == ["Alice 3"])
    tab.element.evaluate("e => e.client.markAllRead()")
    assert (alice.get_unread_count(), get_state(tab)["status"]) == (0, "live")
    tab.page.evaluate(RESET)
    tab.wait_for_status("offline")
    assert_shows(tab)


def test_a_different_token_that_cannot_be_verified_clears_the_inbox(open_tab, host, alice, bob):
    tab = open_tab(alice)
    tab.page.route(re.compile("/api/notifications"), lambda route: route.abort())
    trigger_revalidation(tab)
    assert_shows(tab, "Alice 2", "Alice 1")
    sign_in(host, bob)
    trigger_revalidation(tab)
    tab.wait_for_status("offline")
    assert_shows(tab)


def test_the_http_cache_never_supplies_the_token(show_widget, host, alice, bob):
    def serve_cacheable_token(inbox):
        host.make_token = lambda: Reply(text=inbox.token, headers={"Cache-Control": "max-age=3600"})

    serve_cacheable_token(alice)
    widget = show_widget(alice)
    widget.page.evaluate("fetch('/token').then(response => response.text())")
    serve_cacheable_token(bob)
    assert_shows(widget.open_panel(), "Bob 1")


def test_a_renewed_token_keeps_the_view_and_the_scroll_position(show_widget, host, service, inbox):
    send_messages(inbox, *range(15))
    host.make_token = lambda: service.mint_token("user", inbox.id, nonce=secrets.token_hex())
    widget = show_widget(inbox).open_panel()
    widget.select_tab("Unread")
    expect(widget.rows).to_have_count(15)
    widget.get_part("content").evaluate("content => content.scrollTop = 300")
    widget.page.evaluate(SHOW_TAB)
    expect(widget.rows).to_have_count(15)
    expect(widget.get_part("selected")).to_contain_text("Unread")
    assert widget.get_part("content").evaluate("content => content.scrollTop") == 300


@pytest.fixture(scope="module")
def custom_claims_service(start_web_node):
    return start_web_node({"TIDINGS_JWT_ID_CLAIM": "uid", "TIDINGS_JWT_KIND_CLAIM": "role"})


def test_the_identity_is_the_kind_and_id_under_custom_claim_names(open_tab, host, custom_claims_service):
    service, recipient_id = custom_claims_service, f"Trần:{secrets.token_hex(4)}"
    user, other_user, account = (
        service.get_inbox(*key) for key in [("user", recipient_id), ("user",), ("account", recipient_id)]
    )
    service.call_api("PUT", f"/api/v1/recipients/account/{recipient_id}", json={}).raise_for_status()
    for inbox in (user, other_user, account):
        inbox.token = service.mint_token(None, "shared", uid=inbox.id, role=inbox.kind)
    send_messages(user, "First")
    send_messages(other_user, "Second")
    account.send("system.notice", args={"subject": "Third"})
    tab = open_tab(user)
    tab.element.evaluate("e => e.client.setView({unread: true})")

    host.make_token = lambda: service.mint_token(None, "changed", uid=user.id, role="user")
    trigger_revalidation(tab)
    assert get_state(tab)["view"] == {"unread": True}
    for inbox in (user, other_user, account, user):
        sign_in(host, inbox)
        trigger_revalidation(tab)
        assert_shows(tab, inbox.list_items()[0]["body"])


@pytest.mark.parametrize("sockets", [True, False], ids=["live", "polling"])
def test_a_revocation_clears_the_inbox_even_if_the_token_source_is_down(open_tab, host, alice, bob, sockets):
    tab = open_tab(alice, POLLING, sockets=sockets)
    host.make_token = lambda: Reply(status=503)
    revoke_tokens(alice)
    assert_signed_out(tab)
    sign_in(host, bob)
    assert_shows(tab, "Bob 1")


def test_a_revocation_while_offline_clears_the_inbox_on_reconnection(open_tab, host, alice):
    tab = open_tab(alice, POLLING)
    tab.page.context.set_offline(True)
    tab.wait_for_status("offline")
    host.make_token = lambda: Reply(status=503)
    revoke_tokens(alice)
    tab.page.context.set_offline(False)
    assert_signed_out(tab)


@pytest.mark.parametrize("sockets", [True, False], ids=["live", "polling"])
def test_a_disabled_account_is_cleared_until_it_is_enabled(open_tab, alice, sockets):
    tab = open_tab(alice, POLLING, sockets=sockets)
    set_enabled(alice, False)
    assert_signed_out(tab, "disabled")
    set_enabled(alice, True)
    assert_shows(tab, "Alice 2", "Alice 1")


@pytest.mark.parametrize("cause", ["revoked", "disabled", "signed_out"])
def test_toasts_are_cleared_with_the_inbox(show_widget, host, alice, cause):
    widget = show_widget(alice, "toasts")
    send_messages(alice, "Alice 3")
    widget.get_part("toast").hover()  # Prevents its expiry.
    expect(widget.get_part("announcer")).to_have_text("Announcement")
    if cause == "revoked":
        revoke_tokens(alice)
    elif cause == "disabled":
        set_enabled(alice, False)
    else:
        sign_out(host)
        widget.page.evaluate(FOCUS_TAB)
    widget.wait_for_status("unauthorized")
    assert (
        widget.get_part("toast").count(),
        widget.badge.count(),
        widget.get_part("announcer").text_content(),
    ) == (
        0,
        0,
        "",
    )


def test_a_disabled_account_has_its_own_message_in_each_language(show_widget, alice):
    widget = show_widget(alice).open_panel()
    widget.click_button("Preferences")
    set_enabled(alice, False)
    messages = {
        "en": "This account is disabled",
        "vi": "Tài khoản này đã bị vô hiệu hóa",
        "zh": "此账号已被停用",
    }
    for language, message in messages.items():
        widget.element.evaluate("(e, language) => e.lang = language", language)
        expect(widget.get_part("notice")).to_have_text(message)
        assert (widget.get_part("category").count(), widget.get_part("tab").count()) == (0, 0)
    assert find_axe_violations(widget.page) == []


def test_a_token_of_another_kind_is_not_reported_as_a_disabled_account(show_widget, alice):
    widget = show_widget(alice, 'kind="account"', status="unauthorized").open_panel()
    expect(widget.get_part("notice")).to_contain_text("Sign in again")
