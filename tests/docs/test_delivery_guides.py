"""The guides to threads and progress updates, run from their code blocks."""

import sys

import pytest

from tests.support.commands import build_environment
from tests.support.events import get_outcomes
from tests.support.pages import Page, run_shell
from tests.support.waiting import wait_until

THREADS, PROGRESS = Page("guides/watchers-and-threads.md"), Page("guides/progress-updates.md")


@pytest.fixture(scope="module")
def service(start_module_service):
    return start_module_service([*THREADS.list_blocks("toml"), *PROGRESS.list_blocks("toml")])


@pytest.fixture
def run_blocks(service, tmp_path):
    def run_blocks(page):
        (tmp_path / "guide.py").write_text("\n".join(page.list_blocks("python")))
        run_shell(f"{sys.executable} guide.py", tmp_path, build_environment(service.env))

    return run_blocks


def test_watchers_and_threads(service, run_blocks, tmp_path):
    run_blocks(THREADS)
    assert get_outcomes(service.wait_for_trace("comment-301")) == {
        "7": "self",
        "8": "excluded",
        "9": "delivered",
    }
    assert get_outcomes(service.wait_for_trace("comment-301-mention")) == {"8": "delivered"}
    [item] = service.get_inbox("user", "9").list_items()
    assert (item["title"], item["link"]) == ("Ann commented on Login fails", "/issues/42#comment-301")
    output = run_shell(THREADS.get_block("sh", "read-all"), tmp_path, build_environment(service.env))
    assert '{"updated":1}' in output


def test_progress_updates(service, run_blocks):
    run_blocks(PROGRESS)
    inbox = service.get_inbox("user", "7")
    wait_until(lambda: [item["link"] for item in inbox.list_items()] == ["/exports/42"])
