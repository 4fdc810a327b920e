"""Timeouts of a real session on a socket pair, with a simulated clock."""

import gevent
import pytest
from gevent import socket
from websocket import ABNF

from tests.support.sockets import format_frame
from tidings.auth import Identity
from tidings.domain import Recipient
from tidings.realtime.errors import DisconnectReason
from tidings.realtime.messages import DisplaySettings
from tidings.realtime.session import Session
from tidings.realtime.websocket import WebSocketConnection


class SessionHarness:
    def __init__(self, server_socket, client_socket):
        self.client = client_socket
        self.now = 0
        self.connection = WebSocketConnection(server_socket, self.now)
        self.session = Session(self, self.connection, DisplaySettings(""), self.now)
        self.reader = gevent.spawn(self.session.handle_frames)

    def authenticate_session(self, session, headers):
        return Identity(Recipient("user", "7"), None, float("inf"))

    def send_text(self, text):
        self.client.sendall(ABNF.create_frame(text, ABNF.OPCODE_TEXT).format())
        gevent.idle()

    def send_connect(self):
        self.send_text(format_frame("CONNECT", {"heart-beat": "10000,0"}))
        assert b"CONNECTED" in self.client.recv(1000)

    def move_clock(self, seconds):
        for _ in range(seconds):
            self.now += 1
            self.session.run_timers(self.now)


@pytest.fixture
def harness():
    server_socket, client_socket = socket.socketpair()
    with server_socket, client_socket:
        harness = SessionHarness(server_socket, client_socket)
        yield harness
        harness.connection.abort_socket()
        harness.reader.get(timeout=30)


def test_heartbeats_do_not_extend_connect_timeout(harness):
    for _ in range(9):
        harness.send_text("\n")
        harness.move_clock(1)
    assert harness.connection.close_reason is None

    harness.move_clock(1)

    assert b"code:connect_timeout" in harness.client.recv(1000)


def test_one_heartbeat_per_minute_keeps_socket_open(harness):
    harness.send_connect()

    for _ in range(10):
        harness.move_clock(60)
        harness.send_text("\n")

    assert harness.connection.close_reason is None


def test_unresponsive_client_is_pinged_and_then_disconnected(harness):
    harness.send_connect()

    harness.move_clock(30)
    assert harness.client.recv(1000) == b"\x89\x00"
    harness.move_clock(125)

    assert harness.connection.close_reason is DisconnectReason.SILENT_PEER


def test_socket_is_aborted_after_close_timeout(harness):
    harness.move_clock(10)
    gevent.idle()
    assert not harness.reader.dead

    harness.move_clock(6)

    harness.reader.join(timeout=30)
    assert harness.reader.dead


def test_write_timeout_is_20_seconds_while_queue_is_not_full(harness):
    harness.send_connect()
    harness.connection.send_messages([b"x" * 400_000])
    assert not harness.connection.is_full

    harness.move_clock(20)
    assert harness.connection.close_reason is None
    harness.move_clock(1)

    assert harness.connection.close_reason is DisconnectReason.SLOW_READER
