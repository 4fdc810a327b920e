"""A JWKS endpoint that fails, recovers and rotates its keys."""

import json
import socket
import struct
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import jwt
import pytest
import requests
from cryptography.hazmat.primitives.asymmetric import ec

from tests.support.inbox import PATHS
from tests.support.operator import find_log_lines
from tests.support.sockets import RawSocket
from tidings import key_set
from tidings.errors import UnavailableError
from tidings.key_set import KeySet

PRIVATE_KEY = ec.generate_private_key(ec.SECP256R1())
JWK = jwt.algorithms.ECAlgorithm.to_jwk(PRIVATE_KEY.public_key(), as_dict=True) | {"kid": "first"}


def create_responder(status, body=""):
    def send_response(handler):
        handler.send_response(status)
        handler.end_headers()
        handler.wfile.write((body if isinstance(body, str) else json.dumps(body)).encode())

    return send_response


def reset_connection(handler):
    handler.connection.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0))
    socket.close(handler.connection.detach())


def send_slow_response(handler):
    handler.wfile.write(b"HTTP/1.0 200 OK\r\n\r\n")
    while not handler.server.is_stopped.wait(0.05):
        handler.wfile.write(b" ")


class Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        self.server.user_agents.append(self.headers["User-Agent"])
        with suppress(OSError):
            self.server.responder(self)

    def log_message(self, *_):
        pass


@pytest.fixture
def issuer():
    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        server.url = f"http://127.0.0.1:{server.server_port}/keys?key=url-secret"
        server.responder = create_responder(200, {"keys": [JWK]})
        server.user_agents, server.is_stopped = [], threading.Event()
        threading.Thread(target=server.serve_forever, args=[0.01]).start()
        yield server
        server.is_stopped.set()
        server.shutdown()


@pytest.fixture
def keys(issuer, monkeypatch):
    monkeypatch.setattr(key_set, "MIN_FETCH_INTERVAL_SECONDS", 0)
    return KeySet(issuer.url)


def expire_cache(monkeypatch):
    monkeypatch.setattr(key_set, "CACHE_SECONDS", 0)
    monkeypatch.setattr(key_set, "RETRY_SECONDS", 0)


def test_failure_is_503_with_cause_in_log_and_doctor(service, issuer):
    env = {"TIDINGS_JWT_JWKS_URL": issuer.url}
    web = service.start_process("web", env)
    claims = {"sub": "7", "kind": "user", "exp": 2**33}
    token = jwt.encode(claims, jwt.Key.load(PRIVATE_KEY, "ES256"), headers={"kid": "first"})
    request = {"url": web.url + PATHS["user"], "headers": {"Authorization": f"Bearer {token}"}, "timeout": 30}
    healthy_responder = issuer.responder
    for issuer.responder, cause in [
        (send_slow_response, "timeout=3 s"),
        (reset_connection, "ConnectionResetError"),
        (create_responder(403), "HTTP 403"),
    ]:
        assert requests.get(**request).status_code == 503
        assert any(cause in line["failure"] for line in find_log_lines(service, logger="tidings.key_set"))
    with RawSocket(web.ws_url) as client:
        assert client.connect(token).headers["code"] == "unavailable"
    doctor = service.run_cli("doctor", env=env)
    assert "FAIL key set cannot fetch the JWKS: HTTP 403" in " ".join(doctor.stdout.split())
    assert "url-secret" not in doctor.stdout + service.read_logs()

    issuer.responder = healthy_responder
    assert requests.get(**request).status_code == 200
    assert {agent.partition("/")[0] for agent in issuer.user_agents} == {"Tidings"}
    web.stop()


@pytest.mark.parametrize(
    ("status", "body", "cause"),
    [
        (301, "", "redirects are not followed"),
        (200, "<html>", "not valid JSON"),
        (200, [], "`keys` list"),
        (200, {"jwks_uri": "https://issuer.example/keys"}, "`keys` list"),
        (200, {"keys": []}, "no usable key"),
        (200, {"keys": [JWK | {"use": "enc"}, JWK | {"kid": None}, {"kty": "RSA"}, 7]}, "no usable key"),
        (200, {"keys": [{"kty": "oct", "k": "c2VjcmV0" * 8, "kid": "first"}]}, "no usable key"),
    ],
    ids=range(7),
)
def test_unusable_response_is_logged_once(issuer, keys, caplog, status, body, cause):
    issuer.responder = create_responder(status, body)
    for _ in range(2):
        with pytest.raises(UnavailableError):
            keys.get_key("first")
    [record] = caplog.records
    assert cause in record.failure


def test_cached_key_is_used_during_outage_until_max_stale_seconds(issuer, keys, monkeypatch):
    key = keys.get_key("first")
    issuer.responder = create_responder(200, {"error": "maintenance"})
    expire_cache(monkeypatch)

    assert keys.get_key("first") is key
    assert len(issuer.user_agents) == 2
    with pytest.raises(UnavailableError):
        keys.get_key("second")

    monkeypatch.setattr(key_set, "MAX_STALE_SECONDS", 0)
    with pytest.raises(UnavailableError):
        keys.get_key("first")


def test_rotation_adds_key_immediately_and_removes_key_at_refresh(issuer, keys, monkeypatch):
    assert keys.get_key("first")
    issuer.responder = create_responder(200, {"keys": [JWK | {"kid": "second"}]})
    assert keys.get_key("second")
    assert keys.get_key("first") is None

    issuer.responder = create_responder(200, {"keys": []})
    expire_cache(monkeypatch)
    with pytest.raises(UnavailableError):
        keys.get_key("second")


def test_unknown_key_ids_share_fetches(issuer):
    with ThreadPoolExecutor(30) as executor:
        assert set(executor.map(KeySet(issuer.url).get_key, map(str, range(30)))) == {None}
    assert len(issuer.user_agents) < 10
