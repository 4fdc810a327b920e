"""The STOMP session of one socket."""

import logging
import math
import time
from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Protocol
from zoneinfo import ZoneInfo

from tidings.auth import Identity
from tidings.realtime import limits, stomp
from tidings.realtime.errors import DisconnectReason, SessionError
from tidings.realtime.messages import DisplaySettings, MessageBatch
from tidings.realtime.subscriptions import Subscriptions
from tidings.realtime.websocket import WebSocketConnection
from tidings.validation import parse_timezone

STOMP_VERSION = "1.2"
_HEARTBEAT_MS = f"{limits.MIN_HEARTBEAT_MS},{limits.REQUESTED_HEARTBEAT_MS}"
_CONNECTED_FRAME = stomp.encode_frame("CONNECTED", {"version": STOMP_VERSION, "heart-beat": _HEARTBEAT_MS})

log = logging.getLogger(__name__)


class SessionServer(Protocol):
    def authenticate_session(self, session: Session, headers: dict[str, str]) -> Identity:
        """Check the headers of a CONNECT frame and register the session, or raise SessionError."""

    def schedule_push(self, session: Session) -> None:
        """Mark the session's inbox dirty, which leads to a call of `push_messages`."""


@dataclass(slots=True, eq=False, repr=False)
class Session:
    """`handle_frames` runs in the socket's own greenlet. The other public methods never block."""

    _server: SessionServer
    connection: WebSocketConnection
    _display: DisplaySettings
    _awaits_connect_since: float  # by time.monotonic(); infinite once the CONNECT frame is received
    _heartbeat_at: float = math.inf
    _heartbeat_seconds: float = math.inf
    identity: Identity | None = None
    subscriptions: Subscriptions = field(default_factory=Subscriptions)

    def handle_frames(self) -> None:
        """Handle the client's frames until either side closes the connection."""
        decoder = stomp.FrameDecoder()
        receipt = None
        try:
            for data in self.connection.receive_messages():
                for frame in decoder.decode_frames(data):
                    receipt = _get_identifier(frame, "receipt") if "receipt" in frame.headers else None
                    self._handle_frame(frame, receipt)
                    receipt = None
                    if self.connection.close_reason:
                        return
        except Exception as error:
            self.close_with_error(error, receipt, self.subscriptions.pop_pending_receipts())
        self.connection.close(DisconnectReason.CLIENT_LEFT)

    def begin_read(self) -> list[int]:
        """Call immediately before the change log is read. Return the cursors that need changes."""
        return self.subscriptions.begin_read(not (self.connection.close_reason or self.connection.is_full))

    def push_messages(self, batch: MessageBatch) -> None:
        try:
            if self.identity and batch.change_batch.is_token_revoked(self.identity.issued_at):
                raise SessionError(DisconnectReason.TOKEN_REVOKED, "token has been revoked")
            self._check_token_expiry()
            self.connection.send_messages(self.subscriptions.advance_cursors(batch, self._display))
        except Exception as error:
            self.close_with_error(error)

    def run_timers(self, now: float) -> None:
        """Call every TIMER_INTERVAL_SECONDS, with the monotonic time."""
        try:
            self.connection.run_timers(now)
            self._check_token_expiry()
            if now >= self._awaits_connect_since + limits.CONNECT_TIMEOUT_SECONDS:
                message = f"no CONNECT frame within {limits.CONNECT_TIMEOUT_SECONDS} seconds"
                raise SessionError(DisconnectReason.CONNECT_TIMEOUT, message)
            if now >= self._heartbeat_at:
                self._schedule_heartbeat(now)
                self.connection.send_messages([stomp.HEARTBEAT])
        except Exception as error:
            self.close_with_error(error)

    def close_with_error(
        self, error: Exception, receipt: str | None = None, earlier_receipts: Iterable[bytes] = ()
    ) -> None:
        """Send `earlier_receipts` and an ERROR frame, then close, unless the socket is already closing."""
        if self.connection.close_reason:
            return
        if not isinstance(error, SessionError):
            log.error("unexpected error in a socket", exc_info=error)
            error = SessionError(DisconnectReason.INTERNAL_ERROR, "internal server error; reconnect")
        recipient = self.identity.recipient._asdict() if self.identity else None
        log.info("closing a socket", extra={"reason": error.reason.value, "recipient": recipient})
        # Clients unescape headers only after CONNECTED, so they would display a colon as \c.
        message = str(error).replace(": ", " ")
        headers = {"message": message, "code": error.reason.value, "content-type": "text/plain"}
        if receipt is not None:
            headers["receipt-id"] = receipt
        if error.reason is DisconnectReason.UNSUPPORTED_VERSION:
            headers["version"] = STOMP_VERSION
        frames = [*earlier_receipts, stomp.encode_frame("ERROR", headers, message.encode())]
        self.connection.close(error.reason, frames, error.close_code)

    def _handle_frame(self, frame: stomp.Frame, receipt: str | None) -> None:
        if frame.command in ("CONNECT", "STOMP"):
            self._handle_connect(frame.headers)
        elif not self.identity:
            raise SessionError(DisconnectReason.NOT_CONNECTED, "the first frame must be CONNECT or STOMP")
        elif frame.command == "SUBSCRIBE":
            self._handle_subscribe(frame, receipt)
        elif frame.command == "UNSUBSCRIBE":
            receipts = self.subscriptions.remove_subscription(_get_identifier(frame, "id"))
            self.connection.send_messages(receipts + stomp.encode_receipt(receipt))
        elif frame.command == "DISCONNECT":
            receipts = self.subscriptions.pop_pending_receipts() + stomp.encode_receipt(receipt)
            self.connection.close(DisconnectReason.CLIENT_LEFT, receipts)
        else:
            message = "the command must be SUBSCRIBE, UNSUBSCRIBE or DISCONNECT"
            raise SessionError(DisconnectReason.UNSUPPORTED_COMMAND, message)

    def _handle_connect(self, headers: dict[str, str]) -> None:
        if self.identity:
            raise stomp.build_frame_error("this socket is already connected")
        self._awaits_connect_since = math.inf
        if STOMP_VERSION not in map(str.strip, headers.get("accept-version", STOMP_VERSION).split(",")):
            message = f"accept-version must include {STOMP_VERSION}"
            raise SessionError(DisconnectReason.UNSUPPORTED_VERSION, message)
        intervals = map(str.strip, headers.get("heart-beat", "0,0").partition(",")[::2])
        _, requested_ms = [stomp.parse_integer_header(text, "each heart-beat value") for text in intervals]
        accept_language = headers.get("accept-language") or self._display.accept_language
        self._display = DisplaySettings(accept_language, _read_timezone(headers))
        self.identity = self._server.authenticate_session(self, headers)
        self.connection.send_messages([_CONNECTED_FRAME])
        if requested_ms:
            self._heartbeat_seconds = max(requested_ms, limits.MIN_HEARTBEAT_MS) / 1000
            self._schedule_heartbeat(time.monotonic())

    def _handle_subscribe(self, frame: stomp.Frame, receipt: str | None) -> None:
        headers = frame.headers
        if headers.get("ack", "auto") != "auto":
            raise stomp.build_frame_error("ack must be auto; use the since header to replay missed changes")
        since = stomp.parse_integer_header(headers["since"].strip(), "since") if "since" in headers else None
        destination = headers.get("destination", "")
        self.subscriptions.add_subscription(_get_identifier(frame, "id"), destination, since, receipt)
        self._server.schedule_push(self)

    def _schedule_heartbeat(self, now: float) -> None:
        self._heartbeat_at = now + self._heartbeat_seconds - limits.TIMER_INTERVAL_SECONDS

    def _check_token_expiry(self) -> None:
        if self.identity and self.identity.expires_at <= time.time():
            raise SessionError(DisconnectReason.TOKEN_EXPIRED, "token has expired")


def _read_timezone(headers: dict[str, str]) -> ZoneInfo | None:
    try:
        return parse_timezone(name) if (name := headers.get("timezone", "").strip()) else None
    except ValueError as error:
        raise stomp.build_frame_error(f"timezone {error}") from None


def _get_identifier(frame: stomp.Frame, header: str) -> str:
    if not 0 < len(value := frame.headers.get(header, "")) <= limits.MAX_IDENTIFIER_LENGTH:
        raise stomp.build_frame_error(f"{header} must have 1 to {limits.MAX_IDENTIFIER_LENGTH} characters")
    return value
