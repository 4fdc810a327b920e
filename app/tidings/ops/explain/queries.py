"""Reads deliveries and unfinished events, and describes their states."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from datetime import UTC, datetime
from typing import Any

from psycopg.rows import namedtuple_row

from tidings.catalog.model import Catalog
from tidings.db.database import Connection
from tidings.domain import RECEIVED_OUTCOMES, DeliveryOutcome, EventState, Recipient, Resolution
from tidings.events.outbox_search import ROWS_BY_EVENT_ID
from tidings.events.validation import Address, parse_addresses

MAX_REPORTS = 50
MAX_SEARCHED_EVENTS = 2000  # per state

_DELIVERY_STATES = """
    SELECT d.event_id, d.recipient_kind, d.recipient_id, d.tenant, d.type, d.outcome, d.created_at,
           tidings.is_in_conflict(d) AS is_in_conflict, tidings.is_type_visible(k, d.type) AS is_visible,
           tidings.is_overwritten(d) AS is_overwritten,
           n.id IS NULL AS is_deleted, n.expired_at <= now() AS is_expired, n.archived_at, n.read_at,
           n.swept_at = 'infinity' AS is_hidden,
           CASE WHEN n.snoozed_until > now() THEN n.snoozed_until END AS snoozed_until
    FROM ({}) d JOIN tidings.kinds k ON k.kind = d.recipient_kind
    LEFT JOIN tidings.notifications n ON n.id = d.notification_id
    ORDER BY d.created_at DESC, d.notification_id DESC, d.event_id
"""
_BY_EVENT = """
    SELECT * FROM tidings.deliveries WHERE event_id = %s AND outcome <> 'erased'
    ORDER BY recipient_kind, recipient_id OFFSET %s LIMIT %s
"""
_BY_KEY = "SELECT * FROM tidings.deliveries WHERE event_id = %s AND recipient_kind = %s AND recipient_id = %s"
# An index by time would slow down every delivery, so this sorts the inbox's rows.
_BY_INBOX = """
    SELECT * FROM tidings.deliveries WHERE inbox_id = %s
    ORDER BY created_at DESC, notification_id DESC, event_id LIMIT %s
"""
_CANCELLED_EVENTS = """
    SELECT event_id, e.type, e.reason, e.created_at
    FROM (SELECT * FROM tidings.cancelled_addresses WHERE kind = %s AND id = %s ORDER BY record_id DESC LIMIT %s) a
    JOIN tidings.events e USING (event_id) WHERE e.id = a.record_id
"""
# Those that copy_announcements() has yet to copy.
_UNCOPIED_ANNOUNCEMENTS = """
    SELECT a.event_id, a.message ->> 'type' AS type, a.created_at, a.message ->> 'tenant' AS tenant
    FROM tidings.announcements a LEFT JOIN tidings.inboxes i ON (i.recipient_kind, i.recipient_id) = (a.kind, %(id)s)
    WHERE a.kind = %(kind)s AND a.message IS NOT NULL
      AND a.created_at > coalesce(i.created_at, now()) - interval '30 days'
      AND ((a.message ->> 'expires_at')::timestamptz <= now()) IS NOT TRUE
      AND NOT EXISTS (SELECT FROM tidings.find_delivery(a.event_id, a.kind, %(id)s))
    ORDER BY a.number DESC LIMIT %(limit)s
"""
# One statement, so that a record is found even while it leaves the outbox.
_EVENT_RECORDS = f"""
    SELECT id, type, tenant, state, resolution, reason, run_at, created_at, body,
           EXISTS (SELECT FROM tidings.cancelled_addresses a
                   WHERE (a.kind, a.id, a.record_id) = (%(kind)s, %(id)s, e.id)) AS was_addressed
    FROM tidings.events e WHERE event_id = %(event_id)s
    UNION ALL
    SELECT id, NULL, NULL, 'pending', NULL, NULL, NULL, created_at, body, false
    FROM {ROWS_BY_EVENT_ID}
    ORDER BY id DESC LIMIT {MAX_SEARCHED_EVENTS}
"""
_EVENT_COLUMNS = "event_id, type, state, reason, run_at, created_at, body"
# These events have no index by recipient, so only `limit` rows of each state are searched.
_UNFINISHED_EVENTS = f"""
    SELECT * FROM (
        (SELECT event_id, NULL AS type, 'pending' AS state, NULL AS reason, NULL::timestamptz AS run_at,
                created_at, body
         FROM tidings.outbox ORDER BY id DESC LIMIT %(limit)s)
        UNION ALL
        (SELECT {_EVENT_COLUMNS} FROM tidings.events WHERE state = 'scheduled' AND run_at IS NOT NULL
         ORDER BY run_at LIMIT %(limit)s)
        UNION ALL
        SELECT e.* FROM unnest(ARRAY['pending', 'rejected', 'failed']) searched_state, LATERAL (
            SELECT {_EVENT_COLUMNS} FROM tidings.events
            WHERE state = searched_state AND state IN ('pending', 'rejected', 'failed')
            ORDER BY id DESC LIMIT %(limit)s) e
    ) records WHERE body ~* %(pattern)s ORDER BY created_at DESC, event_id
"""
_OUTCOME_DESCRIPTIONS = {
    DeliveryOutcome.DELIVERED: "It was delivered to the inbox.",
    DeliveryOutcome.MERGED: "It was merged into an existing notification.",
    DeliveryOutcome.REPLACED: "It replaced the notification with the same collapse_key.",
    DeliveryOutcome.SUPERSEDED: "An event with the same collapse_key was published later and dispatched first.",
    DeliveryOutcome.EXCLUDED: "The event listed the recipient in `exclude`.",
    DeliveryOutcome.THROTTLED: "The recipient had reached the type's throttle limit for this reference.",
    DeliveryOutcome.SELF: "The recipient was its actor, and actors are not notified of their own actions.",
    DeliveryOutcome.UNAVAILABLE: "The recipient was disabled, deleted, not in the directory, not returned by the "
    "catalog's `available` query, or of a kind that the type does not allow. After that is fixed, the same "
    "event id can be published again.",
    DeliveryOutcome.MUTED: "The recipient had muted its type, its category or its reference.",
    DeliveryOutcome.EXPIRED: "It had expired before it was dispatched.",
    DeliveryOutcome.WITHDRAWN: "It was withdrawn.",
    DeliveryOutcome.ERASED: "The recipient's data was erased.",
}
_CONFLICT = (
    "A later event with this id had another type or tenant and was rejected as a conflict: use a new id."
)


@dataclass(frozen=True, slots=True)
class DeliveryReport:
    """The outcome of one event for one recipient."""

    event_id: str
    recipient: Recipient
    type: str | None
    outcome: DeliveryOutcome | EventState
    created_at: datetime
    description: str


@dataclass(frozen=True, slots=True)
class Publication:
    """One record of an event_id."""

    type: str | None
    tenant: str | None
    state: EventState
    resolution: Resolution | None
    published_at: datetime
    description: str
    addresses: list[Address]


def format_timestamp(timestamp: datetime) -> str:
    return f"{timestamp.astimezone(UTC):%Y-%m-%d %H:%M:%S} UTC"


def list_publications(
    conn: Connection, catalog: Catalog, event_id: str, recipient: Recipient | None
) -> list[Publication]:
    """Newest first. Of a cancelled record's addresses, only `recipient` is looked up."""
    params = {"event_id": event_id, **(recipient or Recipient("", ""))._asdict()}
    publications = []
    for row in _fetch_rows(conn, _EVENT_RECORDS, params):
        addresses = (
            [Address(*recipient)] if recipient and row.was_addressed else _list_addresses(catalog, row.body)
        )
        state, resolution = EventState(row.state), row.resolution and Resolution(row.resolution)
        description = describe_event_state(state, row.reason, row.run_at)
        publications.append(
            Publication(row.type, row.tenant, state, resolution, row.created_at, description, addresses)
        )
    return publications


def _list_addresses(catalog: Catalog, body: str | None) -> list[Address]:
    return [Address(address.kind, catalog.normalize_id(*address)) for address in parse_addresses(body)]


def list_event_deliveries(
    conn: Connection, event_id: str, recipient: Recipient | None, offset: int, limit: int
) -> list[DeliveryReport]:
    query, params = (_BY_KEY, [event_id, *recipient]) if recipient else (_BY_EVENT, [event_id, offset, limit])
    return sorted(_read_deliveries(conn, query, params), key=lambda report: report.recipient)


def list_inbox_deliveries(conn: Connection, inbox_id: int, limit: int) -> list[DeliveryReport]:
    """Newest first."""
    return list(_read_deliveries(conn, _BY_INBOX, [inbox_id, limit]))


def _read_deliveries(conn: Connection, subquery: str, params: Any) -> Iterator[DeliveryReport]:
    for row in _fetch_rows(conn, _DELIVERY_STATES.format(subquery), params):
        outcome = DeliveryOutcome(row.outcome)
        description = _OUTCOME_DESCRIPTIONS.get(outcome, "It was not delivered.")
        if outcome in RECEIVED_OUTCOMES:
            description += f" {_describe_notification_state(row)}"
            if row.tenant and not row.is_deleted:
                description += f" Only a token that grants the tenant {row.tenant} has access to it."
        if row.is_in_conflict:
            outcome, description = DeliveryOutcome.CONFLICT, f"The first event: {description} {_CONFLICT}"
        recipient = Recipient(row.recipient_kind, row.recipient_id)
        yield DeliveryReport(row.event_id, recipient, row.type, outcome, row.created_at, description)


def _describe_notification_state(row: Any) -> str:
    if row.is_deleted:
        return "The notification has since been deleted."
    if row.is_overwritten:
        return "A later event with the same collapse_key has since replaced it."
    if row.is_expired:
        return "It has since expired, so it is hidden."
    if row.is_hidden:
        return "It is not in the inbox, because the recipient had muted in_app. It is kept for the other channels."
    if not row.is_visible:
        return "It is hidden, because the catalog no longer allows its type for the recipient's kind."
    if row.snoozed_until:
        return f"It is snoozed until {format_timestamp(row.snoozed_until)}."
    if row.archived_at:
        return f"It was archived at {format_timestamp(row.archived_at)}."
    return f"It was read at {format_timestamp(row.read_at)}." if row.read_at else "It is unread."


def find_cancelled_events(conn: Connection, recipient: Recipient, limit: int) -> Iterator[DeliveryReport]:
    for row in _fetch_rows(conn, _CANCELLED_EVENTS, [*recipient, limit]):
        description = describe_event_state(EventState.CANCELLED, row.reason, None)
        yield DeliveryReport(
            row.event_id, recipient, row.type, EventState.CANCELLED, row.created_at, description
        )


def find_uncopied_announcements(
    conn: Connection, recipient: Recipient, limit: int
) -> Iterator[DeliveryReport]:
    for row in _fetch_rows(conn, _UNCOPIED_ANNOUNCEMENTS, {**recipient._asdict(), "limit": limit}):
        condition = f" with a token that grants the tenant {row.tenant}" if row.tenant else ""
        description = f"This announcement is copied into the inbox when it is next accessed{condition}."
        yield DeliveryReport(
            row.event_id, recipient, row.type, EventState.PENDING, row.created_at, description
        )


def find_unfinished_events(
    conn: Connection, catalog: Catalog, recipient: Recipient
) -> Iterator[DeliveryReport]:
    # A prefilter for parse_addresses: matches this id, or any id that contains a JSON escape.
    pattern = rf'"id"\s*:\s*("?{re.escape(recipient.id)}["\s,}}]|"[^"]*\\)'
    for row in _fetch_rows(conn, _UNFINISHED_EVENTS, {"limit": MAX_SEARCHED_EVENTS, "pattern": pattern}):
        if Address(*recipient) in _list_addresses(catalog, row.body):
            state = EventState(row.state)
            description = describe_event_state(state, row.reason, row.run_at)
            yield DeliveryReport(row.event_id, recipient, row.type, state, row.created_at, description)


def describe_event_state(state: EventState, reason: str | None, due_at: datetime | None) -> str:
    due = format_timestamp(due_at) if due_at else "the next dispatch"
    if state == EventState.PENDING and reason:
        return f"An attempt failed ({reason}). It will be retried at {due}."
    return {
        EventState.PENDING: "It is waiting for a dispatch worker. If this persists, run `tidings doctor`.",
        EventState.SCHEDULED: f"It is scheduled for {due}.",
        EventState.REJECTED: f"It was rejected ({reason}). Fix the producer, or fix the catalog and replay it.",
        EventState.FAILED: f"It failed ({reason}) and its retries are exhausted. Fix the cause and replay it.",
        EventState.CANCELLED: f"It was cancelled{f' ({reason})' if reason else ''}, and is in no inbox.",
        EventState.DONE: "It was dispatched.",
    }[state]


def _fetch_rows(conn: Connection, query: str, params: Any) -> list[Any]:
    return conn.cursor(row_factory=namedtuple_row).execute(query, params, prepare=False).fetchall()
