"""Entries of the built-in directory. Storing one replaces the entry with the same key."""

from collections.abc import Iterable, Mapping
from dataclasses import KW_ONLY, dataclass, field
from typing import Any, NamedTuple

from tidings_client.errors import InvalidError
from tidings_client.models import Id, Pair
from tidings_client.validation import serialize_pair, validate_name


@dataclass(frozen=True, slots=True)
class Recipient:
    kind: str
    id: Id
    _: KW_ONLY
    enabled: bool = True
    deleted: bool = False
    locale: str | None = None
    attributes: Mapping[str, object] = field(default_factory=dict)
    email: str | None = None
    timezone: str | None = None
    chat_url: str | None = field(default=None, repr=False)  # a secret

    def to_dict(self) -> dict[str, Any]:
        return {
            **serialize_pair((self.kind, self.id), "recipient"),
            "enabled": self.enabled,
            "deleted": self.deleted,
            "attributes": dict(self.attributes),
            **{
                name: value
                for name in ("locale", "email", "timezone", "chat_url")
                if (value := getattr(self, name))
            },
        }


class Member(NamedTuple):
    """A plain `(kind, id)` or `(kind, id, role)` tuple is also accepted."""

    kind: str
    id: Id
    role: str | None = None


Members = Iterable[tuple[str, Id] | tuple[str, Id, str | None]]


@dataclass(frozen=True, slots=True)
class Group:
    """If `members` is None, the stored members are kept."""

    kind: str
    id: Id
    _: KW_ONLY
    enabled: bool = True
    members: Members | None = None

    def to_dict(self) -> dict[str, Any]:
        members = {} if self.members is None else {"members": serialize_members(self.members, "members")}
        return {**serialize_pair((self.kind, self.id), "group"), "enabled": self.enabled, **members}


@dataclass(frozen=True, slots=True)
class Resource:
    type: str
    id: Id
    _: KW_ONLY
    group: Pair | None = None

    def to_dict(self) -> dict[str, Any]:
        group = {} if self.group is None else {"group": serialize_pair(self.group, "resource.group")}
        return {**serialize_pair((self.type, self.id), "resource", "type"), **group}


def serialize_members(members: Members, field: str) -> list[dict[str, str]]:
    return [_serialize_member(member, f"{field}[{index}]") for index, member in enumerate(members)]


def _serialize_member(member: object, field: str) -> dict[str, str]:
    if not isinstance(member, tuple) or len(member) not in (2, 3):
        raise InvalidError(f"{field}: must be a (kind, id) or (kind, id, role) tuple")
    role = Member(*member).role
    role_field = {} if role is None else {"role": validate_name(role, f"{field}.role")}
    return serialize_pair(member[:2], field) | role_field
