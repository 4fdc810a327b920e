"""The Node.js client, installed as its documentation says. The tests in node/ are type-checked and run."""

import json
import shutil
from pathlib import Path

import pytest

from tests.support.commands import build_environment
from tests.support.installing import run_program
from tests.support.node import run_tsc
from tests.support.pages import Page

NODE_TESTS = Path(__file__).with_name("node")
OPENAPI_TYPESCRIPT = Path(__file__).with_name("openapi_typescript") / "node_modules/.bin/openapi-typescript"
OPENAPI_USAGE = """
import type { components, paths } from "./openapi.js";

type Body = paths["/api/v1/events"]["post"]["requestBody"]["content"]["application/json"];
export const event: Body = EVENT;
export const entry: components["schemas"]["Recipient"] = { attributes: { account_type: "platform" } };
// @ts-expect-error: `to` is required
export const withoutRecipient: Body = { type: "CREDIT_LOW" };
// @ts-expect-error: an argument is a scalar
export const withNestedArgument: Body = { type: "CREDIT_LOW", to: { kind: "user", id: 7 }, args: { a: { b: 1 } } };
// @ts-expect-error: `ref` has an id
export const withoutRefId: Body = { type: "CREDIT_LOW", to: { kind: "user", id: 7 }, ref: { type: "LISTING" } };
"""


@pytest.fixture(scope="module")
def project(node_project):
    directory = shutil.copytree(NODE_TESTS, node_project / "tests")
    Page("node-client.md").save_files(directory)
    return directory


@pytest.fixture
def run_node(project, service):
    env = build_environment(service.env | {"DATABASE_URL": service.env["TIDINGS_DATABASE_URL"]})
    return lambda *arguments: run_program("node", *arguments, cwd=project, env=env)


@pytest.mark.parametrize("file_name", sorted(path.name for path in NODE_TESTS.glob("*.test.ts")))
def test_node_test_file_passes(run_node, file_name):
    assert "\nok 1 " in run_node("--test-reporter=tap", file_name)


def test_node_tests_and_documented_examples_compile(project):
    # Drizzle's declarations import the drivers of other databases.
    assert run_tsc(project, "--types", "node", "--skipLibCheck", *project.glob("*.ts")) == ""


def test_documented_examples_run(run_node, service):
    inbox = service.get_inbox("user", "41")
    run_node("pay.ts")
    run_node("drizzle.ts")
    run_node("notify.ts")
    inbox.token = run_node("token.ts").strip()
    inbox.wait_for_count(2)
    service.get_inbox("account", "41").wait_for_count(1)


def test_types_from_openapi_compile_for_an_accepted_event(node_project, service):
    event = {
        "type": "PAYMENT_SUCCESS",
        "to": [service.get_inbox().to],
        "args": {"amount": 150000, "currency": "VND"},
        "ref": {"type": "PAYMENT_ORDER", "id": 42},
        "actor": {"id": 8, "name": "Ann"},
        "expires_at": "2999-01-01T00:00:00Z",
        "tenant": "acme",
    }
    service.publish(event)
    (node_project / "openapi.json").write_text(service.send_request("GET", "/openapi.json").text)
    run_program(OPENAPI_TYPESCRIPT, "openapi.json", "--output", "openapi.d.ts", cwd=node_project)
    (node_project / "usage.ts").write_text(OPENAPI_USAGE.replace("EVENT", json.dumps(event)))
    assert run_tsc(node_project, "usage.ts") == ""
