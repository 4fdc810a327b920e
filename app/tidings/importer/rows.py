"""Validates a decoded line and converts it to a row for the SQL function tidings.import_rows.

Fields that a line shares with an event are validated by tidings.events.validation.
"""

import json
from collections.abc import Callable, Collection
from contextlib import suppress
from datetime import datetime, timedelta, tzinfo
from functools import partial
from hashlib import sha256
from typing import Any

from tidings.catalog.arguments import Text
from tidings.catalog.content_filter import is_blank
from tidings.catalog.model import DEFAULT_ICON, DEFAULT_PRIORITY, Catalog, NotificationType
from tidings.domain import CUSTOMER, Actor, Recipient, Ref
from tidings.errors import InvalidError, Problem
from tidings.events import validation
from tidings.timestamps import MissingTimeZoneError
from tidings.validation import (
    validate_id,
    validate_kind,
    validate_link,
    validate_priority,
    validate_timestamp,
)

type Row = dict[str, Any]
type Fields = dict[str, Any]

_EVENT_ID_PREFIX = "import:"
_MAX_ACTOR_COUNT = 1_000_000_000
_MAX_EXACT_FLOAT_ID = 10**15
_MAX_CLOCK_SKEW = timedelta(minutes=5)
# Hashed to identify a line without an id. Read state is excluded, since it changes between exports.
_IDENTITY_FIELDS = ("type", "created_at", "ref", "actor", "title", "body", "args")


def _validate_timestamp(default_zone: tzinfo | None, value: object) -> datetime:
    try:
        return validate_timestamp(value, default_zone)
    except MissingTimeZoneError:
        raise ValueError("has no offset or time zone; add one, or pass --timezone") from None


def _validate_boolean(value: object) -> bool:
    if type(value) not in (bool, int) or value not in (0, 1):
        raise ValueError("must be true or false, or 1 or 0")
    return bool(value)


def _validate_actor_count(value: object) -> int:
    if type(value) is not int or not 0 <= value <= _MAX_ACTOR_COUNT:
        raise ValueError(f"must be an integer from 0 to {_MAX_ACTOR_COUNT:,}")
    return value


def _read_args(value: object, problems: list[Problem]) -> dict[str, Any]:
    args = validation.read_args(value, problems) or {}
    return {name: item for name, item in args.items() if item is not None}


def _read_recipient(value: object, problems: list[Problem]) -> Recipient | None:
    if isinstance(value, list):
        problems.append(Problem("to", "must be one recipient; write one line per recipient"))
        return None
    for _, address in validation.read_addresses(value, problems):
        if validation.read_field(address.kind, "to.kind", validate_kind, problems):
            return Recipient(*address)
    return None


def _read_actors(value: object, problems: list[Problem]) -> list[Actor | None]:
    if not isinstance(value, list):
        problems.append(Problem("actors", "must be a list"))
        return []
    return [
        validation.read_actor(actor, problems) for actor in value if not validation.is_absent("actor", actor)
    ]


_VALIDATORS: dict[str, Callable[[object], object]] = {
    **dict.fromkeys(("id", "event_id", "tenant"), validate_id),
    **dict.fromkeys(("type", "category", "icon"), validation.validate_name),
    **dict.fromkeys(("title", "body"), Text(required=False, max_length=65_536).validate_value),
    "priority": validate_priority,
    "link": validate_link,
    "read": _validate_boolean,
    "actor_count": _validate_actor_count,
}
_READERS: dict[str, Callable[[object, list[Problem]], object]] = {
    "to": _read_recipient,
    "args": _read_args,
    "ref": validation.read_ref,
    "actor": validation.read_actor,
    "actors": _read_actors,
}
_TIMESTAMP_FIELDS = ("created_at", "activity_at", "read_at", "seen_at", "archived_at", "expires_at")
FIELDS = frozenset({*_VALIDATORS, *_READERS, *_TIMESTAMP_FIELDS})


def read_fields(value: object, default_zone: tzinfo | None) -> Fields:
    """Return the normalized fields that `value` provides. Raise InvalidError with every invalid field."""
    problems: list[Problem] = []
    if (line := validation.read_object(value, "", FIELDS, problems)) is None:
        raise InvalidError.from_field("", problems[0].message)
    fields = {}
    _convert_float_ids(line)
    for name, item in line.items():
        if name not in FIELDS or _is_omitted(name, item):
            continue
        if name in ("icon", "priority"):
            # Display-only values: an invalid one is replaced by the default instead of rejecting the line.
            with suppress(ValueError):
                fields[name] = _VALIDATORS[name](item)
        elif name in _READERS:
            fields[name] = _READERS[name](item, problems)
        else:
            validator = _VALIDATORS.get(name) or partial(_validate_timestamp, default_zone)
            fields[name] = validation.read_field(item, name, validator, problems)
    problems += [Problem(name, "is required") for name in ("to", "type", "created_at") if name not in fields]
    if problems:
        raise InvalidError(problems)
    return fields


def _is_omitted(name: str, value: object) -> bool:
    # A blank title or body is hashed with _IDENTITY_FIELDS, and empty `args` selects the template.
    if name in ("title", "body"):
        return value is None
    return validation.is_absent(name, value) and not (name == "args" and value in ({}, []))


def _convert_float_ids(line: Fields) -> None:
    """pandas writes 7 as 7.0 in a column that contains nulls. A large float may have lost digits."""
    parents = (line, line.get("to"), line.get("ref"), line.get("actor"))
    for parent, key in (*((parent, "id") for parent in parents), (line, "tenant")):
        value = parent.get(key) if isinstance(parent, dict) else None
        if parent and type(value) is float and value.is_integer() and abs(value) < _MAX_EXACT_FLOAT_ID:
            parent[key] = int(value)


def build_row(fields: Fields, catalog: Catalog, now: datetime) -> Row:
    """Raise InvalidError if `catalog` rejects the line. Null columns are omitted, to keep a batch small."""
    notification_type, to, ref = catalog.types.get(fields["type"]), fields["to"], fields.get("ref")
    row: Row = {
        "event_id": _derive_event_id(fields),
        "recipient_kind": to.kind,
        "recipient_id": catalog.normalize_id(*to),
        "type": fields["type"],
        **_resolve_type_columns(fields, notification_type, catalog),
        **_resolve_timestamps(fields, now),
        **_resolve_actors(fields, catalog),
    }
    row |= _resolve_text(fields, notification_type, catalog.default_locale, row)
    row |= {name: fields[name] for name in ("link", "tenant") if name in fields}
    if ref:
        row["ref_type"], row["ref_id"] = ref.type, ref.id
    if notification_type and notification_type.aggregates and "actors" in row:
        row["aggregation_key"] = notification_type.build_aggregation_key(ref, fields.get("tenant"))
        row["once_per_actor"] = notification_type.once_per_actor
    return row


def _derive_event_id(fields: Fields) -> str:
    if "event_id" in fields:
        return str(fields["event_id"])
    if "id" in fields:
        return _EVENT_ID_PREFIX + str(fields["id"])
    values = [fields.get(name) for name in _IDENTITY_FIELDS]
    if "tenant" in fields:
        values.append(fields["tenant"])
    identity = json.dumps(values, sort_keys=True, default=_encode_value)
    return _EVENT_ID_PREFIX + sha256(identity.encode()).hexdigest()[:32]


def _encode_value(value: datetime | Ref | Actor) -> str:
    return value.isoformat() if isinstance(value, datetime) else value.id


def _resolve_type_columns(fields: Fields, type_: NotificationType | None, catalog: Catalog) -> Row:
    if type_:
        if problem := type_.check_kind(fields["to"].kind, "to.kind"):
            raise InvalidError([problem])
        return {"category": type_.category.name, "priority": type_.priority, "icon": type_.icon}
    undeclared = f"{fields['type']} is not in the catalog"
    if fields["to"].kind == CUSTOMER:
        raise InvalidError.from_field("to.kind", f"{undeclared}, so it is hidden from {CUSTOMER}")
    if is_blank(fields.get("title")) or "category" not in fields:
        declared = _find_ignoring_case(fields["type"], catalog.types)
        hint = f"; did you mean {declared}?" if declared else ", so the line needs a title and a category"
        raise InvalidError.from_field("type", undeclared + hint)
    return {
        "category": _find_ignoring_case(fields["category"], catalog.categories) or fields["category"],
        "priority": fields.get("priority", DEFAULT_PRIORITY),
        "icon": fields.get("icon", DEFAULT_ICON),
    }


def _find_ignoring_case(name: str, declared_names: Collection[str]) -> str | None:
    if name in declared_names:
        return name
    return next((declared for declared in declared_names if declared.casefold() == name.casefold()), None)


def _resolve_timestamps(fields: Fields, now: datetime) -> Row:
    created_at: datetime = fields["created_at"]
    activity_at = max(fields.get("activity_at") or created_at, created_at)
    if activity_at > now + _MAX_CLOCK_SKEW:
        field = "created_at" if activity_at == created_at else "activity_at"
        raise InvalidError.from_field(field, "is in the future; check its offset")
    columns: Row = {name: fields[name] for name in ("seen_at", "archived_at", "expires_at") if name in fields}
    if fields.get("read", "read_at" in fields):
        columns["read_at"] = max(fields.get("read_at") or activity_at, created_at)
    return columns | {"created_at": created_at, "activity_at": activity_at}


def _resolve_actors(fields: Fields, catalog: Catalog) -> Row:
    actors: dict[tuple[str, str], Row] = {}
    for actor in filter(None, [fields.get("actor"), *fields.get("actors", ())]):
        kind = actor.kind or fields["to"].kind
        actor_id = catalog.normalize_id(kind, actor.id)
        actors.setdefault(
            (kind, actor_id), {"kind": kind, "id": actor_id, "name": actor.name, "avatar": actor.avatar}
        )
    count = max(fields.get("actor_count", 0), len(actors))
    return {"actor_count": count, "actors": list(actors.values())} if actors else {"actor_count": count}


def _resolve_text(fields: Fields, type_: NotificationType | None, locale: str, row: Row) -> Row:
    """Prefer the template, which can be localized. Use the line's `title` if `args` is absent or invalid."""
    has_title = not is_blank(fields.get("title"))
    if type_ and ("args" in fields or not has_title):
        try:
            args, problems = type_.validate_args(fields.get("args", {}))
            if problems:
                raise InvalidError(problems)
            actor_name = row["actors"][0]["name"] if "actors" in row else None
            title, body = type_.render_or_reject(locale, args, actor_name, row["actor_count"])
            return {"title": title, "body": body, "args": args}
        except InvalidError:
            if not has_title:
                raise
    return {"title": fields["title"], "body": fields.get("body", "")}
