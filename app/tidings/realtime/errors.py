"""The reasons for closing a socket, and the classification of errors."""

from collections.abc import Iterator
from contextlib import contextmanager
from enum import StrEnum, auto

import gevent
from wsproto.frame_protocol import CloseReason

from tidings.db.database import RESPONSE_TIMEOUT_SECONDS, Database, is_outage
from tidings.errors import UnavailableError


class DisconnectReason(StrEnum):
    """The `code` header of the ERROR frame, the text of the close frame, and the `reason` in the log."""

    CLIENT_LEFT = auto()
    SHUTTING_DOWN = auto()

    UNAUTHORIZED = auto()
    TOKEN_EXPIRED = auto()
    TOKEN_REVOKED = auto()
    FORBIDDEN = auto()

    BAD_FRAME = auto()
    FRAME_TOO_LARGE = auto()
    NOT_CONNECTED = auto()
    UNSUPPORTED_VERSION = auto()
    UNSUPPORTED_COMMAND = auto()
    UNKNOWN_DESTINATION = auto()
    TOO_MANY_SUBSCRIPTIONS = auto()

    TOO_MANY_SOCKETS = auto()
    TOO_MANY_REQUESTS = auto()
    CONNECT_TIMEOUT = auto()
    SLOW_READER = auto()
    SILENT_PEER = auto()
    UNAVAILABLE = auto()
    INTERNAL_ERROR = auto()

    @property
    def close_code(self) -> CloseReason:
        return _CLOSE_CODES.get(self, CloseReason.POLICY_VIOLATION)


_CLOSE_CODES = {
    DisconnectReason.CLIENT_LEFT: CloseReason.NORMAL_CLOSURE,
    DisconnectReason.SHUTTING_DOWN: CloseReason.GOING_AWAY,
    DisconnectReason.BAD_FRAME: CloseReason.PROTOCOL_ERROR,
    DisconnectReason.FRAME_TOO_LARGE: CloseReason.MESSAGE_TOO_BIG,
    DisconnectReason.TOO_MANY_SOCKETS: CloseReason.TRY_AGAIN_LATER,
    DisconnectReason.TOO_MANY_REQUESTS: CloseReason.TRY_AGAIN_LATER,
    DisconnectReason.UNAVAILABLE: CloseReason.TRY_AGAIN_LATER,
    DisconnectReason.INTERNAL_ERROR: CloseReason.INTERNAL_ERROR,
}


class SessionError(Exception):
    """Closes a socket with an ERROR frame. The message never quotes the client's input."""

    def __init__(self, reason: DisconnectReason, message: str, close_code: CloseReason | None = None) -> None:
        super().__init__(message)
        self.reason = reason
        self.close_code = close_code  # overrides `reason.close_code`


def is_transient_error(error: Exception) -> bool:
    """Whether a dependency is unavailable, as opposed to an error in one row or in the code."""
    return isinstance(error, UnavailableError | TimeoutError) or is_outage(error)


@contextmanager
def database_timeout(db: Database) -> Iterator[None]:
    """Raise TimeoutError after RESPONSE_TIMEOUT_SECONDS, for example if a proxy stops forwarding packets."""
    try:
        with gevent.Timeout(RESPONSE_TIMEOUT_SECONDS, TimeoutError):
            yield
    except TimeoutError:
        db.close()  # the cause has most likely broken the idle connections too
        raise
