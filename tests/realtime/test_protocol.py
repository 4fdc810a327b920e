import time
from socket import create_connection, socketpair

import pytest
import simple_websocket
import websocket

from tests.support.factories import build_message
from tests.support.sockets import COUNT, ITEMS, format_frame
from tidings.domain import KINDS
from tidings.web.socket import _DisabledReaderThread


@pytest.fixture
def connected(service, open_raw_socket):
    socket = open_raw_socket(service.ws_url)
    assert socket.connect(service.get_inbox().token).command == "CONNECTED"
    return socket


def test_a_token_may_be_the_passcode_of_a_stomp_frame(service, open_raw_socket):
    socket = open_raw_socket(service.ws_url)
    socket.send("STOMP", {"accept-version": "1.1,1.2", "login": "any", "passcode": service.get_inbox().token})

    assert socket.wait_until(lambda: socket.list_frames("CONNECTED"))[0].headers["version"] == "1.2"


def test_token_in_url_or_handshake_is_ignored(service, open_raw_socket):
    token = service.get_inbox().token
    socket = open_raw_socket(f"{service.ws_url}?token={token}", header=[f"Authorization: Bearer {token}"])
    socket.send("CONNECT", {"accept-version": "1.2"})

    assert socket.wait_closed() == "unauthorized"
    assert token not in service.read_logs()


def test_invalid_token_expired_token_and_api_key_are_rejected(service, open_raw_socket):
    for token in ("nonsense", service.mint_token("user", "1", exp=1), service.env["TIDINGS_API_KEY"]):
        socket = open_raw_socket(service.ws_url)
        socket.connect(token)
        assert (socket.wait_closed(), socket.close_code) == ("unauthorized", 1008)


def test_unsupported_stomp_version_gets_supported_version(service, open_raw_socket):
    socket = open_raw_socket(service.ws_url)

    assert (
        socket.connect(service.get_inbox().token, {"accept-version": "1.0,1.1"}).headers["version"] == "1.2"
    )
    assert socket.wait_closed() == "unsupported_version"


def test_frame_before_connect_is_rejected(service, open_raw_socket):
    socket = open_raw_socket(service.ws_url)
    socket.send("SUBSCRIBE", {"id": "0", "destination": ITEMS})

    assert socket.wait_closed() == "not_connected"


@pytest.mark.parametrize(
    ("text", "code"),
    [
        (format_frame("SUBSCRIBE", {"id": "0", "destination": "/user/7/queue/x"}), "unknown_destination"),
        (format_frame("SUBSCRIBE", {"id": "0"}), "unknown_destination"),
        (format_frame("SUBSCRIBE", {"destination": ITEMS}), "bad_frame"),
        (format_frame("SUBSCRIBE", {"id": "0", "destination": ITEMS}) * 2, "bad_frame"),
        (format_frame("SUBSCRIBE", {"id": "0", "destination": ITEMS, "since": "-1"}), "bad_frame"),
        (format_frame("SUBSCRIBE", {"id": "0", "destination": ITEMS, "ack": "client"}), "bad_frame"),
        (format_frame("SEND", {"destination": ITEMS}, "{}"), "unsupported_command"),
        (format_frame("CONNECT"), "bad_frame"),
        ("SUBSCRIBE\nno colon\n\n\0", "bad_frame"),
        (format_frame("SUBSCRIBE", {"id": "x" * 20_000}), "frame_too_large"),
        (format_frame("SEND", {"content-length": 10**9}), "frame_too_large"),
        (
            "".join(format_frame("SUBSCRIBE", {"id": n, "destination": ITEMS}) for n in range(17)),
            "too_many_subscriptions",
        ),
    ],
    ids=lambda value: value[:24],
)
def test_invalid_stomp_frame_gets_error_and_close(connected, text, code):
    connected.ws.send(text)

    assert connected.wait_closed() == code
    assert connected.close_code is not None


@pytest.mark.parametrize(
    ("opcode", "payload", "expected_code"),
    [
        (websocket.ABNF.OPCODE_TEXT, b"\xff\xfe", 1007),
        (websocket.ABNF.OPCODE_TEXT, b"\xed\xa0\x80", 1007),
        (websocket.ABNF.OPCODE_TEXT, b"SUBSCRIBE\xe6\x8f", 1007),
        (websocket.ABNF.OPCODE_BINARY, b"SUBSCRIBE\nid:\xff\n\n\0", 1007),
        (websocket.ABNF.OPCODE_CLOSE, b"\x03\xe8\xff", 1007),
        (websocket.ABNF.OPCODE_CLOSE, b"\x03", 1002),
        (websocket.ABNF.OPCODE_CLOSE, (1005).to_bytes(2), 1002),
        (websocket.ABNF.OPCODE_CONT, b"\n", 1002),
        (websocket.ABNF.OPCODE_PING, b"x" * 126, 1002),
    ],
    ids=lambda value: repr(value)[:24],
)
def test_invalid_websocket_frame_gets_rfc_6455_close_code(connected, opcode, payload, expected_code):
    connected.ws.send(payload, opcode)

    assert (connected.wait_closed(), connected.close_code) == ("bad_frame", expected_code)


@pytest.mark.parametrize(
    ("payload", "expected_code"), [(b"", 1000), ((1001).to_bytes(2), 1001), ((4000).to_bytes(2) + b"x", 4000)]
)
def test_close_frame_echoes_client_status_code(connected, payload, expected_code):
    connected.ws.send(payload, websocket.ABNF.OPCODE_CLOSE)

    assert (connected.wait_closed(), connected.close_code) == (None, expected_code)


@pytest.mark.parametrize(("command", "expected_reply"), [("DISCONNECT", "RECEIPT"), ("SEND", "ERROR")])
def test_pending_receipts_precede_reply_to_final_frame(connected, command, expected_reply):
    subscribe_frames = [
        format_frame("SUBSCRIBE", {"id": receipt, "destination": ITEMS, "receipt": receipt})
        for receipt in "ab"
    ]
    connected.ws.send("".join(subscribe_frames) + format_frame(command, {"receipt": "c"}))

    connected.wait_closed()
    replies = [(frame.command, frame.headers["receipt-id"]) for frame in connected.frames[1:]]
    assert replies == [("RECEIPT", "a"), ("RECEIPT", "b"), (expected_reply, "c")]


def test_heartbeats_above_rate_limit_are_rejected(connected):
    heartbeat = websocket.ABNF.create_frame("\n", websocket.ABNF.OPCODE_TEXT).format()
    connected.ws.sock.sendall(heartbeat * 5000)

    assert connected.wait_closed() == "too_many_requests"


def test_frame_may_be_split_across_binary_messages(connected):
    for byte in format_frame("SUBSCRIBE", {"id": "提\\c", "destination": COUNT}).encode():
        connected.ws.send_binary(bytes([byte]))

    connected.wait_for_count(0)
    assert connected.list_messages(COUNT)[0].headers["subscription"] == "提\\c"


def test_disconnect_gets_its_receipt_and_a_normal_close(connected):
    connected.send("DISCONNECT", {"receipt": "bye"})

    assert (connected.wait_closed(), connected.close_code) == (None, 1000)
    assert connected.frames[-1].headers == {"receipt-id": "bye"}


def test_a_token_that_expires_closes_its_open_socket(service, connect_socket):
    inbox = service.get_inbox()
    inbox.token = service.mint_token("user", inbox.id, exp=int(time.time()) + 3)

    assert connect_socket(inbox).wait_closed() == "token_expired"


@pytest.mark.parametrize("kind", KINDS)
def test_disabled_recipient_is_disconnected_and_rejected(service, connect_socket, open_raw_socket, kind):
    inbox = service.get_inbox(kind)
    socket = connect_socket(inbox)

    service.call_api(
        "PUT", f"/api/v1/recipients/{kind}/{inbox.id}", json={"enabled": False}
    ).raise_for_status()

    assert socket.wait_closed() == "forbidden"
    assert open_raw_socket(service.ws_url).connect(inbox.token).headers["code"] == "forbidden"


def test_revoking_closes_the_sockets_of_older_tokens_only(service, connect_socket, open_raw_socket):
    inbox = service.get_inbox()
    older, old_token = connect_socket(inbox), inbox.token

    service.call_api("POST", f"/api/v1/recipients/user/{inbox.id}/revoke-tokens").raise_for_status()

    inbox.token = service.mint_token("user", inbox.id, iat=int(time.time()))
    newer = connect_socket(inbox)
    assert older.wait_closed() == "token_revoked"
    assert open_raw_socket(service.ws_url).connect(old_token).headers["code"] == "unauthorized"
    service.publish(build_message(inbox))
    newer.wait_for_count(1)


def test_handshake_selects_stomp_12_and_declines_compression(service, open_raw_socket):
    socket = open_raw_socket(
        service.ws_url,
        subprotocols=["v10.stomp", "v11.stomp", "v12.stomp"],
        header=["Sec-WebSocket-Extensions: permessage-deflate"],
        origin="https://any.example",
    )

    assert socket.ws.subprotocol == "v12.stomp"
    assert "sec-websocket-extensions" not in socket.ws.headers


UPGRADE_HEADERS = {"Connection": "Upgrade", "Upgrade": "websocket"}
HANDSHAKE_HEADERS = UPGRADE_HEADERS | {
    "Sec-WebSocket-Key": "MDEyMzQ1Njc4OWFiY2RlZg==",
    "Sec-WebSocket-Version": "13",
}


@pytest.mark.parametrize(
    "headers",
    [
        {},
        UPGRADE_HEADERS,
        HANDSHAKE_HEADERS | {"Sec-WebSocket-Key": "c2hvcnQ="},
        HANDSHAKE_HEADERS | {"Sec-WebSocket-Protocol": "é"},
    ],
)
def test_a_malformed_handshake_is_a_400(service, headers):
    response = service.send_request("GET", "/ws", headers=headers)

    assert (response.status_code, response.json()["code"]) == (400, 400)


@pytest.mark.parametrize("version", ["8", "14", "13, 8", None])
def test_unsupported_websocket_version_gets_supported_version(service, version):
    response = service.send_request(
        "GET", "/ws", headers=HANDSHAKE_HEADERS | {"Sec-WebSocket-Version": version}
    )

    assert (response.status_code, response.headers["Sec-WebSocket-Version"]) == (400, "13")
    assert response.json()["message"] == "Sec-WebSocket-Version: must be 13"


@pytest.mark.parametrize("request_line", ["HEAD /ws HTTP/1.1", "GET /ws HTTP/1.0"])
def test_handshake_requires_get_with_http_1_1(service, request_line):
    lines = [
        request_line,
        "Host: localhost",
        *(f"{name}: {value}" for name, value in HANDSHAKE_HEADERS.items()),
        "",
        "",
    ]
    with create_connection(("127.0.0.1", service.port), timeout=30) as connection:
        connection.sendall("\r\n".join(lines).encode())
        assert connection.recv(1024).split()[1] == b"400"


def test_simple_websocket_neither_reads_nor_writes_after_handshake():
    """web/socket.py depends on `thread_class`, `connected` and `sock` behaving like this."""
    server_socket, client_socket = socketpair()
    environ = {f"HTTP_{name.upper().replace('-', '_')}": value for name, value in HANDSHAKE_HEADERS.items()}
    with server_socket, client_socket:
        environ |= {"HTTP_HOST": "localhost", "gunicorn.socket": server_socket}
        client_socket.sendall(b"unread")
        server_socket.settimeout(5)

        ws = simple_websocket.Server.accept(environ, thread_class=_DisabledReaderThread)
        ws.connected = False
        with pytest.raises(simple_websocket.ConnectionClosed):
            ws.close()

        assert ws.sock.recv(100) == b"unread"
        assert client_socket.recv(1000).endswith(b"\r\n\r\n")
