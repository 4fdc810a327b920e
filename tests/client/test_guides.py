"""The guides and the client reference, run from their code blocks."""

import json
import sqlite3
from contextlib import closing
from types import SimpleNamespace

import psycopg
import pytest
from playwright.sync_api import expect

from tests.support.browser import browser, open_page  # noqa: F401
from tests.support.commands import build_environment
from tests.support.pages import Page, run_server, run_shell
from tests.support.ports import allocate_port
from tidings_client import Event, publish, user


@pytest.fixture(scope="module")
def service(start_module_service):
    """Not shared, because the guides create tables and use fixed ids."""
    return start_module_service()


@pytest.fixture
def run_script(service, tmp_path):
    return lambda script, **env: run_shell(script, tmp_path, build_environment(service.env | env))


def open_bell(page):
    page.locator("tidings-inbox").get_by_role("button").first.click()
    return page.locator("tidings-inbox")


def assert_sign_out_clears(page):
    """Signs out in a second tab. `page` has its panel open and receives no input."""
    other_page = page.context.new_page()
    other_page.goto(page.url)
    other_page.get_by_role("button", name="Sign out").click()
    expect(page.locator("tidings-inbox")).to_contain_text("Sign in again")
    expect(page.get_by_role("listitem")).to_have_count(0)
    return other_page


def test_flask_guide(service, run_script, tmp_path, open_page):  # noqa: F811
    guide, port = Page("guides/flask.md"), str(allocate_port())
    guide.save_files(tmp_path)
    assert "2 passed" in run_script(guide.get_block("sh", "pytest test_shop.py"))
    create, serve = guide.get_block("sh", "create-tables").replace("5000", port).splitlines()
    run_script(create)
    with run_server(serve, service, tmp_path):
        page = open_page(f"http://127.0.0.1:{port}")
        assert "declined" in run_script(guide.get_block("sh", "curl").replace("5000", port))
        expect(open_bell(page)).to_contain_text("€49.00", timeout=30_000)
        assert_sign_out_clears(page).get_by_role("button", name="Sign in").click()
        expect(page.locator("tidings-inbox")).to_contain_text("€49.00")
    assert len(service.get_inbox("user", "7").list_items()) == 1
    assert service.execute_sql("SELECT amount FROM payments") == [(49,)]


def test_django_guide(service, run_script, tmp_path, open_page):  # noqa: F811
    guide, port = Page("guides/django.md"), str(allocate_port())
    run_script(guide.get_block("sh", "startproject"))
    guide.save_files(tmp_path)
    prepare, _, serve = guide.get_block("sh", "runserver").replace("8001", port).strip().rpartition("\n")
    run_script(
        prepare.replace("createsuperuser", "createsuperuser --noinput"), DJANGO_SUPERUSER_PASSWORD="secret"
    )
    assert "Ran 2 tests" in run_script(guide.get_block("sh", "manage.py test"))
    with run_server(serve, service, tmp_path):
        page = open_page(f"http://127.0.0.1:{port}")
        page.get_by_label("Username").fill("seller")
        page.get_by_label("Password").fill("secret")
        page.get_by_role("button", name="Log in").click()
        expect(open_bell(page)).to_contain_text("and 2 others", timeout=30_000)
        assert_sign_out_clears(page)


def test_any_language_guide(service, run_script, tmp_path):
    guide = Page("guides/any-language.md")
    guide.save_files(tmp_path)
    assert "order-42-paid" in run_script(guide.get_block("sh", "pay.sql"))
    service.get_inbox("user", "21").wait_for_count(1)
    assert '"delivered"' in run_script(guide.get_block("sh", "events/order-42-paid"))
    run_script(guide.get_block("sh", "--retry") * 2)
    service.wait_for_trace("welcome-22")
    assert run_script(guide.get_block("sh", "node token.mjs")).count('"ACCOUNT_WELCOME"') == 1
    inbox = service.get_inbox("user", "22")
    run_script(guide.get_block("sh", "revoke-tokens"))
    assert inbox.send_request("GET").status_code == 401


def test_outbox_forwarder_handles_rejected_requests_duplicates_and_invalid_events(
    service, run_script, tmp_path
):
    guide = Page("guides/any-language.md")
    guide.save_files(tmp_path)
    run_script(guide.get_block("sh", "forward.py"))
    inbox = service.get_inbox("user", "23")
    inbox.wait_for_count(1)

    events = [Event("NO_SUCH_TYPE", to=user(23)), *(Event("CREDIT_LOW", to=user(23)) for _ in range(60))]
    service.publish(json.loads(events[1].to_json()))  # as if the forwarder had crashed before its delete
    with closing(sqlite3.connect(tmp_path / "app.db", isolation_level=None)) as db:
        db.executemany(
            "INSERT INTO notification_outbox (event) VALUES (?)", [[event.to_json()] for event in events]
        )
        assert "401" in run_script("! python forward.py", TIDINGS_API_KEY="wrong")
        run_script("python forward.py")
        [(errors,)] = db.execute("SELECT errors FROM notification_outbox")
    assert "NO_SUCH_TYPE" in errors
    for event in (events[1], events[-1]):
        service.wait_for_trace(event.event_id)
    inbox.wait_for_count(61)


def test_client_reference_examples(service, monkeypatch):
    page = Page("python-client.md")
    for name, value in service.env.items():
        monkeypatch.setenv(name, value)
    with psycopg.connect(service.env["TIDINGS_DATABASE_URL"]) as conn:
        namespace = {"conn": conn}
        for marker in ("conn.transaction()", "Client()", "mint_token("):
            exec(page.get_block("python", marker), namespace)
    inbox = service.get_inbox("user", "31")
    inbox.token = namespace["token"]
    inbox.wait_for_count(1)
    assert service.wait_for_trace(namespace["event_id"])["recipients"] == [
        {"kind": "account", "id": "32", "outcome": "delivered"}
    ]


def test_client_reference_pytest_example(unmigrated_url, published):
    namespace = {"user": user}
    exec(Page("python-client.md").get_block("python", "assert_once"), namespace)
    with psycopg.connect(unmigrated_url) as conn:

        def publish_payment(order):
            publish(
                conn, "PAYMENT_SUCCESS", to=user(7), args={"currency": "EUR"}, ref=("PAYMENT_ORDER", order)
            )

        namespace["test_a_payment_notifies_the_payer"](SimpleNamespace(pay=publish_payment), published)
    assert len(published) == 1


def test_server_api_examples(run_script):
    inboxes, references = Page("server-api.md").list_blocks("sh")
    assert '"counts":[' in run_script(inboxes)
    assert run_script(references) == '{"updated":0}'
