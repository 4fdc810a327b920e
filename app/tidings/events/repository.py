"""Reads and writes event records. No other Python module changes the `state` column of tidings.events."""

import re
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Any, NamedTuple

from psycopg.rows import class_row, dict_row
from psycopg.types.json import Jsonb
from sqlalchemy import ColumnElement, exists, func, select, tuple_

from tidings.catalog.content_filter import contains_secret
from tidings.catalog.model import Catalog
from tidings.db.database import Connection, Database
from tidings.db.listener import OUTBOX_CHANNEL, WORK_DUE_PAYLOAD
from tidings.db.statements import match_keys
from tidings.db.tables import chunks, events, redaction_queue
from tidings.domain import EventState, Resolution
from tidings.events.cancelled_addresses import store_cancelled_addresses
from tidings.events.claims import AwaitedRows
from tidings.events.json_codec import decode_object
from tidings.events.outbox_search import (
    CANDIDATES_BY_REFERENCE,
    ROWS_BY_EVENT_ID,
    OutboxKey,
    summarize_outbox,
)
from tidings.events.record import SECRET_REMOVED, EventRecord, RecordKey
from tidings.events.redaction import redact_body
from tidings.events.references import ReferenceFilter

REDACTION_BATCH_SIZE = 500

_INSERT_RECORDS = f"""
    INSERT INTO tidings.events (
        id, event_id, body, attempts, created_at, state, type, event_type, actor_id, resolution, reason, run_at,
        queue, tenant, finished_at)
    SELECT id, event_id, body, attempts, created_at, state, type, event_type, actor_id, resolution, reason, run_at,
           queue, tenant,
           CASE WHEN state NOT IN ('{EventState.PENDING}', '{EventState.SCHEDULED}') THEN clock_timestamp() END
    FROM jsonb_populate_recordset(NULL::tidings.events, %s)
"""
# The second call follows the wait of the first, so it finds what the earlier batches have scheduled.
_MOVE_FROM_OUTBOX = f"""
    WITH inserted AS ({_INSERT_RECORDS} RETURNING id, event_id)
    SELECT tidings.dequeue_events(array_agg(id ORDER BY id), %s::bigint, %s::text),
           tidings.find_scheduled_event_ids(array_agg(event_id))
    FROM inserted
"""
_UPSERT_RECORDS = f"""{_INSERT_RECORDS}
    ON CONFLICT (event_id, id) DO UPDATE
    SET (body, attempts, state, resolution, reason, run_at, queue, finished_at) = (
            excluded.body, excluded.attempts, excluded.state, excluded.resolution, excluded.reason, excluded.run_at,
            excluded.queue, excluded.finished_at),
        type = coalesce(excluded.type, events.type), event_type = excluded.event_type, actor_id = excluded.actor_id,
        tenant = coalesce(excluded.tenant, events.tenant)
"""
_SAVE_FANOUT_PROGRESS = f"""
    UPDATE tidings.events
    SET resolution = coalesce(resolution, %(resolution)s),
        is_duplicate = least(is_duplicate, %(is_duplicate)s::boolean),  -- true only if no chunk sets false
        reason = CASE WHEN state = '{EventState.FAILED}' THEN reason ELSE %(reason)s END,
        state = CASE WHEN state = '{EventState.PENDING}' THEN %(state)s ELSE state END,
        finished_at = CASE WHEN %(state)s <> '{EventState.PENDING}' THEN clock_timestamp() ELSE finished_at END
    WHERE event_id = %(event_id)s AND id = %(id)s AND state <> '{EventState.CANCELLED}' RETURNING state
"""
# Runs with the record locked, so that of two workers with the last two chunks, the second finds none left.
_FINISH_FANOUT = f"""
    UPDATE tidings.events SET state = '{EventState.DONE}', finished_at = clock_timestamp(),
        resolution = coalesce(resolution, '{Resolution.NO_RECIPIENT}')
    WHERE event_id = %(event_id)s AND id = %(id)s AND state = '{EventState.PENDING}' AND run_at IS NULL
      AND NOT EXISTS (SELECT FROM tidings.chunks WHERE event_id = %(event_id)s AND send_id = %(id)s)
    RETURNING resolution, body
"""
_REPLACE_BODIES = f"""
    UPDATE tidings.events e
    SET body = new.body, actor_id = CASE WHEN NOT new.clears_actor THEN e.actor_id END,
        -- The reason for a rejection can quote any key of the old body.
        reason = CASE WHEN state = '{EventState.REJECTED}' THEN 'the event is invalid; replay it to get the reason'
                      ELSE reason END,
        type = CASE WHEN e.event_type IS NOT NULL OR strpos(new.body, e.type) > 0 THEN e.type END
    FROM jsonb_to_recordset(%s) AS new (event_id text, id bigint, body text, clears_actor boolean)
    WHERE (e.event_id, e.id) = (new.event_id, new.id)
"""
# The predicate of the index events_by_reference.
_IS_UNDELIVERED = f"""state IN (
    '{EventState.PENDING}', '{EventState.SCHEDULED}', '{EventState.REJECTED}', '{EventState.FAILED}')"""
_KEYS = "(SELECT * FROM unnest(%(event_ids)s::text[], %(ids)s::bigint[]))"
_HAS_OUTBOX_ID = "id = ANY (%(ids)s::bigint[])"
_HAS_OUTBOX_EVENT_ID = f"id = ANY (ARRAY(SELECT id FROM {ROWS_BY_EVENT_ID}))"
# The one definition of cancelling a stored record. With Core, compiling would double a withdrawal's CPU time.
_CANCEL = f"UPDATE tidings.events e SET state = '{EventState.CANCELLED}', body = NULL, run_at = NULL"
_CANCEL_EVENT = f"""
    WITH previous AS (SELECT id, body, {_IS_UNDELIVERED} AS is_undelivered FROM tidings.events
                      WHERE event_id = %(event_id)s FOR UPDATE)
    {_CANCEL}, finished_at = clock_timestamp()
    FROM previous WHERE e.event_id = %(event_id)s AND e.id = previous.id
    RETURNING is_undelivered, e.id, CASE WHEN is_undelivered THEN previous.body END AS body
"""
_CANCEL_UNDELIVERED = f"""
    WITH previous AS (SELECT event_id, id, body FROM tidings.events
                      WHERE (event_id, id) IN {_KEYS} AND {_IS_UNDELIVERED} FOR UPDATE)
    {_CANCEL}, finished_at = clock_timestamp(), reason = %(reason)s,
        type = CASE WHEN e.type = ANY (%(types)s::text[]) THEN e.type END  -- any other can quote the input
    FROM previous WHERE (e.event_id, e.id) = (previous.event_id, previous.id) RETURNING previous.*
"""
_CANCEL_ERASED = f"""
    {_CANCEL}, finished_at = coalesce(finished_at, clock_timestamp())
    WHERE (event_id, id) IN {_KEYS} AND {_IS_UNDELIVERED} AND state <> '{EventState.REJECTED}'
"""
_DELETE_RECORDS = f"""
    WITH addresses AS (DELETE FROM tidings.scheduled_addresses WHERE record_id = ANY (%(ids)s::bigint[])),
         cancelled AS (DELETE FROM tidings.cancelled_addresses WHERE record_id = ANY (%(ids)s::bigint[])),
         reads AS (DELETE FROM tidings.pending_reads WHERE record_id = ANY (%(ids)s::bigint[])),
         updates AS (DELETE FROM tidings.recipient_updates WHERE (event_id, record_id) IN {_KEYS})
    DELETE FROM tidings.events WHERE (event_id, id) IN {_KEYS}
"""
_STORE_PENDING_READS = (
    f"INSERT INTO tidings.pending_reads (event_id, record_id) {_KEYS} ON CONFLICT DO NOTHING",
    f"SELECT FROM tidings.outbox WHERE {_HAS_OUTBOX_ID} FOR KEY SHARE",
    f"SELECT FROM tidings.events WHERE (event_id, id) IN {_KEYS} FOR KEY SHARE",
    f"SELECT FROM tidings.chunks WHERE (event_id, send_id) IN {_KEYS} FOR KEY SHARE",
)
# One statement, so that an event is found even while it moves from one table to the other.
_FIND_REFERENCE_CANDIDATES = f"""
    SELECT event_id, id, body FROM {CANDIDATES_BY_REFERENCE}
    -- JSON without an escape sequence can encode a string in one way only.
    WHERE CASE WHEN strpos(body, %(id)s) > 0 AND strpos(body, %(type)s) > 0 OR strpos(body, chr(92)) > 0
               THEN tidings.extract_reference_id(body) IN (%(id)s, '') END
    UNION ALL
    SELECT event_id, id, body FROM tidings.events
    WHERE {_IS_UNDELIVERED} AND tidings.extract_reference_id(body) IN (%(id)s, '')
"""
_INSERT_REQUESTS = "INSERT INTO tidings.withdrawal_requests SELECT unnest(%s::text[]) ON CONFLICT DO NOTHING"
_POP_WITHDRAWAL_REQUESTS = """
    DELETE FROM tidings.withdrawal_requests WHERE event_id IN (
        SELECT event_id FROM tidings.withdrawal_requests WHERE event_id = ANY (%s::text[]) FOR UPDATE SKIP LOCKED)
    RETURNING event_id
"""
# In "args.password: is not an argument", the message is not the password.
_MESSAGE_SEPARATOR = re.compile(r": (?=(?:is|must|looks|holds|contains) )")


class BodyReplacement(NamedTuple):
    event_id: str
    id: int
    body: str | None
    clears_actor: bool


def move_from_outbox(
    conn: Connection, records: Sequence[EventRecord], awaited_rows: AwaitedRows
) -> Iterator[str]:
    """Insert `records`, delete their outbox rows, and wait for `awaited_rows`.

    Returns their event_ids that a scheduled event has. The iterator is lazy, so the call can be in a pipeline.
    """
    cursor = conn.execute(_MOVE_FROM_OUTBOX, [Jsonb(records), *awaited_rows])
    return (event_id for _, event_ids in cursor for event_id in event_ids)


def save_records(conn: Connection, records: Sequence[EventRecord]) -> None:
    conn.execute(_UPSERT_RECORDS, [Jsonb(records)])


def mark_duplicate_records(conn: Connection, keys: Sequence[RecordKey]) -> None:
    """Skips a replayed fan-out, whose chunks had reached new recipients."""
    statement = events.update().where(_has_any_key(keys), events.c.is_duplicate.is_(None))
    conn.execute_core(statement.values(is_duplicate=True))


def save_fanout_progress(
    conn: Connection, catalog: Catalog, record: EventRecord, is_duplicate: bool | None
) -> None:
    """Merge the result of one chunk into the stored record. If no chunk remains, `record` becomes done.

    `is_duplicate` is None if no member of the chunk has received the event.
    """
    params = {name: getattr(record, name) for name in ("event_id", "id", "state", "resolution", "reason")}
    params["is_duplicate"] = is_duplicate
    if conn.execute(_SAVE_FANOUT_PROGRESS, params, prepare=False).fetchone() == (EventState.REJECTED,):
        redact_stored_record(conn, catalog, record.key)
    elif row := conn.execute(_FINISH_FANOUT, params, prepare=False).fetchone():
        resolution, stored_body = row  # an erasure may have changed the body since the claim
        record.state, record.resolution, record.body = EventState.DONE, Resolution(resolution), stored_body
        record.remove_exclusions()
        if record.body != stored_body:
            conn.execute_core(events.update().where(_has_key(record.key)).values(body=record.body))


def is_cancelled(conn: Connection, key: RecordKey) -> bool:
    query = select(events.c.id).where(_has_key(key), events.c.state == EventState.CANCELLED)
    return conn.execute_core(query).rowcount > 0


def notify_due_work(conn: Connection) -> None:
    conn.execute("SELECT pg_notify(%s, %s)", [OUTBOX_CHANNEL, WORK_DUE_PAYLOAD])


def replay_event_records(conn: Connection, event_id: str) -> int:
    return _replay_matches(conn, events.c.event_id == event_id)


def replay_records(conn: Connection, keys: Sequence[RecordKey]) -> int:
    return _replay_matches(conn, _has_any_key(keys))


def _replay_matches(conn: Connection, condition: ColumnElement[bool]) -> int:
    """Requeue the rejected and failed records that still have a body. `deliveries` prevents duplicates."""
    is_replayable = events.c.state.in_((EventState.REJECTED, EventState.FAILED)) & events.c.body.is_not(None)
    update = events.update().where(condition, is_replayable)
    replayed_count = conn.execute_core(
        update.values(state=EventState.PENDING, reason=None, attempts=0, run_at=func.now(), finished_at=None)
    ).rowcount
    notify_due_work(conn)
    return replayed_count


def cancel_event(conn: Connection, catalog: Catalog, event_id: str) -> int | None:
    """Cancel every record of `event_id`. Return how many were undelivered, or None if there is no record."""
    params = {"event_id": event_id}
    summarize_outbox(conn, OutboxKey.EVENT_ID)
    outbox_count = _cancel_in_outbox(conn, catalog, _HAS_OUTBOX_EVENT_ID, params)
    rows = conn.cursor(row_factory=dict_row).execute(_CANCEL_EVENT, params, prepare=False).fetchall()
    store_cancelled_addresses(conn, catalog, ((event_id, row["id"], row["body"]) for row in rows))
    return outbox_count + sum(row["is_undelivered"] for row in rows) if rows else None


def cancel_undelivered_records(conn: Connection, catalog: Catalog, keys: Sequence[RecordKey]) -> None:
    """Those in the outbox are cancelled first, in their own transaction. `conn` must not be in one."""
    params = _build_key_params(keys)
    with conn.transaction():
        _cancel_in_outbox(conn, catalog, _HAS_OUTBOX_ID, params)
    with conn.transaction():
        cancel_stored_records(conn, catalog, keys)


def cancel_stored_records(
    conn: Connection, catalog: Catalog, keys: Sequence[RecordKey], reason: str | None = None
) -> None:
    """Cancel those that are undelivered and have left the outbox. `conn` must be in a transaction."""
    params = {**_build_key_params(keys), "reason": reason, "types": list(catalog.types)}
    rows = conn.execute(_CANCEL_UNDELIVERED, params, prepare=False)
    store_cancelled_addresses(conn, catalog, rows)


def delete_records(conn: Connection, keys: Sequence[RecordKey]) -> int:
    """The records must be finished or cancelled, and have no chunks. Returns their number."""
    return conn.execute(_DELETE_RECORDS, _build_key_params(keys), prepare=False).rowcount


@contextmanager
def request_withdrawal(conn: Connection, event_ids: list[str]) -> Iterator[None]:
    """Wrap the statements that cancel `event_ids`. `conn` must not be in a transaction.

    They wait for the row locks of a claim. The request stops a claim with a slow query from delivering first.
    """
    conn.execute(_INSERT_REQUESTS, [sorted(event_ids)])
    yield
    pop_withdrawal_requests(conn, event_ids)


def pop_withdrawal_requests(conn: Connection, event_ids: list[str]) -> set[str]:
    """Return the requested ids. A request is used once, so an interrupted withdrawal blocks no event."""
    return {event_id for (event_id,) in conn.execute(_POP_WITHDRAWAL_REQUESTS, [event_ids], prepare=False)}


def find_undelivered_events(
    conn: Connection, selection: ReferenceFilter
) -> Iterator[tuple[RecordKey, dict[str, Any]]]:
    """Yield each key with its decoded body. It searches the outbox too, and uses `conn` until it is exhausted."""
    ref = selection.ref
    summarize_outbox(conn, OutboxKey.REFERENCE_ID)
    for *key, body in conn.cursor().stream(_FIND_REFERENCE_CANDIDATES, {"type": ref.type, "id": ref.id}):
        if selection.matches_event(event := decode_object(body) or {}):
            yield RecordKey(*key), event


def store_pending_reads(conn: Connection, keys: Sequence[RecordKey]) -> None:
    """Make these records arrive read, and wait for the dispatchers that claimed them before this call."""
    for statement in _STORE_PENDING_READS:
        conn.execute(statement, _build_key_params(keys), prepare=False)


def replace_outbox_bodies(conn: Connection, catalog: Catalog, bodies_by_id: Mapping[int, str | None]) -> None:
    """A body of None cancels the row. `conn` must be in a transaction."""
    conn.cursor().executemany(
        "UPDATE tidings.outbox SET body = %s WHERE id = %s",
        [(body, row_id) for row_id, body in bodies_by_id.items() if body],
    )
    if cancelled_ids := [row_id for row_id, body in bodies_by_id.items() if not body]:
        _cancel_in_outbox(conn, catalog, _HAS_OUTBOX_ID, {"ids": cancelled_ids})


def replace_record_bodies(conn: Connection, replacements: Sequence[BodyReplacement]) -> int:
    """A body of None cancels a pending, scheduled or failed record. `conn` must be in a transaction."""
    if keys := [RecordKey(item.event_id, item.id) for item in replacements if item.body is None]:
        conn.execute(_CANCEL_ERASED, _build_key_params(keys), prepare=False)
    rows = [replacement._asdict() for replacement in replacements]
    return conn.execute(_REPLACE_BODIES, [Jsonb(rows)], prepare=False).rowcount if rows else 0


def clear_actor_id(conn: Connection, actor_id: str) -> None:
    """Clear it in records without a body, whatever the actor's kind: the column is only used to find bodies."""
    update = events.update().where(events.c.actor_id == actor_id, events.c.body.is_(None))
    conn.execute_core(update.values(actor_id=None))


def redact_queued_events(db: Database, catalog: Catalog) -> None:
    """Redact the records that an earlier release stored. Each batch commits, so the call can be repeated."""
    columns = redaction_queue.c.event_id, redaction_queue.c.id
    batch = select(*columns).order_by(*columns).limit(REDACTION_BATCH_SIZE)
    dequeue = redaction_queue.delete().where(tuple_(*columns).in_(batch)).returning(*columns)
    while True:
        with db.transaction() as conn:
            keys = conn.execute_core(dequeue, RecordKey).fetchall()
            for key in sorted(keys):
                redact_stored_record(conn, catalog, key)
        if len(keys) < REDACTION_BATCH_SIZE:
            return


def redact_stored_record(conn: Connection, catalog: Catalog, key: RecordKey) -> None:
    """If the record is rejected, remove its secrets, unless a chunk still needs the complete body."""
    has_chunks = exists().where(chunks.c.event_id == key.event_id, chunks.c.send_id == key.id)
    query = events.select().where(
        _has_key(key), events.c.state == EventState.REJECTED, events.c.body.is_not(None), ~has_chunks
    )
    if (record := conn.execute_core(query.with_for_update()).fetchone()) is None:
        return
    body, is_redacted = redact_body(record.body)
    if is_redacted or contains_secret(_MESSAGE_SEPARATOR.sub(", ", record.reason or "")):
        # The stored reason and type may quote the secret, so validate again.
        record = EventRecord.from_row(record)
        record.reason = SECRET_REMOVED
        if record.validate_body(catalog) is None:
            body = record.body
    update = events.update().values(reason=record.reason, type=record.type, actor_id=record.actor_id)
    conn.execute_core(update.where(_has_key(key)).values(body=body))


def _cancel_in_outbox(conn: Connection, catalog: Catalog, condition: str, params: Mapping[str, Any]) -> int:
    """Replace the rows with cancelled records, which keep none of their text. `conn` must be in a transaction."""
    statement = f"DELETE FROM tidings.outbox WHERE {condition} RETURNING *, 0 AS attempts"
    cursor = conn.cursor(row_factory=class_row(EventRecord))
    records = cursor.execute(statement, params, prepare=False).fetchall()
    for record in records:
        record.validate_body(catalog)  # sets the type, which the trace shows
    store_cancelled_addresses(conn, catalog, ((*record.key, record.body) for record in records))
    for record in records:
        record.state, record.body, record.actor_id, record.reason = EventState.CANCELLED, None, None, None
        record.type = record.type if record.type in catalog.types else None
    if records:
        save_records(conn, records)
    return len(records)


def _has_key(key: RecordKey) -> ColumnElement[bool]:
    return (events.c.event_id == key.event_id) & (events.c.id == key.id)


def _has_any_key(keys: Sequence[RecordKey]) -> ColumnElement[bool]:
    return match_keys(events.c["event_id", "id"], [key.event_id for key in keys], [key.id for key in keys])


def _build_key_params(keys: Sequence[RecordKey]) -> dict[str, object]:
    return {"event_ids": [key.event_id for key in keys], "ids": [key.id for key in keys]}
