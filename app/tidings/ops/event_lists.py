"""Lists of unfinished events for operators, and replaying or dismissing those that match a filter."""

from collections import Counter
from dataclasses import dataclass
from datetime import datetime
from typing import Any

from sqlalchemy import BigInteger, ColumnElement, func, literal, null, select, union_all

from tidings.catalog.model import Catalog
from tidings.db.database import Connection
from tidings.db.tables import audit_log, events, outbox
from tidings.domain import EventState
from tidings.events import repository
from tidings.events.chunks import delete_cancelled_chunks
from tidings.events.json_codec import decode_object
from tidings.events.record import RecordKey
from tidings.ops.audit import OPS_PRINCIPAL, write_audit_records

MAX_ID = 2**63 - 1
MAX_BULK_SIZE = 10_000
REPLAYABLE_STATES = (EventState.FAILED, EventState.REJECTED)
EVENT_SUBJECT_PREFIX = "event:"

_HAS_BODY = events.c.body.is_not(None)
_COLUMNS = (
    *events.c["id", "event_id", "type", "reason", "attempts", "created_at", "run_at"],
    _HAS_BODY.label("has_body"),
)
# The audit records of one replay share their transaction's time.
_REPLAYED_RECORDS = f"""
    SELECT CASE WHEN e.state = 'done' THEN e.resolution ELSE e.state END, count(*)
    FROM tidings.audit_log a, LATERAL (
        SELECT * FROM tidings.events
        WHERE event_id = substr(a.subject, {len(EVENT_SUBJECT_PREFIX) + 1}) AND created_at <= a.created_at
          AND coalesce(finished_at >= a.created_at, true) OFFSET 0) e
    WHERE a.created_at = %s AND a.action = 'replay' GROUP BY 1
"""


@dataclass(frozen=True, slots=True)
class EventFilter:
    """Selects failed or rejected records. An empty string matches every value; `event_id` overrides the rest."""

    state: EventState
    type: str = ""
    reason: str = ""  # a substring
    event_id: str = ""
    max_id: int = MAX_ID
    record_id: int = 0  # 0 matches every record of `event_id`

    def build_conditions(self) -> list[ColumnElement[bool]]:
        if self.event_id:
            conditions = [events.c.event_id == self.event_id, events.c.state.in_(REPLAYABLE_STATES)]
            return [*conditions, events.c.id == self.record_id] if self.record_id else conditions
        conditions = [events.c.state == self.state, events.c.id <= self.max_id]
        if self.type:
            conditions.append(events.c.type == self.type)
        if self.reason:
            conditions.append(events.c.reason.icontains(self.reason, autoescape=True))
        return conditions


@dataclass(frozen=True, slots=True)
class ListedEvent:
    id: int
    event_id: str
    type: str | None
    reason: str | None
    attempts: int
    created_at: datetime
    run_at: datetime | None
    has_body: bool


@dataclass(frozen=True, slots=True)
class MatchSummary:
    """Of the latest MAX_BULK_SIZE matching records."""

    counts_by_type: Counter[str | None]
    max_id: int


@dataclass(frozen=True, slots=True)
class ReplayResult:
    replayed_at: datetime
    counts: dict[str, int]  # by the records' current state, or their resolution if they are done


def list_events(conn: Connection, event_filter: EventFilter, limit: int) -> list[ListedEvent]:
    query = select(*_COLUMNS).where(*event_filter.build_conditions()).order_by(events.c.id.desc())
    return conn.execute_core(query.limit(limit), ListedEvent).fetchall()


def list_pending_events(conn: Connection, catalog: Catalog, max_id: int, limit: int) -> list[ListedEvent]:
    """Newest first. One statement, so that a record is found even while it leaves the outbox."""
    unclaimed = select(
        *outbox.c["id", "event_id"],
        *(null(), null(), literal(0)),
        *(outbox.c.created_at, outbox.c.created_at.label("run_at"), literal(True), outbox.c.body),
    ).where(outbox.c.id <= max_id)
    claimed = select(*_COLUMNS, null().label("body")).where(
        events.c.state == EventState.PENDING, events.c.id <= max_id
    )
    query = union_all(
        claimed.order_by(events.c.id.desc()).limit(limit), unclaimed.order_by(outbox.c.id.desc()).limit(limit)
    )
    rows = conn.execute_core(query.order_by(query.selected_columns.id.desc()).limit(limit), dict)
    return [_build_pending_event(catalog, **row) for row in rows]


def _build_pending_event(catalog: Catalog, body: str | None, **columns: Any) -> ListedEvent:
    """A body in the outbox is not redacted yet, so only a type from the catalog is shown."""
    type_name = (decode_object(body or "") or {}).get("type")
    if isinstance(type_name, str) and type_name in catalog.types:
        columns["type"] = type_name
    return ListedEvent(**columns)


def list_scheduled_events(conn: Connection, offset: int, limit: int) -> list[ListedEvent]:
    """The earliest due time first."""
    query = select(*_COLUMNS).where(events.c.state == EventState.SCHEDULED, events.c.run_at.is_not(None))
    query = query.order_by(events.c.run_at, events.c.id).offset(literal(offset, BigInteger))
    return conn.execute_core(query.limit(limit), ListedEvent).fetchall()


def summarize_matches(conn: Connection, event_filter: EventFilter) -> MatchSummary:
    matches = select(events.c.id, events.c.type).where(*event_filter.build_conditions())
    latest = matches.order_by(events.c.id.desc()).limit(MAX_BULK_SIZE).subquery().c
    query = select(latest.type, func.count().label("row_count"), func.max(latest.id).label("max_id"))
    rows = conn.execute_core(query.group_by(latest.type)).fetchall()
    counts = Counter({row.type: row.row_count for row in rows})
    return MatchSummary(counts, max((row.max_id for row in rows), default=0))


def replay_events(conn: Connection, event_filter: EventFilter) -> int | None:
    """Return the id for `read_replay_result`, or None if no record matches. `conn` must be in a transaction."""
    keys = _lock_matches(conn, *event_filter.build_conditions(), _HAS_BODY)
    repository.replay_records(conn, keys)
    return _write_event_audit_records(conn, "replay", keys)


def read_replay_result(conn: Connection, audit_id: int) -> ReplayResult | None:
    query = select(audit_log.c.created_at).where(audit_log.c.id == audit_id, audit_log.c.action == "replay")
    if not (row := conn.execute_core(query).fetchone()):
        return None
    counts = conn.execute(_REPLAYED_RECORDS, [row.created_at], prepare=False).fetchall()
    return ReplayResult(row.created_at, dict(counts))


def dismiss_events(conn: Connection, catalog: Catalog, event_filter: EventFilter) -> int:
    """Cancel the matching records, and return their count. `conn` must not be in a transaction."""
    with conn.transaction():
        keys = _lock_matches(conn, *event_filter.build_conditions())
        repository.cancel_stored_records(conn, catalog, keys, "an operator dismissed it")
        _write_event_audit_records(conn, "dismiss", keys)
    delete_cancelled_chunks(conn, [key.event_id for key in keys])
    return len(keys)


def _lock_matches(conn: Connection, *conditions: ColumnElement[bool]) -> list[RecordKey]:
    """Ordered by finished_at, so that a repeated call reaches new records even if the first ones failed again."""
    query = select(events.c.event_id, events.c.id).where(*conditions).order_by(events.c.finished_at)
    return conn.execute_core(
        query.limit(MAX_BULK_SIZE).with_for_update(skip_locked=True), RecordKey
    ).fetchall()


def _write_event_audit_records(conn: Connection, action: str, keys: list[RecordKey]) -> int | None:
    subjects = dict.fromkeys(EVENT_SUBJECT_PREFIX + key.event_id for key in keys)
    return write_audit_records(conn, OPS_PRINCIPAL, action, list(subjects))
