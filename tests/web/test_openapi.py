"""Compares the OpenAPI specification with the responses to generated requests and with non-empty responses."""

import subprocess
from itertools import chain

import pytest
import schemathesis

from tests.support.commands import BIN
from tests.support.events import fill_inbox, get_event_path, send_events
from tests.support.factories import build_like, build_message
from tests.support.inbox import PATHS

CHECKS = "not_a_server_error,status_code_conformance,content_type_conformance,response_schema_conformance"


@pytest.fixture(scope="module")
def service(start_module_service):
    """A separate service, because generated requests erase and disable recipients and publish announcements."""
    return start_module_service(process_types=["web", "relay", "dispatch"])


@pytest.fixture(scope="module")
def spec(service):
    return schemathesis.openapi.from_url(f"{service.url}/openapi.json")


@pytest.mark.parametrize("kind", [*PATHS, "producer"])
def test_generated_requests_get_documented_responses(service, kind, tmp_path):
    credential = service.env["TIDINGS_API_KEY"]
    if kind in PATHS:
        fill_inbox(inbox := service.get_inbox(kind), 25)
        credential = inbox.with_scope("acme").token
        # A generated tenant would not be granted, and its request would reach no route.
        (tmp_path / "schemathesis.toml").write_text('parameters = { "query.tenant" = "acme" }')
    options = {
        "--include-path-regex": "^" + PATHS.get(kind, "/api/v1/"),
        "--header": f"Authorization: Bearer {credential}",
        "--checks": CHECKS,
        "--phases": "coverage,fuzzing",
        "--max-examples": "8",
        "--seed": "1",
        "--suppress-health-check": "all",
    }
    argv = [BIN / "schemathesis", "run", f"{service.url}/openapi.json", *chain(*options.items())]
    result = subprocess.run(argv, cwd=tmp_path, capture_output=True, text=True)
    assert result.returncode == 0, result.stdout + result.stderr
    assert "Authentication failed" not in result.stdout


def validate_response(spec, path, response):
    assert response.ok, response.text
    spec[path][response.request.method].validate_response(response)
    return response.json()


def test_inbox_responses_match_schemas(spec, inbox):
    service, path = inbox.service, PATHS[inbox.kind]
    fill_inbox(inbox, 21)
    send_events(
        service,
        build_like(inbox, "Ann")
        if inbox.kind == "user"
        else build_message(inbox, ref={"type": "asset", "id": 1}),
    )
    validate_response(spec, f"{path}/read-all", inbox.send_action("/read-all"))
    validate_response(spec, f"{path}/preferences", inbox.send_request("GET", "/preferences"))
    inbox = inbox.with_scope("acme")
    count = validate_response(spec, f"{path}/unread-count", inbox.send_request("GET", "/unread-count"))
    page = validate_response(spec, path, inbox.send_request("GET"))
    item = page["items"][0]
    if inbox.kind == "account":
        validate_response(spec, f"{path}/unread-summary", inbox.send_request("GET", "/unread-summary"))
        assert validate_response(
            spec, f"{path}/{{id}}/target", inbox.send_request("GET", f"/{item['id']}/target")
        )["available"]

    api = {"user": "User", "account": "Admin", "personal_customer": "Customer"}[inbox.kind]
    schemas = spec.raw_schema["components"]["schemas"]
    for name, body in [("Count", count), ("Page", page), ("Item", item)]:
        assert set(schemas[api + name]["properties"]) == set(body)


def test_producer_responses_match_schemas(spec, service):
    inbox, event_path = service.get_inbox(), "/api/v1/events/{event_id}"
    accepted = service.call_api("POST", "/api/v1/events?partial=true", json=[build_like(inbox, "Ann"), {}])
    [event_id] = validate_response(spec, "/api/v1/events", accepted)["event_ids"]
    service.wait_for_trace(event_id)
    assert validate_response(spec, event_path, service.call_api("GET", get_event_path(event_id)))[
        "recipients"
    ]
    export = service.call_api("GET", f"/api/v1/recipients/user/{inbox.id}/export")
    assert validate_response(spec, "/api/v1/recipients/{kind}/{id}/export", export)["notifications"]
    validate_response(
        spec, f"{event_path}/replay", service.call_api("POST", f"{get_event_path(event_id)}/replay")
    )
    assert validate_response(spec, event_path, service.call_api("DELETE", get_event_path(event_id)))[
        "withdrawn"
    ]


def test_server_api_responses_match_schemas(spec, inbox):
    service, template = inbox.service, "/api/v1/recipients/{kind}/{id}"
    fill_inbox(inbox, 1)
    service.call_api("PUT", template.format(**inbox.to), json={}).raise_for_status()
    service.call_api(
        "PUT", f"/api/v1/groups/topic/{inbox.id}", json={"members": [inbox.to]}
    ).raise_for_status()
    entry, page, preferences, groups = (
        validate_response(
            spec, template + suffix, service.call_api("GET", template.format(**inbox.to) + suffix)
        )
        for suffix in ("", "/notifications", "/preferences", "/groups")
    )
    schemas = spec.raw_schema["components"]["schemas"]
    for name, body in [
        ("StoredRecipient", entry),
        ("ServerPage", page),
        ("ServerItem", page["items"][0]),
        ("ServerPreferences", preferences),
        ("Membership", groups["items"][0]),
    ]:
        assert set(schemas[name]["properties"]) == set(body)


def test_docs_page_loads_only_local_assets(service):
    page = service.send_request("GET", "/docs").text
    assert "//" not in "".join(line for line in page.splitlines() if "src=" in line or "href=" in line)
    assert service.send_request("GET", "/docs/assets/swagger-ui-bundle.js").ok
