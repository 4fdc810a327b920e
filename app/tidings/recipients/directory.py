"""The built-in directory of recipients, groups and resources. Every call is idempotent."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from typing import Any

from psycopg.types.json import Jsonb
from sqlalchemy import ColumnElement, Delete, bindparam, func, select, tuple_
from sqlalchemy.dialects.postgresql import JSONB, insert

from tidings.db.database import Connection
from tidings.db.tables import group_members, groups, recipients, resources
from tidings.domain import Recipient


@dataclass(frozen=True, slots=True)
class RecipientEntry:
    kind: str
    id: str
    enabled: bool = True
    deleted: bool = False
    locale: str | None = None
    attributes: dict[str, Any] = field(default_factory=dict)
    email: str | None = None
    timezone: str | None = None
    chat_url: str | None = field(default=None, repr=False)


@dataclass(frozen=True, slots=True)
class Member:
    kind: str
    id: str
    role: str | None = None


@dataclass(frozen=True, slots=True)
class GroupEntry:
    kind: str
    id: str
    enabled: bool = True
    members: Sequence[Member] | None = None  # None leaves the members unchanged


@dataclass(frozen=True, slots=True)
class ResourceEntry:
    type: str
    id: str
    group_kind: str | None = None
    group_id: str | None = None


# A bulk statement takes its rows as one JSON array. A key is an array of two strings.
_KEY = func.jsonb_array_elements(bindparam("rows"), type_=JSONB).column_valued("key")
_KEYS = select(_KEY[0].astext, _KEY[1].astext)

_UPSERT_RECIPIENTS = """
    WITH saved AS (
        INSERT INTO tidings.recipients SELECT * FROM jsonb_populate_recordset(NULL::tidings.recipients, %s)
        ON CONFLICT (id, kind) DO UPDATE
        SET (enabled, deleted, locale, attributes, email, timezone, chat_url) = (
            excluded.enabled, excluded.deleted, excluded.locale, excluded.attributes, excluded.email, excluded.timezone,
            excluded.chat_url)
        RETURNING kind, id, deleted OR NOT enabled AS is_disabled)
    -- The NOTIFY closes the open sockets of disabled recipients.
    SELECT tidings.notify_inboxes(array_agg(i.id))
    FROM saved JOIN tidings.inboxes i ON (i.recipient_id, i.recipient_kind) = (saved.id, saved.kind) WHERE is_disabled
"""
_UPSERT_GROUPS = """
    INSERT INTO tidings.groups SELECT key ->> 0, key ->> 1, (key -> 2)::boolean FROM jsonb_array_elements(%s) key
    ON CONFLICT (kind, id) DO UPDATE SET enabled = excluded.enabled
"""
# The update changes nothing, but locks the group.
_ENSURE_GROUP = (
    insert(groups)
    .values(kind=bindparam("kind"), id=bindparam("id"))
    .on_conflict_do_update(index_elements=["kind", "id"], set_={"enabled": groups.c.enabled})
)
_ADD_MEMBERS = """
    INSERT INTO tidings.group_members
    SELECT m ->> 0, m ->> 1, m ->> 2, m ->> 3, m ->> 4 FROM jsonb_array_elements(%s) m
    ON CONFLICT (group_kind, group_id, member_kind, member_id) DO UPDATE SET role = excluded.role
"""
_DELETE_MEMBERSHIPS = group_members.delete().where(
    tuple_(*group_members.c["member_kind", "member_id"]).in_(_KEYS)
)
_REMOVE_MEMBERS = _DELETE_MEMBERSHIPS.where(
    group_members.c.group_kind == bindparam("kind"), group_members.c.group_id == bindparam("id")
)
_CLEAR_GROUPS = group_members.delete().where(tuple_(*group_members.c["group_kind", "group_id"]).in_(_KEYS))
_DELETE_GROUPS = groups.delete().where(tuple_(*groups.c["kind", "id"]).in_(_KEYS))
_DELETE_RESOURCES = resources.delete().where(tuple_(*resources.c["type", "id"]).in_(_KEYS))
_UPSERT_RESOURCES = """
    INSERT INTO tidings.resources SELECT * FROM jsonb_populate_recordset(NULL::tidings.resources, %s)
    ON CONFLICT (type, id) DO UPDATE SET group_kind = excluded.group_kind, group_id = excluded.group_id
"""

type Key = tuple[str, str]


def find_recipient(conn: Connection, recipient: Recipient) -> dict[str, Any] | None:
    """Return the entry's columns, with `has_chat_url` in place of the secret `chat_url`."""
    columns = recipients.c["kind", "id", "enabled", "deleted", "locale", "email", "timezone", "attributes"]
    query = select(*columns, recipients.c.chat_url.is_not(None).label("has_chat_url"))
    row = conn.execute_core(
        query.where(recipients.c.kind == recipient.kind, recipients.c.id == recipient.id)
    ).fetchone()
    return row._asdict() if row else None


def list_groups(conn: Connection, recipient: Recipient, after: Key | None, row_limit: int) -> list[Member]:
    """Return the kind and id of each group, with the role of `recipient` in it."""
    table = group_members.c
    condition = (table.member_kind == recipient.kind) & (table.member_id == recipient.id)
    return _list_memberships(conn, condition, table.group_kind, table.group_id, after, row_limit)


def list_members(conn: Connection, group: Key, after: Key | None, row_limit: int) -> list[Member]:
    table = group_members.c
    condition = (table.group_kind == group[0]) & (table.group_id == group[1])
    return _list_memberships(conn, condition, table.member_kind, table.member_id, after, row_limit)


def _list_memberships(
    conn: Connection,
    condition: ColumnElement[bool],
    kind_column: ColumnElement[str],
    id_column: ColumnElement[str],
    after: Key | None,
    row_limit: int,
) -> list[Member]:
    query = select(kind_column.label("kind"), id_column.label("id"), group_members.c.role).where(condition)
    if after:
        query = query.where(tuple_(kind_column, id_column) > after)
    return conn.execute_core(query.order_by(kind_column, id_column).limit(row_limit), Member).fetchall()


def upsert_recipients(conn: Connection, entries: Iterable[RecipientEntry]) -> None:
    latest = {(entry.kind, entry.id): entry for entry in entries}
    _upsert_rows(conn, _UPSERT_RECIPIENTS, [latest[key] for key in sorted(latest)])


def delete_recipients(conn: Connection, keys: Sequence[Key]) -> None:
    """Each keeps a row with `deleted` set, because a user without a row is available."""
    upsert_recipients(conn, (RecipientEntry(*key, deleted=True) for key in keys))
    _delete_by_keys(conn, _DELETE_MEMBERSHIPS, keys)


def erase_directory_entry(conn: Connection, recipient: Recipient) -> None:
    """A disabled or deleted recipient keeps a row with only that flag, because a user without a row is available."""
    has_key = (recipients.c.kind == recipient.kind) & (recipients.c.id == recipient.id)
    cleared = dict.fromkeys(("locale", "email", "timezone", "chat_url"))
    conn.execute_core(recipients.update().where(has_key).values(**cleared, attributes={}))
    conn.execute_core(recipients.delete().where(has_key, recipients.c.enabled, ~recipients.c.deleted))
    _delete_by_keys(conn, _DELETE_MEMBERSHIPS, [(recipient.kind, recipient.id)])


def upsert_groups(conn: Connection, entries: Iterable[GroupEntry]) -> None:
    latest = {(entry.kind, entry.id): entry for entry in entries}
    _upsert_rows(conn, _UPSERT_GROUPS, [(*key, latest[key].enabled) for key in sorted(latest)])
    replaced = {key: entry.members for key, entry in latest.items() if entry.members is not None}
    _delete_by_keys(conn, _CLEAR_GROUPS, list(replaced))
    _add_members(conn, ((key, member) for key, members in replaced.items() for member in members))


def update_members(conn: Connection, group: Key, add: Iterable[Member], remove: Sequence[Key]) -> None:
    """Remove, then add. The group is created if it does not exist."""
    values = {"kind": group[0], "id": group[1]}
    conn.execute_constant(_ENSURE_GROUP, values)
    conn.execute_constant(_REMOVE_MEMBERS, {**values, "rows": Jsonb(remove)})
    _add_members(conn, ((group, member) for member in add))


def delete_groups(conn: Connection, keys: Sequence[Key]) -> None:
    _delete_by_keys(conn, _DELETE_GROUPS, keys)
    _delete_by_keys(conn, _CLEAR_GROUPS, keys)


def upsert_resources(conn: Connection, entries: Iterable[ResourceEntry]) -> None:
    latest = {(entry.type, entry.id): entry for entry in entries}
    _upsert_rows(conn, _UPSERT_RESOURCES, [latest[key] for key in sorted(latest)])


def delete_resources(conn: Connection, keys: Sequence[Key]) -> None:
    _delete_by_keys(conn, _DELETE_RESOURCES, keys)


def _add_members(conn: Connection, memberships: Iterable[tuple[Key, Member]]) -> None:
    roles = {(*group, member.kind, member.id): member.role for group, member in memberships}
    _upsert_rows(conn, _ADD_MEMBERS, [(*key, roles[key]) for key in sorted(roles)])


def _upsert_rows(conn: Connection, statement: str, rows: Sequence[object]) -> None:
    """Callers sort the rows, so that two bulk calls take their locks in the same order."""
    if rows:
        conn.execute(statement, [Jsonb(rows)], prepare=False)


def _delete_by_keys(conn: Connection, statement: Delete, keys: Sequence[Key]) -> None:
    if keys:
        conn.execute_constant(statement, {"rows": Jsonb(keys)})
