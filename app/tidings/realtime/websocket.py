"""A WebSocket connection after its handshake: bounded buffers, timeouts and the closing handshake."""

import socket
import struct
from collections import deque
from collections.abc import Iterable, Iterator
from contextlib import suppress

import gevent
from wsproto.frame_protocol import CloseReason, FrameProtocol, Opcode, ParseFailed

from tidings.realtime import limits
from tidings.realtime.errors import DisconnectReason, SessionError

_FINAL_TEXT_FRAME = 0x81


class WebSocketConnection:
    """One greenlet receives, and any may call the other methods. The only clock is the argument `now`."""

    __slots__ = (
        "_closed_at", "_pinged_at", "_protocol", "_received_at", "_received_bytes", "_received_messages",
        "_sock", "_writer", "_wrote_at", "close_reason",
    )  # fmt: skip

    def __init__(self, sock: socket.socket, now: float) -> None:
        self._sock = sock
        self._protocol = FrameProtocol(client=False, extensions=[])
        self._writer = _SocketWriter(sock)
        self._received_bytes = self._received_messages = 0  # since the last call of `run_timers`
        self._received_at = self._pinged_at = self._wrote_at = now
        self._closed_at: float | None = None
        self.close_reason: DisconnectReason | None = None

    @property
    def is_full(self) -> bool:
        return self._writer.queued_bytes >= limits.FULL_QUEUE_BYTES

    def receive_messages(self) -> Iterator[bytes]:
        """Yield payloads until either side closes. The socket is read only when the caller iterates."""
        while (data := self._read_socket()) and not self.close_reason:
            self._received_bytes += len(data)
            self._protocol.receive_bytes(data)
            try:
                for frame in self._protocol.received_frames():
                    self._check_rate_limit()
                    if frame.opcode is Opcode.CLOSE:
                        # RFC 6455, 5.5.1: echo the status code, if there is one.
                        has_code = (code := int(frame.payload[0])) != CloseReason.NO_STATUS_RCVD
                        self.close(DisconnectReason.CLIENT_LEFT, code=code if has_code else None)
                    if self.close_reason:
                        return
                    if frame.opcode is Opcode.PING:
                        self._write_frames(bytes(self._protocol.pong(frame.payload)))  # type: ignore[arg-type]
                    elif frame.opcode is not Opcode.PONG:
                        yield frame.payload.encode() if isinstance(frame.payload, str) else frame.payload  # type: ignore[misc]
            except ParseFailed as error:
                is_encoding_error = error.code is CloseReason.INVALID_FRAME_PAYLOAD_DATA
                message = f"a WebSocket frame is {'not valid UTF-8' if is_encoding_error else 'malformed'}"
                raise SessionError(DisconnectReason.BAD_FRAME, message, error.code) from None

    def send_messages(self, payloads: Iterable[bytes]) -> None:
        """Send text messages in one write. Raise SessionError if the queue would exceed MAX_QUEUE_BYTES."""
        self._write_frames(b"".join(map(_encode_text_frame, payloads)))

    def close(
        self, reason: DisconnectReason, payloads: Iterable[bytes] = (), code: int | None = None
    ) -> None:
        """Send `payloads`, then a close frame with `code`, which defaults to `reason.close_code`."""
        if self.close_reason:
            return
        self.close_reason = reason
        if reason is DisconnectReason.SLOW_READER:
            self._writer.discard_queue()
        frames = b"".join(map(_encode_text_frame, payloads))
        self._writer.write_frames(frames + self._protocol.close(code or reason.close_code, reason.value))
        self._writer.write_eof()

    def drain_input(self) -> None:
        """Read until EOF. Closing a socket with unread input sends RST, which can discard the last frames."""
        while self._read_socket():
            gevent.sleep(0.001)
        self.abort_socket()

    def abort_socket(self) -> None:
        """Shut down both directions, which wakes every greenlet that is blocked on the socket."""
        _shutdown_socket(self._sock, socket.SHUT_RDWR)

    def run_timers(self, now: float) -> None:
        """Call every TIMER_INTERVAL_SECONDS. Raise SessionError if a timeout has expired."""
        writer = self._writer
        if self.close_reason:
            timeout = limits.WRITE_TIMEOUT_SECONDS if writer.queued_bytes else limits.CLOSE_TIMEOUT_SECONDS
            if self._closed_at is None:
                self._closed_at = now
            elif now - self._closed_at >= timeout:
                self.abort_socket()
            return
        timeout = limits.FULL_QUEUE_TIMEOUT_SECONDS if self.is_full else limits.WRITE_TIMEOUT_SECONDS
        if writer.has_progressed:
            writer.has_progressed, self._wrote_at = False, now
        elif writer.queued_bytes and now - self._wrote_at >= timeout:
            raise SessionError(DisconnectReason.SLOW_READER, f"the client read no data for {timeout} seconds")
        if self._received_bytes:
            self._received_bytes = self._received_messages = 0
            self._received_at = self._pinged_at = now
        elif now - self._received_at >= limits.READ_TIMEOUT_SECONDS:
            message = f"the client sent no data for {limits.READ_TIMEOUT_SECONDS} seconds"
            raise SessionError(DisconnectReason.SILENT_PEER, message)
        elif now - self._pinged_at >= limits.PING_INTERVAL_SECONDS:
            self._pinged_at = now
            self._write_frames(bytes(self._protocol.ping()))

    def _read_socket(self) -> bytes:
        try:
            return self._sock.recv(limits.MAX_FRAME_BYTES)
        except OSError:
            return b""

    def _check_rate_limit(self) -> None:
        self._received_messages += 1
        max_messages, max_bytes = limits.MAX_MESSAGES_PER_SECOND, limits.MAX_BYTES_PER_SECOND
        if self._received_messages > max_messages or self._received_bytes > max_bytes:
            message = f"a socket may send at most {max_messages} messages and {max_bytes} bytes per second"
            raise SessionError(DisconnectReason.TOO_MANY_REQUESTS, message)

    def _write_frames(self, data: bytes) -> None:
        if self._writer.queued_bytes + len(data) > limits.MAX_QUEUE_BYTES:
            message = f"the send queue exceeds {limits.MAX_QUEUE_BYTES} bytes"
            raise SessionError(DisconnectReason.SLOW_READER, message)
        if data and not self.close_reason:
            self._writer.write_frames(data)


class _SocketWriter:
    """Never blocks its caller. It has a queue and a greenlet only while the kernel's send buffer is full."""

    __slots__ = ("_is_closing", "_queue", "_sock", "has_progressed", "queued_bytes")

    def __init__(self, sock: socket.socket) -> None:
        sock.setsockopt(socket.SOL_SOCKET, socket.SO_SNDBUF, limits.KERNEL_BUFFER_BYTES)
        self._sock = sock
        self._queue: deque[bytes | memoryview] | None = None
        self._is_closing = self.has_progressed = False
        self.queued_bytes = 0

    def write_frames(self, data: bytes) -> None:
        """`data` must consist of complete WebSocket frames."""
        if self._queue is not None:
            self._queue.append(data)
            self.queued_bytes += len(data)
        elif (sent_bytes := self._send_nonblocking(data)) < len(data):
            self._queue = deque([memoryview(data)[sent_bytes:]])
            self.queued_bytes = len(data) - sent_bytes
            self.has_progressed = True
            gevent.spawn(self._flush_queue, self._queue)

    def discard_queue(self) -> None:
        """Keep only the write in flight, so that no frame is truncated."""
        while self._queue and len(self._queue) > 1:
            self.queued_bytes -= len(self._queue.pop())

    def write_eof(self) -> None:
        """Shut down the sending direction once the queue is flushed."""
        self._is_closing = True
        if self._queue is None:
            _shutdown_socket(self._sock, socket.SHUT_WR)

    def _send_nonblocking(self, data: bytes) -> int:
        self._sock.settimeout(0.0)
        try:
            return self._sock.send(data)
        except OSError:  # a full buffer or a broken connection: `_flush_queue` handles both
            return 0
        finally:
            self._sock.settimeout(None)

    def _flush_queue(self, queue: deque[bytes | memoryview]) -> None:
        try:
            while queue:
                sent_bytes = self._sock.send(queue[0])
                self.queued_bytes -= sent_bytes
                self.has_progressed = True
                if remainder := memoryview(queue.popleft())[sent_bytes:]:
                    queue.appendleft(remainder)
        except OSError:
            _shutdown_socket(self._sock, socket.SHUT_RDWR)
        self._queue, self.queued_bytes = None, 0
        if self._is_closing:
            self.write_eof()


def _encode_text_frame(payload: bytes) -> bytes:
    # wsproto would decode, encode and copy the payload again, for every notification.
    length = len(payload)
    if length < 126:
        return struct.pack("!BB", _FINAL_TEXT_FRAME, length) + payload
    if length < 65_536:
        return struct.pack("!BBH", _FINAL_TEXT_FRAME, 126, length) + payload
    return struct.pack("!BBQ", _FINAL_TEXT_FRAME, 127, length) + payload


def _shutdown_socket(sock: socket.socket, directions: int) -> None:
    with suppress(OSError):
        sock.shutdown(directions)
