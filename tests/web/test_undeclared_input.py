"""Producer writes reject the input that they would otherwise ignore."""

import pytest

from tests.support.events import fill_inbox
from tests.support.factories import build_message, generate_id
from tidings.settings import Settings
from tidings.web.app import create_app

JSON = "application/json"
CONTENT_TYPES = [
    JSON,
    "text/plain",
    "application/x-www-form-urlencoded",
    "multipart/form-data; boundary=x",
    None,
]


@pytest.fixture(scope="module")
def write_routes():
    """(method, path, whether OpenAPI documents a body) for each write in the URL map under /api/v1."""
    app = create_app(Settings(database_url="postgresql:///unused", api_key="k", jwt_secret="s" * 32))
    paths = app.test_client().get("/openapi.json").json["paths"]
    routes = []
    for rule in app.url_map.iter_rules():
        if rule.rule.startswith("/api/v1/"):
            _, template = rule.build({name: f"-{name}-" for name in rule.arguments})
            for name in rule.arguments:
                template = template.replace(f"-{name}-", f"{{{name}}}")
            path = template.format_map(dict.fromkeys(rule.arguments, generate_id()) | {"kind": "user"})
            routes += [
                (method, path, "requestBody" in paths[template][method.lower()])
                for method in rule.methods - {"GET", "HEAD", "OPTIONS"}
            ]
    assert {has_body for *_, has_body in routes} == {True, False}
    return routes


def get_error_fields(response):
    assert response.status_code == 422, (response.request.method, response.url, response.text)
    return list(response.json()["errors"])


@pytest.mark.parametrize("query", ["only=user:40", "only=", "only", "only=1&only=2"])
def test_every_write_rejects_unknown_query_parameter(service, write_routes, query):
    for method, path, _ in write_routes:
        assert get_error_fields(service.call_api(method, f"{path}?{query}")) == ["only"]


@pytest.mark.parametrize("content_type", CONTENT_TYPES)
@pytest.mark.parametrize("body", [b'{"only": "user:40"}', b"only=user:40", b"false"])
def test_no_write_ignores_body(service, write_routes, body, content_type):
    for method, path, has_body in write_routes:
        fields = get_error_fields(service.call_api(method, path, {"Content-Type": content_type}, data=body))
        assert has_body or fields == ["body"]


def test_rejected_withdrawal_changes_nothing(service):
    inbox = service.get_inbox()
    event_id = service.publish(build_message(inbox))
    service.wait_for_trace(event_id)
    path = f"/api/v1/events/{event_id}"

    assert get_error_fields(service.call_api("DELETE", f"{path}?only=user:40")) == ["only"]
    assert get_error_fields(service.call_api("DELETE", path, data=iter([b'{"only": 40}']))) == ["body"]

    assert inbox.get_unread_count() == 1
    assert not service.execute_sql("SELECT FROM tidings.audit_log WHERE subject = %s", [f"event:{event_id}"])


@pytest.mark.parametrize("body", [b"", b"\n", b"{}", b"[]", b"null"])
def test_empty_body_is_accepted(service, body):
    assert (
        service.call_api("DELETE", f"/api/v1/recipients/user/{generate_id()}", data=body).status_code == 204
    )


def test_declared_parameter_is_accepted_once(service):
    assert service.call_api("POST", "/api/v1/events?partial=true", json=[{}]).status_code == 202
    repeated = service.call_api("POST", "/api/v1/events?partial=true&partial=false", json=[{}])
    assert get_error_fields(repeated) == ["partial"]


def test_authentication_precedes_validation(service):
    assert service.send_request("DELETE", "/api/v1/events/1?only=1").status_code == 401


def test_inbox_routes_ignore_unknown_query_parameters(inbox):
    fill_inbox(inbox, 1)
    assert inbox.send_request("GET", "?_=1").status_code == 200
    assert inbox.send_action("/read-all?_=1").status_code == 200
