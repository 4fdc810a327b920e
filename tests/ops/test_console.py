"""Search, explanations, replay, sending and the catalog in Chromium."""

import json
import re

import pytest
from playwright.sync_api import expect

from tests.support.browser import find_axe_violations
from tests.support.commands import invoke_tidings
from tests.support.events import deliver_events, get_event_path, get_trace
from tests.support.factories import FAR_FUTURE, build_like, build_message, build_user, generate_id
from tests.support.operator import publish_by_sql
from tests.support.waiting import wait_until

CATALOG = """
[channels.chat]
types = ["PACKAGE_RENEW_FAILED"]
on = "unread"
after = "1d"
"""
ADDED_TYPE = '[types.GIFT_RECEIVED]\ncategory = "ACCOUNT"\ntitle.en = "You received a gift"\n'
CHAT_URL = "json://127.0.0.1:1/secret-topic"


@pytest.fixture(scope="module")
def service(start_module_service):
    """A separate service, because these tests publish announcements and change the catalog."""
    return start_module_service(
        catalog=["marketplace", "backoffice", CATALOG], process_types=["web", "worker"]
    )


def submit_search(page, text):
    page.get_by_role("searchbox").fill(text)
    with page.expect_navigation():
        page.keyboard.press("Enter")


def confirm_action(page, scope, name):
    scope.get_by_role("button", name=name).click()
    page.get_by_role("dialog").get_by_role("button", name=name).click()


def list_audit_subjects(service, action):
    return [
        subject
        for (subject,) in service.execute_sql(
            "SELECT subject FROM tidings.audit_log WHERE action = %s", [action]
        )
    ]


def test_search_finds_events_recipients_and_references(service, open_ops_page):
    inbox, listing_id = service.get_inbox(), generate_id()
    [event_id] = deliver_events(service, build_like(inbox, "Ann", listing_id))
    waiting_id = service.publish(build_like(inbox, "Bob", listing_id, deliver_at=FAR_FUTURE))
    page = open_ops_page("/audit")
    for text, title in [
        (f" {event_id}\t", f"Event {event_id}"),
        (f"{inbox.id} ", f"Recipient user:{inbox.id}"),
        (f"User: {inbox.id}", f"Recipient user:{inbox.id}"),
        ("account:unknown ", "Recipient account:unknown"),
        (listing_id, f"Reference LISTING:{listing_id}"),
        (f"listing:{listing_id}", f"Reference LISTING:{listing_id}"),
    ]:
        submit_search(page, text)
        expect(page.get_by_role("heading", level=1)).to_have_text(title)
    expect(page.get_by_role("link", name=waiting_id)).to_be_visible()
    expect(page.get_by_role("row").filter(has_text=inbox.id)).to_contain_text(event_id)

    deliver_events(service, build_like(inbox, "Ann", inbox.id, event_id=inbox.id))
    submit_search(page, inbox.id)
    expect(page.locator("td .badge")).to_have_text(["Event", "Recipient", "Reference"])
    submit_search(page, "<b>unknown")
    expect(page.get_by_role("heading", level=2)).to_have_text("Nothing matches <b>unknown")


@pytest.mark.parametrize("is_rejected_first", [True, False])
def test_rejection_is_explained_beside_a_delivery_with_the_same_event_id(
    service, open_ops_page, is_rejected_first
):
    event_id = generate_id()
    events = [{"type": "PAYMENT_SUCCESS", "to": build_user("74")}, build_message("75")]
    for event in events if is_rejected_first else reversed(events):
        publish_by_sql(service, event_id=event_id, **event)
    page = open_ops_page(f"/explain?event_id={event_id}")
    summary = page.locator(".summary")
    expect(summary).to_contain_text("It was rejected (ref: is required")
    for recipient_id, state in [("user:74 ", "rejected"), ("75", "done")]:
        page.get_by_label("Recipient id").fill(recipient_id)
        page.get_by_role("button", name="Explain for this recipient").click()
        expect(page.get_by_role("heading", level=1)).to_contain_text(f"for user:{recipient_id.strip()[-2:]}")
        expect(summary).to_contain_text(f"State: {state}")
        assert ("ref: is required" in summary.inner_text()) == (state == "rejected")


def test_recipient_events_are_paged_with_cancelled_events_and_pending_announcements(service, open_ops_page):
    inbox = service.get_inbox()
    delivered_ids = deliver_events(service, *[build_message(inbox)] * 60)
    cancelled_id = service.publish(build_message(inbox, deliver_at=FAR_FUTURE))
    service.call_api("DELETE", get_event_path(cancelled_id)).raise_for_status()
    [announcement_id] = deliver_events(service, build_message({"kind": "everyone", "id": "user"}))
    page = open_ops_page(f"/explain?kind=account&id=user:{inbox.id}%20")
    outcomes = page.get_by_role("region", name="Outcomes")
    expect(outcomes.get_by_role("row").filter(has_text=cancelled_id)).to_contain_text("It was cancelled")
    expect(outcomes.get_by_role("row").filter(has_text=announcement_id)).to_contain_text("next accessed")
    event_ids = outcomes.get_by_role("link").all_inner_texts()
    page.locator("#outcomes").get_by_role("link", name="Next").click()
    expect(outcomes.get_by_role("link")).to_have_count(12)
    event_ids += outcomes.get_by_role("link").all_inner_texts()
    assert event_ids == [announcement_id, cancelled_id, *reversed(delivered_ids)]
    service.call_api("DELETE", get_event_path(announcement_id)).raise_for_status()


def test_recipient_page_hides_text_until_an_audited_request(service, operator, open_ops_page):
    inbox = service.get_inbox()
    contact = {"email": "annabel@example.com", "chat_url": CHAT_URL, "timezone": "Asia/Tokyo"}
    service.call_api("PUT", f"/api/v1/recipients/user/{inbox.id}", json=contact).raise_for_status()
    inbox.send_request("PUT", "/preferences", json={"mutedCategories": ["MARKETING"]}).raise_for_status()
    inbox.send("PACKAGE_RENEW_FAILED", args={"package_name": "Other private"})
    deliver_events(service, build_message(inbox, "<i>Private</i> text"))
    item_id = inbox.list_items()[0]["id"]
    page = open_ops_page(f"/recipient?kind=user&id={inbox.id}&notification={item_id}")
    for text in ("MARKETING", "Asia/Tokyo", "a…@example.com", "configured"):
        expect(page.get_by_role("region", name="Preferences")).to_contain_text(text)
    expect(page.get_by_role("region", name="Channel deliveries")).to_contain_text(
        re.compile("chat.*is due at", re.DOTALL)
    )
    assert not re.search("rivate|secret-topic|annabel", page.content())
    assert list_audit_subjects(service, "show text") == []

    page.get_by_role("button", name="Show text").first.click()
    expect(page.get_by_role("region", name="Inbox")).to_contain_text("<i>Private</i> text")
    assert not re.search("Other private|secret-topic", page.content())
    assert operator.send_request("POST", f"/recipient?id=other&notification={item_id}").status_code == 404
    assert list_audit_subjects(service, "show text") == [f"notification:{item_id} of user:{inbox.id}"]
    assert inbox.get_unread_count() == 2


def test_rejected_events_are_filtered_replayed_and_dismissed_around_a_catalog_change(
    service, open_ops_page, tmp_path
):
    inbox, publish = service.get_inbox(), "SELECT tidings.publish(%s::text) FROM generate_series(1, %s)"
    service.execute_sql(publish, [json.dumps({"type": "GIFT_RECEIVED", "to": inbox.to}), 197])
    invalid_ids = service.execute_sql(publish, [json.dumps({"type": "GIFT_RECEIVED", "to": "nobody"}), 3])
    unrelated_id = publish_by_sql(service, type="OTHER_TYPE", to=inbox.to)
    page = open_ops_page("/events?state=rejected")
    page.get_by_role("link", name="GIFT_RECEIVED (200)").click()
    page.get_by_role("button", name="Replay all").click()
    expect(page.get_by_role("status")).to_have_text("Replayed 200: 200 rejected again.")

    (path := tmp_path / "gifts.toml").write_text(ADDED_TYPE)
    env = service.env | {"TIDINGS_CATALOG": f"{service.env['TIDINGS_CATALOG']},{path}"}
    for _ in range(2):
        assert invoke_tidings("migrate", env=env).returncode == 0
    page.get_by_role("button", name="Replay all").click()
    expect(page.get_by_role("status")).to_have_text("Replayed 200: 197 delivered, 3 rejected again.")
    assert inbox.get_unread_count() == 197

    page.get_by_label("Reason contains").fill("TO: must be")
    page.get_by_role("button", name="Filter").click()
    expect(page).to_have_url(re.compile("reason=TO"))
    later_id = publish_by_sql(service, type="GIFT_RECEIVED", to="nobody")
    confirm_action(page, page, "Dismiss all")
    expect(page.get_by_role("status")).to_have_text("Dismissed: 3.")
    states = [get_trace(service, event_id)["state"] for event_id in (*invalid_ids[0], unrelated_id, later_id)]
    assert states == ["cancelled", "rejected", "rejected"]
    assert sorted(list_audit_subjects(service, "dismiss")) == sorted(
        f"event:{each}" for (each,) in invalid_ids
    )
    confirm_action(page, page.get_by_role("row").filter(has_text=later_id), "Dismiss")
    expect(page.get_by_role("status")).to_have_text("Dismissed: 1.")

    assert list_audit_subjects(service, "change catalog") == [f"revision 2: {path} added"]
    wait_until(lambda: page.goto(f"{service.url}/ops/catalog") and page.locator("#GIFT_RECEIVED").count())
    expect(page.locator("#GIFT_RECEIVED [data-locale=vi]")).to_contain_text(
        "missing translation: shown in en"
    )
    expect(page.locator(".untranslated")).to_have_count(2)


def test_test_event_is_validated_previewed_and_sent_once(service, open_ops_page):
    inbox = service.get_inbox()
    page = open_ops_page("/send")
    page.get_by_label("Type", exact=True).select_option("PAYMENT_SUCCESS")
    page.get_by_role("button", name="Use this type").click()
    for label, text in {"Reference id": "42", "amount": "many", "currency": "USD", "Tenant": "acme"}.items():
        page.get_by_label(label).fill(text)
    page.get_by_label("Recipient id").fill(inbox.id)
    page.get_by_role("button", name="Preview").click()
    expect(page.get_by_label("amount")).to_have_accessible_description(re.compile("must be a number"))
    page.get_by_label("amount").fill("1250")
    page.get_by_role("button", name="Preview").click()
    page.get_by_role("button", name="Edit").click()
    expect(page.get_by_label("Tenant")).to_have_value("acme")
    page.get_by_role("button", name="Preview").click()
    expect(page.locator("[data-locale=en]")).to_contain_text("$1,250.00")
    expect(page.locator("[data-locale=vi]")).to_contain_text("1.250,00")
    assert list_audit_subjects(service, "send") == []

    with page.expect_request(re.compile("step=confirm")) as confirmation:
        page.get_by_role("button", name="Send test event").click()
    query = "SELECT tenant, ref_id FROM tidings.notifications WHERE recipient_id = %s"
    assert wait_until(lambda: service.execute_sql(query, [inbox.id])) == [("acme", "42")]
    assert page.request.post(confirmation.value.url, form=confirmation.value.post_data_json).ok
    assert len(list_audit_subjects(service, "send")) == 1


@pytest.mark.parametrize("deliver_at", ["", "2999-01-01T09:30"])
def test_announcement_is_sent_or_scheduled_and_withdrawn(service, open_ops_page, deliver_at):
    inbox = service.get_inbox()
    page = open_ops_page("/send")
    page.get_by_label("Announcement to everyone").check()
    page.get_by_label("message").fill("Maintenance\ntonight")
    page.get_by_label("Deliver at").fill(deliver_at)
    page.get_by_role("button", name="Preview").click()
    expect(page.get_by_role("status")).to_contain_text("every user, in all tenants")
    page.get_by_role("button", name="Schedule announcement" if deliver_at else "Send announcement").click()
    expect(page.get_by_role("status")).to_have_text("The event was published.")
    event_id = page.get_by_role("heading", level=1).inner_text().removeprefix("Event ")
    wait_until(lambda: get_trace(service, event_id)["state"] != "pending")
    assert get_trace(service, event_id)["due_at"] == (f"{deliver_at}:00Z" if deliver_at else None)
    assert [item["body"] for item in inbox.list_items()] == ([] if deliver_at else ["Maintenance\ntonight"])

    page.get_by_role("link", name="Send").click()
    confirm_action(page, page.get_by_role("row").filter(has_text=event_id), "Withdraw")
    expect(page.get_by_role("status")).to_contain_text("withdrawn")
    assert (get_trace(service, event_id)["state"], inbox.list_items()) == ("cancelled", [])
    assert f"event:{event_id}" in list_audit_subjects(service, "withdraw")


def test_sent_event_page_reloads_while_the_event_is_pending(service, operator, open_ops_page):
    event_id = service.publish(build_like(service.get_inbox(), "Ann", generate_id(), deliver_at=FAR_FUTURE))
    wait_until(lambda: get_trace(service, event_id)["state"] == "scheduled")
    update_state = "UPDATE tidings.events SET state = %s WHERE event_id = %s"
    service.execute_sql(update_state, ["pending", event_id])
    page = open_ops_page(f"/explain?event_id={event_id}&sent=1")
    expect(page.locator("h2 .badge")).to_have_text("pending")
    assert "refresh" not in page.request.get(f"{operator.url}/explain?event_id={event_id}&sent=30").headers
    service.execute_sql(update_state, ["scheduled", event_id])
    expect(page.locator("h2 .badge")).to_have_text("scheduled")


def test_statistics_table_fits_a_phone(service, open_ops_page):
    deliver_events(service, build_like(service.get_inbox(), "Ann", generate_id()))
    page = open_ops_page("/statistics", viewport={"width": 375, "height": 800})
    table = page.get_by_role("region", name="By type")
    wait_until(lambda: page.reload() and table.count())
    assert table.evaluate("element => element.scrollWidth - element.clientWidth") == 0


def test_statistics_show_the_read_rate_of_a_type(service, open_ops_page):
    inbox = service.get_inbox()
    deliver_events(service, *[{"type": "UPGRADE_PROMPT", "to": inbox.to}] * 4)
    inbox.mark_read(inbox.list_items()[0]["id"])
    inbox.send_request("PUT", "/preferences", json={"mutedTypes": ["UPGRADE_PROMPT"]}).raise_for_status()
    inbox.send("UPGRADE_PROMPT")
    page = open_ops_page("/statistics")
    wait_until(lambda: page.reload() and not service.execute_sql("SELECT FROM tidings.count_increments"))
    page.reload()
    page.get_by_role("link", name="UPGRADE_PROMPT").click()
    for span in ("Week", "Month", "Year", "Day"):
        page.get_by_role("link", name=span).click()
        expect(page.get_by_role("link", name=span)).to_have_attribute("aria-current", "true")
        row = page.get_by_role("row").filter(has_text="in_app")
        expect(row.get_by_role("cell")).to_have_text(["4", "1", "0", "1", "0", "25%"])
        expect(page.locator(".chart rect.read")).to_have_count(1)


@pytest.mark.parametrize(("scheme", "width"), [("light", 1280), ("dark", 375)])
def test_pages_are_accessible_and_fit_viewport(service, operator, open_ops_page, scheme, width):
    inbox = service.get_inbox()
    [event_id] = deliver_events(service, build_like(inbox, "Ann", inbox.id, event_id=generate_id() * 8))
    publish_by_sql(service, type="UNKNOWN", to=inbox.to, event_id=generate_id() * 8)
    page = open_ops_page("/", color_scheme=scheme, viewport={"width": width, "height": 800})
    paths = ["/", f"/recipient?id={inbox.id}", f"/explain?event_id={event_id}", "/send", "/statistics"]
    if scheme == "light":
        paths += ["/events?state=rejected", "/channels?channel=chat", f"/search?q={inbox.id}", "/catalog"]
    for path in paths:
        assert page.goto(operator.url + path).ok
        assert find_axe_violations(page) == [], path
        assert page.evaluate("document.documentElement.scrollWidth") <= width, path
    text_color = page.evaluate("getComputedStyle(document.body).color")
    assert (text_color == "rgb(232, 234, 240)") == (scheme == "dark")
