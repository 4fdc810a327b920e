"""Streams a subject's data as one JSON document. It never identifies the recipients of the subject's actions."""

import json
from collections.abc import Iterator
from datetime import UTC, datetime
from itertools import zip_longest
from typing import Any

import msgspec
from psycopg.rows import dict_row
from sqlalchemy import ClauseElement, Text, bindparam, func, literal, select, union

from tidings.catalog.model import Catalog
from tidings.channels.push_subscriptions import describe_subscriptions
from tidings.db.database import Database
from tidings.db.statements import match_any, match_recipient_keys
from tidings.db.tables import (
    cancelled_addresses,
    channel_deliveries,
    collapse_keys,
    deliveries,
    events,
    inboxes,
    kinds,
    notification_actors,
    notifications,
    outbox,
    recipients,
    suppressed_addresses,
)
from tidings.domain import ALL_TENANTS, DeliveryOutcome, EventState, NotificationStatus, Recipient
from tidings.events.redaction import redact_fields
from tidings.inbox.channel_preferences import read_channel_settings
from tidings.inbox.muted_references import list_muted_references
from tidings.inbox.notifications import (
    EXPORT_FORMAT,
    NotificationRecord,
    format_record_columns,
    serialize_notification,
)
from tidings.privacy import subject_rows
from tidings.privacy.mentions import Mention, find_mention
from tidings.privacy.subject_rows import (
    SUBJECT_ID,
    SUBJECT_KIND,
    KeyQuery,
    iterate_key_batches,
    match_subject,
    to_key_columns,
    to_key_parameters,
)

Rows = list[dict[str, Any]]

_NOTIFICATIONS = f"""
    SELECT {format_record_columns("n")}, expired_at <= now() AT TIME ZONE 'UTC' AS is_expired
    FROM (SELECT * FROM tidings.notification_records WHERE id = ANY (%s::bigint[]) OFFSET 0) n
    WHERE recipient_kind = %s AND recipient_id = %s ORDER BY id
"""
_COLLAPSE_KEY = select(func.ltrim(collapse_keys.c.key, "\x01")).where(
    collapse_keys.c.notification_id == deliveries.c.notification_id
)
_DELIVERY_KEY = deliveries.c["event_id", "recipient_kind", "recipient_id"]
_DELIVERIES = (
    select(
        *deliveries.c["event_id", "tenant", "type", "outcome"],
        deliveries.c.notification_id.cast(Text),
        deliveries.c.created_at,
        _COLLAPSE_KEY.label("collapse_key"),
    )
    .where(match_recipient_keys(_DELIVERY_KEY, bindparam("event_ids"), SUBJECT_KIND, SUBJECT_ID))
    .where(deliveries.c.outcome != DeliveryOutcome.ERASED)
    .order_by(deliveries.c.event_id)
)
_CHANNEL_DELIVERIES = (
    select(*channel_deliveries.c["channel", "event_id", "tenant", "type", "trigger", "state", "reason"])
    .add_columns(*channel_deliveries.c["created_at", "finished_at"])
    .join(inboxes, inboxes.c.id == channel_deliveries.c.inbox_id)
    .where(match_any(channel_deliveries.c.id, bindparam("ids")), match_subject(inboxes, "recipient_"))
    .where(channel_deliveries.c.trigger != "digest")
    .order_by(channel_deliveries.c.id)
)
_NOTIFICATION_TYPE = select(notifications.c.type).where(
    notifications.c.id == notification_actors.c.notification_id
)
_ACTOR_KEY = notification_actors.c["notification_id", "actor_kind", "actor_id"]
# Omits the reference, arguments and text, which describe the notification's recipient.
_ACTOR_ROWS = (
    select(_NOTIFICATION_TYPE.label("type"), *notification_actors.c["name", "avatar", "created_at"])
    .where(match_recipient_keys(_ACTOR_KEY, bindparam("notification_ids"), SUBJECT_KIND, SUBJECT_ID))
    .order_by(notification_actors.c.notification_id)
)
_OUTBOX = subject_rows.OUTBOX_ROWS.add_columns(
    literal(EventState.PENDING, Text).label("state"), outbox.c.created_at
)
_EVENT_RECORDS = subject_rows.EVENT_RECORD_ROWS.add_columns(events.c.state, events.c.created_at)
_CANCELLED_ADDRESS = func.jsonb_build_object(
    "kind", cancelled_addresses.c.kind, "id", cancelled_addresses.c.id
)
_CANCELLED_EVENTS = (
    select(
        cancelled_addresses.c.event_id,
        literal(EventState.CANCELLED, Text).label("state"),
        cancelled_addresses.c.created_at,
        func.jsonb_build_object("to", _CANCELLED_ADDRESS).label("event"),
    )
    .where(
        match_any(cancelled_addresses.c.record_id, bindparam("record_ids")),
        match_subject(cancelled_addresses),
    )
    .order_by(cancelled_addresses.c.record_id)
)
_KINDS_WITH_ID = union(
    select(inboxes.c.recipient_kind.label("kind")).where(inboxes.c.recipient_id == SUBJECT_ID),
    select(recipients.c.kind).where(
        recipients.c.id == SUBJECT_ID, recipients.c.kind.in_(select(kinds.c.kind))
    ),
)


def export_subject(db: Database, catalog: Catalog, subject: Recipient) -> Iterator[bytes]:
    """Yield the document in chunks. No connection is held between them, so a slow client occupies none."""
    yield msgspec.json.encode(_read_header(db, subject))[:-1]
    sections = {
        "tenant_preferences": _read_tenant_preferences(db, subject),
        "memberships": _read_memberships(db, subject),
        "notifications": _read_notifications(db, catalog, subject),
        "deliveries": _read_batches(db, subject, subject_rows.DELIVERIES, _DELIVERIES),
        "channel_deliveries": _read_batches(
            db, subject, subject_rows.CHANNEL_DELIVERIES, _CHANNEL_DELIVERIES
        ),
        "throttle_entries": _read_throttle_entries(db, subject),
        "recipient_updates": _read_recipient_updates(db, subject),
        "acts": _read_batches(db, subject, subject_rows.ACTOR_ROWS, _ACTOR_ROWS),
        "events": _read_events(db, catalog, subject),
    }
    for name, batches in sections.items():
        yield f',\n"{name}":['.encode()
        for index, rows in enumerate(filter(None, batches)):
            yield (b",\n" if index else b"") + msgspec.json.encode(rows)[1:-1]
        yield b"]"
    yield b"}\n"


def _read_header(db: Database, subject: Recipient) -> dict[str, Any]:
    entry = select(*recipients.c["enabled", "deleted", "locale", "attributes", "email", "timezone"])
    inbox = select().where(inboxes.c.recipient_kind == subject.kind, inboxes.c.recipient_id == subject.id)
    muted = inboxes.c["muted_categories", "muted_types"]
    statements = {
        "directory": entry.where(recipients.c.kind == subject.kind, recipients.c.id == subject.id),
        "inbox": inbox.add_columns(*inboxes.c["version", "tokens_revoked_at", "erased_at", "created_at"]),
        "preferences": inbox.add_columns(*(func.coalesce(column, []).label(column.name) for column in muted)),
    }
    with db.connect() as conn:
        rows = {name: conn.execute_core(statement, dict).fetchone() for name, statement in statements.items()}
        settings = read_channel_settings(conn, subject)
        suppressions = inbox.add_columns(*suppressed_addresses.c["channel", "reason", "created_at"])
        suppressions = suppressions.where(suppressed_addresses.c.inbox_id == inboxes.c.id)
        rows["suppressed_addresses"] = conn.execute_core(suppressions, dict).fetchall()
        if references := list_muted_references(conn, subject, ALL_TENANTS):
            rows["preferences"] = (rows["preferences"] or {}) | {
                "muted_refs": [each.to_dict() for each in references]
            }
        rows["push_subscriptions"] = describe_subscriptions(conn, subject)
    rows["channel_preferences"] = {
        "channels": settings.channels,
        "quiet_hours": settings.quiet_hours and settings.quiet_hours.format_times(),
        "timezone": settings.timezone,
    }
    return {"recipient": subject._asdict(), "exported_at": datetime.now(UTC), **rows}


def _read_batches(
    db: Database, subject: Recipient, key_query: KeyQuery, query: ClauseElement
) -> Iterator[Rows]:
    for keys in iterate_key_batches(db, subject, key_query):
        yield _read_rows(db, query, to_key_parameters(keys) | subject._asdict())


def _read_tenant_preferences(db: Database, subject: Recipient) -> Iterator[Rows]:
    for keys in iterate_key_batches(db, subject, subject_rows.TENANT_MUTES):
        yield [
            {
                "tenant": row.tenant,
                "muted_categories": row.muted_categories or [],
                "muted_types": row.muted_types or [],
            }
            | ({"channels": row.channel_preferences} if row.channel_preferences else {})
            for row in keys
        ]


def _read_memberships(db: Database, subject: Recipient) -> Iterator[Rows]:
    for keys in iterate_key_batches(db, subject, subject_rows.MEMBERSHIPS):
        yield [{"kind": kind, "id": group_id, "role": role or None} for kind, group_id, role in keys]


def _read_throttle_entries(db: Database, subject: Recipient) -> Iterator[Rows]:
    key_fields = ("type", "ref_type", "ref_id", "tenant")  # see NotificationType.build_aggregation_key
    for keys in iterate_key_batches(db, subject, subject_rows.THROTTLE_ENTRIES):
        yield [
            dict(zip_longest(key_fields, json.loads(row.key)))
            | {"published_at": row.published_at, "window_ends_at": row.window_ends_at}
            for row in keys
        ]


def _read_recipient_updates(db: Database, subject: Recipient) -> Iterator[Rows]:
    for keys in iterate_key_batches(db, subject, subject_rows.RECIPIENT_UPDATES):
        yield [
            {"event_id": row.event_id, "update": "withdrawn" if row.is_withdrawn else "read"} for row in keys
        ]


def _read_notifications(db: Database, catalog: Catalog, subject: Recipient) -> Iterator[Rows]:
    for keys in iterate_key_batches(db, subject, subject_rows.NOTIFICATIONS):
        with db.connect() as conn:
            cursor = conn.cursor(row_factory=dict_row)
            rows = cursor.execute(_NOTIFICATIONS, [*to_key_columns(keys), *subject], prepare=False).fetchall()
        yield [_serialize_record(catalog, **row) for row in rows]


def _serialize_record(catalog: Catalog, is_expired: bool, **columns: Any) -> dict[str, Any]:
    record = NotificationRecord(**columns)
    if is_expired:  # the stored status does not show an expiry until the inbox is refreshed
        record = record._replace(place=NotificationStatus.EXPIRED)
    return serialize_notification(record, catalog, "", EXPORT_FORMAT)


def _read_events(db: Database, catalog: Catalog, subject: Recipient) -> Iterator[Rows]:
    existing_kinds = {row["kind"] for row in _read_rows(db, _KINDS_WITH_ID, subject._asdict())}
    for batches, query in (
        (subject_rows.iterate_outbox_batches(db, catalog, subject), _OUTBOX),
        (iterate_key_batches(db, subject, subject_rows.EVENT_RECORDS), _EVENT_RECORDS),
    ):
        for keys in batches:
            yield [
                _serialize_mention(row, mention)
                for row in _read_rows(db, query, to_key_parameters(keys))
                if row["body"] and (mention := find_mention(catalog, row["body"], subject))
                # An id without a kind may denote another recipient.
                if not mention.alternative_kinds & existing_kinds
            ]
    yield from _read_batches(db, subject, subject_rows.CANCELLED_EVENTS, _CANCELLED_EVENTS)


def _serialize_mention(row: dict[str, Any], mention: Mention) -> dict[str, Any]:
    fields = mention.exported_fields
    if row["state"] == EventState.PENDING:  # not validated or redacted yet
        fields = redact_fields(fields)
    return {
        "event_id": row["event_id"] if mention.is_recipient else None,
        "state": row["state"],
        "created_at": row["created_at"],
        # msgspec rejects unpaired surrogates. NaN and Infinity become strings.
        "event": msgspec.Raw(json.dumps(json.loads(json.dumps(fields), parse_constant=str))),
    }


def _read_rows(db: Database, query: ClauseElement, values: dict[str, Any]) -> Rows:
    with db.connect() as conn:
        return conn.execute_constant(query, values, dict).fetchall()
