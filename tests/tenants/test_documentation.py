"""The examples of docs/tenants.md, run from their code blocks."""

import json

from tests.support.commands import build_environment
from tests.support.pages import Page, run_shell


def test_the_examples_return_the_documented_responses(service, tmp_path):
    page = Page("tenants.md")

    def run_block(containing):
        return run_shell(page.get_block("sh", containing), tmp_path, build_environment(service.env))

    for event_id in run_block("tidings publish").split():
        service.wait_for_trace(event_id)
    assert json.loads(run_block("unread-count")) == json.loads(page.get_block("json", "displayCount"))
    assert json.loads(run_block("DELETE")) == json.loads(page.get_block("json", '"events"'))
