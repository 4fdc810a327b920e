"""Value types for the fields of an event and for the producer API's responses."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import NamedTuple
from uuid import UUID

Id = str | int | UUID
Pair = tuple[str, Id] | Mapping[str, object]


class Address(NamedTuple):
    """A recipient or a group. A plain `(kind, id)` tuple is also accepted."""

    kind: str
    id: Id


class Ref(NamedTuple):
    """The resource that a notification is about. A plain `(type, id)` tuple is also accepted."""

    type: str
    id: Id


@dataclass(frozen=True, slots=True)
class Actor:
    """The person who caused an event. `kind` defaults to the recipient's kind."""

    id: Id
    name: str | None = None
    avatar: str | None = None
    kind: str | None = None


def user(id: Id) -> Address:
    return Address("user", id)


def account(id: Id) -> Address:
    return Address("account", id)


def customer(id: Id) -> Address:
    return Address("personal_customer", id)


class ChannelOutcome(NamedTuple):
    channel: str
    state: str
    reason: str | None


class _OutcomeTuple(NamedTuple):
    kind: str
    id: str
    outcome: str


class Outcome(_OutcomeTuple):
    """A `(kind, id, outcome)` tuple. `channels` is an attribute, not an element."""

    channels: tuple[ChannelOutcome, ...] = ()


@dataclass(frozen=True, slots=True)
class Trace:
    """`recipients` covers all events with this `event_id`. The other fields describe the latest."""

    event_id: str
    event_type: str | None
    type: str | None
    state: str
    resolution: str | None
    reason: str | None
    recipients: tuple[Outcome, ...]
    tenant: str | None = None


@dataclass(frozen=True, slots=True)
class Cancellation:
    cancelled: int  # undelivered events that were cancelled
    withdrawn: int  # deliveries that were withdrawn
