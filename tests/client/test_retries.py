"""The client behind a failing gateway."""

import json
import ssl
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest

from tests.support.certificates import create_certificate
from tidings_client import (
    Client,
    Event,
    InvalidError,
    Recipient,
    RefusedError,
    UnavailableError,
    transport,
    user,
)


class Gateway(ThreadingHTTPServer):
    """Handles each request with the next step of `script`: a status, "drop", "stall" or "forward"."""

    daemon_threads = False
    interim_responses = b""

    def __init__(self, script, service):
        super().__init__(("127.0.0.1", 0), Handler)
        self.script, self.service, self.bodies = list(script), service, []
        self.url = f"http://127.0.0.1:{self.server_port}/bell"


class Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        body = self.rfile.read(int(self.headers["Content-Length"]))
        self.server.bodies.append(json.loads(body))
        status, content = self.server.script.pop(0), b"<html>"
        if status == "stall":
            self.rfile.read()  # until the client times out
            return
        if status in ("drop", "forward"):
            response = self.server.service.send_request(
                "POST", self.path.removeprefix("/bell"), data=body, headers=dict(self.headers)
            )
            if status == "drop":
                return
            status, content = response.status_code, response.content
        self.wfile.write(self.server.interim_responses)
        self.send_response(status)
        self.send_header("Location", "/elsewhere")
        if status == 429:
            self.send_header("Retry-After", "3600")
        self.end_headers()
        self.wfile.write(content)

    def log_message(self, *_):
        pass


@pytest.fixture
def open_gateway(monkeypatch):
    monkeypatch.setattr(transport, "MAX_BACKOFF_SECONDS", 0.01)
    gateways = []

    def open_gateway(*script, service=None, tls=None):
        gateways.append(Gateway(script, service))
        if tls:
            gateways[-1].socket = tls.wrap_socket(gateways[-1].socket, server_side=True)
        threading.Thread(target=gateways[-1].serve_forever, args=[0.01]).start()
        return gateways[-1]

    yield open_gateway
    for gateway in gateways:
        gateway.shutdown()
        gateway.server_close()


def test_lost_responses_create_no_duplicates(service, open_gateway):
    gateway, inbox = open_gateway("drop", 503, "drop", 429, "forward", service=service), service.get_inbox()
    event_id = Client(gateway.url, service.env["TIDINGS_API_KEY"]).publish("CREDIT_LOW", to=user(inbox.id))
    assert [body["event_id"] for body in gateway.bodies] == [event_id] * 5
    assert service.wait_for_trace(event_id)["resolution"] == "delivered"
    assert len(inbox.list_items()) == 1


def test_interim_responses_are_skipped(service, open_gateway):
    gateway = open_gateway(503, "forward", service=service)
    gateway.interim_responses = (
        b"HTTP/1.1 102 Processing\r\n\r\nHTTP/1.1 103 Early Hints\r\nLink: </a>\r\n\r\n"
    )
    event_id = Client(gateway.url, service.env["TIDINGS_API_KEY"]).publish("CREDIT_LOW", to=user("interim"))
    assert [body["event_id"] for body in gateway.bodies] == [event_id] * 2


def test_https_requires_a_trusted_certificate(service, open_gateway, tmp_path):
    certificate, key = create_certificate(tmp_path)
    tls = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
    tls.load_cert_chain(certificate, key)
    gateway, inbox = open_gateway("forward", service=service, tls=tls), service.get_inbox()
    client_args = gateway.url.replace("http:", "https:"), service.env["TIDINGS_API_KEY"]
    with pytest.raises(UnavailableError, match=r"SSLCertVerificationError.*attempts: 1"):
        Client(*client_args).publish("CREDIT_LOW", to=user(inbox.id))
    ssl_context = ssl.create_default_context(cafile=certificate)
    Client(*client_args, ssl_context=ssl_context).publish("CREDIT_LOW", to=user(inbox.id))
    inbox.wait_for_count(1)


def test_exhausted_retries_report_the_event_ids(open_gateway):
    gateway = open_gateway(502, 504, 503)
    with pytest.raises(UnavailableError, match="HTTP 503; attempts: 3") as caught:
        Client(gateway.url, "key", retries=2).publish("CREDIT_LOW", to=user(1))
    assert caught.value.event_ids == (gateway.bodies[0]["event_id"],)


def test_unresponsive_server_times_out(open_gateway):
    gateway = open_gateway("stall", "stall")
    with pytest.raises(UnavailableError, match=r"TimeoutError.*attempts: 2"):
        Client(gateway.url, "key", timeout=0.1, retries=1).publish("CREDIT_LOW", to=user(1))


@pytest.mark.parametrize("status", [200, 307, 404, 413])
def test_foreign_response_is_rejected_without_redirect_or_retry(status, open_gateway):
    gateway = open_gateway(status)
    with pytest.raises(RefusedError, match=f"HTTP {status}: the response is not from Tidings"):
        Client(gateway.url, "key").publish("CREDIT_LOW", to=user(1))
    assert len(gateway.bodies) == 1


def test_invalid_argument_sends_no_request(open_gateway):
    gateway = open_gateway()
    client = Client(gateway.url, "key")
    with pytest.raises(InvalidError, match="limited to 1,000"):
        client.publish_many(Event("T", to=user(each)) for each in range(1001))
    with pytest.raises(InvalidError, match="must be a Recipient, not list"):
        client.put_recipients([Recipient("user", 1)])
    with pytest.raises(InvalidError, match="not JSON serializable"):
        client.put_recipients(Recipient("user", 1, attributes={"a": {1}}))
    with pytest.raises(InvalidError, match=r"add\[0\]: must be"):
        client.change_members(("shop", 1), add=[7], remove=[user(1)])
    assert gateway.bodies == []


@pytest.mark.parametrize(
    ("url", "key", "message"),
    [
        (None, "key", "set TIDINGS_URL"),
        ("tidings.invalid:8000", "key", "url: must have the form"),
        ("http://tidings.invalid:port", "key", "url: is malformed"),
        ("http://tidings.invalid", "a\r\nb", "api_key: must be printable"),
    ],
)
def test_client_rejects_invalid_configuration(url, key, message, monkeypatch):
    monkeypatch.delenv("TIDINGS_URL", raising=False)
    with pytest.raises(InvalidError, match=message):
        Client(url, key)
