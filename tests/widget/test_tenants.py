import pytest
from playwright.sync_api import expect

from tests.support.events import send_events
from tests.support.factories import build_message
from tests.support.waiting import wait_until


def grant_tenants(inbox, *tenants):
    inbox.token = inbox.service.mint_token("user", inbox.id, tenant=list(tenants))


def send_message(inbox, text, tenant):
    send_events(inbox.service, build_message(inbox, text, tenant=tenant))


def wait_for_tenant_counts(widget, counts):
    wait_until(lambda: widget.element.evaluate("e => e.client.state.tenants") == counts)


@pytest.fixture
def member(inbox):
    grant_tenants(inbox, "acme_inc", "globex")
    for text, tenant in [("Personal", None), ("Acme", "acme_inc"), ("Globex", "globex")]:
        send_message(inbox, text, tenant)
    return inbox


def test_the_attribute_selects_the_tenant_and_all_counts_are_exposed(show_widget, member):
    widget = show_widget(member, 'tenant="acme_inc"').open_panel()
    send_message(member, "Globex 2", "globex")
    wait_for_tenant_counts(widget, {"acme_inc": 1, "globex": 2})
    expect(widget.get_part("body")).to_have_text(["Acme", "Personal"])
    widget.click_button("Mark all as read")
    wait_for_tenant_counts(widget, {"acme_inc": 0, "globex": 2})
    widget.element.evaluate("e => { e.tenant = 'globex' }")
    expect(widget.get_part("body")).to_have_text(["Globex 2", "Globex", "Personal"])
    widget.wait_for_status("live")
    send_message(member, "Acme 2", "acme_inc")
    send_message(member, "Globex 3", "globex")
    expect(widget.get_part("body")).to_have_text(["Globex 3", "Globex 2", "Globex", "Personal"])
    widget.element.evaluate("e => e.removeAttribute('tenant')")
    expect(widget.rows).to_have_count(6)


def test_a_token_with_fewer_tenants_removes_their_items(show_widget, member):
    widget = show_widget(member).open_panel()
    expect(widget.rows).to_have_count(3)
    grant_tenants(member, "globex")
    widget.element.evaluate("e => e.client.retry()")
    expect(widget.get_part("body")).to_have_text(["Globex", "Personal"])
    wait_for_tenant_counts(widget, {"globex": 1})


def test_a_tenant_that_is_not_granted_is_reported_until_another_is_selected(show_widget, member):
    widget = show_widget(member, 'tenant="initech"', status="unauthorized").open_panel()
    assert widget.element.evaluate("e => e.client.state.error.code") == "tenant_not_granted"
    expect(widget.get_part("notice")).to_have_text("This is no longer available")
    widget.element.evaluate("e => { e.tenant = 'globex' }")
    expect(widget.get_part("body")).to_have_text(["Globex", "Personal"])
