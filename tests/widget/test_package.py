"""The npm package, packed, installed and used as an app would."""

import json
import os
import re
import shutil
import subprocess
from pathlib import Path

import pytest
from playwright.sync_api import expect

from tests.support.browser import NODE_MODULES
from tests.widget.events import send_like
from tests.widget.page_object import Widget
from tidings.web.widget import PACKAGE_DIRECTORY

APPS = Path(__file__).with_name("apps")


def run_in_project(directory, *argv):
    env = os.environ | {"NODE_PATH": str(NODE_MODULES)}
    result = subprocess.run(argv, cwd=directory, env=env, capture_output=True, text=True)
    assert result.returncode == 0, result.stdout + result.stderr
    return result.stdout


@pytest.mark.parametrize("app", ["react.jsx", "vue.js"])
def test_the_element_works_in_a_framework(app, npm_project, host, open_page, inbox, service):
    shutil.copy(APPS / app, npm_project)
    options = ("--bundle", "--format=esm", "--jsx=automatic")
    host.files["/app.js"] = (
        "text/javascript",
        run_in_project(npm_project, NODE_MODULES / ".bin/esbuild", app, *options),
    )
    body = f'<div id="app" data-server="{service.url}"></div><script type="module" src="/app.js"></script>'
    widget = Widget(open_page(host.add_page(inbox, body)), inbox)
    widget.wait_for_status("live")
    send_like(inbox, "Ann")
    expect(widget.page.locator("output")).to_have_text("/ 1")
    expect(widget.badge).to_have_text("1")
    assert widget.get_part("toast").count() == 0
    expect(widget.open_panel().get_part("heading")).to_have_text("Post")
    widget.get_part("summary").click()
    expect(widget.page.locator("output")).to_have_text("/account/listings/42 0")
    expect(widget.page).to_have_url(f"{host.url}/")


def test_both_exports_have_the_same_client_class(npm_project):
    script = """
        import * as widget from "tidings-widget";
        import * as headless from "tidings-widget/client";
        console.log(widget.TidingsClient === headless.TidingsClient);
    """
    assert run_in_project(npm_project, "node", "--input-type=module", "-e", script) == "true\n"


def test_the_usage_example_type_checks(npm_project):
    shutil.copy(APPS / "usage.ts", npm_project)
    options = ("--noEmit", "--strict", "--module", "nodenext", "--target", "es2022")
    assert run_in_project(npm_project, NODE_MODULES / ".bin/tsc", *options, "usage.ts") == ""


def test_the_package_imports_in_node_and_the_types_declare_every_member(npm_project, inbox, service):
    send_like(inbox, "Ann")
    script = f"""
        import {{ TidingsClient }} from "tidings-widget";
        const client = new TidingsClient({{ server: "{service.url}", token: "{inbox.token}" }}).start();
        await new Promise((loaded) => client.subscribe(({{ loading }}) => loading || loaded()));
        client.stop();
        const members = [client, TidingsClient.prototype].flatMap(Object.getOwnPropertyNames);
        console.log(JSON.stringify([members, Object.keys(client.state), Object.keys(client.state.items[0])]));
    """
    members, state, item = json.loads(
        run_in_project(npm_project, "node", "--input-type=module", "-e", script)
    )
    types = (PACKAGE_DIRECTORY / "client.d.ts").read_text()

    def get_declared_members(name):
        [body] = re.findall(rf"^export \w+ {name} .*?^}}", types, re.M | re.S)
        return set(re.findall(r"^  (?:readonly )?(\w+)[:(]", body, re.M))

    assert get_declared_members("TidingsClient") == {*members, "addEventListener"}
    assert get_declared_members("State") == set(state)
    assert get_declared_members("Item") == set(item) - {"userId"}
