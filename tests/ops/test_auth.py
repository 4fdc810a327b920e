"""Authentication, CSRF protection and input validation under /ops/."""

from contextlib import closing

import pytest

from tests.support.operator import publish_by_sql
from tidings.settings import Settings
from tidings.web.app import create_app
from tidings.web.runtime import RUNTIME_EXTENSION

PAGES = [
    "",
    "/",
    "/events",
    "/webhooks",
    "/audit",
    "/explain",
    "/search",
    "/recipient?id=7",
    "/reference?type=a&id=1",
    "/send",
    "/statistics",
    "/channels",
    "/catalog",
    "/metrics",
    "/static/ops.css",
]
DASHBOARD = ["/rq/", "/rq/0/data/workers.json", "/rq/static/css/main.css"]


@pytest.mark.parametrize("path", PAGES + DASHBOARD)
def test_page_requires_operator_password(service, operator, path):
    password, api_key = operator.login[1], service.env["TIDINGS_API_KEY"]
    for login in (None, ("ops", ""), ("ops", "wrông"), ("admin", password), ("ops", api_key)):
        response = operator.send_request("GET", path, auth=login)
        assert response.status_code == 401
        assert response.headers["WWW-Authenticate"].startswith("Basic ")
    for header in (
        f"Bearer {api_key}",
        f"Bearer {password}",
        f"Bearer {service.get_inbox().token}",
        "Basic \xff",
    ):
        assert (
            operator.send_request("GET", path, auth=None, headers={"Authorization": header}).status_code
            == 401
        )

    response = operator.send_request("GET", path, headers={"Origin": "https://elsewhere.invalid"})
    assert response.status_code == 200
    assert "default-src 'none'" in response.headers["Content-Security-Policy"]
    assert "Access-Control-Allow-Origin" not in response.headers


def test_operator_password_does_not_authorize_api(service, operator):
    for path in ("/api/notifications", "/api/v1/events/1"):
        assert service.send_request("GET", path, auth=operator.login).status_code == 401


def test_unset_password_disables_pages(database_url):
    app = create_app(Settings(database_url=database_url, api_key="k" * 32, jwt_secret="s" * 32))
    with closing(app.extensions[RUNTIME_EXTENSION].db):
        response = app.test_client().get("/ops/", auth=("ops", ""))
    assert response.status_code == 401
    assert "TIDINGS_OPS_PASSWORD is not set" in response.json["message"]


@pytest.mark.parametrize(
    "headers",
    [
        {"Sec-Fetch-Site": "cross-site"},
        {"Sec-Fetch-Site": "same-site"},
        {"Origin": "https://elsewhere.invalid"},
        {"Origin": "null"},
        {"Origin": "http://["},
        {"Referer": "https://elsewhere.invalid/page"},
    ],
)
def test_cross_origin_post_is_rejected(service, operator, headers):
    event_id = publish_by_sql(service, type="UNKNOWN")
    for path in (
        *(f"/{action}?event_id={event_id}" for action in ("replay", "dismiss", "withdraw")),
        "/send",
        "/recipient",
        "/channels/retry",
        "/rq/requeue/tidings-expiry",
    ):
        assert operator.send_request("POST", path, headers=headers).status_code == 403
    assert not service.execute_sql("SELECT FROM tidings.audit_log WHERE subject = %s", [f"event:{event_id}"])


def test_same_origin_post_is_accepted_behind_proxy_that_changes_host(service, operator):
    for headers in (
        {"Origin": service.url},
        {"Origin": "https://front.invalid", "Sec-Fetch-Site": "same-origin"},
    ):
        assert (
            "No event to replay"
            in operator.send_request("POST", "/replay?event_id=none", headers=headers).text
        )


@pytest.mark.parametrize(
    ("method", "path", "status", "cause"),
    [
        ("GET", "/?span=year", 422, "span: must be one of"),
        ("GET", "/events?state=done", 422, "state: must be one of"),
        ("GET", "/events?before=-1", 422, "before: must be a non-negative integer"),
        ("GET", "/audit?before=" + "9" * 30, 422, "before: must be a non-negative integer"),
        ("GET", "/channels?failed_page=%C2%B2", 422, "failed_page: must be a non-negative integer"),
        ("POST", "/channels/retry?channel=email", 404, "channel: is not a channel"),
        ("GET", "/recipient?id=7&page=0", 422, "page: must be between"),
        ("POST", "/recipient?id=7&notification=1", 404, "notification: is not one of"),
        ("GET", "/search?q=%00", 422, "NUL"),
        ("GET", "/events?reason=%00", 422, "NUL"),
        ("GET", "/reference?type=a", 422, "id: must not be empty"),
        ("GET", "/send?type=VIP_FLASH_DEAL", 422, "type: is not a type"),
        ("POST", "/send?step=confirm", 422, "event_id: is required"),
        ("POST", "/withdraw?event_id=never-sent", 404, "no event has this event_id"),
        ("POST", "/dismiss", 422, "event_id: must not be empty"),
        ("GET", "/explain?event_id=a%00", 422, "NUL"),
        ("GET", "/explain?kind=shop&id=1", 422, "kind must be one of"),
        ("GET", "/explain?kind=user&id=" + "x" * 129, 422, "longer than 128"),
        ("GET", "/explain?event_id=never-sent", 404, "rolled back"),
        ("POST", "/replay", 422, "event_id: must not be empty"),
        ("POST", "/replay?event_id=%00", 422, "NUL"),
        ("GET", "/replay?all=1", 404, "does not allow this method"),
        ("GET", "/rq/requeue/tidings-expiry", 405, "not allowed"),
        ("GET", "/rq/7/", 404, "not found"),
        ("GET", "/rq/0/view/job/gone", 404, "no such job"),
        ("GET", "/rq/0/view/job/a:b", 404, "not found"),
        ("GET", "/rq/0/data/jobs/tidings-expiry/odd/8/asc/1.json", 404, "not found"),
        ("GET", "/rq/0/data/jobs/tidings-expiry/queued/0/asc/x.json", 404, "not found"),
    ],
)
def test_invalid_input_is_rejected_with_cause(operator, method, path, status, cause):
    for accept in ("*/*", "text/html"):
        response = operator.send_request(method, path, headers={"Accept": accept})
        assert response.status_code == status
        assert cause in response.text


def test_responses_match_openapi_document(service, operator):
    document = service.send_request("GET", "/openapi.json").json()
    assert document["components"]["responses"].keys() >= {
        "UNAUTHORIZED",
        "TOO_MANY_REQUESTS",
        "SERVICE_UNAVAILABLE",
    }
    for path in ("/", "/rq/", "/metrics"):
        [media_type] = document["paths"][f"/ops{path}"]["get"]["responses"]["200"]["content"]
        assert operator.send_request("GET", path).headers["Content-Type"].startswith(media_type)
