"""Erases a subject's data. Each batch commits separately, so an interrupted call can be repeated."""

from dataclasses import dataclass

from tidings.catalog.model import Catalog
from tidings.channels.limits import delete_suppressions
from tidings.channels.push_subscriptions import delete_subscriptions
from tidings.channels.repository import delete_inbox_deliveries
from tidings.db.database import Database
from tidings.domain import Recipient
from tidings.events.cancelled_addresses import delete_cancelled_addresses
from tidings.events.deliveries import erase_deliveries
from tidings.events.references import delete_recipient_updates
from tidings.events.rescheduling import delete_scheduled_addresses
from tidings.inbox.commands import delete_history, delete_notifications, lock_inboxes, reset_inbox
from tidings.inbox.delivery_state import delete_delivery_state
from tidings.inbox.muted_references import delete_muted_references
from tidings.privacy.erase_actor import erase_actor
from tidings.privacy.erase_events import erase_from_events
from tidings.privacy.subject_rows import (
    CHANNEL_DELIVERIES,
    DELIVERIES,
    NOTIFICATIONS,
    iterate_key_batches,
    to_key_columns,
)
from tidings.recipients.directory import erase_directory_entry


@dataclass(frozen=True, slots=True)
class ErasureResult:
    notifications: int  # deleted from the subject's inbox
    acts: int  # other recipients' notifications that had the subject as an actor
    events: int  # outbox rows and event records that mentioned the subject


def erase_subject(db: Database, catalog: Catalog, subject: Recipient) -> ErasureResult:
    """Erases events before notifications, so that no event in flight is delivered after the erasure."""
    with db.transaction() as conn:
        erase_directory_entry(conn, subject)
        delete_subscriptions(conn, subject)
    event_count = erase_from_events(db, catalog, subject)
    with db.connect() as conn:
        delete_scheduled_addresses(conn, subject)
        delete_recipient_updates(conn, subject)
        delete_cancelled_addresses(conn, subject)
    notification_count = _erase_inbox(db, subject)
    return ErasureResult(notification_count, erase_actor(db, catalog, subject), event_count)


def _erase_channel_deliveries(db: Database, subject: Recipient) -> None:
    for keys in iterate_key_batches(db, subject, CHANNEL_DELIVERIES):
        with db.transaction() as conn:
            lock_inboxes(conn, [subject])
            delete_inbox_deliveries(conn, *to_key_columns(keys))


def _erase_inbox(db: Database, subject: Recipient) -> int:
    _erase_channel_deliveries(db, subject)  # before the mutes that would stop them
    with db.connect() as conn:
        if (inbox_id := reset_inbox(conn, subject)) is None:
            return 0
    deleted_count = 0
    for keys in iterate_key_batches(db, subject, NOTIFICATIONS):
        with db.transaction() as conn:
            lock_inboxes(conn, [subject])
            deleted_count += delete_notifications(conn, *to_key_columns(keys))
    for keys in iterate_key_batches(db, subject, DELIVERIES):
        with db.transaction() as conn:
            lock_inboxes(conn, [subject])
            erase_deliveries(conn, subject, *to_key_columns(keys))
    _erase_channel_deliveries(db, subject)  # those that were enqueued meanwhile
    with db.transaction() as conn:
        lock_inboxes(conn, [subject])
        delete_delivery_state(conn, inbox_id)
        delete_suppressions(conn, inbox_id)
        delete_muted_references(conn, inbox_id)
        delete_history(conn, inbox_id)
    return deleted_count
