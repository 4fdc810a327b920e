import copy
import subprocess
from contextlib import ExitStack
from pathlib import Path

import pytest

from tests.support.browser import launch_browser, open_page  # noqa: F401
from tests.support.push_service import PushService
from tests.support.service_factory import ServiceFactory
from tests.widget.host import Host
from tests.widget.page_object import Widget
from tidings.web.widget import PACKAGE_DIRECTORY


@pytest.fixture(scope="package")
def browser():
    with launch_browser() as launched:
        yield launched


@pytest.fixture(scope="package")
def push_service(tmp_path_factory):
    with PushService(tmp_path_factory.mktemp("push")) as server:
        yield server


@pytest.fixture(scope="package")
def tracker(tmp_path_factory, postgres_server, push_service):
    """A service whose catalog has actions and channels. No message falls due during the tests."""
    env = {"TIDINGS_APP_URL": "https://tracker.example/", **push_service.env}
    with ServiceFactory(tmp_path_factory, postgres_server) as factory:
        yield factory.start_service(Path(__file__).with_name("tracker.toml"), env)


@pytest.fixture
def host():
    with Host() as server:
        yield server


@pytest.fixture
def inbox(service):
    return service.get_inbox()


@pytest.fixture
def show_widget(host, open_page):  # noqa: F811
    """Opens a host page with a widget for `inbox`, on another origin and under a strict CSP."""
    widgets = []

    def show_widget(
        inbox,
        attributes="",
        *,
        html_attributes='lang="en"',
        sockets=True,
        status="live",
        prepare_page=None,
        **options,
    ):
        # Playwright waits for an animation to end before it clicks.
        page = open_page(**{"reduced_motion": "reduce", **options})
        widgets.append(Widget(page, inbox, expects_violations=not sockets))
        if prepare_page:
            prepare_page(page)
        page.goto(host.add_widget_page(inbox, attributes, html_attributes, sockets))
        if status:
            widgets[-1].wait_for_status(status)
        return widgets[-1]

    yield show_widget
    assert [violation for widget in widgets for violation in widget.violations] == []


@pytest.fixture(scope="module")
def start_web_node(service):
    """Starts another web process on the shared service's database, and returns a Service that calls it."""

    def start_web_node(env=None):
        node = copy.copy(service)
        node.web_process = service.start_process("web", env)
        processes.callback(node.web_process.stop)
        node.url, node.ws_url = node.web_process.url, node.web_process.ws_url
        return node

    with ExitStack() as processes:
        yield start_web_node


@pytest.fixture(scope="session")
def npm_project(tmp_path_factory):
    """A project that has installed the packed widget."""
    directory = tmp_path_factory.mktemp("npm")
    (directory / "package.json").write_text('{"private": true, "type": "module"}')
    for arguments in (
        ["pack", str(PACKAGE_DIRECTORY)],
        ["install", "--no-audit", "./tidings-widget-0.1.0.tgz"],
    ):
        result = subprocess.run(
            ["npm", *arguments, "--offline"], cwd=directory, capture_output=True, text=True
        )
        assert result.returncode == 0, result.stderr
    return directory
