"""A small STOMP client that stores the frames it receives. It shares no code with the server."""

import json
import socket
import threading
from contextlib import suppress
from typing import NamedTuple

import websocket

from tests.support.client_state import ClientState
from tests.support.waiting import wait_until

ITEMS = "/user/queue/notifications"
COUNT = "/user/queue/notifications.unread-count"
CHANGES = "/user/queue/notifications.changes"
QUEUES = (CHANGES, ITEMS, COUNT)


class Frame(NamedTuple):
    command: str
    headers: dict
    body: bytes

    @classmethod
    def from_bytes(cls, data):
        head, _, rest = data.partition(b"\n\n")
        command, *lines = head.decode().split("\n")
        headers = dict(line.split(":", 1) for line in lines)
        size = int(headers.get("content-length", 0))
        assert rest[size:] == b"\0", "content-length must count the bytes of the body"
        return cls(command, headers, rest[:size])


def format_frame(command, headers=None, body=""):
    lines = [f"{name}:{value}" for name, value in (headers or {}).items() if value is not None]
    return "\n".join([command, *lines, "", body + "\0"])


class RawSocket:
    """An open WebSocket that has sent nothing yet. Takes the options of `websocket.create_connection`."""

    def __init__(self, url, **options):
        self.ws = websocket.create_connection(url, timeout=30, skip_utf8_validation=True, **options)
        self.ws.settimeout(None)
        self.frames = []
        self.beats = 0
        self.close_code = None
        self._reader = threading.Thread(target=self._read, daemon=True)
        self._reader.start()

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.close()

    def send(self, command, headers=None, body=""):
        self.ws.send(format_frame(command, headers, body))

    def connect(self, token, headers=None):
        """Returns the response: CONNECTED or ERROR."""
        self.send("CONNECT", {"accept-version": "1.2", "Authorization": f"Bearer {token}", **(headers or {})})
        return wait_until(lambda: self.frames, message="a response to CONNECT")[0]

    def subscribe(self, destinations=QUEUES, since=None):
        """Each destination is also its subscription's id. Returns after the receipts."""
        for each in destinations:
            self.send("SUBSCRIBE", {"id": each, "destination": each, "since": since, "receipt": each})
        self.wait_until(
            lambda: {each.headers["receipt-id"] for each in self.list_frames("RECEIPT")} >= set(destinations)
        )

    def list_frames(self, command):
        return [frame for frame in list(self.frames) if frame.command == command]

    def list_messages(self, destination):
        return [frame for frame in self.list_frames("MESSAGE") if frame.headers["destination"] == destination]

    @property
    def items(self):
        return [json.loads(frame.body) for frame in self.list_messages(ITEMS)]

    @property
    def counts(self):
        return [json.loads(frame.body) for frame in self.list_messages(COUNT)]

    @property
    def changes(self):
        return [json.loads(frame.body) for frame in self.list_messages(CHANGES)]

    @property
    def version(self):
        """The version of the last count frame, which ends each burst."""
        return self.counts[-1]["version"]

    @property
    def is_open(self):
        return self._reader.is_alive()

    def wait_until(self, condition, timeout=30):
        """Like `wait_until`, but it fails at once if the socket closes."""
        wait_until(lambda: condition() or not self.is_open, timeout, message="a frame")
        value = condition()
        assert value, f"the socket closed after {self.frames[-1:]}"
        return value

    def wait_for_count(self, count, timeout=30):
        self.wait_until(lambda: (counts := self.counts) and counts[-1]["count"] == count, timeout)

    def wait_for_items(self, item_count, timeout=30):
        self.wait_until(lambda: len(self.list_messages(ITEMS)) >= item_count, timeout)
        return self.items

    def wait_for_change(self, change, timeout=30):
        """Returns the latest frame with that `change`."""
        return self.wait_until(lambda: [each for each in self.changes if each["change"] == change], timeout)[
            -1
        ]

    def wait_closed(self, timeout=30):
        """Returns the `code` of the ERROR frame, or None if there was none."""
        wait_until(lambda: not self.is_open, timeout, message="the socket to close")
        return errors[0].headers["code"] if (errors := self.list_frames("ERROR")) else None

    def close(self):
        with suppress(OSError):
            if self.ws.sock:
                self.ws.sock.shutdown(socket.SHUT_RDWR)
        self._reader.join()
        self.ws.shutdown()

    def _read(self):
        with suppress(OSError, websocket.WebSocketException):
            while (message := self.ws.recv_frame()).opcode != websocket.ABNF.OPCODE_CLOSE:
                if message.opcode == websocket.ABNF.OPCODE_PING:
                    self.ws.pong(message.data)
                elif message.data == b"\n":
                    self.beats += 1
                elif message.opcode == websocket.ABNF.OPCODE_TEXT:
                    self.frames.append(Frame.from_bytes(message.data))
            self.close_code = int.from_bytes(message.data[:2])
            self.ws.sock.shutdown(socket.SHUT_WR)


class Socket(RawSocket):
    """A tab of one inbox: connected and subscribed on return, with its first count.

    `client_state` continues an earlier socket's state; pass that socket's `version` as `since` with it.
    """

    def __init__(
        self, inbox, since=None, url=None, headers=None, queues=QUEUES, client_state=None, **options
    ):
        super().__init__(url or inbox.service.ws_url, **options)
        self.inbox = inbox
        self._applied = 0
        try:
            response = self.connect(inbox.token, {"tenant": inbox.tenant, **(headers or {})})
            assert response.command == "CONNECTED", response
            self.subscribe(queues, since)
            self.wait_until(lambda: COUNT not in queues or self.counts)
            self.client_state = client_state or ClientState(inbox)
        except BaseException:
            self.close()
            raise

    def apply_frames(self):
        messages = self.list_frames("MESSAGE")
        for frame in messages[self._applied :]:
            version, body = int(frame.headers["inbox-version"]), json.loads(frame.body)
            if frame.headers["destination"] == ITEMS:
                self.client_state.apply_item(version, body)
            elif frame.headers["destination"] == CHANGES:
                self.client_state.apply_change(version, body)
        self._applied = len(messages)

    def assert_mirrors_rest(self):
        """Wait for the inbox's current version, then compare the state built from frames with REST."""

        def get_stable_state():
            state = ClientState(self.inbox)
            count = self.inbox.get("/unread-count")
            return self.version == state.loaded_at == count["version"] and (state, count)

        state, count = self.wait_until(get_stable_state)
        self.apply_frames()
        assert self.client_state.list_items() == state.list_items()
        assert self.counts[-1] == count
