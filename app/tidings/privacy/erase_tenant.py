"""Deletes a tenant's data. Each batch commits separately, so an interrupted call can be repeated.

The steps follow an event's path, and each waits for the dispatchers that hold its rows, so a later step finds
what they wrote.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import batched
from typing import Any

from sqlalchemy import Select, Table, func, select, union, union_all

from tidings.catalog.model import Catalog
from tidings.channels.push_subscriptions import remove_tenant_grants
from tidings.channels.repository import delete_tenant_channel_deliveries
from tidings.db.database import Connection, Database
from tidings.db.statements import bind_statement
from tidings.db.tables import deliveries, events, inboxes, notifications, outbox
from tidings.events import repository
from tidings.events.chunks import delete_cancelled_chunks
from tidings.events.deliveries import delete_tenant_announcements, delete_tenant_deliveries
from tidings.events.json_codec import decode_object
from tidings.events.record import RecordKey
from tidings.events.validation import read_field
from tidings.inbox.commands import (
    TENANT_STATE_TABLES,
    delete_notifications,
    delete_tenant_state,
    lock_inboxes,
)
from tidings.privacy.subject_rows import (
    BATCH_SIZE,
    IS_PENDING_OR_REPLAYABLE,
    SUBJECT_ID,
    Tenant,
    build_key_query,
    iterate_key_batches,
    to_key_columns,
)
from tidings.validation import validate_id


def _select_candidate_events(table: Table) -> Select[*tuple[Any, ...]]:
    """Select the rows whose body may have the tenant. An escape sequence can encode any id."""
    body = table.c.body
    has_literal_id = (func.strpos(body, SUBJECT_ID) > 0) & (func.strpos(body, "tenant") > 0)
    return select(*table.c["event_id", "id", "body"]).where(has_literal_id | (func.strpos(body, "\\") > 0))


def _select_tenant_rows(table: Table, *column_names: str) -> Select[*tuple[Any, ...]]:
    return select(*table.c[column_names]).where(table.c.tenant == SUBJECT_ID)


# Only validation sets events.tenant. One statement finds an event even while it moves between the tables.
_UNVALIDATED_EVENTS = union_all(
    _select_candidate_events(outbox),
    _select_candidate_events(events).where(IS_PENDING_OR_REPLAYABLE, events.c.tenant.is_(None)),
)
_EVENT_RECORDS = build_key_query(_select_tenant_rows(events, "event_id", "id"))
_DELIVERIES = build_key_query(_select_tenant_rows(deliveries, "recipient_kind", "recipient_id", "event_id"))
_NOTIFICATIONS = build_key_query(_select_tenant_rows(notifications, "recipient_kind", "recipient_id", "id"))
_INBOX_IDS = union(*(_select_tenant_rows(table, "inbox_id") for table in TENANT_STATE_TABLES))
_INBOXES = build_key_query(
    select(*inboxes.c["recipient_kind", "recipient_id", "id"]).where(inboxes.c.id.in_(_INBOX_IDS))
)


@dataclass(frozen=True, slots=True)
class TenantErasureResult:
    notifications: int
    events: int  # outbox rows and event records


def erase_tenant(db: Database, catalog: Catalog, tenant: Tenant) -> TenantErasureResult:
    event_count, notification_count = _erase_events(db, catalog, tenant), 0
    with db.connect() as conn:
        delete_tenant_announcements(conn, tenant.id)
    # Before the notifications, so that one which is published meanwhile cannot remain without its delivery.
    for keys in iterate_key_batches(db, tenant, _DELIVERIES):
        with db.transaction() as conn:
            lock_inboxes(conn, [key[:2] for key in keys])
            delete_tenant_deliveries(conn, tenant.id, *to_key_columns(keys))
    for keys in iterate_key_batches(db, tenant, _NOTIFICATIONS):
        with db.transaction() as conn:
            lock_inboxes(conn, [key[:2] for key in keys])
            notification_count += delete_notifications(conn, [key.id for key in keys])
    for keys in iterate_key_batches(db, tenant, _INBOXES):
        with db.transaction() as conn:
            lock_inboxes(conn, [key[:2] for key in keys])
            delete_tenant_state(conn, tenant.id, [key.id for key in keys])
    with db.connect() as conn:
        delete_tenant_channel_deliveries(conn, tenant.id, BATCH_SIZE)
        remove_tenant_grants(conn, tenant.id)
    return TenantErasureResult(notification_count, event_count)


def _erase_events(db: Database, catalog: Catalog, tenant: Tenant) -> int:
    deleted_count = 0
    with db.connect() as conn:
        candidates = conn.cursor().stream(*bind_statement(_UNVALIDATED_EVENTS, tenant._asdict()))
        unvalidated_keys = [
            RecordKey(event_id, record_id)
            for event_id, record_id, body in candidates
            if read_field((decode_object(body) or {}).get("tenant"), "tenant", validate_id, []) == tenant.id
        ]
        for batch in batched(unvalidated_keys, BATCH_SIZE, strict=False):
            deleted_count += _delete_records(conn, catalog, batch)
    for keys in iterate_key_batches(db, tenant, _EVENT_RECORDS):
        with db.connect() as conn:
            deleted_count += _delete_records(conn, catalog, [*map(RecordKey._make, keys)])
    return deleted_count


def _delete_records(conn: Connection, catalog: Catalog, keys: Sequence[RecordKey]) -> int:
    repository.cancel_undelivered_records(conn, catalog, keys)
    delete_cancelled_chunks(conn, [key.event_id for key in keys])
    return repository.delete_records(conn, keys)
