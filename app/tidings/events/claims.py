"""Claims events and chunks for a dispatcher. A claim is a set of row locks, and lasts until its transaction ends."""

import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from datetime import datetime
from typing import Any, NamedTuple

import psycopg
from psycopg.rows import namedtuple_row

from tidings.db.database import Connection, Database
from tidings.domain import EventState
from tidings.events.record import DEFAULT_QUEUE

MAX_CLAIM_ROWS = 1000
# A claim ends with the event whose body reaches this total.
MAX_CLAIM_BYTES = 256 * 1024
# After an outbox row has been locked by another transaction for this long, later rows are dispatched before it.
STALL_TIMEOUT_SECONDS = 5.0

# Every claim query returns these columns, `id`, and `was_claimed`, which events/crashes.py describes.
_CONTEXT_COLUMNS = "(SELECT revision FROM tidings.catalog) AS catalog_revision, now()"
_OUTBOX_COLUMNS = f"id, event_id, body, 0 AS attempts, created_at, was_claimed, {_CONTEXT_COLUMNS}"
_CLAIM_OUTBOX_ROWS = f"""
    SELECT {_OUTBOX_COLUMNS}
    FROM tidings.claim_events(%s::integer, %s::integer, %s::integer)
"""
_CLAIM_OVERTAKING_ROWS = f"""
    SELECT {_OUTBOX_COLUMNS}
    FROM tidings.claim_overtaking_events(%s::bigint[], {MAX_CLAIM_BYTES})
"""
# The advisory lock allows one transaction per queue, which preserves its order and bounds the load of a slow query.
_CLAIM_DUE_RECORDS = f"""
    SELECT id, event_id, body, attempts, created_at, was_claimed, {_CONTEXT_COLUMNS}
    FROM (
        SELECT *, sum(octet_length(body)) OVER (ORDER BY run_at, id) - octet_length(body) AS preceding_bytes
        FROM (
            SELECT id, event_id, body, attempts, created_at, run_at, xmax::text <> '0' AS was_claimed
            FROM tidings.events
            WHERE {{}} AND run_at <= now()
              AND (SELECT pg_try_advisory_xact_lock(hashtext('tidings.queue'), hashtext(%(queue)s)))
            ORDER BY run_at, id LIMIT {MAX_CLAIM_ROWS} FOR UPDATE SKIP LOCKED) locked) sized
    WHERE coalesce(preceding_bytes, 0) < {MAX_CLAIM_BYTES} ORDER BY run_at, id
"""
_CLAIM_PENDING_RECORDS = _CLAIM_DUE_RECORDS.format(f"state = '{EventState.PENDING}' AND queue = %(queue)s")
# A scheduled event waits for those published before it became due, since one of them may replace it.
_CLAIM_SCHEDULED_RECORDS = _CLAIM_DUE_RECORDS.format(
    f"state = '{EventState.SCHEDULED}' AND run_at <= coalesce((SELECT tidings.get_outbox_head_time()), now())"
)
# Ordered by position, so that the chunks of a small fan-out alternate with those of a large one.
_CLAIM_CHUNK = f"""
    SELECT c.id, c.members, e.id AS record_id, e.event_id, e.body, c.attempts, e.created_at, e.state,
           c.was_claimed, {_CONTEXT_COLUMNS}
    FROM (SELECT *, xmax::text <> '0' AS was_claimed FROM tidings.chunks WHERE queue = %s AND run_at <= now()
          ORDER BY position, id LIMIT 1 FOR UPDATE SKIP LOCKED) c
    JOIN tidings.events e ON (e.event_id, e.id) = (c.event_id, c.send_id)
"""


class ClaimQuery(NamedTuple):
    sql: str
    params: Sequence[object] | dict[str, object]
    queue: str = DEFAULT_QUEUE
    is_outbox: bool = False
    is_chunk: bool = False
    is_overtaking: bool = False  # its outbox rows do not wait for earlier ones


def build_outbox_query(dispatcher_number: int) -> ClaimQuery:
    """If it finds at most one event, publishers send NOTIFY to `dispatcher_number` from then on."""
    params = (MAX_CLAIM_ROWS, MAX_CLAIM_BYTES, dispatcher_number)
    return ClaimQuery(_CLAIM_OUTBOX_ROWS, params, is_outbox=True)


def build_overtaking_query(ids: list[int]) -> ClaimQuery:
    return ClaimQuery(_CLAIM_OVERTAKING_ROWS, (ids,), is_outbox=True, is_overtaking=True)


def build_scheduled_query() -> ClaimQuery:
    return ClaimQuery(_CLAIM_SCHEDULED_RECORDS, {"queue": EventState.SCHEDULED})


def build_pending_query(queue: str) -> ClaimQuery:
    return ClaimQuery(_CLAIM_PENDING_RECORDS, {"queue": queue}, queue)


def build_chunk_query(queue: str) -> ClaimQuery:
    return ClaimQuery(_CLAIM_CHUNK, (queue,), queue, is_chunk=True)


@dataclass(frozen=True, slots=True)
class Claim:
    conn: Connection
    query: ClaimQuery
    rows: Sequence[Any]  # named tuples
    catalog_revision: int | None
    now: datetime  # by the database's clock, which run_at is compared with
    exceeds_crash_limit: bool = False
    was_split: bool = False  # after a crash

    @property
    def is_truncated(self) -> bool:
        """Whether a limit ended this claim of events, so that more are probably waiting."""
        return (
            self.was_split
            or len(self.rows) >= MAX_CLAIM_ROWS
            or sum(len(row.body.encode()) for row in self.rows) >= MAX_CLAIM_BYTES
        )


@contextmanager
def open_claim(db: Database, query: ClaimQuery) -> Iterator[Claim | None]:
    """A transaction that begins with the claim, in one round trip."""
    with db.connect() as conn:
        try:
            with conn.pipeline():
                conn.begin()
                cursor = conn.cursor(row_factory=namedtuple_row, binary=True)
                cursor.execute(query.sql, query.params, prepare=None if query.is_outbox else False)
            rows: list[Any] = cursor.fetchall()
            yield Claim(conn, query, rows, rows[0].catalog_revision, rows[0].now) if rows else None
        except Exception:
            if not conn.broken:
                conn.rollback()
            raise
        conn.commit()


def is_order_conflict(error: BaseException) -> bool:
    """Whether tidings.dequeue_events found an earlier event in the outbox. The claim must be released."""
    return isinstance(error, psycopg.Error) and error.sqlstate == "TD409"


class AwaitedRows(NamedTuple):
    """The earlier rows that tidings.dequeue_events waits for."""

    min_id: int = 0
    stalled_xid: str | None = None  # an overtaking claim also locks rows above min_id


class OutboxOrder:
    """Makes one dispatcher's outbox batches wait for all earlier rows, except those of a stalled transaction."""

    def __init__(self) -> None:
        self._awaited_rows = AwaitedRows()
        self._first_id = 0
        self._blocking_id: str | None = None
        self._blocked_at = 0.0

    def get_awaited_rows(self, first_id: int) -> AwaitedRows:
        """Call it for each batch, with the id of its first row."""
        self._first_id = first_id
        return self._awaited_rows

    def record_conflict(self, error: psycopg.Error) -> None:
        blocking_id, _, xid = (error.diag.message_detail or "").partition(" ")
        if blocking_id != self._blocking_id:
            self._blocking_id, self._blocked_at = blocking_id, time.monotonic()
        elif time.monotonic() - self._blocked_at >= STALL_TIMEOUT_SECONDS:
            self._awaited_rows = AwaitedRows(self._first_id, None if xid == "0" else xid)
