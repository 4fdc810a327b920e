"""Runs the examples in the API documentation verbatim."""

import json

import pytest

from tests.support.commands import build_environment
from tests.support.events import list_item_ids, send_events
from tests.support.pages import Page, run_shell


@pytest.fixture(scope="module")
def service(start_module_service):
    """A separate service, because the examples use fixed recipient ids and publish announcements."""
    return start_module_service(process_types=["web", "relay", "dispatch"])


def run_example(service, page, containing):
    script = Page(page).get_block("sh", containing).replace("curl -sS", "curl -sS --fail-with-body")
    return run_shell(script, service.directory, build_environment(service.env | {"TIDINGS_URL": service.url}))


def load_example(page, containing):
    return json.loads(Page(page).get_block("json", containing))


def test_user_receives_each_example_event(service):
    service.execute_sql(Page("publishing.md").get_block("sql", "SELECT"))
    run_example(service, "publishing.md", "curl")
    send_events(service, load_example("publishing.md", "event_id"), load_example("recipients.md", "everyone"))
    inbox = service.get_inbox("user", "7")
    inbox.wait_for_count(4)
    assert len(json.loads(run_example(service, "inbox.md", "curl"))["items"]) == 4
    assert inbox.send_request("PUT", "/preferences", json=load_example("inbox.md", "muted")).ok
    assert inbox.send_action("/1/snooze", until="2020-01-01T00:00:00Z").json() == load_example(
        "inbox.md", "errors"
    )


def test_account_summary_and_target_match_examples(service):
    run_example(service, "recipients.md", "curl")
    run_example(service, "back-office.md", "curl")
    inbox = service.get_inbox("account", "1")
    inbox.wait_for_count(1)
    assert inbox.get("/unread-summary") == load_example("back-office.md", "total")
    service.call_api("PUT", "/api/v1/resources/refund/42")
    assert inbox.get(f"/{list_item_ids(inbox)[0]}/target") == load_example("back-office.md", "target_type")
