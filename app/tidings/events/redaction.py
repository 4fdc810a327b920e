"""Removes secrets from the body of a rejected event, which is stored for replay.

It does not depend on the catalog, because an invalid event may match no type and have any structure.
A failed event is not redacted: it is valid, so its replay must deliver every argument.
"""

import json
import re
from collections.abc import Collection
from typing import Any

from tidings.catalog.content_filter import REDACTED, contains_explicit_secret, contains_secret, is_secret_key
from tidings.errors import InvalidError
from tidings.events.json_codec import decode_object, encode_json, unescape_text

_OBJECT_FIELDS = ("args", "to", "exclude", "actor", "ref")
# Ids and avatar URLs are often random strings or long numbers.
_IDENTIFIER_KEY = re.compile(r"(?:^|_)(?:id|uuid|avatar)$|^(?:tenant|collapse_key)$|[a-z]I[dD]$")
_ENCODED_JSON = re.compile(r'\s*(?:\{|\[\s*["{\[])')
_WORD = re.compile(r"[\w-]+")


def redact_body(body: str, secret_arguments: Collection[str] = ()) -> tuple[str | None, bool]:
    """Return the body to store, and whether a secret was removed from it.

    `secret_arguments` names arguments to remove in any case. A body that is not a JSON object can
    never be delivered, so it becomes None if it may contain a secret.
    """
    if (event := decode_object(body)) is None:
        return (None, True) if _has_possible_secret(body) else (body, False)
    try:
        redacted = redact_fields(event)
        if secret_arguments and isinstance(args := redacted.get("args"), dict):
            redacted["args"] = {name: value for name, value in args.items() if name not in secret_arguments}
        redacted_body = encode_json(redacted, "event")
        is_redacted = redacted_body != encode_json(event, "event")
        # Decoding hides all but the last value of a duplicate key, so the others have not been checked.
        has_duplicate_key = body.count(":") != redacted_body.count(":")
        return redacted_body if is_redacted or has_duplicate_key else body, is_redacted
    except RecursionError, InvalidError:  # nested too deeply
        return None, True


def redact_fields(event: dict[str, Any]) -> dict[str, Any]:
    """Remove the secret members of _OBJECT_FIELDS. Any other field with a secret gets the value REDACTED."""
    redacted: dict[str, Any] = {}
    for key, value in event.items():
        if key in _OBJECT_FIELDS and isinstance(value, dict):
            redacted[key] = _remove_secret_members(value)
        elif key in ("to", "exclude") and isinstance(value, list):
            redacted[key] = [
                _remove_secret_members(address) if isinstance(address, dict) else address
                for address in value
                if isinstance(address, dict) or not _is_secret_value("id", address)
            ]
        elif key == "args" and isinstance(value, str):
            redacted[key] = REDACTED if _has_possible_secret(value) else value
        elif not contains_secret(key):
            redacted[key] = REDACTED if _is_secret_value(key, value) else value
    return redacted


def _remove_secret_members(members: dict[str, Any]) -> dict[str, Any]:
    return {
        key: value
        for key, value in members.items()
        if not (contains_secret(key) or _is_secret_value(key, value))
    }


def _is_secret_value(key: str, value: object) -> bool:
    if value is None or value == "" or isinstance(value, bool):
        return False
    if is_secret_key(key):
        return True
    if isinstance(value, dict | list):
        return _has_possible_secret(json.dumps(value))
    text = str(value)
    if _ENCODED_JSON.match(text):
        return _has_possible_secret(text)
    detect_secret = contains_explicit_secret if _IDENTIFIER_KEY.search(key) else contains_secret
    return any(map(detect_secret, {text, unescape_text(text)}))


def _has_possible_secret(text: str) -> bool:
    """For serialized data in any format, where keys cannot be paired with values: a secret's key is enough."""
    return any(
        contains_secret(variant) or any(map(is_secret_key, set(_WORD.findall(variant))))
        for variant in {text, unescape_text(text)}
    )
