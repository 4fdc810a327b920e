"""Counts of unfinished events and channel deliveries. No query reads a finished event."""

from dataclasses import dataclass
from datetime import datetime

from tidings.catalog.model import Catalog
from tidings.channels.limits import Suspension, list_suspensions
from tidings.channels.repository import get_due_delays
from tidings.db.database import Connection
from tidings.ops.scheduled_runs import ScheduledRun, read_latest_runs

EXACT_COUNT_LIMIT = 1_000_000

_NOT_YET_DUE = " AND run_at > now()"
# Always exact: a backlog grows faster than the planner's statistics are updated.
_DUE_COUNT = """
    SELECT (SELECT count(*) FROM tidings.outbox WHERE id >= (SELECT * FROM tidings.get_outbox_min_id()))
         + (SELECT count(*) FROM tidings.events WHERE state IN ('pending', 'scheduled') AND run_at <= now())
         + (SELECT count(*) FROM (SELECT DISTINCT event_id, send_id FROM tidings.chunks) fanouts)
"""
_LATEST_REJECTION = """
    SELECT max(finished_at)
    FROM (SELECT finished_at FROM tidings.events WHERE state = 'rejected' ORDER BY id DESC LIMIT 1000) latest
"""
# Arguments of _count_rows: a FROM clause, and the ORDER BY columns that select its index.
_ROWS_BY_STATE = {
    "retrying": (f"tidings.events WHERE state = 'pending'{_NOT_YET_DUE}", "run_at"),
    "scheduled": (f"tidings.events WHERE state = 'scheduled'{_NOT_YET_DUE}", "run_at"),
    "rejected": ("tidings.events WHERE state = 'rejected'", "id"),
    "failed": ("tidings.events WHERE state = 'failed'", "id"),
}
_OLDEST_DUE_AGE = """
    SELECT greatest(extract(epoch FROM now() - least(
        tidings.get_outbox_head_time(),
        (SELECT min(run_at) FROM tidings.events WHERE state = 'pending'),
        (SELECT min(run_at) FROM tidings.events WHERE state = 'scheduled'),
        (SELECT min(run_at) FROM tidings.chunks))), 0)::float8
"""
_DELIVERIES = "tidings.channel_deliveries WHERE channel = %s AND "
_FAILING = _DELIVERIES + "state = 'pending' AND attempts > 0"
_FAILED = _DELIVERIES + "state = 'failed'"
_LATEST_FAILURES = f"""
    SELECT (SELECT reason FROM {_FAILING} ORDER BY id DESC LIMIT 1), (SELECT max(finished_at) FROM {_FAILED})
"""


@dataclass(frozen=True, slots=True)
class ChannelBacklog:
    key: str  # Channel.key
    due_count: int
    oldest_seconds: float
    failing_count: int  # pending after a failed attempt
    failed_count: int
    latest_failure: str | None  # of a failing delivery
    last_failed_at: datetime | None  # of a failed delivery
    suspension: Suspension | None

    @property
    def is_disabled(self) -> bool:
        return bool(self.suspension and not self.suspension.ends_at)


@dataclass(frozen=True, slots=True)
class Backlog:
    due_count: int  # events that an idle dispatcher could claim now
    oldest_seconds: float  # how long the oldest of those has been due
    counts_by_state: dict[str, int]
    channels: list[ChannelBacklog]  # including webhooks
    runs: list[ScheduledRun]
    latest_rejection_at: datetime | None


def read_backlog(conn: Connection, catalog: Catalog) -> Backlog:
    with conn.transaction():
        # With stale statistics, the planner would choose a sequential scan that it expects LIMIT to end early.
        conn.execute("SET LOCAL enable_seqscan = off; SET LOCAL enable_bitmapscan = off; SET LOCAL jit = off")
        [(oldest_seconds,)] = conn.execute(_OLDEST_DUE_AGE, prepare=False)
        [(due_count,)] = conn.execute(_DUE_COUNT, prepare=False)
        [(latest_rejection_at,)] = conn.execute(_LATEST_REJECTION, prepare=False)
        return Backlog(
            due_count,
            oldest_seconds,
            {state: _count_rows(conn, *row_source) for state, row_source in _ROWS_BY_STATE.items()},
            read_channel_backlogs(conn, catalog),
            list(read_latest_runs(conn).values()),
            latest_rejection_at,
        )


def read_channel_backlogs(conn: Connection, catalog: Catalog) -> list[ChannelBacklog]:
    suspensions = {each.channel: each for each in list_suspensions(conn, catalog.channels_by_key.values())}
    return [_read_channel_backlog(conn, key, suspensions.get(key)) for key in catalog.channels_by_key]


def _read_channel_backlog(conn: Connection, key: str, suspension: Suspension | None) -> ChannelBacklog:
    is_due = "is_deferred IN (false, true) AND run_at <= now()"
    [(latest_failure, last_failed_at)] = conn.execute(_LATEST_FAILURES, [key, key], prepare=False)
    return ChannelBacklog(
        key,
        _count_rows(conn, _DELIVERIES + is_due, "is_deferred, run_at", key),
        max(0, -get_due_delays(conn, [key]).get(key, 0)),
        _count_rows(conn, _FAILING, "id", key),
        _count_rows(conn, _FAILED, "finished_at", key),
        latest_failure,
        last_failed_at,
        suspension,
    )


def _count_rows(conn: Connection, row_source: str, order_by: str, *params: str) -> int:
    """Return the exact count below EXACT_COUNT_LIMIT, otherwise the planner's estimate."""
    limited_query = f"SELECT FROM {row_source} ORDER BY {order_by} LIMIT {EXACT_COUNT_LIMIT}"
    [(row_count,)] = conn.execute(f"SELECT count(*) FROM ({limited_query}) limited", params, prepare=False)
    if row_count < EXACT_COUNT_LIMIT:
        return int(row_count)
    # The planner assumes that run_at is independent of state, so it would underestimate with both conditions.
    estimated_source = row_source.removesuffix(_NOT_YET_DUE)
    [([plan],)] = conn.execute(f"EXPLAIN (FORMAT JSON) SELECT FROM {estimated_source}", params, prepare=False)
    return max(int(plan["Plan"]["Plan Rows"]), EXACT_COUNT_LIMIT)
