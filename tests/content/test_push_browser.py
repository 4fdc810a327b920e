"""push.js and the service worker in Chromium.

A real `PushManager.subscribe()` would contact the vendor's push service, so the page gets a subscription of the
loopback service, and the decrypted message enters the worker through the DevTools protocol.
"""

import shutil

import pytest
from playwright.sync_api import sync_playwright

from tests.support.pages import Page
from tests.support.push_service import decode_base64, use_loopback_subscription
from tests.support.waiting import wait_until
from tests.widget.host import Host

ORIGIN_IN_DOCS = "https://tidings.shop.example"
# Only a real click lets a worker open or focus a window, so the two calls are recorded.
CLICK_NOTIFICATION = """async () => {
    const calls = [];
    clients.openWindow = async (url) => calls.push(["open", url]);
    WindowClient.prototype.focus = async function () { calls.push(["focus", this.url]); };
    const [notification] = await registration.getNotifications();
    const event = new NotificationEvent("notificationclick", { notification });
    await new Promise((resolve) => { event.waitUntil = resolve; dispatchEvent(event); });
    return calls;
}"""
# getNotifications() discards a notification that is stored but not displayed yet, so a test must not poll it.
WATCH_DISPLAY = """() => {
    self.isDisplayed = false;
    registration.showNotification = (...parameters) =>
        ServiceWorkerRegistration.prototype.showNotification.apply(registration, parameters)
            .then(() => { self.isDisplayed = true; });
}"""
LIST_NOTIFICATIONS = (
    "async () => (await registration.getNotifications()).map(({ title, body }) => [title, body])"
)


@pytest.fixture(scope="module")
def context(tmp_path_factory):
    """A persistent profile, because an incognito one cannot show notifications."""
    with sync_playwright() as playwright:
        launched = playwright.chromium.launch_persistent_context(
            tmp_path_factory.mktemp("profile"),
            executable_path=shutil.which("chromium") or shutil.which("chromium-browser"),
            args=["--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"],
            permissions=["notifications"],
        )
        yield launched
        launched.close()


class SubscribedTab:
    """A page on another origin that runs the example of the docs, after a click on its button."""

    def __init__(self, context, host, inbox, push_service):
        self.host, self.inbox, service, docs = host, inbox, inbox.service, Page("web-push.md")
        self.browser = push_service.create_browser(inbox.get("/push-subscriptions")["publicKey"])
        script = 'const getToken = async () => (await (await fetch("/token")).json()).token;'
        script += docs.get_block("js", "subscribeToPush") + "window.getState = () => getPushState(request);"
        for path, text in {
            "/app.js": script,
            "/tidings-service-worker.js": docs.get_block("js", "importScripts"),
        }.items():
            host.files[path] = ("text/javascript", text.replace(ORIGIN_IN_DOCS, service.url))
        body = '<button id="enableButton" hidden>Enable</button><button id="signOutButton">Sign out</button>'
        host.add_page(inbox, f'{body}<script type="module" src="/app.js"></script>')
        host.policy = f"default-src 'self' {service.url}; worker-src 'self'"
        self.page = context.new_page()
        use_loopback_subscription(self.page, self.browser)
        self.registrations = []
        self.devtools = context.new_cdp_session(self.page)
        self.devtools.on(
            "ServiceWorker.workerRegistrationUpdated",
            lambda event: self.registrations.extend(event["registrations"]),
        )
        self.page.goto(host.url)
        self.devtools.send("ServiceWorker.enable")
        with context.expect_event("serviceworker", lambda worker: worker.url.startswith(host.url)) as started:
            self.page.get_by_text("Enable").click()
        self.worker = started.value
        wait_until(self.list_endpoints)

    def list_endpoints(self):
        return self.inbox.get("/push-subscriptions")["endpoints"]

    def find_registration_ids(self):
        self.page.evaluate("0")  # Playwright dispatches DevTools events only during one of its calls
        scope_url = f"{self.host.url}/tidings-push/"
        return {each["registrationId"] for each in self.registrations if each["scopeURL"] == scope_url}

    def receive_message(self, **args):
        message_count = len(self.browser.messages)
        self.inbox.send("message", args=args)
        data = self.browser.wait_for_messages(message_count + 1)[-1].plaintext.decode()
        [registration_id] = wait_until(self.find_registration_ids)
        message = {"origin": self.host.url, "registrationId": registration_id, "data": data}
        self.worker.evaluate(WATCH_DISPLAY)
        self.devtools.send("ServiceWorker.deliverPushMessage", message)
        wait_until(lambda: self.worker.evaluate("self.isDisplayed"))
        return self.list_notifications()

    def list_notifications(self):
        return self.worker.evaluate(LIST_NOTIFICATIONS)


@pytest.fixture
def tab(context, service, push_service):
    with Host() as host:
        subscribed = SubscribedTab(context, host, service.get_inbox(), push_service)
        yield subscribed
        subscribed.page.close()


def test_message_is_displayed_and_a_click_opens_its_link(tab):
    assert tab.page.evaluate("getState()") == "subscribed"
    browser_key = tab.page.evaluate("[...Uint8Array.fromBase64(localStorage.key64)]")
    assert bytes(browser_key) == decode_base64(tab.browser.public_key)
    assert tab.receive_message(title="<b>Hi</b>", body="通知", target="/exports/42?a=1") == [
        ["<b>Hi</b>", "通知"]
    ]
    assert tab.worker.evaluate(CLICK_NOTIFICATION) == [["open", f"{tab.host.url}/exports/42?a=1"]]
    wait_until(lambda: not tab.list_notifications())
    tab.receive_message(title="Without a link")
    assert tab.worker.evaluate(CLICK_NOTIFICATION) == [["focus", f"{tab.host.url}/"]]


def test_sign_out_ends_the_subscription_and_closes_its_notifications(tab):
    assert tab.receive_message(title="Private") == [["Private", ""]]
    tab.page.get_by_text("Sign out").click()
    wait_until(lambda: not tab.list_notifications() and not tab.list_endpoints())
    assert tab.page.evaluate("getState()") == "unsubscribed"


def test_another_recipient_ends_the_subscription(tab, service):
    other = service.get_inbox()
    tab.host.make_token = lambda: other.token
    assert tab.page.evaluate("getState()") == "unsubscribed"
    assert tab.page.evaluate("localStorage.key64") is None
    assert other.get("/push-subscriptions")["endpoints"] == []
