"""The Event class, with the validation that does not need the catalog."""

import json
from collections.abc import Iterable, Mapping
from dataclasses import asdict, dataclass
from datetime import datetime
from enum import Enum
from typing import Any, TypedDict
from uuid import uuid4

from tidings_client import validation
from tidings_client.errors import InvalidError
from tidings_client.models import Actor, Address, Id, Pair, Ref
from tidings_client.validation import Scalar, is_blank, validate_id, validate_name, validate_pair

MAX_EVENT_BYTES = 65_536
MAX_ADDRESSES = 1000
MAX_AVATAR_LENGTH = 2048

Addresses = Pair | Iterable[Pair]


class CommonOptions(TypedDict, total=False):
    """The keyword arguments of Event that are optional for every type in a catalog."""

    event_id: Id | None
    deliver_at: datetime | str | None
    collapse_key: Id | None
    silent: bool
    exclude: Addresses | None
    traceparent: str | None


class EventOptions(CommonOptions, total=False):
    """The optional keyword arguments of Event."""

    args: Mapping[str, object] | None
    ref: Pair | None
    tenant: Id | None
    actor: Actor | None
    expires_at: datetime | str | None


@dataclass(frozen=True, init=False)
class Event:
    """`event_id` is set at construction, so publishing the same Event again is idempotent."""

    event_id: str
    type: str
    to: tuple[Address, ...]
    args: Mapping[str, Scalar]
    ref: Ref | None
    actor: Actor | None
    expires_at: datetime | None
    deliver_at: datetime | None
    tenant: str | None
    collapse_key: str | None
    silent: bool
    exclude: tuple[Address, ...]
    traceparent: str | None

    def __init__(
        self,
        type: str,
        *,
        to: Addresses,
        args: Mapping[str, object] | None = None,
        ref: Pair | None = None,
        actor: Actor | None = None,
        event_id: Id | None = None,
        expires_at: datetime | str | None = None,
        deliver_at: datetime | str | None = None,
        tenant: Id | None = None,
        collapse_key: Id | None = None,
        silent: bool = False,
        exclude: Addresses | None = None,
        traceparent: str | None = None,
    ) -> None:
        vars(self).update(
            event_id=validate_id(uuid4() if event_id in (None, "") else event_id, "event_id"),
            type=validate_name(type, "type"),
            to=_parse_to(to),
            args=_parse_args({} if is_blank(args) else args),
            ref=_parse_ref(ref),
            actor=None if is_blank(actor) else _parse_actor(actor),
            expires_at=_parse_timestamp(expires_at, "expires_at"),
            deliver_at=_parse_timestamp(deliver_at, "deliver_at"),
            tenant=None if tenant is None else validate_id(tenant, "tenant"),
            collapse_key=_parse_optional_id(collapse_key, "collapse_key"),
            silent=validation.validate_boolean(silent, "silent"),
            exclude=() if is_blank(exclude) else _parse_exclude(exclude),
            traceparent=traceparent,
        )
        if self.expires_at and self.deliver_at and self.expires_at.timestamp() <= self.deliver_at.timestamp():
            raise InvalidError("expires_at: must be later than deliver_at")
        if self.silent and self.collapse_key is None:
            raise InvalidError("silent: requires collapse_key")
        if len(self.to_json().encode()) > MAX_EVENT_BYTES:
            raise InvalidError("event: is larger than 64 KiB as JSON")

    def to_json(self) -> str:
        """Return the body for `tidings.publish()` and `POST /api/v1/events`."""
        addresses = [address._asdict() for address in self.to]
        fields = {
            "event_id": self.event_id,
            "type": self.type,
            "to": addresses if len(addresses) > 1 else addresses[0],
            "args": self.args,
            "ref": self.ref and self.ref._asdict(),
            "actor": self.actor and _drop_empty_fields(asdict(self.actor)),
            "expires_at": self.expires_at and self.expires_at.isoformat(),
            "deliver_at": self.deliver_at and self.deliver_at.isoformat(),
            "tenant": self.tenant,
            "collapse_key": self.collapse_key,
            "silent": self.silent,
            "exclude": [address._asdict() for address in self.exclude],
            "traceparent": self.traceparent,
        }
        text = json.dumps(_drop_empty_fields(fields), ensure_ascii=False, separators=(",", ":"))
        return text.encode(errors="backslashreplace").decode()  # UTF-8 cannot encode an unpaired surrogate


def resolve_event(type: str | Event, to: Addresses | None, options: EventOptions) -> Event:
    """Return the Event for the arguments of a `publish` call."""
    if not isinstance(type, Event):
        if to is None:
            raise InvalidError("to: is required")
        return Event(type, to=to, **options)
    if names := [*([] if to is None else ["to"]), *options]:
        raise InvalidError(f"{names[0]}: must not be passed together with an Event")
    return type


def validate_events(events: Iterable[Event]) -> list[Event]:
    events = list(events)
    for index, event in enumerate(events):
        if not isinstance(event, Event):
            raise InvalidError(f"events[{index}]: must be an Event, not {type(event).__name__}")
    return events


def parse_addresses(value: object, field: str) -> tuple[Address, ...]:
    """Accept one `(kind, id)` pair or an iterable of pairs."""
    is_pair = isinstance(value, Mapping) or (isinstance(value, tuple) and value and isinstance(value[0], str))
    if is_pair or isinstance(value, str) or not isinstance(value, Iterable):
        return (Address(*validate_pair(value, field)),)
    return tuple(Address(*validate_pair(pair, f"{field}[{index}]")) for index, pair in enumerate(value))


def _parse_to(to: object) -> tuple[Address, ...]:
    if not 0 < len(addresses := parse_addresses(to, "to")) <= MAX_ADDRESSES:
        raise InvalidError(f"to: must list between 1 and {MAX_ADDRESSES:,} recipients or groups")
    return addresses


def _parse_exclude(exclude: object) -> tuple[Address, ...]:
    if len(addresses := parse_addresses(exclude, "exclude")) > MAX_ADDRESSES:
        raise InvalidError(f"exclude: must list at most {MAX_ADDRESSES:,} recipients")
    for index, address in enumerate(addresses):
        validation.validate_recipient_kind(address.kind, f"exclude[{index}].kind")
    return addresses


def _parse_optional_id(value: object, field: str) -> str | None:
    return None if value in (None, "") else validate_id(value, field)


def _parse_args(args: object) -> dict[str, Scalar]:
    if not isinstance(args, Mapping):
        raise InvalidError(f"args: must be a mapping, not {type(args).__name__}")
    return {
        validate_name(name, "args"): validation.serialize_argument(value, f"args.{name}")
        for name, value in args.items()
        if isinstance(value, str) or not is_blank(value)
    }


def _parse_actor(actor: object) -> Actor | None:
    """The server repairs the name and validates the avatar."""
    if not isinstance(actor, Actor):
        raise InvalidError(f"actor: must be an Actor, not {type(actor).__name__}")
    if is_blank(actor.id) and is_blank(actor.name):
        return None
    avatar = actor.avatar
    return Actor(
        validate_id(actor.id, "actor.id"),
        _parse_actor_name(actor.name),
        avatar if isinstance(avatar, str) and 0 < len(avatar) <= MAX_AVATAR_LENGTH else None,
        None if is_blank(actor.kind) else validation.validate_recipient_kind(actor.kind, "actor.kind"),
    )


def _parse_actor_name(name: object) -> str | None:
    if isinstance(name, Enum):
        name = name.value
    return str(name) if isinstance(name, str) or type(name) is int else None


def _parse_timestamp(value: object, field: str) -> datetime | None:
    return None if is_blank(value) else validation.validate_timestamp(value, field)


def _parse_ref(ref: object) -> Ref | None:
    parts = ref.values() if isinstance(ref, Mapping) else ref if isinstance(ref, tuple) else [ref]
    return None if all(map(is_blank, parts)) else Ref(*validate_pair(ref, "ref", "type"))


def _drop_empty_fields(fields: dict[str, Any]) -> dict[str, Any]:
    return {name: value for name, value in fields.items() if value}
