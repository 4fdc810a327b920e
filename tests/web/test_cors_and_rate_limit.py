import pytest
import requests

from tests.support.events import get_field_errors
from tests.support.inbox import PATHS

ALLOW_ORIGIN = "Access-Control-Allow-Origin"
ORIGIN = {"Origin": "https://shop.example"}


@pytest.fixture(scope="module")
def restricted_web(service):
    web = service.start_process(
        "web", {"TIDINGS_CORS_ORIGINS": "https://Shop.example/", "TIDINGS_RATE_LIMIT": 1}
    )
    yield web
    web.stop()


def send_get(web, inbox, headers=None, path=""):
    headers = {"Authorization": f"Bearer {inbox.token}", **(headers or {})}
    return requests.get(web.url + PATHS[inbox.kind] + path, headers=headers, timeout=30)


def test_preflight_needs_no_token_and_allows_requested_headers(inbox):
    preflight_headers = {
        "Access-Control-Request-Method": inbox.verb,
        "Access-Control-Request-Headers": "authorization,content-type",
    }
    response = inbox.service.send_request(
        "OPTIONS", f"{PATHS[inbox.kind]}/1/read", headers=ORIGIN | preflight_headers
    )
    assert response.ok
    assert response.headers[ALLOW_ORIGIN] == "*"
    assert inbox.verb in response.headers["Access-Control-Allow-Methods"]
    assert response.headers["Access-Control-Allow-Headers"] == "authorization,content-type"
    assert "Access-Control-Allow-Credentials" not in response.headers


def test_responses_name_the_recipient_of_a_valid_token(service):
    inbox = service.get_inbox("user", "Trần: 7%")
    accepted = inbox.send_request("GET", headers=ORIGIN)
    forbidden = service.send_request(
        "GET", PATHS["account"], headers={"Authorization": f"Bearer {inbox.token}"}
    )
    inbox.token = service.mint_token("user", inbox.id, exp=1)
    responses = [accepted, forbidden, inbox.send_request("GET")]
    expected = "user:Tr%E1%BA%A7n%3A%207%25"
    assert [(response.status_code, response.headers.get("Tidings-Recipient")) for response in responses] == [
        (200, expected),
        (403, expected),
        (401, None),
    ]
    assert "Tidings-Recipient" in accepted.headers["Access-Control-Expose-Headers"]


def test_responses_and_errors_allow_any_origin_and_are_not_cached(inbox):
    responses = [
        inbox.send_request("GET", headers=ORIGIN),
        inbox.send_request("GET", "?page=0", headers=ORIGIN),
        inbox.service.send_request("GET", PATHS[inbox.kind], headers=ORIGIN),
    ]
    assert [response.status_code for response in responses] == [200, 422, 401]
    assert {
        (response.headers[ALLOW_ORIGIN], response.headers["Cache-Control"]) for response in responses
    } == {("*", "no-store")}


@pytest.mark.parametrize(
    ("method", "path", "status"), [("GET", "/no/such", 404), ("GET", "/1/read", 405), ("DELETE", "", 405)]
)
def test_routing_errors_have_cors_headers(inbox, method, path, status):
    preflight_headers = ORIGIN | {"Access-Control-Request-Method": method}
    preflight = inbox.service.send_request("OPTIONS", PATHS[inbox.kind] + path, headers=preflight_headers)
    assert preflight.ok
    assert method in preflight.headers["Access-Control-Allow-Methods"]

    response = inbox.send_request(method, path, headers=ORIGIN)
    get_field_errors(response, status)
    assert (preflight.headers[ALLOW_ORIGIN], response.headers[ALLOW_ORIGIN]) == ("*", "*")


@pytest.mark.parametrize("path", ["/api/v1/events/x", "/api/v1/no-such", "/api/notifications-too"])
def test_other_paths_have_no_cors_headers(service, path):
    assert ALLOW_ORIGIN not in service.call_api("GET", path, headers=ORIGIN).headers


def test_cors_origins_setting_restricts_origins(service, restricted_web):
    inbox = service.get_inbox()
    assert send_get(restricted_web, inbox, ORIGIN).headers[ALLOW_ORIGIN] == "https://shop.example"
    for origin in ("https://shop.example.org", "http://shop.example", "null"):
        assert ALLOW_ORIGIN not in send_get(restricted_web, inbox, {"Origin": origin}).headers
        assert ALLOW_ORIGIN not in send_get(restricted_web, inbox, {"Origin": origin}, "/no/such").headers


def test_rate_limit_applies_to_each_recipient_separately(service, restricted_web):
    limited_inbox = service.get_inbox()
    rejected = next(
        response for _ in range(100) if not (response := send_get(restricted_web, limited_inbox)).ok
    )
    get_field_errors(rejected, 429)
    assert int(rejected.headers["Retry-After"]) > 0
    assert send_get(restricted_web, service.get_inbox()).ok
