"""Validators for scalar input. Each returns the normalized value or raises ValueError with the cause."""

import re
from datetime import UTC, datetime, tzinfo
from urllib.parse import quote, unquote
from zoneinfo import ZoneInfo

from tidings.domain import KINDS, MAX_ID_LENGTH, PRIORITIES
from tidings.timestamps import find_iana_zone, parse_timestamp

MAX_LINK_LENGTH = 2000
# Browsers resolve these path segments even when they are percent-encoded.
DOT_SEGMENTS = (".", "..")

_PATH = re.compile(r"/(?!/)[^\\\x00-\x1f\x7f]*")
_ORIGIN = re.compile(r"https?://[\w.:\[\]-]+(?=[/?#]|$)", re.IGNORECASE)
_MIN_TIMESTAMP, _MAX_TIMESTAMP = datetime(2, 1, 1, tzinfo=UTC), datetime(9999, 1, 1, tzinfo=UTC)
# Word processors and web pages substitute these for the ASCII characters that JSON and TOML require.
_SYNTAX_HINTS = dict.fromkeys("“”„‘’", "; replace the curly quote with a straight one") | {
    "\xa0": "; replace the no-break space with an ordinary one"
}
_INVALID_CHARACTER = re.compile("[\x00\ud800-\udfff]")


def validate_text(value: object, max_length: int) -> str:
    """Accept a string of at most `max_length` characters that a Postgres `text` column can store."""
    if not isinstance(value, str):
        raise ValueError("must be a string")
    if len(value) > max_length:
        raise ValueError(f"is longer than {max_length} characters")
    if match := _INVALID_CHARACTER.search(value):
        character = "a NUL character" if match[0] == "\x00" else "an unpaired surrogate"
        raise ValueError(f"contains {character}")
    return value


def validate_id(value: object) -> str:
    """Return the id as a string. An integer is converted to decimal."""
    if type(value) is int:
        value = str(value)
    elif not isinstance(value, str):
        raise ValueError("must be a string or an integer")
    if not value:
        raise ValueError("must not be empty")
    return validate_text(value, MAX_ID_LENGTH)


def validate_boolean(value: object) -> bool:
    if not isinstance(value, bool):
        raise ValueError("must be true or false")
    return value


def validate_kind(value: object) -> str:
    if not isinstance(value, str) or value not in KINDS:
        raise ValueError(f"must be one of {', '.join(KINDS)}")
    return value


def validate_priority(value: object) -> str:
    if (priority := str(value).upper()) not in PRIORITIES:
        raise ValueError(f"must be one of {', '.join(PRIORITIES)}")
    return priority


def validate_timestamp(value: object, default_zone: tzinfo | None = None) -> datetime:
    """Parse an unambiguous timestamp and convert it to UTC."""
    # With a margin of one year, no time zone conversion can overflow.
    return min(max(parse_timestamp(value, default_zone), _MIN_TIMESTAMP), _MAX_TIMESTAMP).astimezone(UTC)


def parse_timezone(value: object) -> ZoneInfo:
    """Accept an IANA name in any letter case."""
    if isinstance(value, str) and (zone := find_iana_zone(value.lower())):
        return zone
    raise ValueError("must name a time zone, such as Asia/Ho_Chi_Minh")


def validate_path(value: object) -> str:
    """Accept a path, with its query and fragment, that cannot leave the origin. Encode what a URL cannot contain."""
    text = validate_text(value, MAX_LINK_LENGTH)
    if not _PATH.fullmatch(text):
        raise ValueError("must be a path that starts with one /, with no backslash or control character")
    if any(unquote(segment) in DOT_SEGMENTS for segment in re.split("[?#]", text)[0].split("/")):
        raise ValueError("must not have . or .. as a segment")
    return quote(text, safe="/?#[]@!$&'()*+,;=:%")


def validate_link(value: object) -> str:
    """Accept a path as `validate_path` does, optionally after an http(s) origin."""
    text = validate_text(value, MAX_LINK_LENGTH)
    if not (origin := _ORIGIN.match(text)):
        if not text.startswith("/"):
            raise ValueError("must be a path from the root, or an http(s) URL with no user name")
        return validate_path(text)
    return origin[0] + validate_path("/" + text[origin.end() :].removeprefix("/"))


def sanitize_text(text: str) -> str:
    """Replace NUL and unpaired surrogates with U+FFFD, so that rejected input can be stored or echoed."""
    return _INVALID_CHARACTER.sub("\ufffd", text)


def remove_invalid_characters(text: str) -> str:
    """Remove NUL and unpaired surrogates, which Postgres cannot store."""
    return _INVALID_CHARACTER.sub("", text)


def format_syntax_hint(text: str, index: int) -> str:
    """Return the suffix of a message about a syntax error at `text[index]`, or "" if its cause is not known."""
    # A string that a curly quote fails to close is reported at the line break after that quote.
    return _SYNTAX_HINTS.get(text[index : index + 1]) or _SYNTAX_HINTS.get(
        text[: index + 1].rstrip("\r\n")[-1:], ""
    )
