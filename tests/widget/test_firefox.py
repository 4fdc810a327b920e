"""The main flows in a second browser engine."""

import pytest
from selenium.webdriver import ActionChains, Keys

from tests.support.browser import NODE_MODULES
from tests.support.waiting import wait_until
from tests.widget.events import request_review, send_like, send_messages, send_samples
from tests.widget.firefox import FirefoxWidget, launch_firefox
from tests.widget.host import Reply

RUN_AXE = "return axe.run({preload: false}).then(({violations}) => violations.map(({id}) => id))"


@pytest.fixture(scope="module")
def firefox():
    with launch_firefox() as driver:
        yield driver


@pytest.fixture
def show_widget(firefox, host):
    def show_widget(inbox, attributes="", html_attributes='lang="en"'):
        return FirefoxWidget(firefox, host.add_widget_page(inbox, attributes, html_attributes, sockets=True))

    yield show_widget
    firefox.get("about:blank")


def test_a_pushed_item_is_toasted_listed_and_opened(show_widget, inbox, host):
    widget = show_widget(inbox, "toasts")
    send_like(inbox, "Ann")
    widget.wait_for_texts(".toast .title", ["Ann liked your listing"])
    widget.click(".bell")
    send_like(inbox, "Bob")
    widget.wait_for_texts(".item .title, .badge", ["1", "Bob and 1 other liked your listing"])
    widget.click(".summary")
    wait_until(lambda: widget.driver.current_url == f"{host.url}/account/listings/42")
    inbox.wait_for_count(0)


def test_a_double_click_archives_one_item_and_a_snooze_is_undone(show_widget, inbox):
    send_messages(inbox, "One", "Two", "Three")
    widget = show_widget(inbox)
    widget.click(".bell")
    ActionChains(widget.driver, duration=0).double_click(widget.find(".archive")).perform()
    inbox.wait_for_count(2)
    widget.wait_for_texts(".body", ["Two", "One"])
    widget.click(".snooze")
    widget.click(".option")
    inbox.wait_for_count(1)
    widget.click(".undo")
    inbox.wait_for_count(2)
    widget.wait_for_texts(".body", ["Two", "One"])


def test_the_keyboard_opens_changes_and_closes(show_widget, inbox):
    send_messages(inbox, "One", "Two")
    widget = show_widget(inbox)
    widget.find(".bell").send_keys(Keys.ENTER)
    widget.find(".item")
    widget.find(".summary").send_keys(Keys.DOWN)
    widget.send_keys(Keys.TAB, Keys.ENTER)
    widget.wait_for_texts(".read .body", ["One"])
    widget.send_keys(Keys.ESCAPE)
    widget.find(".bell[aria-expanded=false]:focus")
    inbox.wait_for_count(1)


def test_an_action_and_a_preference_are_saved(show_widget, tracker):
    inbox = tracker.get_inbox()
    request_review(inbox, "api")
    widget = show_widget(inbox)
    widget.click(".bell")
    widget.click(".button.primary")
    wait_until(lambda: inbox.list_items()[0]["completedAction"] == "approve")
    widget.click(".preferences")
    widget.click('[aria-label="Work: Chat"]')
    wait_until(lambda: inbox.get("/preferences")["channels"]["chat"]["mutedCategories"] == ["work"])


def test_a_sign_out_clears_the_inbox(show_widget, inbox, host):
    send_messages(inbox, "Private")
    widget = show_widget(inbox)
    widget.click(".bell")
    widget.wait_for_texts(".body", ["Private"])
    host.make_token = lambda: Reply(status=401)
    widget.driver.execute_script("arguments[0].reset()", widget.element)
    widget.wait_for_texts(".body, .badge, .notice", ["Sign in again to see what’s new"])


def test_axe_reports_no_violation_right_to_left(show_widget, inbox):
    send_samples(inbox)
    widget = show_widget(inbox, html_attributes='lang="ar" dir="rtl"')
    widget.click(".bell")
    widget.wait_for_texts(".heading", ["الإشعارات"])
    widget.find(".item")
    widget.driver.execute_script((NODE_MODULES / "axe-core/axe.min.js").read_text())
    assert widget.driver.execute_script(RUN_AXE) == []
