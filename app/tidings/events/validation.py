"""Validates events from every source. Each `read_` function returns a value, or appends to `problems`."""

import re
from collections.abc import Callable, Set
from dataclasses import dataclass, replace
from datetime import datetime
from difflib import get_close_matches
from typing import Any, NamedTuple

from tidings.catalog.content_filter import is_blank, redact_name, repair_text
from tidings.catalog.model import Catalog, NotificationType
from tidings.domain import (
    ACCOUNT,
    CUSTOMER,
    EVERYONE,
    KINDS,
    MAX_ID_LENGTH,
    TOPIC,
    USER,
    Actor,
    Recipient,
    Ref,
)
from tidings.errors import InvalidError, Problem
from tidings.events.json_codec import decode_object
from tidings.validation import validate_boolean, validate_id, validate_kind, validate_text, validate_timestamp

MAX_EVENT_BYTES = 64 * 1024
MAX_ADDRESSES = 1000
MAX_EVENTS_PER_REQUEST = 1000
EVENT_TOO_LARGE = Problem("event", "is larger than 64 KiB")
MAX_NAME_LENGTH = 256
MAX_AVATAR_LENGTH = 2048
_MAX_UNKNOWN_FIELDS = 10
_ACTOR_FIELDS = frozenset({"id", "name", "avatar", "kind"})
# Browsers read `//host` and `/\host` as other sites, and skip tabs and line breaks.
_AVATAR = re.compile(r"(?:https?://(?=[^/?#])|/(?!/))[^\s\\\x00-\x1f\x7f\ud800-\udfff]*", re.IGNORECASE)

EVENT_FIELDS = frozenset(
    {
        "event_id",
        "type",
        "to",
        "tenant",
        "exclude",
        "collapse_key",
        "silent",
        "args",
        "ref",
        "actor",
        "expires_at",
        "deliver_at",
        "traceparent",
        "version",
        "event_type",
    }
)
_REQUIRED_FIELDS = ("type", "to")
MAX_PROBLEMS = 20

_DIRECT_EVENT_TYPES = {
    USER: "notification.user.direct.requested",
    CUSTOMER: "notification.personal_customer.direct.requested",
    ACCOUNT: "notification.admin.direct.requested",
}
_DYNAMIC_EVENT_TYPE = "notification.admin.dynamic.requested"
_MIXED_EVENT_TYPE = "notification.mixed.requested"
EVENT_TYPES = (*_DIRECT_EVENT_TYPES.values(), _DYNAMIC_EVENT_TYPE, _MIXED_EVENT_TYPE)

type Problems = list[Problem]


class Address(NamedTuple):
    """One entry of `to`: a recipient, a group, a topic, or all recipients of a kind."""

    kind: str
    id: str


@dataclass(frozen=True, slots=True)
class Event:
    event_id: str | None
    type: NotificationType
    event_type: str
    to: tuple[Address, ...]
    args: dict[str, Any]
    ref: Ref | None
    actor: Actor | None
    expires_at: datetime | None
    deliver_at: datetime | None
    tenant: str | None
    excluded: frozenset[Recipient]
    collapse_key: str | None
    is_silent: bool


def validate_event(value: object, catalog: Catalog) -> Event:
    """Raise InvalidError, with a problem for each invalid field, unless `value` is an event of `catalog`."""
    problems: Problems = []
    if (fields := read_object(value, "", EVENT_FIELDS, problems)) is None:
        raise InvalidError(problems)
    fields = {
        name: item for name, item in fields.items() if name in _REQUIRED_FIELDS or not is_absent(name, item)
    }

    event_id = _read_optional(fields, "event_id", validate_id, problems)
    tenant = _read_optional(fields, "tenant", validate_id, problems)
    excluded = _read_exclusions(fields["exclude"], catalog, problems) if "exclude" in fields else frozenset()
    collapse_key = _read_optional(fields, "collapse_key", validate_id, problems)
    is_silent = bool(_read_optional(fields, "silent", validate_boolean, problems))
    notification_type = _read_type(fields.get("type"), catalog, problems)
    addresses = read_addresses(fields.get("to"), problems)
    ref = read_ref(fields["ref"], problems) if "ref" in fields else None
    actor = read_actor(fields["actor"], problems) if "actor" in fields else None
    expires_at = _read_optional(fields, "expires_at", validate_timestamp, problems)
    deliver_at = _read_optional(fields, "deliver_at", validate_timestamp, problems)

    if is_silent and "collapse_key" not in fields:
        problems.append(Problem("silent", "requires collapse_key"))
    if "version" in fields and (type(fields["version"]) is not int or fields["version"] != 1):
        problems.append(Problem("version", "must be 1"))
    if expires_at and deliver_at and expires_at <= deliver_at:
        problems.append(Problem("expires_at", "must be later than deliver_at"))
    if (args := read_args(fields.get("args"), problems)) is not None and notification_type:
        args, argument_problems = notification_type.validate_args(args)
        problems += argument_problems
    if notification_type:
        if ref or "ref" not in fields:
            problems += notification_type.check_ref(ref)
        if tenant or "tenant" not in fields:
            problems += notification_type.check_links(ref, tenant, args or {})
        if notification_type.requires_actor and "actor" not in fields:
            problems.append(Problem("actor", f"is required for {notification_type.name}"))
        if notification_type.requires_expiry and "expires_at" not in fields:
            problems.append(Problem("expires_at", f"is required for {notification_type.name}"))
    for field, address in addresses:
        if problem := _check_address(field, address, notification_type, catalog):
            problems.append(problem)

    if catalog.uuid_kinds:
        addresses = [(field, Address(entry.kind, catalog.normalize_id(*entry))) for field, entry in addresses]
        if actor and notification_type:
            actor = _normalize_actor(actor, notification_type, catalog)
    to = tuple(dict.fromkeys([address for _, address in addresses]))
    event_type = _derive_event_type(to, catalog)
    if to and (provided_event_type := fields.get("event_type", event_type)) != event_type:
        if (provided_event_type, event_type) == (_DYNAMIC_EVENT_TYPE, _DIRECT_EVENT_TYPES[ACCOUNT]):
            event_type = _DYNAMIC_EVENT_TYPE
        else:
            problems.append(Problem("event_type", f"must be {event_type} for this value of `to`"))

    if problems or not notification_type or args is None:
        # Every secret is reported, because redaction removes the arguments that the problems name.
        secret_problems = [problem for problem in problems[MAX_PROBLEMS:] if problem.is_secret]
        raise InvalidError(problems[:MAX_PROBLEMS] + secret_problems)
    return Event(
        event_id,
        notification_type,
        event_type,
        to,
        args,
        ref,
        actor,
        expires_at,
        deliver_at,
        tenant,
        excluded,
        collapse_key,
        is_silent,
    )


def _normalize_actor(actor: Actor, notification_type: NotificationType, catalog: Catalog) -> Actor:
    """An actor without a kind has the recipient's, which is one of the kinds that the type allows."""
    actor_id = actor.id
    for kind in (actor.kind,) if actor.kind else notification_type.kinds:
        actor_id = catalog.normalize_id(kind, actor_id)
    return replace(actor, id=actor_id)


def _read_type(value: object, catalog: Catalog, problems: Problems) -> NotificationType | None:
    if (name := read_field(value, "type", validate_name, problems)) is None:
        return None
    if (notification_type := catalog.types.get(name)) is None:
        type_names = {type_name.casefold(): type_name for type_name in catalog.types}
        matches = get_close_matches(name.casefold(), type_names, n=1, cutoff=0.8)
        hint = f"; did you mean {type_names[matches[0]]}?" if matches else ""
        problems.append(Problem("type", f"{redact_name(name)} is not in the catalog{hint}"))
    elif notification_type.retired:
        problems.append(Problem("type", f"{name} is retired"))
    return notification_type


def _check_address(
    field: str, address: Address, notification_type: NotificationType | None, catalog: Catalog
) -> Problem | None:
    if address.kind in KINDS:
        recipient_kind = address.kind
    elif address.kind in catalog.groups:
        recipient_kind = catalog.groups[address.kind].member_kind
    elif address.kind == TOPIC:
        return None
    elif address.kind != EVERYONE:
        valid_kinds = ", ".join((*KINDS, *catalog.groups, TOPIC, EVERYONE))
        return Problem(f"{field}.kind", f"must be one of {valid_kinds}")
    elif (recipient_kind := address.id) not in KINDS:
        return Problem(f"{field}.id", f"must be one of {', '.join(KINDS)}")
    return notification_type.check_kind(recipient_kind, f"{field}.kind") if notification_type else None


def _derive_event_type(to: tuple[Address, ...], catalog: Catalog) -> str:
    kinds = {address.kind for address in to}
    if len(kinds) == 1 and to[0].kind in _DIRECT_EVENT_TYPES:
        return _DIRECT_EVENT_TYPES[to[0].kind]
    groups = catalog.groups
    if all(kind == ACCOUNT or (kind in groups and groups[kind].member_kind == ACCOUNT) for kind in kinds):
        return _DYNAMIC_EVENT_TYPE
    return _MIXED_EVENT_TYPE


def read_field[T](value: object, field: str, validate: Callable[[object], T], problems: Problems) -> T | None:
    try:
        return validate(value)
    except ValueError as error:
        problems.append(Problem(field, "is required" if value is None else str(error)))
        return None


def read_object(value: object, field: str, known_keys: Set[str], problems: Problems) -> dict[str, Any] | None:
    if not isinstance(value, dict):
        is_double_encoded = isinstance(value, str) and value.lstrip().startswith("{")
        hint = ", not one encoded again as a string" if is_double_encoded else ""
        problems.append(Problem(field or "event", f"must be a JSON object{hint}"))
        return None
    if not value.keys() <= known_keys:
        message = f"is not a known field; expected one of {', '.join(sorted(known_keys))}"
        for name in [name for name in value if name not in known_keys][:_MAX_UNKNOWN_FIELDS]:
            key = redact_name(name)[:64]
            problems.append(Problem(f"{field}.{key}" if field else key, message))
    return value


def validate_name(value: object) -> str:
    if not (name := validate_text(value, MAX_ID_LENGTH)):
        raise ValueError("must not be empty")
    return name


def read_addresses(value: object, problems: Problems) -> list[tuple[str, Address]]:
    """Return each valid address with the name of its field."""
    if value is None:
        problems.append(Problem("to", "is required"))
        return []
    if isinstance(value, list) and not 1 <= len(value) <= MAX_ADDRESSES:
        problems.append(Problem("to", f"must list between 1 and {MAX_ADDRESSES:,} recipients or groups"))
        return []
    return _read_address_entries(value, "to", problems)


def _read_exclusions(value: object, catalog: Catalog, problems: Problems) -> frozenset[Recipient]:
    if isinstance(value, list) and len(value) > MAX_ADDRESSES:
        problems.append(Problem("exclude", f"must list at most {MAX_ADDRESSES:,} recipients"))
        return frozenset()
    return frozenset(
        catalog.normalize_recipient(Recipient(*address))
        for field, address in _read_address_entries(value, "exclude", problems)
        if read_field(address.kind, f"{field}.kind", validate_kind, problems)
    )


def _read_address_entries(value: object, name: str, problems: Problems) -> list[tuple[str, Address]]:
    if isinstance(value, list):
        entries = [(f"{name}[{index}]", entry) for index, entry in enumerate(value)]
    else:
        entries = [(name, value)]
    return [
        (field, Address(*pair))
        for field, entry in entries
        if (pair := _read_pair(entry, field, "kind", problems))
    ]


def read_ref(value: object, problems: Problems) -> Ref | None:
    pair = _read_pair(value, "ref", "type", problems)
    return Ref(*pair) if pair else None


def read_actor(value: object, problems: Problems) -> Actor | None:
    """`id` and `kind` identify the actor and must be valid. `name` and `avatar` are repaired or dropped."""
    if (fields := read_object(value, "actor", _ACTOR_FIELDS, problems)) is None:
        return None
    actor_id = read_field(fields.get("id"), "actor.id", validate_id, problems)
    kind, name, avatar = fields.get("kind"), fields.get("name"), fields.get("avatar")
    kind = None if is_blank(kind) else read_field(kind, "actor.kind", validate_kind, problems)
    if actor_id is None:
        return None
    return Actor(actor_id, _normalize_name(name), avatar if _is_safe_avatar(avatar) else None, kind)


def read_args(value: object, problems: Problems) -> dict[str, Any] | None:
    if isinstance(value, dict):
        return value
    if is_blank(value):  # PHP encodes an empty map as []
        return {}
    problems.append(Problem("args", "must be a JSON object"))
    return None


def is_absent(field: str, value: object) -> bool:
    """Whether the value of a top-level field is one of the ways in which serializers write "none"."""
    if field in ("event_id", "collapse_key"):  # opaque, so whitespace is significant
        return value is None or value == ""
    if field == "tenant":  # an empty variable must not make a tenant's event visible outside it
        return value is None
    if not (isinstance(value, dict) and value):
        return is_blank(value)
    # An outer join yields an object of nulls, in which a constant `kind` or default avatar may remain.
    if field == "actor":
        return is_blank(value.get("id")) and is_blank(value.get("name")) and value.keys() <= _ACTOR_FIELDS
    return field == "ref" and all(map(is_blank, value.values()))


def remove_unsafe_avatar(event: object) -> bool:
    """Edit a decoded event, valid or not, before its JSON is stored. Return whether it changed."""
    actor = event.get("actor") if isinstance(event, dict) else None
    if not isinstance(actor, dict) or actor.get("avatar") is None or _is_safe_avatar(actor["avatar"]):
        return False
    del actor["avatar"]
    return True


def _read_optional[T](
    fields: dict[str, Any], name: str, validate: Callable[[object], T], problems: Problems
) -> T | None:
    return read_field(fields[name], name, validate, problems) if name in fields else None


def _read_pair(value: object, field: str, name_key: str, problems: Problems) -> tuple[str, str] | None:
    if (fields := read_object(value, field, {name_key, "id"}, problems)) is None:
        return None
    name = read_field(fields.get(name_key), f"{field}.{name_key}", validate_name, problems)
    pair_id = read_field(fields.get("id"), f"{field}.id", validate_id, problems)
    return (name, pair_id) if name and pair_id else None


def _normalize_name(value: object) -> str:
    if type(value) is int:  # a numeric user name, as PHP's JSON_NUMERIC_CHECK encodes it
        value = str(value)
    return repair_text(value, MAX_NAME_LENGTH) if isinstance(value, str) and not is_blank(value) else ""


def _is_safe_avatar(value: object) -> bool:
    return isinstance(value, str) and len(value) <= MAX_AVATAR_LENGTH and _AVATAR.fullmatch(value) is not None


def parse_addresses(body: str | None) -> list[Address]:
    """Return the valid entries of `to`. `body` may be any text, since the event may have been rejected."""
    event = decode_object(body or "") or {}
    return [address for _, address in read_addresses(event.get("to"), [])]
