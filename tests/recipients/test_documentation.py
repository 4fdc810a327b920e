"""docs/host-tables.md agrees with the example, and its commands run."""

import tomllib

import pytest

from tests.recipients.example import CATALOG, EXAMPLE_DIRECTORY
from tests.support.commands import ROOT, build_environment
from tests.support.events import get_outcomes
from tests.support.pages import Page, run_shell

PAGE = Page("host-tables.md")


@pytest.fixture(scope="module")
def service(start_module_service):
    return start_module_service(CATALOG, args=["--demo"])


def test_the_documented_queries_match_the_example():
    example = tomllib.loads((EXAMPLE_DIRECTORY / "catalog.toml").read_text())
    blocks = [tomllib.loads(block) for block in PAGE.list_blocks("toml")]
    assert len(blocks) == 5
    for block in blocks:
        [(section, entries)] = block.items()
        assert entries.items() <= example[section].items()


def test_the_documented_commands_notify_a_shop(service):
    output = run_shell(PAGE.get_block("sh", "stocktake"), ROOT, build_environment(service.env))
    assert "Its queries run." in output
    assert get_outcomes(service.wait_for_trace("stocktake")) == {
        "10": "delivered",
        "11": "delivered",
        "13": "unavailable",
    }


def test_the_demo_reports_why_it_cannot_run_on_the_example_catalog(service):
    response = service.send_request("POST", "/demo/start")
    assert response.status_code == 403
    assert "another --data-dir" in response.json()["message"]
