"""Reads an event's state and its outcome for each recipient."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from datetime import datetime
from typing import Any

from psycopg.rows import class_row
from sqlalchemy import case, func, select

from tidings.catalog.model import Catalog
from tidings.db.database import Connection
from tidings.db.tables import channel_deliveries, deliveries
from tidings.domain import ChannelState, DeliveryOutcome, EventState, Recipient, Resolution
from tidings.errors import NotFoundError
from tidings.events.deliveries import DELIVERY_PAGE, read_delivery_page
from tidings.events.outbox_search import ROWS_BY_EVENT_ID, OutboxKey, summarize_outbox
from tidings.events.record import EventRecord

RECIPIENTS_PER_PAGE = 1000
UNKNOWN_EVENT = "no event has this event_id"

# One statement, so that a record is found even while it moves from one table to the other.
_SELECT_LATEST_RECORD = f"""
    SELECT id, event_id, CASE WHEN event_type IS NULL THEN body END AS body, attempts, created_at, state, type,
           event_type, actor_id, resolution, reason, run_at, tenant
    FROM tidings.events WHERE event_id = %(event_id)s
    UNION ALL
    SELECT id, event_id, body, 0, created_at, '{EventState.PENDING}', NULL, NULL, NULL, NULL, NULL, NULL, NULL
    FROM {ROWS_BY_EVENT_ID}
    ORDER BY id DESC LIMIT 1
"""
_CHANNEL_OUTCOMES = select(
    func.jsonb_agg(
        func.jsonb_build_array(*channel_deliveries.c["channel", "state", "reason"])
    ).aggregate_order_by(*channel_deliveries.c["channel", "id"])
).where(
    channel_deliveries.c.inbox_id == deliveries.c.inbox_id,
    channel_deliveries.c.event_id == deliveries.c.event_id,
)
_IS_IN_CONFLICT = func.tidings.is_in_conflict(deliveries.table_valued())
_SELECT_OUTCOMES = DELIVERY_PAGE.add_columns(
    case((_IS_IN_CONFLICT, DeliveryOutcome.CONFLICT), else_=deliveries.c.outcome).label("outcome"),
    _CHANNEL_OUTCOMES.label("channels"),
).where(deliveries.c.outcome != DeliveryOutcome.ERASED)


@dataclass(frozen=True, slots=True)
class ChannelOutcome:
    channel: str
    state: ChannelState
    reason: str | None


@dataclass(frozen=True, slots=True)
class RecipientOutcome:
    kind: str
    id: str
    outcome: DeliveryOutcome
    channels: Sequence[ChannelOutcome] = ()


@dataclass(frozen=True, slots=True)
class EventTrace:
    """`recipients` covers all records of `event_id`. The other fields describe the latest record."""

    event_id: str
    event_type: str | None
    type: str | None
    tenant: str | None
    state: EventState
    resolution: Resolution | None
    reason: str | None
    attempts: int
    published_at: datetime
    due_at: datetime | None
    recipients: list[RecipientOutcome]
    next_after: Recipient | None


def _build_outcome(row: Any) -> RecipientOutcome:
    entries = [
        ChannelOutcome(channel, ChannelState(state), reason) for channel, state, reason in row.channels or ()
    ]
    return RecipientOutcome(row.recipient_kind, row.recipient_id, DeliveryOutcome(row.outcome), entries)


def trace_event(
    conn: Connection,
    catalog: Catalog,
    event_id: str,
    after: Recipient | None = None,
    page_size: int = RECIPIENTS_PER_PAGE,
) -> EventTrace:
    summarize_outbox(conn, OutboxKey.EVENT_ID)
    records = conn.cursor(row_factory=class_row(EventRecord))
    if (
        record := records.execute(_SELECT_LATEST_RECORD, {"event_id": event_id}, prepare=False).fetchone()
    ) is None:
        raise NotFoundError(UNKNOWN_EVENT)
    validated = replace(record)
    if record.state == EventState.PENDING and record.body:
        validated.validate_body(catalog)  # no dispatcher has set its type yet
    rows = read_delivery_page(conn, _SELECT_OUTCOMES, event_id, after, page_size + 1)
    outcomes = [*map(_build_outcome, rows[:page_size])]
    return EventTrace(
        event_id,
        validated.event_type,
        validated.type,
        validated.tenant,
        EventState(record.state),
        record.resolution and Resolution(record.resolution),
        record.reason,
        record.attempts,
        record.created_at,
        record.run_at,
        outcomes,
        Recipient(outcomes[-1].kind, outcomes[-1].id) if len(rows) > page_size else None,
    )
