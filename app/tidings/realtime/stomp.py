"""The STOMP 1.2 codec."""

import re
from collections.abc import Iterator, Mapping
from typing import NamedTuple

from wsproto.frame_protocol import CloseReason

from tidings.realtime.errors import DisconnectReason, SessionError
from tidings.realtime.limits import MAX_FRAME_BYTES, MAX_HEADERS

HEARTBEAT = b"\n"

# For compatibility with STOMP 1.0, the headers of these frames are not escaped.
_UNESCAPED_COMMANDS = ("CONNECT", "STOMP", "CONNECTED")
_ESCAPES = {"\\": "\\\\", "\r": "\\r", "\n": "\\n", ":": "\\c"}
_ESCAPE_TABLE = str.maketrans(_ESCAPES)
_UNESCAPES = {escaped: character for character, escaped in _ESCAPES.items()}
_ESCAPE_PATTERN = re.compile(r"\\.?")
_END_OF_HEADERS = re.compile(rb"\n\r?\n|\0")


class Frame(NamedTuple):
    """Header names are in lower case. A repeated header has its first value."""

    command: str
    headers: dict[str, str]
    body: bytes = b""


def escape_header(text: str) -> str:
    return text.translate(_ESCAPE_TABLE)


def encode_frame(command: str, headers: Mapping[str, str], body: bytes = b"") -> bytes:
    escape = str if command in _UNESCAPED_COMMANDS else escape_header
    lines = [command, *(f"{escape(name)}:{escape(value)}" for name, value in headers.items())]
    if body:
        lines.append(f"content-length:{len(body)}")
    return "\n".join(lines).encode() + b"\n\n" + body + b"\0"


def encode_receipt(receipt: str | None) -> list[bytes]:
    """Return one RECEIPT frame, or none if `receipt` is None."""
    return [] if receipt is None else [encode_frame("RECEIPT", {"receipt-id": receipt})]


def parse_integer_header(text: str, name: str) -> int:
    """A value of 19 digits or more is clamped to the maximum of a Postgres bigint."""
    if not (text.isascii() and text.isdecimal()):
        raise build_frame_error(f"{name} must be a non-negative integer")
    digits = text.lstrip("0") or "0"
    return int(digits) if len(digits) < 19 else 2**63 - 1


def build_frame_error(message: str) -> SessionError:
    return SessionError(DisconnectReason.BAD_FRAME, message)


class FrameDecoder:
    """An incremental decoder: a WebSocket message may contain part of a frame, or several frames."""

    __slots__ = ("_buffer",)

    def __init__(self) -> None:
        self._buffer = b""

    def decode_frames(self, data: bytes) -> Iterator[Frame]:
        """Yield the frames that `data` completes. Raise SessionError at the first invalid one."""
        self._buffer += data
        while frame := self._pop_frame():
            yield frame

    def _pop_frame(self) -> Frame | None:
        data = self._buffer = self._buffer.lstrip(b"\r\n")
        if not (separator := _END_OF_HEADERS.search(data, 0, MAX_FRAME_BYTES)):
            _check_frame_size(len(data) + 1)
            return None
        if separator[0] == b"\0":
            raise build_frame_error("a blank line must end a frame's headers")
        command, headers = _parse_headers(data[: separator.start()])
        if "content-length" in headers:
            body_end = separator.end() + parse_integer_header(headers["content-length"], "content-length")
        elif (body_end := data.find(b"\0", separator.end())) < 0:
            body_end = len(data)
        _check_frame_size(body_end + 1)
        if body_end >= len(data):
            return None
        if data[body_end]:
            raise build_frame_error("a NUL must follow content-length bytes of body")
        self._buffer = data[body_end + 1 :]
        return Frame(command, headers, data[separator.end() : body_end])


def _parse_headers(data: bytes) -> tuple[str, dict[str, str]]:
    try:
        command, *lines = [line.removesuffix("\r") for line in data.decode().split("\n")]
    except UnicodeDecodeError:
        message, code = "a frame's command and headers must be UTF-8", CloseReason.INVALID_FRAME_PAYLOAD_DATA
        raise SessionError(DisconnectReason.BAD_FRAME, message, code) from None
    if len(lines) > MAX_HEADERS:
        raise SessionError(DisconnectReason.FRAME_TOO_LARGE, f"a frame exceeds {MAX_HEADERS} headers")
    headers: dict[str, str] = {}
    for line in lines:
        name, colon, value = line.partition(":")
        if not (name and colon):
            raise build_frame_error("a header must be a name, a colon and a value")
        if "\\" in line and command not in _UNESCAPED_COMMANDS:
            name, value = _unescape_header(name), _unescape_header(value)
        headers.setdefault(name.lower(), value)
    return command, headers


def _unescape_header(text: str) -> str:
    try:
        return _ESCAPE_PATTERN.sub(lambda match: _UNESCAPES[match[0]], text)
    except KeyError:
        raise build_frame_error("a header contains an undefined escape sequence") from None


def _check_frame_size(byte_count: int) -> None:
    if byte_count > MAX_FRAME_BYTES:
        raise SessionError(DisconnectReason.FRAME_TOO_LARGE, f"a frame exceeds {MAX_FRAME_BYTES} bytes")
