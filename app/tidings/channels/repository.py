"""The table `channel_deliveries`.

A claim is a lease that moves `run_at` forward. No lock is held while a message is sent, and the deliveries of a
killed worker become due again when the lease expires.
"""

from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from datetime import datetime, time, timedelta
from typing import Any

from psycopg.rows import class_row
from psycopg.types.json import Jsonb
from sqlalchemy import func, select, true

from tidings.db.database import Connection, Database
from tidings.db.tables import channel_deliveries, notifications
from tidings.domain import ChannelState, ChannelTrigger, Recipient

# lock_timeout is below Postgres's deadlock_timeout, so that a worker aborts and never a dispatcher. The idle
# timeout releases the locks of a frozen worker. The planner settings are those of the SQL functions.
_TRANSACTION_SETTINGS = """
    SELECT set_config(name, value, true) FROM (VALUES
        ('lock_timeout', '200ms'), ('idle_in_transaction_session_timeout', '30s'), ('jit', 'off'),
        ('enable_seqscan', 'off'), ('enable_bitmapscan', 'off'), ('enable_nestloop', 'on'),
        ('enable_hashjoin', 'off'), ('enable_mergejoin', 'off')) AS required (name, value)
"""
_TRY_LOCK_CHANNEL = "SELECT pg_try_advisory_xact_lock(hashtext('tidings.channel'), hashtext(%s)), now()"
_GET_DUE_DELAYS = """
    SELECT key, date_part('epoch', min(run_at) - now())
    FROM unnest(%s::text[]) key, unnest(ARRAY[false, true]) deferred, LATERAL (
        SELECT run_at FROM tidings.channel_deliveries
        WHERE channel = key COLLATE "C" AND is_deferred = deferred AND run_at IS NOT NULL ORDER BY run_at LIMIT 1) c
    GROUP BY key
"""
# Deferred rows come last, so that the digests of 09:00 do not delay a new notification.
_LIST_DUE_DELIVERIES = """
    SELECT (c).id, (c).inbox_id, (c).notification_id, (c).event_id, (c).type, (c).tenant, (c).trigger, (c).payload,
           (c).message_id::text, (c).attempts, (c).reason, (c).is_deferred, (c).created_at, (c).due_at, checked.*,
           i.recipient_kind, i.recipient_id, i.timezone, i.quiet_start, i.quiet_end,
           i.channel_preferences -> (c).channel ->> 'frequency' AS frequency
    FROM (SELECT c FROM unnest(ARRAY[false, true]) deferred, LATERAL (
              SELECT c FROM tidings.channel_deliveries c
              WHERE channel = %(channel)s AND is_deferred = deferred AND run_at <= now()
              ORDER BY run_at LIMIT %(limit)s) due
          LIMIT %(limit)s) due
    CROSS JOIN LATERAL tidings.check_channel_delivery(
        c, %(immutable_types)s::text[], %(excluded_types)s::text[], %(after)s) checked
    LEFT JOIN LATERAL (SELECT * FROM tidings.inboxes WHERE id = (c).inbox_id OFFSET 0) i ON true
"""
# The condition means `run_at IS NOT NULL`, in a form that cannot select a partial index instead of the primary key.
_UPDATE_DELIVERIES = """
    UPDATE tidings.channel_deliveries c
    SET state = u.state, is_deferred = u.is_deferred, attempts = c.attempts + u.is_failure::integer,
        reason = CASE WHEN u.state = 'pending' AND c.attempts > 0 THEN coalesce(u.reason, c.reason) ELSE u.reason END,
        message_id = coalesce(c.message_id, u.message_id), due_at = coalesce(u.due_at, c.due_at),
        payload = CASE WHEN u.state <> 'sent' THEN c.payload END,
        run_at = CASE WHEN u.state = 'pending' THEN now() + make_interval(secs => u.delay_seconds) END,
        finished_at = CASE WHEN u.state <> 'pending' THEN now() END, failed_at = CASE WHEN u.is_failure THEN now() END
    FROM jsonb_to_recordset(%s) AS u (id bigint, state text, reason text, delay_seconds float8, is_failure boolean,
                                      is_deferred boolean, message_id uuid, due_at timestamptz)
    WHERE c.id = u.id AND coalesce(c.run_at, '-infinity') > '-infinity'
    RETURNING c.id, c.trigger = 'digest' AND c.state <> 'pending'
"""
_FINISH_DIGESTS = """
    WITH digests AS (DELETE FROM tidings.channel_deliveries WHERE id = ANY (%s::bigint[]) RETURNING *)
    UPDATE tidings.channel_deliveries c
    SET state = d.state, attempts = d.attempts, finished_at = d.finished_at, digest_id = NULL,
        reason = coalesce(d.reason, c.reason)
    FROM digests d WHERE c.digest_id = d.id
"""
_SKIP_DEFERRED_BUMPS = """
    UPDATE tidings.channel_deliveries
    SET state = 'skipped', reason = 'merged', is_deferred = false, run_at = NULL, finished_at = now()
    WHERE id = ANY (ARRAY(
        SELECT id FROM (SELECT * FROM tidings.channel_deliveries
                        WHERE inbox_id = ANY (%s::bigint[]) AND is_deferred AND state = 'pending' OFFSET 0) deferred
        WHERE notification_id = ANY (%s::bigint[]) AND channel = %s AND trigger = 'delivered'))
"""
_ENQUEUE_ACTION = """
    INSERT INTO tidings.channel_deliveries (
        channel, trigger, inbox_id, notification_id, event_id, type, tenant, payload, run_at)
    SELECT unnest(%s::text[]), 'action', i.id, n.id,
           (SELECT event_id FROM tidings.deliveries
            WHERE inbox_id = i.id AND notification_id = n.id AND outcome <> 'withdrawn'
            ORDER BY created_at DESC LIMIT 1),
           n.type, n.tenant, %s, now()
    FROM tidings.notifications n JOIN tidings.inboxes i USING (recipient_id, recipient_kind) WHERE n.id = %s
"""
# A failed reminder stays failed if its notification has a pending one, or another one that is retried.
_RETRY_FAILED = """
    WITH retried AS (
        UPDATE tidings.channel_deliveries
        SET state = 'pending', attempts = 0, reason = NULL, is_deferred = false, run_at = now(), finished_at = NULL
        WHERE state = 'failed' AND id = ANY (ARRAY(
            SELECT DISTINCT ON (CASE trigger WHEN 'unread' THEN notification_id ELSE -id END) id FROM (
                SELECT * FROM tidings.channel_deliveries c
                WHERE channel = %(channel)s AND state = 'failed'
                  AND (%(ids)s::bigint[] IS NULL OR id = ANY (%(ids)s::bigint[]))
                  AND NOT (trigger = 'unread' AND EXISTS (
                      SELECT FROM tidings.channel_deliveries WHERE trigger = 'unread' AND state = 'pending'
                      AND notification_id = c.notification_id AND channel = c.channel))
                ORDER BY finished_at LIMIT %(limit)s) failed))
        RETURNING inbox_id
    ), unsuppressed AS (
        DELETE FROM tidings.suppressed_addresses
        WHERE channel = %(channel)s AND inbox_id = ANY (ARRAY(SELECT inbox_id FROM retried)))
    SELECT count(*) FROM retried
"""
# A claim clears failed_at, so a message that is being sent is not sent twice.
_RETRY_FAILING = """
    UPDATE tidings.channel_deliveries SET run_at = now() WHERE id = ANY (ARRAY(
        SELECT id FROM tidings.channel_deliveries
        WHERE channel = %(channel)s AND state = 'pending' AND attempts > 0 AND failed_at IS NOT NULL AND run_at > now()
          AND (%(ids)s::bigint[] IS NULL OR id = ANY (%(ids)s::bigint[]))
        ORDER BY id LIMIT %(limit)s FOR UPDATE SKIP LOCKED))
"""


@dataclass(frozen=True, slots=True)
class DueDelivery:
    """A due row, the result of tidings.check_channel_delivery, and the recipient's preferences."""

    id: int
    inbox_id: int
    notification_id: int | None
    event_id: str | None
    type: str | None
    tenant: str | None
    trigger: str
    payload: Mapping[str, Any] | None
    message_id: str | None
    attempts: int
    reason: str | None
    is_deferred: bool
    created_at: datetime
    due_at: datetime
    skip_reason: str | None
    snoozed_until: datetime | None
    recipient_kind: str
    recipient_id: str
    timezone: str | None
    quiet_start: time | None
    quiet_end: time | None
    frequency: str | None

    @property
    def recipient(self) -> Recipient:
        return Recipient(self.recipient_kind, self.recipient_id)


@dataclass(frozen=True, slots=True)
class DeliveryUpdate:
    id: int
    state: ChannelState = ChannelState.PENDING
    reason: str | None = None
    delay_seconds: float = 0  # until a pending delivery is due again
    is_failure: bool = False  # it counts as an attempt
    is_deferred: bool = False
    message_id: str | None = None
    due_at: datetime | None = None


@contextmanager
def open_transaction(db: Database) -> Iterator[Connection]:
    """A worker's transaction. It raises LockNotAvailable instead of waiting long for a lock."""
    with db.transaction() as conn:
        conn.execute(_TRANSACTION_SETTINGS)
        yield conn


def try_lock_channel(conn: Connection, key: str) -> datetime | None:
    """Return the transaction's time, or None if another worker is claiming this channel's deliveries."""
    [(is_locked, now)] = conn.execute(_TRY_LOCK_CHANNEL, [key])
    return now if is_locked else None


def get_due_delays(conn: Connection, keys: list[str]) -> dict[str, float]:
    """Return the seconds until the next delivery is due, for each channel that has a pending one."""
    return dict(conn.execute(_GET_DUE_DELAYS, [keys], prepare=False).fetchall())


def list_due_deliveries(
    conn: Connection, check_params: Mapping[str, object], limit: int
) -> list[DueDelivery]:
    """`check_params` has `channel`, and the other parameters of tidings.check_channel_delivery."""
    cursor = conn.cursor(row_factory=class_row(DueDelivery))
    return cursor.execute(_LIST_DUE_DELIVERIES, {**check_params, "limit": limit}).fetchall()


def update_deliveries(conn: Connection, updates: Sequence[DeliveryUpdate]) -> set[int]:
    """Return the ids of the updated rows. A row that has finished or joined a digest is left unchanged."""
    rows = conn.execute(_UPDATE_DELIVERIES, [Jsonb(updates)]).fetchall() if updates else []
    if digest_ids := [row_id for row_id, is_finished_digest in rows if is_finished_digest]:
        conn.execute(_FINISH_DIGESTS, [digest_ids])
    return {row_id for row_id, _ in rows}


def skip_deferred_bumps(conn: Connection, key: str, leased_rows: Sequence[DueDelivery]) -> None:
    """End the other deferred deliveries of these rows' notifications, whose messages would have the same text."""
    if leased_rows:
        inbox_ids = [row.inbox_id for row in leased_rows]
        conn.execute(_SKIP_DEFERRED_BUMPS, [inbox_ids, [row.notification_id for row in leased_rows], key])


def enqueue_action(
    conn: Connection, keys: Iterable[str], notification_id: int, payload: Mapping[str, Any]
) -> None:
    """Enqueue one message with `payload` for each channel. It is sent even if the notification is deleted.

    It appears in the trace of the notification's latest event.
    """
    conn.execute(_ENQUEUE_ACTION, [list(keys), Jsonb(payload), notification_id])


def retry_failed_deliveries(
    conn: Connection, key: str, ids: Collection[int] | None = None, row_limit: int = 10_000
) -> int:
    """Requeue a channel's failed deliveries, or those in `ids`, and end the suppression of their addresses."""
    params = {"channel": key, "ids": None if ids is None else list(ids), "limit": row_limit}
    [(row_count,)] = conn.execute(_RETRY_FAILED, params, prepare=False)
    return int(row_count)


def delete_tenant_channel_deliveries(conn: Connection, tenant: str, row_limit: int) -> None:
    """Delete them in batches, whatever their state. The last statement waits for those that a sender has locked."""
    is_of_tenant = channel_deliveries.c.tenant == tenant
    while conn.delete_batch(channel_deliveries, row_limit, is_of_tenant):
        pass
    conn.execute_core(channel_deliveries.delete().where(is_of_tenant))


def delete_inbox_deliveries(conn: Connection, ids: list[int]) -> None:
    conn.execute("DELETE FROM tidings.channel_deliveries WHERE id = ANY (%s::bigint[])", [ids], prepare=False)


def retry_failing_deliveries(
    conn: Connection, key: str, ids: Collection[int] | None = None, row_limit: int = 10_000
) -> int:
    """End the back-off of a channel's deliveries that wait for a retry, or of those in `ids`."""
    params = {"channel": key, "ids": None if ids is None else list(ids), "limit": row_limit}
    return conn.execute(_RETRY_FAILING, params, prepare=False).rowcount


def prune_finished_deliveries(conn: Connection, retention: timedelta, row_limit: int) -> int:
    return conn.delete_batch(
        channel_deliveries, row_limit, channel_deliveries.c.finished_at < func.now() - retention
    )


def prune_orphaned_deliveries(conn: Connection, retention: timedelta, row_limit: int) -> int:
    """A delivery that no worker claims is kept while its notification exists. A digest is kept with its members."""
    columns = channel_deliveries.c
    # A scalar subquery is one index lookup per row, whereas NOT EXISTS may become a scan of all notifications.
    notification = select(true()).where(notifications.c.id == columns.notification_id).scalar_subquery()
    conditions = (
        columns.run_at < func.now() - retention,
        notification.is_(None),
        columns.trigger != ChannelTrigger.DIGEST,
    )
    return conn.delete_batch(channel_deliveries, row_limit, *conditions)
