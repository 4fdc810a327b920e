"""Lists a recipient's notifications by descending activity_at, with filters and pagination."""

import base64
import struct
from contextlib import suppress
from dataclasses import dataclass
from datetime import datetime, timedelta
from typing import Any

from psycopg.types.json import Jsonb

from tidings.catalog.model import Catalog
from tidings.db.database import Connection, Database
from tidings.db.query_coalescer import QueryCoalescer
from tidings.domain import NotificationStatus
from tidings.errors import InvalidError
from tidings.inbox.access import execute_as_recipient, parse_notification_id
from tidings.inbox.notifications import NotificationRecord, format_record_columns
lazy from tidings.auth import Identity

DEFAULT_PAGE_SIZE = 20
MAX_PAGE_SIZE = 50
MAX_PAGE = 10_000

_CURSOR_FORMAT = struct.Struct(">qq")
_EPOCH = datetime(1970, 1, 1)  # noqa: DTZ001 - the timestamps of a NotificationRecord are naive UTC
_MICROSECOND = timedelta(microseconds=1)

_LIST_NOTIFICATIONS = f"""
    SELECT {format_record_columns("(notification)")}, version, total
    FROM tidings.list_notifications(%s, %s, %s, %s, %s, %s, %s, %s, %s, %s::text[], %s::text[], %s, %s,
                                    %s::text[], %s)
"""
_LIST_FIRST_PAGES = f"""
    SELECT {format_record_columns("(notification)")}, version, total, request_index FROM tidings.list_first_pages(%s)
"""
_RECORD_LENGTH = len(NotificationRecord._fields)
_GET_NOTIFICATION = f"SELECT {format_record_columns('n')} FROM tidings.get_notification(%s, %s, %s, %s, %s) n"

type _Rows = list[tuple[Any, ...]]


@dataclass(frozen=True, slots=True)
class Cursor:
    """A keyset position. It remains valid after its notification is deleted."""

    activity_at: datetime
    id: int

    def __str__(self) -> str:
        packed = _CURSOR_FORMAT.pack((self.activity_at - _EPOCH) // _MICROSECOND, self.id)
        return base64.urlsafe_b64encode(packed).decode().rstrip("=")

    @classmethod
    def from_string(cls, text: str) -> Cursor:
        with suppress(ValueError, OverflowError, struct.error):
            microseconds, notification_id = _CURSOR_FORMAT.unpack(base64.urlsafe_b64decode(text + "=="))
            cursor = cls(_EPOCH + microseconds * _MICROSECOND, notification_id)
            if str(cursor) == text:
                return cursor
        raise ValueError("is not a cursor that this API returned")


@dataclass(frozen=True, slots=True)
class PageRequest:
    size: int = DEFAULT_PAGE_SIZE
    page: int = 1
    cursor: Cursor | None = None  # overrides `page`
    archived: bool = False
    category: str | None = None
    type: str | None = None
    priority: str | None = None
    is_read: bool | None = None
    snoozed: bool = False
    ref_type: str | None = None  # set together with ref_id
    ref_id: str | None = None

    @property
    def status(self) -> NotificationStatus:
        if self.snoozed:
            return NotificationStatus.SNOOZED
        return NotificationStatus.ARCHIVE if self.archived else NotificationStatus.INBOX


@dataclass(frozen=True, slots=True)
class Page:
    items: list[NotificationRecord]
    total: int
    next_cursor: str | None
    version: int


def list_notifications(conn: Connection, catalog: Catalog, identity: Identity, request: PageRequest) -> Page:
    kind, cursor = identity.recipient.kind, request.cursor
    rows = execute_as_recipient(
        conn,
        identity,
        _LIST_NOTIFICATIONS,
        str(request.status),
        request.size + 1,  # the extra row shows whether there is a next page
        0 if cursor else (request.page - 1) * request.size,
        cursor and cursor.activity_at,
        cursor and cursor.id,
        resolve_category_filter(catalog, kind, request.category),
        _resolve_type_filter(catalog, kind, request.type),
        request.priority,
        request.is_read,
        resolve_ref_type_filter(catalog, kind, request.ref_type),
        request.ref_id,
    )
    return _build_page(rows, request.size)


def _build_page(rows: _Rows, size: int) -> Page:
    version, total, *_ = rows[0][_RECORD_LENGTH:]
    items = [NotificationRecord._make(row[:_RECORD_LENGTH]) for row in rows[:size] if row[0] is not None]
    next_cursor = str(Cursor(items[-1].activity_at, items[-1].id)) if len(rows) > size else None
    return Page(items, total, next_cursor, version)


class PageReader(QueryCoalescer[tuple["Identity", int], _Rows]):
    """Concurrent requests for a first page share one query. Any other may be slow, so it runs separately."""

    def __init__(self, db: Database) -> None:
        super().__init__(db, _fetch_first_pages)

    def read_page(self, catalog: Catalog, identity: Identity, request: PageRequest) -> Page:
        is_shareable = request == PageRequest(request.size) and not identity.scope.is_unrestricted
        if is_shareable and (rows := self.submit_request((identity, request.size))):
            return _build_page(rows, request.size)
        with self._db.connect() as conn:
            return list_notifications(conn, catalog, identity, request)


def _fetch_first_pages(conn: Connection, requests: list[tuple[Identity, int]]) -> list[_Rows]:
    """A request whose inbox requires the access check gets no rows."""
    entries = [
        {
            "kind": identity.recipient.kind,
            "id": identity.recipient.id,
            "scope": identity.scope.visible_tenants,
            "row_limit": size + 1,
        }
        for identity, size in requests
    ]
    results: list[_Rows] = [[] for _ in requests]
    for row in conn.execute(_LIST_FIRST_PAGES, [Jsonb(entries)], binary=True).fetchall():
        results[row[-1] - 1].append(row)
    return results


def find_notification(
    conn: Connection, identity: Identity, notification_id: str
) -> NotificationRecord | None:
    """Return None if the notification does not exist, has expired, or is not the recipient's or in their scope."""
    rows = execute_as_recipient(conn, identity, _GET_NOTIFICATION, parse_notification_id(notification_id))
    return NotificationRecord._make(rows[0]) if rows else None


def resolve_category_filter(catalog: Catalog, kind: str, name: str | None) -> list[str] | None:
    """Return the visible categories that equal `name` ignoring case, or None for no filter."""
    if not name:
        return None
    visible_names = [category.name for category in catalog.get_visible_categories(kind)]
    if matches := _match_ignoring_case(visible_names, name):
        return matches
    raise InvalidError.from_field("category", f"must be one of {', '.join(visible_names)}")


def resolve_ref_type_filter(catalog: Catalog, kind: str, name: str | None) -> list[str] | None:
    """Return `name`, and the declared reference types that equal it ignoring case."""
    if not name:
        return None
    declared_names = [
        ref_type for each in catalog.get_visible_types(kind) for ref_type in each.ref_types or ()
    ]
    return sorted({name, *_match_ignoring_case(declared_names, name)})


def _resolve_type_filter(catalog: Catalog, kind: str, name: str | None) -> list[str] | None:
    """An unknown `name` is used literally, because it may be a type that was removed from the catalog."""
    if not name:
        return None
    return _match_ignoring_case([each.name for each in catalog.get_visible_types(kind)], name) or [name]


def _match_ignoring_case(candidates: list[str], name: str) -> list[str]:
    return [candidate for candidate in candidates if candidate.casefold() == name.casefold()]
