"""Validation and serialization of arguments. Errors are InvalidError and start with the `field` name."""

import math
import os
import re
from collections.abc import Mapping
from datetime import date, datetime
from decimal import Decimal
from enum import Enum
from uuid import UUID

from tidings_client.errors import InvalidError
from tidings_client.timestamps import parse_timestamp

MAX_ID_LENGTH = 128
RECIPIENT_KINDS = ("user", "account", "personal_customer")

_NUL_OR_SURROGATE = re.compile("[\x00\ud800-\udfff]")

Scalar = str | int | float | bool


def validate_text(value: object, field: str) -> str:
    if isinstance(value, Enum):
        value = value.value
    if not isinstance(value, str):
        raise InvalidError(f"{field}: must be a string, not {type(value).__name__}")
    if _NUL_OR_SURROGATE.search(value):
        raise InvalidError(f"{field}: contains a NUL character or an unpaired surrogate")
    return value


def validate_name(value: object, field: str) -> str:
    if not 0 < len(name := validate_text(value, field)) <= MAX_ID_LENGTH:
        raise InvalidError(f"{field}: must have between 1 and {MAX_ID_LENGTH} characters")
    return name


def is_blank(value: object) -> bool:
    """Return True for None, whitespace, or an empty list, tuple or dict: an absent optional field."""
    if isinstance(value, str):
        return not value.strip()
    return value is None or (isinstance(value, list | tuple | dict) and not value)


def validate_id(value: object, field: str) -> str:
    if isinstance(value, bool) or not isinstance(value, str | int | UUID):
        hint = "; has the row been saved?" if value is None else ""
        raise InvalidError(
            f"{field}: must be a string, an integer or a UUID, not {type(value).__name__}{hint}"
        )
    return validate_name(value if isinstance(value, str) else str(value), field)


def validate_boolean(value: object, field: str) -> bool:
    if not isinstance(value, bool):
        raise InvalidError(f"{field}: must be a boolean, not {type(value).__name__}")
    return value


def validate_recipient_kind(value: object, field: str) -> str:
    if (kind := validate_text(value, field)) not in RECIPIENT_KINDS:
        raise InvalidError(f"{field}: must be one of {', '.join(RECIPIENT_KINDS)}")
    return kind


def validate_pair(value: object, field: str, first_key: str = "kind") -> tuple[str, str]:
    """Accept a `(first_key, id)` tuple, or a mapping with those two keys."""
    if isinstance(value, Mapping) and value.keys() == {first_key, "id"}:
        value = value[first_key], value["id"]
    if not isinstance(value, tuple) or len(value) != 2:
        raise InvalidError(f"{field}: must be a ({first_key}, id) tuple")
    return validate_name(value[0], f"{field}.{first_key}"), validate_id(value[1], f"{field}.id")


def serialize_pair(value: object, field: str, first_key: str = "kind") -> dict[str, str]:
    return dict(zip((first_key, "id"), validate_pair(value, field, first_key), strict=True))


def validate_timestamp(value: object, field: str) -> datetime:
    if isinstance(value, str):
        try:
            return parse_timestamp(value)
        except ValueError as error:
            raise InvalidError(f"{field}: {error}") from None
    if not isinstance(value, datetime) or value.utcoffset() is None:
        raise InvalidError(f"{field}: must be a datetime with a time zone")
    return value


def serialize_argument(value: object, field: str) -> Scalar:
    if isinstance(value, Enum):
        value = value.value
    if isinstance(value, float | Decimal) and not _is_finite(value):
        raise InvalidError(f"{field}: must be a finite number")
    if isinstance(value, int | float):
        return value
    if isinstance(value, Decimal):
        return format(value, "f")  # a string preserves every digit
    if isinstance(value, date):
        return (validate_timestamp(value, field) if isinstance(value, datetime) else value).isoformat()
    if isinstance(value, str | UUID):
        return str(value)  # the server repairs or rejects text, as the catalog declares
    raise InvalidError(f"{field}: must be a string, number, boolean or date, not {type(value).__name__}")


def resolve_setting(argument: str | None, parameter: str, variable: str) -> str:
    if not (value := os.environ.get(variable) if argument is None else argument):
        raise InvalidError(f"{parameter}: is required; pass it or set {variable}")
    return value


def _is_finite(number: float | Decimal) -> bool:
    return number.is_finite() if isinstance(number, Decimal) else math.isfinite(number)
