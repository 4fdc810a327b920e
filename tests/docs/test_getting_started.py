"""The README's example and the tutorial, run from their code blocks."""

import json

import pytest
from playwright.sync_api import expect

from tests.support.browser import browser, open_page  # noqa: F401
from tests.support.commands import build_environment
from tests.support.pages import Page, run_shell


@pytest.fixture(scope="module")
def service(start_module_service):
    """Not shared, because the examples replace the catalog. `make run` also passes --demo."""
    return start_module_service(args=["--demo"])


@pytest.fixture
def run_script(service, tmp_path):
    return lambda script: run_shell(script, tmp_path, build_environment(service.env))


def list_titles(response_body):
    return [item["title"] for item in json.loads(response_body)["items"]]


def test_readme_example(service, run_script):
    readme, inbox = Page("../README.md"), service.get_inbox("user", "7")
    # The first line loads the settings, which run_script provides.
    _, *publish_lines, list_command = readme.get_block("sh", "catalog.toml").splitlines()
    run_script("\n".join(publish_lines))
    inbox.wait_for_count(1)
    assert '"title":"New task: Write the report"' in run_script(list_command)
    assert service.send_request("POST", "/demo/start").ok

    service.execute_sql(readme.get_block("sql", "tidings.publish"))
    inbox.wait_for_count(2)


def test_tutorial(service, run_script, tmp_path, open_page):  # noqa: F811
    tutorial, inbox = Page("getting-started.md"), service.get_inbox("user", "12")
    tutorial.save_files(tmp_path)
    run_script(tutorial.get_block("sh", "catalog check"))
    run_script(tutorial.get_block("sh", "psql"))
    run_script(tutorial.get_block("sh", "/api/v1/events"))
    service.wait_for_trace(run_script(tutorial.get_block("sh", "--actor")).strip())
    inbox.wait_for_count(2)
    expected_titles = tutorial.get_block("text", "New task").splitlines()
    assert list_titles(run_script(tutorial.get_block("sh", "/api/notifications"))) == expected_titles

    run_script(tutorial.get_block("sh", "inbox.html"))
    page = open_page((tmp_path / "inbox.html").as_uri())
    page.locator("tidings-inbox").get_by_role("button").first.click()
    expect(page.get_by_role("listitem")).to_contain_text(expected_titles)
    run_script(tutorial.get_block("sh", "psql"))
    expect(page.locator("li.item")).to_have_count(3)

    run_script(tutorial.get_block("sh", "marketplace"))
    run_script("tidings publish --type ACCOUNT_WELCOME --to user:12")
    inbox.wait_for_count(4)
