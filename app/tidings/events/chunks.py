"""Writes tidings.chunks, which stores the recipients of a large event for dispatch/fanout.py."""

from collections.abc import Sequence

from psycopg.types.json import Jsonb
from sqlalchemy import bindparam, select

from tidings.db.database import Connection
from tidings.db.statements import match_any
from tidings.db.tables import chunks, events
from tidings.domain import EventState, Recipient
from tidings.events.record import EventRecord, RecordKey

_INSERT = "INSERT INTO tidings.chunks (event_id, send_id, position, members) VALUES (%s, %s, %s, %s)"
# A later record with the same event_id is not cancelled, and needs its chunks to finish.
_DELETE_CANCELLED = chunks.delete().where(
    match_any(chunks.c.event_id, bindparam("event_ids")),
    events.c.event_id == chunks.c.event_id,
    events.c.id == chunks.c.send_id,
    events.c.state == EventState.CANCELLED,
)
_REMOVE_MEMBER = """
    UPDATE tidings.chunks
    SET members = jsonb_path_query_array(members, 'strict $[*] ? (@[0] != $kind || @[1] != $id)', %s)
    WHERE id = %s
"""


def insert_chunk(conn: Connection, key: RecordKey, position: int, members: Sequence[object]) -> None:
    conn.execute(_INSERT, [*key, position, Jsonb(members)])


def release_chunk(conn: Connection, chunk_id: int, record: EventRecord) -> None:
    """After an attempt, requeue the chunk if `record` has a `run_at`. Otherwise delete it."""
    if record.run_at:
        update = chunks.update().values(attempts=record.attempts, run_at=record.run_at, queue=record.queue)
        conn.execute_core(update.where(chunks.c.id == chunk_id))
    else:
        conn.execute("DELETE FROM tidings.chunks WHERE id = %s", [chunk_id])


def delete_unclaimed_chunks(conn: Connection, key: RecordKey) -> None:
    ids = select(chunks.c.id).where(chunks.c.event_id == key.event_id, chunks.c.send_id == key.id)
    conn.execute_core(chunks.delete().where(chunks.c.id.in_(ids.with_for_update(skip_locked=True))))


def delete_cancelled_chunks(conn: Connection, event_ids: list[str]) -> None:
    """Waits for the chunks that are being delivered."""
    conn.execute_constant(_DELETE_CANCELLED, {"event_ids": event_ids})


def remove_chunk_member(conn: Connection, chunk_id: int, recipient: Recipient) -> None:
    conn.execute(_REMOVE_MEMBER, [Jsonb(recipient._asdict()), chunk_id], prepare=False)
