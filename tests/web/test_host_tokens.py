"""Additional web processes on the shared service, configured for tokens that the host issues."""

import json
import threading
import time
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import jwt
import pytest
import requests
from cryptography.hazmat.primitives import serialization
from cryptography.hazmat.primitives.asymmetric import ec, rsa

from tests.support.events import fill_inbox, get_field_errors
from tests.support.inbox import PATHS

OLD_SECRET = "the secret before the rotation, long enough"
RSA_KEY = rsa.generate_private_key(65537, 2048)
EC_KEY = ec.generate_private_key(ec.SECP256R1())
HOST_CLAIMS = {"uid": 7, "iss": "https://host.example", "aud": ["api", "tidings"], "token_type": "access"}


def sign_token(claims, key, algorithm, **headers):
    present = {name: value for name, value in claims.items() if value is not None}
    return jwt.encode(
        present | {"exp": int(time.time()) + 600}, jwt.Key.load(key, algorithm), headers=headers
    )


def request_page(web, token, kind="account"):
    return requests.get(web.url + PATHS[kind], headers={"Authorization": f"Bearer {token}"}, timeout=30)


@pytest.fixture(scope="module")
def host_web(service):
    pem = RSA_KEY.public_key().public_bytes(
        serialization.Encoding.PEM, serialization.PublicFormat.SubjectPublicKeyInfo
    )
    web = service.start_process(
        "web",
        {
            "TIDINGS_API_PREVIOUS_KEY": "the-old-key",
            "TIDINGS_JWT_PREVIOUS_SECRET": OLD_SECRET,
            "TIDINGS_JWT_PUBLIC_KEY": pem.decode().replace("\n", "\\n"),
            "TIDINGS_JWT_ISSUER": "https://host.example",
            "TIDINGS_JWT_AUDIENCE": "tidings",
            "TIDINGS_JWT_ID_CLAIM": "uid",
            "TIDINGS_JWT_KIND": "account",
            "TIDINGS_JWT_REQUIRED_CLAIMS": "token_type=access",
        },
    )
    yield web
    web.stop()


def test_previous_api_key_is_accepted_only_if_configured(service, host_web):
    def get_status(url, key):
        return requests.get(
            f"{url}/api/v1/events/none", headers={"Authorization": f"Bearer {key}"}
        ).status_code

    assert (
        get_status(host_web.url, "the-old-key")
        == get_status(host_web.url, service.env["TIDINGS_API_KEY"])
        == 404
    )
    assert get_status(service.url, "the-old-key") == get_status(host_web.url, "another") == 401


def test_current_secret_previous_secret_and_public_key_are_accepted(service, host_web):
    inbox = service.get_inbox("account")
    expected = fill_inbox(inbox, 1)
    keys = [(service.env["TIDINGS_JWT_SECRET"], "HS256"), (OLD_SECRET, "HS256"), (RSA_KEY, "RS256")]
    for key, algorithm in [*keys, (RSA_KEY, "PS384")]:
        page = request_page(host_web, sign_token(HOST_CLAIMS | {"uid": inbox.id}, key, algorithm)).json()
        assert [item["id"] for item in page["items"]] == expected


def test_previous_secret_is_rejected_unless_configured(service):
    get_field_errors(
        request_page(service, sign_token({"sub": "7", "kind": "account"}, OLD_SECRET, "HS256")), 401
    )


def test_unknown_private_key_is_rejected(host_web):
    get_field_errors(
        request_page(host_web, sign_token(HOST_CLAIMS, rsa.generate_private_key(65537, 2048), "RS256")), 401
    )
    get_field_errors(request_page(host_web, sign_token(HOST_CLAIMS, EC_KEY, "ES256")), 401)


@pytest.mark.parametrize(
    "claims",
    [
        {"iss": "https://host.example.org"},
        {"iss": None},
        {"aud": "api"},
        {"aud": None},
        {"token_type": "refresh"},
        {"token_type": None},
        {"uid": None, "sub": "7"},
        {"kind": "user"},
    ],
    ids=str,
)
def test_token_with_mismatched_claims_is_rejected(host_web, claims):
    get_field_errors(request_page(host_web, sign_token(HOST_CLAIMS | claims, RSA_KEY, "RS256")), 401)


def test_fixed_kind_is_forbidden_on_other_apis(host_web):
    get_field_errors(request_page(host_web, sign_token(HOST_CLAIMS, RSA_KEY, "RS256"), "user"), 403)


class KeySetHandler(BaseHTTPRequestHandler):
    def do_GET(self):
        status, body = self.server.response
        self.send_response(status)
        self.end_headers()
        self.wfile.write(body.encode())

    def log_message(self, *_):
        pass


@pytest.fixture
def key_server():
    with ThreadingHTTPServer(("127.0.0.1", 0), KeySetHandler) as server:
        threading.Thread(target=server.serve_forever, args=[0.01]).start()
        yield server
        server.shutdown()


def test_jwks_url_provides_keys_and_its_failure_is_503(service, key_server):
    jwks_url = f"http://127.0.0.1:{key_server.server_port}/keys"
    env = {"TIDINGS_JWT_SECRET": None, "TIDINGS_JWT_JWKS_URL": jwks_url, "TIDINGS_JWT_KIND_CLAIM": "realm"}
    web = service.start_process("web", env)
    claims = {"sub": "7", "realm": "account"}
    token = sign_token(claims, EC_KEY, "ES256", kid="first")
    for key_server.response in [(500, ""), (200, "<html>Down for maintenance</html>"), (200, '{"keys": []}')]:
        get_field_errors(request_page(web, token), 503)

    key = jwt.algorithms.ECAlgorithm.to_jwk(EC_KEY.public_key(), as_dict=True) | {"kid": "first"}
    key_server.response = (200, json.dumps({"keys": [key]}))
    assert request_page(web, token).status_code == 200
    get_field_errors(request_page(web, sign_token(claims, EC_KEY, "ES256", kid="unknown")), 401)
    get_field_errors(request_page(web, sign_token(claims, RSA_KEY, "RS256", kid="first")), 401)
    get_field_errors(request_page(web, sign_token(claims, service.env["TIDINGS_JWT_SECRET"], "HS256")), 401)
    web.stop()
