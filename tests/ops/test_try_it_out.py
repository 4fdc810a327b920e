"""The examples that "Try it out" in /docs prefills, with a catalog that has no preset."""

import pytest
from playwright.sync_api import expect

from tests.support.inbox import PATHS

CATALOG = """
[categories.work]
[types.review_requested]
category = "work"
refs = ["issue"]
requires_actor = true
args.number = { type = "integer", min = 100 }
args.abbreviation = { type = "text", max_length = 3, strict = true }
link = "/{tenant}/issues/{id}"
title.en = "{actor} asked you to review {abbreviation} {number}"
"""


@pytest.fixture(scope="module")
def service(start_module_service):
    env = {"TIDINGS_WEB_PUSH_HOSTS": "127.0.0.1:1"}
    return start_module_service(catalog=CATALOG, env=env, process_types=["web"])


def test_every_example_succeeds_in_document_order_and_when_repeated(service):
    tokens = {path: service.mint_token(kind, "7") for kind, path in PATHS.items()}
    tokens["/api/v1"] = service.env["TIDINGS_API_KEY"]
    operations = [
        (method, path, operation)
        for path, item in service.send_request("GET", "/openapi.json").json()["paths"].items()
        for method, operation in item.items()
        if method != "parameters" and path.startswith("/api/")
    ]
    failures, skipped_paths = [], set()
    for method, path, operation in operations * 2:
        values = {"path": {}, "query": {}}
        for parameter in operation.get("parameters", ()):
            if (value := parameter.get("example", parameter["schema"].get("default"))) is not None:
                values[parameter["in"]][parameter["name"]] = value
        if "{" in path and not values["path"]:
            skipped_paths.add(path)
            continue
        token = next(token for prefix, token in tokens.items() if path.startswith(prefix))
        body = operation.get("requestBody")
        response = service.send_request(
            method,
            path.format_map(values["path"]),
            params=values["query"],
            json=body and body["content"]["application/json"]["example"],
            headers={"Authorization": f"Bearer {token}"},
        )
        if not response.ok:
            failures.append((method, path, response.text))
    assert failures == []
    assert skipped_paths == {f"{path}/{{id}}/actions/{{key}}" for path in PATHS.values()}


def test_swagger_ui_sends_the_examples(service, open_page):
    page = open_page(f"{service.url}/docs")
    page.locator(".opblock").first.wait_for()
    credentials = {
        "apiKey": service.env["TIDINGS_API_KEY"],
        "recipientToken": service.mint_token("user", "7"),
    }
    page.evaluate("all => Object.entries(all).forEach(each => ui.preauthorizeApiKey(...each))", credentials)
    for method, path, status in [
        ("post", "/api/v1/events", "202"),
        ("get", "/api/v1/events/{event_id}", "200"),
        ("get", "/api/notifications", "200"),
        ("post", "/api/notifications/read-all", "200"),
        ("post", "/api/notifications/{id}/snooze", "204"),
    ]:
        block = page.locator(f".opblock-{method}", has=page.locator(f'[data-path="{path}"]'))
        block.locator(".opblock-summary-control").click()
        block.locator(".try-out__btn").click()
        block.locator(".execute").click()
        expect(block.locator(".live-responses-table tbody .response-col_status")).to_have_text(status)
