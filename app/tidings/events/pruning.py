"""Deletes the data of finished events for retention/. A failed record is retained, so that it can be replayed.

Each function that returns an integer processes one batch, and returns its row count.
"""

from datetime import timedelta

from sqlalchemy import ColumnElement, Exists, Table, exists, func, select, true, tuple_

from tidings.db.database import Connection
from tidings.db.statements import limit_to_batch
from tidings.db.tables import (
    announcements,
    deliveries,
    events,
    outbox,
    outbox_receipts,
    pending_reads,
    recipient_updates,
    scheduled_addresses,
)
from tidings.domain import EventState

_RECORDS_PER_STATEMENT = 1000

_EXPIRE_ANNOUNCEMENTS = """
    UPDATE tidings.announcements SET message = NULL
    WHERE message ->> 'category' = %s
      AND coalesce((message ->> 'expires_at')::timestamptz <= now(), created_at < now() - %s)
"""
_DELETE_IDEMPOTENCY_KEYS = """
    WITH deleted AS MATERIALIZED (
        SELECT DISTINCT old.event_id COLLATE "C" FROM unnest(%s::text[]) old (event_id)
        WHERE NOT EXISTS (SELECT FROM tidings.events WHERE event_id = old.event_id)
    ), announcements AS (DELETE FROM tidings.announcements WHERE event_id IN (TABLE deleted) AND message IS NULL)
    DELETE FROM tidings.deliveries WHERE event_id = ANY (ARRAY(TABLE deleted))
"""


def expire_announcements(conn: Connection, category: str, retention: timedelta) -> None:
    """Stop new inboxes from copying announcements whose other copies clean-up deletes."""
    conn.execute(_EXPIRE_ANNOUNCEMENTS, [category, retention])


def prune_bodies(conn: Connection, retention: timedelta, row_limit: int) -> int:
    # Not `= false`, which Postgres rewrites into a form that no longer matches the index.
    has_body = events.c.body.is_(None).is_(False)
    update = limit_to_batch(events.update().values(body=None), row_limit, has_body, _is_expired(retention))
    return conn.execute_core(update).rowcount


def prune_imported_deliveries(conn: Connection, retention: timedelta, row_limit: int) -> int:
    is_old = deliveries.c.created_at < func.now() - retention
    return conn.delete_batch(deliveries, row_limit, deliveries.c.is_imported, is_old)


def prune_pending_reads(conn: Connection, row_limit: int) -> int:
    table = pending_reads
    return conn.delete_batch(table, row_limit, ~_is_in_outbox(table), ~_is_deliverable(table))


def prune_recipient_updates(conn: Connection, row_limit: int) -> int:
    table = recipient_updates
    return conn.delete_batch(
        table, row_limit, ~_is_in_outbox(table), ~_is_deliverable(table), ~_is_announced(table)
    )


def prune_outbox_receipts(conn: Connection, retention: timedelta, row_limit: int) -> int:
    """A receipt remains only if its worker was killed while it finished a batch."""
    return conn.delete_batch(
        outbox_receipts, row_limit, outbox_receipts.c.created_at < func.now() - retention
    )


def prune_scheduled_addresses(conn: Connection, row_limit: int) -> int:
    table = scheduled_addresses
    return conn.delete_batch(table, row_limit, ~_is_deliverable(table), ~_is_announced(table))


def prune_event_records(conn: Connection, retention: timedelta) -> int:
    """The deliveries of an event_id are deleted with its last record. `conn` must be in a transaction."""
    key = events.c["event_id", "id"]
    has_no_body = events.c.body.is_(None) == true()  # the expression of the index events_by_age
    batch = select(*key).where(has_no_body, _is_expired(retention)).limit(_RECORDS_PER_STATEMENT)
    deleted = conn.execute_core(events.delete().where(tuple_(*key).in_(batch)).returning(events.c.event_id))
    if event_ids := [row.event_id for row in deleted]:
        conn.execute(_DELETE_IDEMPOTENCY_KEYS, [event_ids], prepare=False)
    return len(event_ids)


def _is_expired(retention: timedelta) -> ColumnElement[bool]:
    return (events.c.finished_at < func.now() - retention) & (events.c.state != EventState.FAILED)


def _is_in_outbox(table: Table) -> Exists:
    return exists().where(outbox.c.id == table.c.record_id)


def _is_deliverable(table: Table) -> Exists:
    """Whether a record with the event_id of the row in `table` can still be delivered or replayed."""
    return exists().where(
        events.c.event_id == table.c.event_id, events.c.state != EventState.DONE, events.c.body.is_not(None)
    )


def _is_announced(table: Table) -> Exists:
    return exists().where(announcements.c.event_id == table.c.event_id, announcements.c.message.is_not(None))
