"""Deletes the collapse keys and throttle entries of inboxes. The SQL functions of collapse.sql write them."""

from datetime import timedelta

from sqlalchemy import delete, exists, func

from tidings.db.database import Connection
from tidings.db.tables import collapse_keys, notifications, throttle_entries


def delete_delivery_state(conn: Connection, inbox_id: int) -> None:
    """The inbox must be locked."""
    for table in (collapse_keys, throttle_entries):
        conn.execute_core(delete(table).where(table.c.inbox_id == inbox_id))


def prune_collapse_keys(conn: Connection, retention: timedelta, row_limit: int) -> int:
    """Delete up to `row_limit` keys that have no notification and were last used over `retention` ago."""
    is_old = collapse_keys.c.updated_at < func.now() - retention
    has_notification = exists().where(notifications.c.id == collapse_keys.c.notification_id)
    return conn.delete_batch(collapse_keys, row_limit, is_old, ~has_notification)


def prune_throttle_entries(conn: Connection, retention: timedelta, row_limit: int) -> int:
    """Delete up to `row_limit` entries whose window ended over `retention` ago. Until then, replays count them."""
    is_old = throttle_entries.c.window_ends_at < func.now() - retention
    return conn.delete_batch(throttle_entries, row_limit, is_old)
