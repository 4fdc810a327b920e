"""Writes to notifications: a recipient's state changes, and the edits that other packages request.

The functions without an `identity` require that the transaction has called `lock_inboxes`.
"""

from collections.abc import Callable, Iterable, Sequence
from datetime import datetime, timedelta
from typing import Literal

from psycopg.rows import dict_row
from psycopg.types.json import Jsonb
from sqlalchemy import bindparam, delete, func, select, update

from tidings.catalog.model import Catalog
from tidings.db.database import Connection
from tidings.db.statements import match_any
from tidings.db.tables import (
    changes,
    collapse_keys,
    counters,
    inbox_tenants,
    inboxes,
    kinds,
    muted_references,
    notifications,
    throttle_entries,
)
from tidings.domain import ChangeType, Recipient
from tidings.inbox.access import execute_as_recipient, parse_notification_id
from tidings.inbox.notifications import NotificationRecord, format_record_columns, render_text
from tidings.inbox.queries import resolve_category_filter, resolve_ref_type_filter
lazy from tidings.auth import Identity

StateChange = Literal["read", "unread", "archive", "unarchive", "snooze", "unsnooze", "delete"]
BulkStateChange = Literal["read", "seen", "archive"]

# The tables with rows per inbox and tenant, besides notifications and the change log.
TENANT_STATE_TABLES = (counters, inbox_tenants, collapse_keys, throttle_entries, muted_references)

_SELECT_RECORDS = f"""
    SELECT {format_record_columns("n")} FROM tidings.notification_records n WHERE id = ANY (%s::bigint[])
"""
_UPDATE_TEXT = """
    UPDATE tidings.notifications n SET title = rendered.title, body = rendered.body
    FROM jsonb_to_recordset(%s) AS rendered (id bigint, title text, body text) WHERE n.id = rendered.id
"""
_DELETE_NOTIFICATIONS = delete(notifications).where(match_any(notifications.c.id, bindparam("ids")))
_DELETE_ACTOR = """
    WITH deleted AS (
        DELETE FROM tidings.notification_actors
        WHERE (notification_id, actor_kind, actor_id) IN (SELECT unnest(%b::bigint[]), %s, %s)
        RETURNING notification_id, name)
    SELECT * FROM deleted, LATERAL (SELECT title, body FROM tidings.notifications WHERE id = notification_id OFFSET 0) n
"""
_RECOUNT_ACTORS = "SELECT tidings.recount_actors(%b::bigint[], NULL, %b::text[], %b::text[])"
_PREFERENCE_COLUMNS = (
    "muted_categories",
    "muted_types",
    "channel_preferences",
    "quiet_start",
    "quiet_end",
    "timezone",
)


def update_notification(
    conn: Connection,
    identity: Identity,
    state_change: StateChange,
    notification_id: str,
    until: datetime | None = None,
) -> None:
    """`until` is the end of a snooze. An id that the recipient cannot access is ignored."""
    query = "SELECT FROM tidings.update_notification(%s, %s, %s, %s, %s, %s, %s)"
    execute_as_recipient(conn, identity, query, state_change, parse_notification_id(notification_id), until)


def update_all_notifications(
    conn: Connection,
    catalog: Catalog,
    identity: Identity,
    state_change: BulkStateChange,
    category: str | None = None,
    up_to: int | None = None,
    ref_type: str | None = None,
    ref_id: str | None = None,
) -> int:
    """Update the default list, except arrivals after the version `up_to`. Returns the number changed."""
    categories = resolve_category_filter(catalog, identity.recipient.kind, category)
    ref_types = resolve_ref_type_filter(catalog, identity.recipient.kind, ref_type)
    query = "SELECT tidings.update_all_notifications(%s, %s, %s, %s, %s, %s::text[], %s, %s::text[], %s)"
    params = (state_change, categories, up_to, ref_types, ref_id)
    [(updated_count,)] = execute_as_recipient(conn, identity, query, *params)
    return int(updated_count)


def lock_inboxes(conn: Connection, recipients: Iterable[Sequence[str]]) -> None:
    """Lock each (kind, id) until the transaction ends. A second call in one transaction could deadlock."""
    keys = {(kind, recipient_id) for kind, recipient_id in recipients}
    columns = [kind for kind, _ in keys], [recipient_id for _, recipient_id in keys]
    conn.execute("SELECT tidings.lock_inboxes(%s::text[], %s::text[])", columns)


def record_change(
    conn: Connection, inbox_id: int, change_type: ChangeType, tenant: str | None = None
) -> None:
    conn.execute("SELECT tidings.record_change(%s::bigint[], %s, %s)", [[inbox_id], change_type, tenant])


def delete_notifications(conn: Connection, ids: Sequence[int]) -> int:
    """Triggers delete their actors, update the counters and log the change."""
    return conn.execute_constant(_DELETE_NOTIFICATIONS, {"ids": list(ids)}).rowcount


def delete_actor(
    conn: Connection,
    catalog: Catalog,
    actor: Recipient,
    ids: list[int],
    replace_name: Callable[[str, str], str],
) -> int:
    """Remove `actor` from the notifications `ids`, and return the number that had them.

    `replace_name(text, name)` gives the stored text of a notification whose template cannot be rendered.
    """
    rows = conn.cursor(row_factory=dict_row).execute(_DELETE_ACTOR, [ids, *actor], prepare=False).fetchall()
    changed_ids = [row["notification_id"] for row in rows]
    titles = [replace_name(row["title"], row["name"]) for row in rows]
    bodies = [replace_name(row["body"], row["name"]) for row in rows]
    conn.execute(_RECOUNT_ACTORS, [changed_ids, titles, bodies])
    render_stored_text(conn, catalog, changed_ids)
    return len(rows)


def render_stored_text(conn: Connection, catalog: Catalog, ids: Sequence[int]) -> None:
    """Render and store the default locale's title and body. Call it after the actors change."""
    rows = []
    for record in map(NotificationRecord._make, conn.execute(_SELECT_RECORDS, [list(ids)], prepare=False)):
        title, body = render_text(record, catalog, catalog.default_locale)
        if (title, body) != (record.title, record.body):
            rows.append({"id": record.id, "title": title, "body": body})
    if rows:
        conn.execute(_UPDATE_TEXT, [Jsonb(rows)], prepare=False)


def reset_inbox(conn: Connection, recipient: Recipient) -> int | None:
    """Clear the preferences and skip pending announcements. Takes its own lock, and returns the inbox id.

    The row remains, because a version never decreases and a revoked token stays revoked.
    """
    latest_numbers = {
        name: select(kinds.c[name]).where(kinds.c.kind == recipient.kind).scalar_subquery()
        for name in ("announced", "tenant_announced")
    }
    row = conn.execute_core(
        update(inboxes)
        .where(inboxes.c.recipient_id == recipient.id, inboxes.c.recipient_kind == recipient.kind)
        .values(**dict.fromkeys(_PREFERENCE_COLUMNS), **latest_numbers, erased_at=func.clock_timestamp())
        .returning(inboxes.c.id)
    ).fetchone()
    if row is None:
        return None
    conn.execute_core(delete(inbox_tenants).where(inbox_tenants.c.inbox_id == row.id))
    return int(row.id)


def delete_history(conn: Connection, inbox_id: int) -> None:
    """Delete the empty counters and the change log, which reveal past types and read times. Clients resync."""
    conn.execute_core(delete(counters).where(counters.c.inbox_id == inbox_id, counters.c.total == 0))
    conn.execute_core(delete(changes).where(changes.c.inbox_id == inbox_id))
    record_change(conn, inbox_id, ChangeType.PREFERENCES)
    record_change(conn, inbox_id, ChangeType.RESYNC)


def delete_tenant_state(conn: Connection, tenant: str, inbox_ids: list[int]) -> None:
    """Call it after the tenant's notifications are deleted. The counter of one that has arrived since remains."""
    for table in TENANT_STATE_TABLES:
        statement = delete(table).where(match_any(table.c.inbox_id, inbox_ids), table.c.tenant == tenant)
        conn.execute_core(statement.where(counters.c.total == 0) if table is counters else statement)


def prune_changes(conn: Connection, retention: timedelta, row_limit: int) -> int:
    """Delete up to `row_limit` changes older than `retention`, and return their count. Needs no inbox lock."""
    return conn.delete_batch(changes, row_limit, changes.c.created_at < func.now() - retention)
