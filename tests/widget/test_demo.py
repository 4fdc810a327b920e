import os
import subprocess

import jwt
import psycopg
import pytest
from playwright.sync_api import expect

from tests.support.browser import find_axe_violations
from tests.support.waiting import wait_until
from tidings.web.demo.sample_data import BUTTONS

DESKTOP_VIEWPORT = {"width": 1360, "height": 900}


@pytest.fixture(scope="module")
def demo(start_module_service):
    service = start_module_service(args=["--demo"])
    service.send_request("POST", "/demo/start").raise_for_status()
    return service


@pytest.mark.parametrize("path", ["/", "/token/seller", "/start", "/press/like", "/static/demo.js"])
def test_without_the_flag_no_route_exists(service, path):
    assert [service.send_request(method, f"/demo{path}").status_code for method in ("GET", "POST")] == [
        404,
        404,
    ]


def test_the_page_publishes_events_switches_language_and_copies_code(demo, open_page):
    assert f"{demo.url}/demo/" in demo.read_logs()
    page = open_page(
        f"{demo.url}/demo/", viewport=DESKTOP_VIEWPORT, permissions=["clipboard-read", "clipboard-write"]
    )
    seller, office = page.locator("#seller .item").first, page.locator("#office .item").first
    for name in ("like", "like", "crowd"):
        page.click(f"[data-press={name}]")
    expect(seller).to_contain_text("and 51 others liked your listing")
    page.click("[data-press=approve]")
    office.get_by_text("Request approved").click()
    expect(page.locator(".office .route")).to_have_text("Your app would open refund demo-refund")
    page.click("[data-press=pay]")
    expect(seller).to_contain_text("Payment successful")
    page.get_by_label("Tiếng Việt").check()
    expect(seller).to_contain_text("Thanh toán thành công")
    page.get_by_label("SQL").check()
    page.click("#copy")
    expect(page.locator("#copy")).to_have_text("Copied")
    assert '"type": "PAYMENT_SUCCESS"' in page.evaluate("navigator.clipboard.readText()")
    for theme in ("Light", "Dark"):
        page.get_by_label(theme).check()
        assert find_axe_violations(page) == []


def test_signing_out_and_in_updates_one_bell_in_every_tab(demo, open_page):
    page = open_page(f"{demo.url}/demo/", viewport=DESKTOP_VIEWPORT)
    other_page = page.context.new_page()
    other_page.goto(page.url)
    expect(page.locator("#seller .item").first).to_be_visible()
    other_page.locator(".seller").get_by_role("button", name="Sign out").click()
    expect(page.locator("#seller .notice")).to_contain_text("Sign in again")
    expect(page.locator("#seller .item")).to_have_count(0)
    expect(page.locator("#office .item").first).to_be_visible()
    page.locator(".seller").get_by_role("button", name="Sign in").click()
    expect(other_page.locator("#seller .item").first).to_be_visible()


def test_the_email_shows_only_unread_notifications_and_an_action_is_recorded(demo, open_page):
    page = open_page(f"{demo.url}/demo/", viewport=DESKTOP_VIEWPORT)
    email = page.frame_locator("iframe")
    page.click("[data-press=offer]")
    email.get_by_role("link", name="Reply").click()
    expect(page.locator(".seller .route")).to_contain_text("/reply")
    page.locator("#seller").get_by_role("button", name="Accept").first.click()
    expect(email.get_by_text("made an offer")).to_have_count(0)
    expect(email.get_by_role("link", name="Unsubscribe")).to_be_visible()
    assert demo.execute_sql("SELECT FROM tidings.notifications WHERE completed_action = 'accept'")


def test_the_tenant_switcher_shows_counts_and_one_tenants_items(demo, open_page):
    page = open_page(f"{demo.url}/demo/", viewport=DESKTOP_VIEWPORT)
    failures = page.locator("#office .item", has_text="Warehouse stock")
    page.click("[data-press=sync]")
    expect(page.locator("[data-tenant=demo-globex]")).to_have_text("1")
    expect(page.locator("#office .item", has_text="Maintenance")).to_be_visible()
    expect(failures).to_have_count(0)
    page.get_by_label("Globex").check()
    expect(failures).to_have_count(1)


def test_the_language_survives_a_reload_and_the_banner_ends_with_the_outage(demo, open_page):
    page = open_page(f"{demo.url}/demo/", viewport=DESKTOP_VIEWPORT)
    page.get_by_label("Tiếng Việt").check()
    page.reload()
    expect(page.get_by_label("Tiếng Việt")).to_be_checked()
    expect(page.locator("#seller .item", has_text="Chào mừng")).to_be_visible()
    expect(page.frame_locator("iframe").get_by_role("link", name="Hủy đăng ký")).to_be_visible()
    page.context.set_offline(True)
    page.click("[data-press=pay]")
    expect(page.locator("#error")).to_contain_text("The request failed")
    page.context.set_offline(False)
    expect(page.locator("#error")).to_be_hidden()
    expect(page.locator("#seller .item", has_text="Chào mừng")).to_be_visible()


def test_the_demo_has_no_address_to_send_to(demo):
    query = "SELECT email, chat_url FROM tidings.recipients WHERE id LIKE 'demo-%'"
    assert set(demo.execute_sql(query)) == {(None, None)}
    assert demo.execute_sql("SELECT FROM tidings.channel_deliveries") == []


def test_the_page_fits_a_phone_viewport(demo, open_page):
    page = open_page(f"{demo.url}/demo/", viewport={"width": 360, "height": 700})
    expect(page.locator("#seller .bell")).to_have_attribute("data-status", "live")
    page.click("[data-press=pay]")
    expect(page.locator(".toast").first).to_contain_text("Payment successful")
    assert page.evaluate("document.documentElement.scrollWidth") == 360


@pytest.mark.parametrize("name", [name for name, button in BUTTONS.items() if button.event_count == 1])
def test_the_code_samples_of_a_button_run_unmodified(demo, name):
    def count_done_events():
        return demo.execute_sql("SELECT count(*) FROM tidings.events WHERE state = 'done'")[0][0]

    wait_until(lambda: not demo.execute_sql("SELECT 1 FROM tidings.outbox"))
    previous_count = count_done_events()
    code = demo.send_request("POST", f"/demo/press/{name}").json()
    with psycopg.connect(demo.env["TIDINGS_DATABASE_URL"]) as conn:
        exec(code["python"], {"conn": conn})
        conn.execute(code["sql"])
    key = {"TIDINGS_API_KEY": demo.env["TIDINGS_API_KEY"]}
    subprocess.run(code["curl"], shell=True, env=os.environ | key, check=True, capture_output=True)
    wait_until(lambda: count_done_events() == previous_count + 4)


def test_the_demo_issues_only_its_two_tokens_and_exposes_no_secret(demo):
    responses = [demo.send_request("GET", f"/demo/token/{name}") for name in ("seller", "office")]
    claims = [
        jwt.decode(response.json()["token"], options={"verify_signature": False}) for response in responses
    ]
    assert [payload["sub"] for payload in claims] == ["demo-seller", "demo-office"]
    assert demo.send_request("GET", "/demo/token/1").status_code == 404
    assert demo.send_request("POST", "/demo/press/other").status_code == 404
    responses += [demo.send_request("GET", "/demo/"), demo.send_request("POST", "/demo/start")]
    for response in responses:
        assert "Access-Control-Allow-Origin" not in response.headers
        assert not any(demo.env[f"TIDINGS_{name}"] in response.text for name in ("API_KEY", "JWT_SECRET"))


@pytest.mark.parametrize(
    "headers",
    [
        {"Origin": "https://elsewhere.invalid"},
        {"Origin": "http://127.0.0.1:1"},
        {"Origin": "null"},
        {"Sec-Fetch-Site": "cross-site"},
        {"Sec-Fetch-Site": "same-site"},
        {"Host": "elsewhere.invalid"},
        {"Host": "localhost.elsewhere.invalid", "Origin": "http://localhost.elsewhere.invalid"},
    ],
)
def test_cross_site_requests_are_rejected(demo, headers):
    for method, path in (
        ("POST", "start"),
        ("POST", "press/pay"),
        ("POST", "sign-out/seller"),
        ("GET", "token/seller"),
    ):
        assert demo.send_request(method, f"/demo/{path}", headers=headers).status_code == 403
    assert demo.send_request("GET", "/demo/", headers=headers).status_code == (
        403 if "Host" in headers else 200
    )
