import pytest
from playwright.sync_api import expect

from tests.support.waiting import wait_until
from tests.widget.events import send_like, send_messages

INTERCEPT_NAVIGATION = """window.navigations = [];
addEventListener('tidings-navigate', event => { event.preventDefault(); navigations.push(event.detail) })"""


def test_a_click_follows_the_link_and_marks_the_item_read(show_widget, inbox, host):
    send_like(inbox, "Ann")
    widget = show_widget(inbox).open_panel()
    widget.get_part("summary").click()
    expect(widget.page).to_have_url(f"{host.url}/account/listings/42")
    inbox.wait_for_count(0)


def test_prevent_default_cancels_the_navigation(show_widget, inbox, host):
    send_like(inbox, "Ann")
    widget = show_widget(inbox).open_panel()
    widget.page.evaluate(INTERCEPT_NAVIGATION)
    widget.get_part("summary").click()
    expect(widget.panel).to_be_hidden()
    inbox.wait_for_count(0)
    [navigation] = widget.page.evaluate("navigations")
    assert (navigation["link"], navigation["item"]["refId"], navigation["target"]) == (
        "/account/listings/42",
        "42",
        None,
    )


def test_a_click_that_opens_a_new_tab_emits_no_navigate_event(show_widget, inbox, host):
    send_like(inbox, "Ann")
    widget = show_widget(inbox).open_panel()
    widget.page.evaluate(INTERCEPT_NAVIGATION)
    with widget.page.context.expect_page() as new_page:
        widget.get_part("summary").click(modifiers=["ControlOrMeta"])
    expect(new_page.value).to_have_url(f"{host.url}/account/listings/42")
    inbox.wait_for_count(0)
    assert widget.page.evaluate("navigations") == []


def test_a_click_by_an_account_resolves_the_target_or_reports_it_unavailable(show_widget, service):
    inbox = service.get_inbox("account")
    inbox.send("system.notice", args={"subject": "Open"}, ref={"type": "asset", "id": "1"})
    inbox.send("system.notice", args={"subject": "Gone"}, ref={"type": "refund", "id": inbox.id})
    widget = show_widget(inbox).open_panel()
    widget.page.evaluate(INTERCEPT_NAVIGATION)
    widget.select_tab("Unread")  # The click removes the item from this view.
    widget.get_part("summary").filter(has_text="Gone").click()
    expect(widget.rows.filter(has_text="Gone").get_by_role("alert")).to_have_text(
        "This is no longer available"
    )
    widget.get_part("summary").filter(has_text="Open").dblclick()
    expect(widget.panel).to_be_hidden()
    assert widget.page.evaluate("navigations.map(detail => detail.target)") == [
        {"targetType": "expiring_assets", "targetId": None, "targetKey": None, "available": True}
    ]


def test_a_click_outside_closes_the_panel_unless_it_is_persistent(show_widget, inbox):
    widget = show_widget(inbox).open_panel()
    widget.page.mouse.click(900, 500)
    expect(widget.panel).to_be_hidden()
    widget.element.evaluate("e => e.toggleAttribute('persistent')")
    widget.open_panel().page.mouse.click(900, 500)
    expect(widget.panel).to_be_visible()


@pytest.mark.parametrize("action", ["Archive", "Mark as read"])
def test_a_double_click_changes_one_item(show_widget, inbox, action):
    send_messages(inbox, "One", "Two", "Three")
    widget = show_widget(inbox).open_panel()
    widget.rows.first.hover()
    widget.rows.first.get_by_role("button", name=action).dblclick(delay=60)
    inbox.wait_for_count(2)
    widget.assert_equals_rest()
    assert [item["body"] for item in inbox.list_items(read="false")] == ["Two", "One"]


@pytest.mark.parametrize(("change", "item_count"), [("arrival", 2), ("arrival", 15), ("removal", 3)])
def test_the_row_under_the_pointer_does_not_move(show_widget, inbox, change, item_count):
    send_messages(inbox, *range(item_count - 2), "Aimed", "Top")
    widget = show_widget(inbox).open_panel()
    row = widget.rows.filter(has_text="Aimed")
    row.hover()
    row.get_by_role("button", name="Archive").hover()
    if change == "arrival":
        send_messages(inbox, "New")
        expect(widget.get_part("new-items")).to_have_text("New (1)")
    else:
        inbox.send_request("DELETE", f"/{inbox.list_items()[0]['id']}")
        expect(widget.rows).to_have_count(item_count - 1)
    widget.page.mouse.down()
    widget.page.mouse.up()
    assert [item["body"] for item in wait_until(lambda: inbox.list_items(archived="true"))] == ["Aimed"]


@pytest.mark.parametrize("pointer", ["mouse", "touch"])
def test_a_click_just_after_another_row_took_the_position_is_ignored(show_widget, inbox, pointer):
    send_messages(inbox, "Other", "Aimed")
    widget = show_widget(
        inbox,
        has_touch=pointer == "touch",
        prepare_page=lambda page: page.add_init_script("window.time = 0; performance.now = () => time"),
    )
    widget.element.evaluate("e => e.open = true")
    box = widget.get_part("archive").first.bounding_box()
    position = box["x"] + box["width"] / 2, box["y"] + box["height"] / 2
    if pointer == "mouse":
        click, expected_bodies = widget.page.mouse.click, ["Other"]
        widget.page.mouse.move(*position)
        inbox.send_request("DELETE", f"/{inbox.list_items()[0]['id']}")
    else:
        click, expected_bodies = widget.page.touchscreen.tap, ["New", "Aimed", "Other"]
        send_messages(inbox, "New")
    expect(widget.get_part("body")).to_have_text(expected_bodies)
    widget.element.evaluate("e => addEventListener('click', () => window.hasClicked = true, true)")
    click(*position)
    wait_until(lambda: widget.page.evaluate("window.hasClicked"))
    assert widget.element.evaluate("e => e.client.state.items.length") == len(expected_bodies)
    widget.page.evaluate("time += 600")
    widget.get_part("archive").first.click()
    assert wait_until(lambda: inbox.list_items(archived="true"))[0]["body"] == expected_bodies[0]
