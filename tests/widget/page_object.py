"""The page object for <tidings-inbox>."""

from playwright.sync_api import expect

from tests.support.waiting import wait_until

_READ_ROWS = """rows => rows.map(row =>
    [row.dataset.id, row.querySelector('.title').textContent, row.classList.contains('read')])"""


class Widget:
    def __init__(self, page, inbox, expects_violations=False):
        self.page = page
        self.inbox = inbox
        self.element = page.locator("tidings-inbox")
        self.button = self.get_part("bell")
        self.badge = self.get_part("badge")
        self.panel = page.get_by_role("dialog")
        self.rows = self.get_part("item")
        self.violations = []
        if not expects_violations:
            page.on("console", self._record_violation)

    def _record_violation(self, message):
        if "Content Security Policy" in message.text or "Trusted" in message.text:
            self.violations.append(message.text)

    def get_part(self, name):
        return self.element.locator(f"[part~={name}]")

    def wait_for_status(self, status):
        expect(self.element.locator("[data-status]").first).to_have_attribute("data-status", status)

    def open_panel(self):
        self.button.click()
        expect(self.panel).to_be_visible()
        expect(self.get_part("notice")).to_be_attached()  # The panel's chunk has loaded.
        return self

    def click_button(self, name):
        self.page.bring_to_front()
        self.panel.get_by_role("button", name=name, exact=True).click()

    def select_tab(self, name):
        self.page.bring_to_front()
        self.panel.get_by_role("tab", name=name).click()

    def click_row_action(self, text, action):
        self.page.bring_to_front()  # a background tab renders only once per second
        row = self.rows.filter(has_text=text)
        row.hover()
        row.get_by_role("button", name=action, exact=True).click()

    def choose_option(self, text, menu, option):
        self.click_row_action(text, menu)
        self.get_part("option").filter(has_text=option).click()

    def assert_in_viewport(self, name):
        expect(self.get_part(name)).to_be_in_viewport(ratio=0.999)

    def get_focus(self):
        """Return the name of the focused part, and the id of its row."""
        return self.element.evaluate(
            "({shadowRoot: {activeElement: e}}) => [e?.part[0] ?? null, e?.closest('li')?.dataset.id ?? null]"
        )

    def assert_equals_rest(self, **filters):
        size_parameter = {"size" if self.inbox.kind == "user" else "page_size": 50}
        states = {}

        def is_equal():
            items, count = self.inbox.list_items(**size_parameter, **filters), self.inbox.get_unread_count()
            rows = [[item["id"], item["title"], item.get("read", item.get("is_read"))] for item in items]
            states["rest"] = rows, [str(count)] if count else []
            states["rendered"] = self.rows.evaluate_all(_READ_ROWS), self.badge.all_text_contents()
            return states["rest"] == states["rendered"]

        try:
            wait_until(is_equal)
        except AssertionError as timeout:
            raise AssertionError(states) from timeout
