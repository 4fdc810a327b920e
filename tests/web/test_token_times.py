"""`iat`, `nbf` and `exp`, HMAC algorithms and refresh tokens, over REST and the socket."""

import time
import warnings

import jwt
import psycopg
import pytest

from tests.support.factories import generate_id
from tests.support.inbox import PATHS
from tests.support.sockets import RawSocket, Socket
from tidings.auth import TokenVerifier
from tidings.errors import UnauthorizedError
from tidings.settings import Settings

SECRET = "s" * 32


@pytest.fixture(scope="module")
def service(start_module_service):
    """A separate service, because a recorded clock skew delays every revocation."""
    return start_module_service(process_types=["web"], env={"TIDINGS_JWT_SECRET": SECRET})


@pytest.fixture(autouse=True)
def _clear_clock_skews(service):
    service.execute_sql("DELETE FROM tidings.issuer_clock_skews")


def create_token(recipient_id="7", algorithm="HS256", headers=None, **claims):
    claims = {"sub": recipient_id, "kind": "user", "exp": int(time.time()) + 600} | claims
    with warnings.catch_warnings(action="ignore", category=jwt.InsecureKeyLengthWarning):
        return jwt.encode(claims, jwt.Key.load(SECRET, algorithm), headers=headers)


def get_rejection(service, token):
    """Return the 401's message, or None if the token is accepted. REST and the socket must agree."""
    response = service.send_request(
        "GET", f"{PATHS['user']}/unread-count", headers={"Authorization": f"Bearer {token}"}
    )
    with RawSocket(service.ws_url) as socket:
        reply = socket.connect(token)
    assert (response.status_code, reply.headers.get("code")) in [(200, None), (401, "unauthorized")]
    return response.json().get("message")


def revoke_tokens(service, recipient_id):
    assert (
        service.call_api("POST", f"/api/v1/recipients/user/{recipient_id}/revoke-tokens").status_code == 204
    )


@pytest.mark.parametrize("names", [["iat"], ["nbf"], ["exp"], ["iat", "exp"]], ids="-".join)
@pytest.mark.parametrize("scale", [10**3, 10**6])
def test_timestamp_in_smaller_unit_is_rejected_by_name(service, names, scale):
    token = create_token(**dict.fromkeys(names, int(time.time() * scale)))
    assert f"{' and '.join(names)} must be in seconds" in get_rejection(service, token)


@pytest.mark.parametrize("name", ["iat", "nbf", "exp"])
@pytest.mark.parametrize("value", ["2030-01-01T00:00:00Z", True, [1], float("nan"), float("inf")], ids=str)
def test_non_numeric_timestamp_is_rejected_by_name(service, name, value):
    assert f"the claim {name} must be a number" in get_rejection(service, create_token(**{name: value}))


@pytest.mark.parametrize("name", ["iat", "nbf"])
def test_leeway_applies_to_iat_and_nbf(service, name):
    assert get_rejection(service, create_token(**{name: time.time() + 3})) is None
    assert f"the claim {name} is more than 10 s" in get_rejection(
        service, create_token(**{name: time.time() + 60})
    )


def test_leeway_does_not_apply_to_exp(service):
    assert "expired" in get_rejection(service, create_token(exp=int(time.time()) - 1))
    assert get_rejection(service, create_token(exp=253402300799)) is None  # 9999-12-31


def test_leeway_is_configurable():
    token = create_token(nbf=int(time.time()) + 60)
    environ = {"TIDINGS_JWT_SECRET": SECRET, "TIDINGS_JWT_LEEWAY": "90"}
    assert TokenVerifier(Settings.from_env(environ)).verify_token(token).recipient.id == "7"
    with pytest.raises(UnauthorizedError, match="nbf is more than 0 s"):
        TokenVerifier(Settings.from_env(environ | {"TIDINGS_JWT_LEEWAY": "0"})).verify_token(token)


@pytest.mark.parametrize("algorithm", ["HS384", "HS512"])
def test_secret_verifies_longer_hmac_algorithms(service, algorithm):
    assert get_rejection(service, create_token(algorithm=algorithm)) is None
    assert "HMAC key" not in service.read_logs()


@pytest.mark.parametrize(
    "marker",
    [{"token_type": "refresh"}, {"type": "refresh"}, {"typ": "Refresh"}, {"headers": {"typ": "rt+jwt"}}],
    ids=str,
)
def test_refresh_token_is_rejected(service, marker):
    assert "marks a refresh token" in get_rejection(service, create_token(**marker))
    assert get_rejection(service, create_token(token_type="access", typ="Bearer", type=["refresh"])) is None


def test_revocation_covers_issuer_clock_skew(service):
    inbox = service.get_inbox()
    inbox.token = create_token(inbox.id, iat=int(time.time()) + 3)
    with Socket(inbox) as socket:
        unused_token = create_token(inbox.id, iat=int(time.time()) + 3, jti="unused")

        revoke_tokens(service, inbox.id)

        new_tokens = [create_token(inbox.id, iat=int(time.time()) + skew) for skew in (0, 3)]
        assert socket.wait_closed() == "token_revoked"
    assert [get_rejection(service, token) for token in new_tokens] == [None, None]
    for token in (inbox.token, unused_token):
        assert "revoked" in get_rejection(service, token)


def test_revocation_covers_token_that_first_reveals_clock_skew(service):
    token = create_token(recipient_id := generate_id(), iat=(issued_at := int(time.time()) + 9))

    revoke_tokens(service, recipient_id)

    assert "revoked" in get_rejection(service, token)
    # Stored, so that the token stays revoked once its `iat` has passed.
    query = "SELECT date_part('epoch', tokens_revoked_at) FROM tidings.inboxes WHERE recipient_id = %s"
    assert service.execute_sql(query, [recipient_id]) == [(issued_at,)]


def test_known_clock_skew_needs_no_write(service):
    """So that reads work while Postgres is read-only."""
    assert get_rejection(service, create_token(iat=int(time.time()) + 9)) is None

    with psycopg.connect(service.settings.database_url) as conn:
        conn.execute("LOCK tidings.issuer_clock_skews IN EXCLUSIVE MODE")
        assert get_rejection(service, create_token(iat=int(time.time()) + 5)) is None


def test_outdated_clock_skew_is_ignored(service):
    service.execute_sql("INSERT INTO tidings.issuer_clock_skews VALUES (3600, now() - interval '2 days')")
    revoke_tokens(service, recipient_id := generate_id())
    assert get_rejection(service, create_token(recipient_id, iat=int(time.time()))) is None
