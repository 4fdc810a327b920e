"""Unread counts. They come from tidings.counters, so their cost is independent of the inbox's size."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

from psycopg.types.json import Jsonb

from tidings.auth import Identity
from tidings.catalog.model import Catalog
from tidings.db.database import Connection, Database
from tidings.db.query_coalescer import QueryCoalescer
from tidings.domain import USER, Recipient, TenantScope
from tidings.inbox.access import execute_as_recipient

MAX_DISPLAY_COUNT = 99

_LIST_INBOX_STATES = """
    SELECT inbox_id, unread, unseen, version, unread_by_tenant,
           tidings.requires_access_check(is_stale, is_disabled, tokens_revoked_at)
    FROM tidings.list_inbox_states(%s)
"""
_COUNT_UNREAD = "SELECT unread, unseen, version, unread_by_tenant FROM tidings.open_inbox(%s, %s, %s, %s, %s)"
_COUNT_BY_CATEGORY = "SELECT category, unread FROM tidings.count_unread_by_category(%s, %s, %s, %s)"


@dataclass(frozen=True, slots=True)
class UnreadCount:
    unread: int
    unseen: int
    version: int
    unread_by_tenant: dict[str, int] | None  # may omit a granted tenant whose count is 0

    def to_dict(self, kind: str, scope: TenantScope) -> dict[str, object]:
        is_user = kind == USER
        display_count = str(self.unread) if self.unread <= MAX_DISPLAY_COUNT else f"{MAX_DISPLAY_COUNT}+"
        body: dict[str, object] = {
            "count": self.unread,
            "displayCount" if is_user else "display_count": display_count,
            "unseenCount" if is_user else "unseen_count": self.unseen,
            "version": self.version,
        }
        if scope.claimed is not None:
            body["tenants"] = dict.fromkeys(scope.claimed, 0) | (self.unread_by_tenant or {})
        return body


class InboxState(NamedTuple):
    inbox_id: int | None
    unread: int
    unseen: int
    version: int
    unread_by_tenant: dict[str, int] | None
    requires_access_check: bool  # tidings.open_inbox may change the counts or reject the caller


class InboxStateReader(QueryCoalescer[tuple[Recipient, TenantScope], InboxState]):
    """`submit_request` reads counters and version without the access check. Concurrent calls share one query."""

    def __init__(self, db: Database) -> None:
        super().__init__(db, _fetch_inbox_states)

    def get_unread_count(self, identity: Identity) -> UnreadCount:
        """Serves the most frequent request. Only an inbox that requires the access check costs its own query."""
        state = self.submit_request((identity.recipient, identity.scope))
        if not state.requires_access_check:
            return UnreadCount(state.unread, state.unseen, state.version, state.unread_by_tenant)
        with self._db.connect() as conn:
            [row] = execute_as_recipient(conn, identity, _COUNT_UNREAD, identity.scope.granted_tenants)
        return UnreadCount(*row)


def _fetch_inbox_states(conn: Connection, requests: list[tuple[Recipient, TenantScope]]) -> list[InboxState]:
    recipients = [
        {"kind": kind, "id": recipient_id, "scope": scope.visible_tenants, "grants": scope.granted_tenants}
        for (kind, recipient_id), scope in requests
    ]
    rows = conn.execute(_LIST_INBOX_STATES, [Jsonb(recipients)], binary=True).fetchall()
    return [*map(InboxState._make, rows)]


def count_unread(conn: Connection, recipients: Sequence[Recipient], tenant: str | None) -> list[int]:
    """Return each recipient's count in the scope of `tenant`, or in all tenants, without the access check."""
    kinds, ids = [kind for kind, _ in recipients], [recipient_id for _, recipient_id in recipients]
    query = "SELECT tidings.count_unread(%s::text[], %s::text[], %s::text[])"
    [(counts,)] = conn.execute(query, [kinds, ids, [tenant] if tenant else None])
    return list(counts)


def count_unread_by_category(conn: Connection, catalog: Catalog, identity: Identity) -> dict[str, int]:
    """Return a count for each visible category, and a total that includes categories removed from the catalog."""
    counts = dict(execute_as_recipient(conn, identity, _COUNT_BY_CATEGORY))
    names = [category.name for category in catalog.get_visible_categories(identity.recipient.kind)]
    return {name: counts.get(name, 0) for name in names} | {"total": sum(counts.values())}
