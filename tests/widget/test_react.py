"""tidings-widget/react: type-checked, rendered on a server, and hydrated in a browser."""

import json
import shutil
import time
from pathlib import Path

import pytest
from playwright.sync_api import expect

from tests.support.browser import NODE_MODULES
from tests.support.installing import run_program
from tests.support.node import create_node_project, run_tsc
from tests.support.pages import Page
from tests.support.waiting import wait_until
from tests.widget.page_object import Widget


@pytest.fixture(scope="module")
def project(tmp_path_factory):
    project = create_node_project(tmp_path_factory.mktemp("react"), "react.md")
    shutil.copytree(Path(__file__).with_name("apps") / "react", project, dirs_exist_ok=True)
    Page("react.md").save_files(project)
    esbuild = (NODE_MODULES / ".bin/esbuild", "--bundle", "--format=esm", "--jsx=automatic", "--outdir=dist")
    run_program(*esbuild, "browser.tsx", cwd=project)
    run_program(*esbuild, "server.tsx", "--packages=external", cwd=project)
    return project


def render_app(project, name, server=""):
    return run_program("node", "dist/server.js", name, server, cwd=project).strip()


@pytest.fixture
def open_app(project, host, open_page):
    def open_app(name, inbox, sockets=True):
        url = inbox.service.url
        host.files["/app.js"] = ("text/javascript", (project / "dist/browser.js").read_text())
        body = (
            f'<div id="app" data-name="{name}" data-server="{url}">{render_app(project, name, url)}</div>'
            '<script type="module" src="/app.js"></script>'
        )
        page, connections = open_page(), []
        page.on("websocket", lambda connection: connections.append(connection))
        page.goto(host.add_page(inbox, body, sockets=sockets))
        return Widget(page, inbox), connections

    return open_app


def test_documented_usage_compiles_and_mistakes_do_not(project):
    options = ("--jsx", "react-jsx", "--types", "node", "--exactOptionalPropertyTypes")
    assert {"Header.tsx", "Inbox.tsx", "Bell.tsx"} <= {path.name for path in project.iterdir()}
    assert run_tsc(project, *options, *project.glob("*.tsx")) == ""


def test_server_renders_the_initial_state_without_the_token(project):
    assert (
        render_app(project, "FixedToken")
        == '<tidings-inbox server="/tidings" categories="a,b"></tidings-inbox>'
    )
    assert '<section aria-busy="true"><h2>0<!-- --> unread</h2>' in render_app(project, "Documented", "/")


def test_hydrated_component_and_hooks_follow_the_inbox(open_app, inbox, service):
    inbox.token = service.mint_token("user", inbox.id, tenant=["acme", "globex"])
    widget, connections = open_app("Documented", inbox)
    page, section = widget.page, widget.page.locator("section")
    widget.wait_for_status("live")
    for message, tenant in (("First", "acme"), ("Second", "acme"), ("Other", "globex")):
        inbox.send("SYSTEM_ANNOUNCEMENT", args={"message": message}, tenant=tenant)
    expect(section).to_contain_text("2 unread")
    section.get_by_role("button", name="First").click()
    expect(widget.badge).to_have_text("1")

    expect(widget.open_panel().get_part("heading")).to_have_text("Inbox")
    inbox.send("CREDIT_LOW", tenant="acme")
    widget.panel.locator("a[href='/wallet']").click()
    expect(page.locator("output")).to_have_text("/wallet")

    page.get_by_role("button", name="Globex 1").click()
    expect(section).to_contain_text("Other")
    expect(section).not_to_contain_text("Second")
    section.get_by_role("button", name="Read all").click()
    expect(page.get_by_role("button", name="Globex 0")).to_be_visible()
    assert inbox.get_unread_count() == 1

    section.get_by_role("button", name="Mute Listing").click()
    expect(section.get_by_role("button", pressed=True)).to_have_count(1)
    wait_until(lambda: inbox.get("/preferences", tenant="globex")["mutedCategories"] == ["LISTING"])

    assert sum(not connection.is_closed() for connection in connections) == 2
    page.evaluate("unmountApp()")
    wait_until(lambda: page.title() and all(connection.is_closed() for connection in connections))


def test_inline_token_function_switches_the_user_without_a_request_loop(open_app, inbox, service, host):
    other_inbox = service.get_inbox()
    inbox.send("SYSTEM_ANNOUNCEMENT", args={"message": "For Ann"})
    for _ in range(2):
        other_inbox.send("SYSTEM_ANNOUNCEMENT", args={"message": "For Bob"})
    host.files["/other-token"] = ("application/json", json.dumps({"token": other_inbox.token}))
    widget, _ = open_app("InlineToken", inbox, sockets=False)  # each poll changes the state
    section = widget.page.locator("section")
    expect(section).to_contain_text("For Ann")
    widget.wait_for_status("polling")

    started_at, initial_count = time.monotonic(), host.token_request_count
    wait_until(lambda: host.token_request_count >= initial_count + 5)
    assert time.monotonic() - started_at > 1  # each of the two clients reads the token once a second

    widget.page.get_by_role("button", name="Switch user").click()
    expect(widget.badge).to_have_text("2")
    expect(section).to_contain_text("For Bob")
    expect(section).not_to_contain_text("For Ann")
