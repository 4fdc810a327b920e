"""examples/issue-tracker, started with the commands of its README, in one browser context per person."""

import re
from pathlib import Path

import psycopg
import pytest
from playwright.sync_api import expect

from tests.support.browser import browser, find_axe_violations, open_page  # noqa: F401
from tests.support.commands import ROOT, build_environment, invoke_tidings
from tests.support.pages import Page, run_server, run_shell
from tests.support.ports import allocate_port
from tests.support.waiting import wait_until
from tests.widget.page_object import Widget

EXAMPLE = ROOT / "examples/issue-tracker"


@pytest.fixture(scope="module")
def service(start_module_service):
    return start_module_service(EXAMPLE / "catalog.toml")


@pytest.fixture(scope="module")
def tracker_url(service):
    readme, port = Page("../examples/issue-tracker/README.md"), str(allocate_port())
    create, serve = readme.get_block("sh", "create-tables").replace("5000", port).splitlines()
    run_shell(create, ROOT, build_environment(service.env))
    with run_server(serve, service, ROOT):
        yield f"http://127.0.0.1:{port}"


@pytest.fixture
def sign_in(tracker_url, open_page):  # noqa: F811
    def sign_in(name, path="/acme/"):
        page = open_page()
        assert page.request.post(f"{tracker_url}/sign-in", form={"user_id": name}).ok
        page.goto(tracker_url + path)
        widget = Widget(page, None)
        widget.wait_for_status("live")
        return widget

    return sign_in


def add_comment(widget, text):
    """Return the URL of the comment."""
    widget.page.get_by_label("Comment").fill(text)
    widget.page.get_by_role("button", name="Comment").click()
    expect(widget.page.locator(":target")).to_contain_text(text)
    return widget.page.url


def list_outcomes(service, type_name, recipient_id):
    query = "SELECT outcome FROM tidings.deliveries WHERE type = %s AND recipient_id = %s ORDER BY created_at"
    return [outcome for (outcome,) in service.execute_sql(query, [type_name, recipient_id])]


def test_the_generated_builders_match_the_catalog():
    result = invoke_tidings("catalog", "types", str(EXAMPLE / "catalog.toml"), "--language", "python")
    assert result.stdout == (EXAMPLE / "events.py").read_text()


def test_the_switcher_counts_every_organization_and_the_bell_shows_one(sign_in, tracker_url):
    ann = sign_in("ann")
    expect(ann.page.locator("[data-tenant=globex]")).to_have_text("1")
    expect(ann.open_panel().rows.filter(has_text="commented on WEB-12")).to_contain_text("Bao and 1 other")
    expect(ann.panel).not_to_contain_text("Dev")
    assert find_axe_violations(ann.page) == []

    dev = sign_in("dev", "/globex/OPS/issues/3")
    add_comment(dev, "Frankfurt is cheapest.")
    expect(ann.page.locator("[data-tenant=globex]")).to_have_text("2")
    expect(ann.panel).not_to_contain_text("Frankfurt")
    ann.page.get_by_role("link", name="Globex").click()
    expect(ann.page).to_have_title("Issues · Globex")
    expect(ann.open_panel().rows).to_contain_text(["Dev commented on OPS-3", "Dev commented on WEB-12"])
    assert dev.page.request.get(f"{tracker_url}/acme/").status == 404

    ann.page.get_by_label("Signed in as").select_option("Carla")
    expect(ann.page.locator("[data-tenant]")).to_have_count(1)


def test_a_thread_links_to_its_latest_comment_and_a_mention_replaces_the_comment_notification(
    sign_in, service
):
    ann, bao = sign_in("ann").open_panel(), sign_in("bao", "/acme/API/issues/9")
    thread = ann.rows.filter(has_text="commented on API-9")
    add_comment(bao, "The old key expires on Friday.")
    latest_url = add_comment(bao, "The new key is <b>deployed</b>.")
    expect(thread).to_contain_text("The new key is <b>deployed</b>.")

    add_comment(bao, "@ann can you check the logs?")
    expect(ann.rows.filter(has_text="Bao mentioned you in API-9")).to_have_count(1)
    wait_until(lambda: list_outcomes(service, "issue_commented", "ann")[-1] == "excluded")
    assert list_outcomes(service, "issue_commented", "carla")[-1] == "merged"

    thread.get_by_role("link").click()
    expect(ann.page).to_have_url(latest_url)
    expect(ann.page.locator(":target")).to_contain_text("deployed")
    assert find_axe_violations(ann.page) == []
    expect(ann.open_panel().rows.filter(has_text="API-9")).to_have_class([re.compile(r"\bread\b")] * 2)
    expect(ann.rows.filter(has_text="mentioned you in API-7")).to_have_class(re.compile("unread"))


def test_an_approval_in_the_bell_updates_the_other_reviewers_request(sign_in, service):
    ann, carla = sign_in("ann").open_panel(), sign_in("carla").open_panel()
    request = carla.rows.filter(has_text="WEB-15")
    expect(request).to_contain_text("Bao asked you to review")
    item_id = request.get_attribute("data-id")

    ann.click_row_action("WEB-15", "Approve")
    for widget in (carla, ann):
        expect(widget.rows.filter(has_text="WEB-15")).to_contain_text("Approved by Ann")
        expect(widget.panel.get_by_role("button", name="Decline")).to_have_count(0)
    assert request.get_attribute("data-id") == item_id
    wait_until(lambda: sorted(list_outcomes(service, "review_decided", "bao")) == ["delivered", "excluded"])
    assert carla.page.request.post(f"{carla.page.url}WEB/issues/15/review/decline").status == 409


def test_an_export_reports_its_progress_in_one_item(sign_in, service):
    bao = sign_in("bao", "/globex/")
    item = bao.rows.filter(has_text=re.compile("export", re.IGNORECASE))
    with psycopg.connect(service.env["TIDINGS_DATABASE_URL"]) as conn:
        conn.execute("LOCK tracker.comments")  # holds the export after its first step
        bao.page.get_by_role("button", name="Export as CSV").click()
        bao.open_panel()
        expect(item).to_contain_text("Export 0%")
        item_id = item.get_attribute("data-id")
    expect(item).to_contain_text("Your export is ready")
    assert item.get_attribute("data-id") == item_id
    assert list_outcomes(service, "export_running", "bao") == ["delivered", "replaced"]
    with bao.page.expect_download() as download:
        item.get_by_role("link").click()
    assert "Move the backups" in Path(download.value.path()).read_text()


def test_repeated_build_failures_are_throttled(sign_in, service):
    carla = sign_in("carla")
    for _ in range(4):
        with carla.page.expect_response("**/builds"):
            carla.page.get_by_role("button", name="Fail a build").click()
    expected = ["delivered", "delivered", "throttled", "throttled"]
    wait_until(lambda: sorted(list_outcomes(service, "build_failed", "carla")) == expected)
    expect(carla.open_panel().rows.filter(has_text="The build of main failed")).to_have_count(2)
