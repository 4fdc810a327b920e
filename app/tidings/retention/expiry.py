"""Applies due expiries and ends of snoozes without waiting for a read, so that sockets are pushed the changes."""

import time

from tidings.db.database import Connection, Database

BATCH_SIZE = 200
JOB_SECONDS = 60

_REFRESH_DUE_INBOXES = """
    SELECT count(*), tidings.refresh_inboxes(array_agg(id), with_announcements => false)
    FROM (SELECT id FROM tidings.inboxes WHERE due_at <= now() ORDER BY due_at LIMIT %s) due
"""


def has_due_transitions(conn: Connection) -> bool:
    [(has_due,)] = conn.execute("SELECT min(due_at) <= now() FROM tidings.inboxes", prepare=False)
    return bool(has_due)


def apply_due_transitions(db: Database) -> int:
    """Return the number of inboxes refreshed."""
    inbox_count, deadline = 0, time.monotonic() + JOB_SECONDS
    with db.connect() as conn:
        while time.monotonic() < deadline:
            [(batch_count, _)] = conn.execute(_REFRESH_DUE_INBOXES, [BATCH_SIZE], prepare=False)
            inbox_count += batch_count
            if batch_count < BATCH_SIZE:
                break
    return inbox_count
