"""Conversion between JSON text and values."""

import json
import re
from contextlib import suppress
from typing import Any
from urllib.parse import unquote

from tidings.errors import InvalidError
from tidings.validation import format_syntax_hint

_encode = json.JSONEncoder(ensure_ascii=False, separators=(",", ":"), check_circular=False).encode
# Each further level of JSON encoding doubles the backslashes.
_ESCAPE = re.compile(r"\\++(?:u([0-9a-fA-F]{4})|([nrt]))?")


def decode_json(text: str | bytes, field: str) -> object:
    """Accepts NUL, unpaired surrogates and NaN, so that validation can name the field that contains one."""
    try:
        return json.loads(text)
    except json.JSONDecodeError as error:
        reason = f"is not JSON: {error.msg} at line {error.lineno}, column {error.colno}"
        reason += format_syntax_hint(error.doc, error.pos)
    except UnicodeDecodeError:
        reason = "is not UTF-8"
    except RecursionError:
        reason = "is nested too deeply"
    except ValueError:
        reason = "contains a number with too many digits"
    raise InvalidError.from_field(field, reason)


def decode_object(text: str) -> dict[str, Any] | None:
    """Return None unless `text`, such as the body of an invalid event, is a JSON object."""
    with suppress(InvalidError):
        if isinstance(value := decode_json(text, "event"), dict):
            return value
    return None


def encode_json(value: object, field: str) -> str:
    """Return compact JSON that Postgres can store as text: an unpaired surrogate is written as an escape."""
    try:
        text = _encode(value)
    except RecursionError:
        raise InvalidError.from_field(field, "is nested too deeply") from None
    return text if text.isascii() else text.encode(errors="backslashreplace").decode()


def decode_nested_json(text: str) -> object:
    """Decode `text` as many times as it was encoded. Text that is not JSON is returned unchanged."""
    value: object = text
    with suppress(InvalidError):
        while isinstance(value, str):
            value = decode_json(value, "event")
    return value


def unescape_text(text: str) -> str:
    """Undo JSON escapes of any depth and percent-encoding, to search text that cannot be parsed."""
    return unquote(
        _ESCAPE.sub(lambda match: chr(int(match[1], 16)) if match[1] else " " * bool(match[2]), text)
    )
