"""KeepAliveConnection with malformed, unbounded or missing responses."""

import socket
import ssl
import threading
import time
from contextlib import closing

import pytest

from tests.channels.receiver import Receiver, build_responder, wait_without_response
from tests.support.certificates import create_certificate
from tidings.channels.http_connection import KeepAliveConnection, _get_ssl_context


def get_call_failure(url, timeout=30):
    with closing(KeepAliveConnection(url, timeout)) as connection:
        return connection.post_json(b"{}", {}).failure


def build_unbounded_responder(prefix, chunk, interval):
    def send_response(handler):
        handler.wfile.write(prefix)
        while not handler.server.stop_requested.wait(interval):
            handler.wfile.write(chunk)

    return send_response


def test_a_redirect_is_a_failure_and_is_not_followed(receiver):
    receiver.responders["/"] = build_responder(307, Location=f"{receiver.url}/elsewhere")
    assert get_call_failure(receiver.url) == "HTTP 307"
    assert [call.path for call in receiver.calls] == ["/"]


@pytest.mark.parametrize(
    "responder",
    [
        wait_without_response,
        build_unbounded_responder(b"HTTP/1.1", b" ", 0.02),
        build_unbounded_responder(b"HTTP/1.1 200 OK\r\nName: ", b"x", 0.02),
        build_unbounded_responder(b"", b"HTTP/1.1 102 Processing\r\n\r\n", 0.05),
    ],
    ids=["no-response", "status-line", "headers", "interim-responses"],
)
def test_call_without_final_status_times_out(receiver, responder):
    receiver.responders["/"] = responder
    assert get_call_failure(receiver.url, timeout=0.3) == "TimeoutError"


@pytest.mark.parametrize(
    ("chunk", "interval", "timeout"), [(b"x" * 65536, 0, 600), (b"x", 0.02, 0.5)], ids=["large", "slow"]
)
def test_success_status_counts_despite_unbounded_body(receiver, chunk, interval, timeout):
    receiver.responders["/"] = build_unbounded_responder(
        b"HTTP/1.1 200 OK\r\nConnection: close\r\n\r\n", chunk, interval
    )
    assert get_call_failure(receiver.url, timeout) is None


def test_non_http_response_is_a_failure(receiver):
    receiver.responders["/"] = lambda handler: handler.wfile.write(b"hello\r\n")
    assert get_call_failure(receiver.url) == "BadStatusLine"


def test_connection_refused_is_a_failure():
    with Receiver() as stopped:
        pass
    assert get_call_failure(stopped.url) == "ConnectionRefusedError"


def test_connection_is_reused_and_reopened_after_receiver_closes_it(receiver):
    ports = []

    def send_response(handler):
        ports.append(handler.client_address[1])
        build_responder(204)(handler)
        handler.close_connection = len(ports) == 2

    receiver.responders["/h%C3%A9?a=%2F"] = send_response
    with closing(KeepAliveConnection(f"{receiver.url}/hé?a=%2F#part", 30)) as connection:
        assert [connection.post_json(b"{}", {}).failure for _ in range(3)] == [None] * 3
    assert ports[0] == ports[1] != ports[2]


def test_https_requires_trusted_certificate(tmp_path, monkeypatch, request):
    certificate, key = create_certificate(tmp_path)
    tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    tls.load_cert_chain(certificate, key)
    request.addfinalizer(_get_ssl_context.cache_clear)
    with Receiver(tls) as receiver:
        assert get_call_failure(receiver.url) == "SSLCertVerificationError"
        monkeypatch.setenv("SSL_CERT_FILE", str(certificate))
        _get_ssl_context.cache_clear()
        assert get_call_failure(receiver.url) is None
        assert get_call_failure(receiver.url.replace("127.0.0.1", "localhost")) == "SSLCertVerificationError"
        receiver.responders["/"] = build_unbounded_responder(b"HTTP/1.1", b" ", 0.02)
        assert get_call_failure(receiver.url, timeout=0.5) == "TimeoutError"


@pytest.mark.parametrize("interim_statuses", [[103], [100], [102, 100, 103, 199]], ids=str)
@pytest.mark.parametrize("delay", [0, 0.05], ids=["together", "delayed"])
def test_interim_responses_do_not_shift_statuses_on_reused_connection(receiver, interim_statuses, delay):
    ports = []

    def send_response(handler):
        ports.append(handler.client_address[1])
        handler.wfile.write(
            b"".join(b"HTTP/1.1 %d X\r\nLink: </a>\r\n\r\n" % code for code in interim_statuses)
        )
        time.sleep(delay)
        build_responder(200 if len(ports) == 1 else 500, Content_Length=2)(handler)
        handler.wfile.write(b"{}")

    receiver.responders["/"] = send_response
    with closing(KeepAliveConnection(receiver.url, 30)) as connection:
        assert [connection.post_json(b"{}", {}).failure for _ in range(2)] == [None, "HTTP 500"]
    assert ports[0] == ports[1]


@pytest.mark.parametrize(
    ("first_response", "expected_failure"),
    [
        (b"HTTP/1.1 204 No Content\r\n\r\n", None),
        (b"HTTP/1.1 101 Switching Protocols\r\n\r\n", "HTTP 101"),
        (b"HTTP/1.1 200 OK\r\nTransfer-Encoding: chunked\r\n\r\ninvalid\r\n", None),
        (b"HTTP/1.1 200 OK\r\nContent-Length: 20000\r\n\r\n" + b"x" * 20_000, None),
        (b"HTTP/1.1 103 Early Hints\r\n\r\n" * 101, "ProtocolError"),
    ],
    ids=["extra-response", "upgrade", "invalid-chunk", "long-body", "too-many-interim"],
)
def test_bytes_left_on_connection_are_not_next_response(receiver, first_response, expected_failure):
    is_first_read, is_extra_sent = threading.Event(), threading.Event()

    def send_response(handler):
        handler.wfile.write(first_response)
        is_first_read.wait(30)
        try:
            handler.connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            build_responder(200)(handler)
        finally:
            is_extra_sent.set()

    receiver.responders["/"] = send_response
    with closing(KeepAliveConnection(receiver.url, 30)) as connection:
        assert connection.post_json(b"{}", {}).failure == expected_failure
        receiver.responders["/"] = build_responder(500)
        is_first_read.set()
        assert is_extra_sent.wait(30)
        assert connection.post_json(b"{}", {}).failure == "HTTP 500"


@pytest.mark.parametrize(
    ("value", "expected_seconds"),
    [
        ("120", 120),
        ("999999", 3600),
        ("Sun, 06 Nov 2094 08:49:37 GMT", 3600),
        ("Sun Nov  6 08:49:37 2094", 3600),
        ("Sunday, 06-Nov-94 08:49:37 GMT", 0),
        ("Sun, 06 Nov 99999 08:49:37 GMT", 0),
        ("-5", 0),
        ("soon", 0),
        ("", 0),
    ],
)
def test_retry_after_is_parsed_and_bounded(receiver, value, expected_seconds):
    receiver.responders["/"] = build_responder(503, Retry_After=value)
    with closing(KeepAliveConnection(receiver.url, 30)) as connection:
        result = connection.post_json(b"{}", {})
    assert (result.failure, result.retry_after) == ("HTTP 503", expected_seconds)


def test_malformed_response_header_does_not_log_url(receiver, caplog):
    receiver.responders["/secret"] = lambda handler: handler.wfile.write(
        b"HTTP/1.1 204 OK\r\nno colon\r\n\r\n"
    )
    assert get_call_failure(f"{receiver.url}/secret") is None
    assert "secret" not in caplog.text
