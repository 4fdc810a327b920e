"""Withdraws an event, or withdraws or marks read everything with one reference.

The steps follow an event's path: outbox, events, chunks, announcements, notifications. Each waits for a dispatcher
that has claimed the event, so a later step finds what that wrote. Each commits, so a call can be repeated.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import batched

from sqlalchemy import select, tuple_

from tidings.catalog.model import Catalog
from tidings.db.database import Connection, Database
from tidings.db.statements import match_any, match_keys
from tidings.db.tables import deliveries, notifications
from tidings.domain import Recipient
from tidings.errors import NotFoundError
from tidings.events import repository
from tidings.events.chunks import delete_cancelled_chunks
from tidings.events.deliveries import (
    DELIVERY_PAGE,
    find_announcements,
    patch_announcements,
    read_delivery_page,
    withdraw_announcements,
)
from tidings.events.record import RecordKey
from tidings.events.references import ReferenceFilter, select_addressable, store_recipient_updates
from tidings.events.trace import UNKNOWN_EVENT
from tidings.inbox.commands import delete_notifications, lock_inboxes, render_stored_text

BATCH_SIZE = 1000

_FIND_RECIPIENTS = DELIVERY_PAGE.where(deliveries.c.notification_id.is_not(None))
_WITHDRAW_DELIVERIES = "SELECT * FROM tidings.withdraw_deliveries(%s, %s::text[], %s::text[])"

type NotificationBatch = tuple[list[tuple[str, str]], list[int]]  # recipients, notification ids


@dataclass(frozen=True, slots=True)
class WithdrawalResult:
    cancelled: int  # undelivered event records
    withdrawn: int  # recipients that had received the event


def withdraw_event(db: Database, catalog: Catalog, event_id: str) -> WithdrawalResult:
    withdrawn_count, after = 0, None
    with db.connect() as conn:
        with repository.request_withdrawal(conn, [event_id]), conn.transaction():
            cancelled_count = repository.cancel_event(conn, catalog, event_id)
        if cancelled_count is None:
            raise NotFoundError(UNKNOWN_EVENT)
        delete_cancelled_chunks(conn, [event_id])
        withdraw_announcements(conn, event_id)
        while recipients := read_delivery_page(conn, _FIND_RECIPIENTS, event_id, after, BATCH_SIZE):
            kinds, ids = map(list, zip(*recipients, strict=True))
            with conn.transaction():
                [(batch_count, aggregate_ids)] = conn.execute(_WITHDRAW_DELIVERIES, [event_id, kinds, ids])
                if aggregate_ids:
                    render_stored_text(conn, catalog, aggregate_ids)
            withdrawn_count, after = withdrawn_count + batch_count, Recipient(*recipients[-1])
    return WithdrawalResult(cancelled_count, withdrawn_count)


def withdraw_by_reference(db: Database, catalog: Catalog, selection: ReferenceFilter) -> int:
    """Cancel the undelivered events, delete the notifications, and return how many were deleted."""
    deleted_count = 0
    with db.connect() as conn:
        if selection.recipients is None:
            for keys in _find_undelivered_batches(conn, selection):
                event_ids = [key.event_id for key in keys]
                with repository.request_withdrawal(conn, event_ids):
                    repository.cancel_undelivered_records(conn, catalog, keys)
                delete_cancelled_chunks(conn, event_ids)
            patch_announcements(conn, selection, None)
        else:
            _update_undelivered(conn, selection, selection.recipients, is_withdrawn=True)
        for recipients, ids in _find_notifications(conn, selection):
            with conn.transaction():
                lock_inboxes(conn, recipients)
                conn.execute("SELECT tidings.mark_deliveries_withdrawn(%s::bigint[])", [ids])
                deleted_count += delete_notifications(conn, ids)
    return deleted_count


def mark_read_by_reference(db: Database, selection: ReferenceFilter) -> int:
    """Mark the notifications read, and return how many changed. Undelivered ones arrive read."""
    changed_count = 0
    with db.connect() as conn:
        if selection.recipients is None:
            for keys in _find_undelivered_batches(conn, selection):
                repository.store_pending_reads(conn, keys)
            patch_announcements(conn, selection, {"is_read": True})
        else:
            _update_undelivered(conn, selection, selection.recipients, is_withdrawn=False)
        for recipients, ids in _find_notifications(conn, selection):
            with conn.transaction():
                lock_inboxes(conn, recipients)
                [(row_count,)] = conn.execute("SELECT tidings.mark_read_by_reference(%s::bigint[])", [ids])
            changed_count += row_count
    return changed_count


def _find_undelivered_batches(conn: Connection, selection: ReferenceFilter) -> Iterator[Sequence[RecordKey]]:
    keys = [key for key, _ in repository.find_undelivered_events(conn, selection)]
    return batched(keys, BATCH_SIZE, strict=False)


def _update_undelivered(
    conn: Connection, selection: ReferenceFilter, recipients: frozenset[Recipient], *, is_withdrawn: bool
) -> None:
    """The events still reach their other recipients, so the update is stored, and applied at delivery."""
    events = repository.find_undelivered_events(conn, selection)
    targets = {key: select_addressable(event, recipients) for key, event in events}
    targets |= dict.fromkeys(find_announcements(conn, selection), recipients)
    if any(targets.values()):
        store_recipient_updates(conn, targets.items(), is_withdrawn=is_withdrawn)
        # A delivery reads the updates with the inbox locked, so this waits for one that has missed them.
        with conn.transaction():
            lock_inboxes(conn, recipients)


def _find_notifications(conn: Connection, selection: ReferenceFilter) -> Iterator[NotificationBatch]:
    columns = notifications.c
    key = columns["recipient_id", "recipient_kind", "id"]  # in the order of notifications_by_reference
    query = select(*key).where(columns.ref_type == selection.ref.type, columns.ref_id == selection.ref.id)
    if selection.type is not None:
        query = query.where(columns.type == selection.type)
    if selection.tenant is not None:
        query = query.where(columns.tenant == selection.tenant)
    if (recipients := selection.recipients) is not None:
        kinds, ids = [each.kind for each in recipients], [each.id for each in recipients]
        has_recipient = match_keys(columns["recipient_kind", "recipient_id"], kinds, ids)
        # The first condition is for the index.
        query = query.where(match_any(columns.recipient_id, ids), has_recipient)
    query, after = query.order_by(*key).limit(BATCH_SIZE), ("", "", 0)
    while rows := conn.execute_core(query.where(tuple_(*key) > after)).fetchall():
        yield [(row.recipient_kind, row.recipient_id) for row in rows], [row.id for row in rows]
        after = rows[-1]
