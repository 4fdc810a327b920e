"""A minimal WebSocket client. It stores each message with its arrival time, without parsing it."""

import asyncio
import struct
import time
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

from bench.checks import BenchError
from bench.load.http import build_request

TEXT, CLOSE, PING, PONG = 1, 8, 9, 10
_UPGRADE_HEADERS = {
    "Upgrade": "websocket",
    "Connection": "Upgrade",
    "Sec-WebSocket-Version": "13",
    "Sec-WebSocket-Key": "YmVuY2gtc29ja2V0LWtleQ==",
}


@dataclass(frozen=True, slots=True)
class Subscription:
    """The upgrade request and the handshake that subscribe one user."""

    path: str
    headers: Mapping[str, str]
    # Steps of (messages to send, text to wait for). The subscription is active after the last step.
    handshake: tuple[tuple[tuple[bytes, ...], bytes], ...]
    item_marker: bytes  # occurs only in messages that contain a notification


def _encode_frame(opcode: int, payload: bytes) -> bytes:
    size = len(payload)
    length = bytes([0x80 | size]) if size < 126 else struct.pack("!BH", 0xFE, size)
    mask = bytes(4)  # all zeros, so the payload is unchanged
    return bytes([0x80 | opcode]) + length + mask + payload


class WebSocketClient(asyncio.Protocol):
    def __init__(self, subscription: Subscription, on_item: Callable[[], None]) -> None:
        self.subscription, self.on_item = subscription, on_item
        self.ready: asyncio.Future[None] = asyncio.get_running_loop().create_future()
        self.items: list[tuple[float, bytes]] = []
        self.other_messages: list[bytes] = []
        self.is_closed = False
        self._handshake_steps = iter(subscription.handshake)
        self._expected_text = b""
        self._buffer = b""
        self._is_upgraded = False

    def connection_made(self, transport: Any) -> None:
        self.transport = transport
        headers = {**_UPGRADE_HEADERS, **self.subscription.headers}
        transport.write(build_request("GET", self.subscription.path, headers).encoded)

    def data_received(self, data: bytes) -> None:
        data = self._buffer + data
        if not self._is_upgraded:
            header_block, separator, remainder = data.partition(b"\r\n\r\n")
            if not separator:
                self._buffer = data
                return
            if header_block[9:12] != b"101":
                self.other_messages.append(data)
                self.transport.close()
                return
            self._is_upgraded, data = True, remainder
            self._process_handshake()
        offset = 0
        while len(data) - offset >= 2:
            size, start = data[offset + 1], offset + 2
            if size >= 126:
                start += 2 if size == 126 else 8
                size = int.from_bytes(data[offset + 2 : start])
            if start + size > len(data):
                break
            self._handle_frame(data[offset] & 0x0F, data[start : start + size])
            offset = start + size
        self._buffer = data[offset:]

    def _handle_frame(self, opcode: int, payload: bytes) -> None:
        if opcode == PING:
            self.transport.write(_encode_frame(PONG, payload))
        elif opcode == CLOSE:
            self.transport.close()
        elif self.subscription.item_marker in payload:
            self.items.append((time.perf_counter(), payload))
            self.on_item()
        else:
            self.other_messages.append(payload)
            if not self.ready.done() and self._expected_text in payload:
                self._process_handshake()

    def _process_handshake(self) -> None:
        if step := next(self._handshake_steps, None):
            messages, self._expected_text = step
            self.transport.write(b"".join(_encode_frame(TEXT, message) for message in messages))
        else:
            self.ready.set_result(None)

    def connection_lost(self, exc: Exception | None) -> None:
        self.is_closed = True
        if not self.ready.done():
            self.ready.set_exception(
                BenchError(f"the WebSocket handshake failed: {exc or self.other_messages[-1:]!r:.300}")
            )
