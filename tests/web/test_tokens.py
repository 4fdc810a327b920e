import base64
import sys
import time
from datetime import timedelta

import jwt
import pytest

from tests.support.events import fill_inbox, get_field_errors
from tests.support.factories import generate_id
from tests.support.inbox import PATHS
from tidings import auth
from tidings.domain import Recipient
from tidings.settings import Settings


def send_with_token(service, token, path=PATHS["user"]):
    return service.send_request("GET", path, headers={"Authorization": f"Bearer {token}"})


@pytest.mark.parametrize("header", [None, "", "Bearer", "Bearer ", "Bearer a.b.c", "Token x", "Bearer é"])
def test_missing_or_malformed_token_is_401(service, header):
    response = service.send_request("GET", PATHS["user"], headers={"Authorization": header})
    get_field_errors(response, 401)
    assert response.headers["WWW-Authenticate"] == "Bearer"


@pytest.mark.parametrize(
    ("claims", "expected_text"),
    [
        ({"sub": None}, "sub"),
        ({"sub": ""}, "sub"),
        ({"sub": "x" * 129}, "sub"),
        ({"sub": "a\0b"}, "sub"),
        ({"sub": True}, "sub"),
        ({"sub": ["7"]}, "sub"),
        ({"kind": None}, "kind"),
        ({"kind": "USER"}, "kind"),
        ({"kind": ["user"]}, "kind"),
        ({"exp": None}, "exp"),
        ({"exp": 1}, "expired"),
        ({"exp": "soon"}, "token"),
        ({"exp": 10**400}, "token"),
        ({"iat": "yesterday"}, "token"),
        ({"nbf": 2**33}, "not yet valid"),
        ({"aud": "another-service"}, "udience"),
    ],
    ids=lambda value: str(value)[:24],
)
def test_invalid_claim_is_401_and_named(service, claims, expected_text):
    claims = {"sub": "7", "kind": "user", "exp": int(time.time()) + 600} | claims
    present = {name: value for name, value in claims.items() if value is not None}
    response = send_with_token(
        service, jwt.encode(present, jwt.Key.load(service.env["TIDINGS_JWT_SECRET"], "HS256"))
    )
    get_field_errors(response, 401)
    assert expected_text in response.json()["message"]


def test_wrongly_signed_or_unsigned_token_is_401(service):
    forged = jwt.encode({"sub": "7", "kind": "user", "exp": 2**33}, jwt.Key.load("x" * 32, "HS256"))
    header = base64.urlsafe_b64encode(b'{"alg":"none"}').decode().rstrip("=")
    get_field_errors(send_with_token(service, forged), 401)
    get_field_errors(
        send_with_token(service, f"{header}.{service.mint_token('user', '7').split('.')[1]}."), 401
    )


def test_integer_subject_is_converted_to_decimal(service):
    number = int(generate_id(), 16) * 10**6
    [item_id] = fill_inbox(service.get_inbox("user", str(number)), 1)
    [item] = send_with_token(service, service.mint_token("user", number)).json()["items"]
    assert (item["id"], item["userId"]) == (item_id, str(number))


def test_token_is_forbidden_on_other_kinds_apis(inbox):
    statuses = {
        kind: send_with_token(inbox.service, inbox.token, path).status_code for kind, path in PATHS.items()
    }
    assert statuses == {kind: 200 if kind == inbox.kind else 403 for kind in PATHS}


@pytest.mark.parametrize("state", [{"enabled": False}, {"deleted": True}])
def test_disabled_or_deleted_recipient_is_403_until_restored(inbox, state):
    [item_id] = fill_inbox(inbox, 1)
    entry = f"/api/v1/recipients/{inbox.kind}/{inbox.id}"
    inbox.service.call_api("PUT", entry, json=state)
    for path in ("", "/unread-count", "/preferences"):
        get_field_errors(inbox.send_request("GET", path), 403)
    for path in (f"/{item_id}/read", f"/{item_id}/archive", "/read-all", "/seen"):
        get_field_errors(inbox.send_action(path), 403)
    get_field_errors(inbox.send_request("PUT", "/preferences", json={}), 403)
    inbox.service.call_api("PUT", entry, json={})
    assert inbox.get_unread_count() == 1


def test_account_missing_from_directory_can_read(service):
    assert service.get_inbox("account", generate_id()).list_items() == []


def test_credentials_are_not_interchangeable(service):
    api_key, password = service.env["TIDINGS_API_KEY"], service.env["TIDINGS_OPS_PASSWORD"]
    token = service.mint_token("user", "7")
    for secret in (api_key, password):
        get_field_errors(send_with_token(service, secret), 401)
    for secret in (token, password, api_key[:-1], "é"):
        get_field_errors(send_with_token(service, secret, "/api/v1/events/x"), 401)
    for path in (PATHS["user"], "/api/v1/events/x"):
        get_field_errors(service.send_request("GET", path, auth=("ops", password)), 401)
    for secret in (token, api_key):
        assert send_with_token(service, secret, "/ops/metrics").status_code == 401
        assert service.send_request("GET", "/ops/metrics", auth=("ops", secret)).status_code == 401


def test_cached_token_is_released_after_token_cache_seconds(monkeypatch):
    settings = Settings(jwt_secret="x" * 32)
    verifier = auth.TokenVerifier(settings)
    old, new = (auth.mint_token(settings, Recipient("user", user_id), timedelta(days=1)) for user_id in "78")
    reference_count = sys.getrefcount(old)
    verifier.verify_token(old)
    assert sys.getrefcount(old) > reference_count
    later = time.time() + auth.TOKEN_CACHE_SECONDS
    monkeypatch.setattr(time, "time", lambda: later)
    verifier.verify_token(new)
    assert sys.getrefcount(old) == reference_count
