"""Reads the change logs of dirty inboxes in batches, and pushes the changes to their sessions."""

import time
from collections.abc import Iterable, Sequence
from itertools import islice

import gevent
from gevent.event import Event

from tidings.catalog.repository import CatalogCache
from tidings.db.database import Database
from tidings.inbox.change_log import fetch_change_batches, refresh_unlocked_inboxes
from tidings.inbox.timezones import find_timezones
from tidings.realtime.errors import DisconnectReason, SessionError, database_timeout, is_transient_error
from tidings.realtime.messages import MessageBatch
from tidings.realtime.session import Session
from tidings.realtime.session_registry import SubscribedInbox, close_forbidden_sessions
from tidings.recipients.host_queries import find_unavailable_recipients
from tidings.retry import RETRY_DELAY_SECONDS, UnconditionalRetry

BATCH_SIZE = 400
# Divided among the inboxes of a query, which bounds memory when thousands of sockets resume at once.
MAX_CHANGES_PER_QUERY = 10_000
MAX_CHANGES_PER_INBOX = 250


class DirtyInboxQueue:
    """A FIFO queue without duplicates, so a burst of changes to one inbox causes one read."""

    def __init__(self) -> None:
        self._ready: dict[SubscribedInbox, None] = {}
        self._postponed: dict[SubscribedInbox, None] = {}
        self._retry_at = 0.0
        self._wakeup = Event()

    def add_inbox(self, inbox: SubscribedInbox) -> None:
        if not self._ready:
            self._wakeup.set()
        self._ready[inbox] = None

    def defer_inboxes(self, inboxes: Iterable[SubscribedInbox]) -> None:
        """Requeue `inboxes` within RETRY_DELAY_SECONDS. It sets no event, so only the consumer may call it."""
        if not self._postponed:
            self._retry_at = time.monotonic() + RETRY_DELAY_SECONDS
        self._postponed.update(dict.fromkeys(inboxes))

    def pop_batch(self) -> list[SubscribedInbox]:
        """Block until an inbox is ready, then return up to BATCH_SIZE."""
        while True:
            remaining_seconds = self._retry_at - time.monotonic()
            if self._postponed and remaining_seconds <= 0:
                self._ready |= self._postponed
                self._postponed = {}
            if batch := list(islice(self._ready, BATCH_SIZE)):
                for inbox in batch:
                    del self._ready[inbox]
                return batch
            self._wakeup.clear()
            self._wakeup.wait(remaining_seconds if self._postponed else None)


class ChangeBroadcaster:
    """There is one per recipient kind, so a slow host query for one kind delays no other."""

    def __init__(self, db: Database, catalogs: CatalogCache) -> None:
        self._db = db
        self._catalogs = catalogs
        self._retry = UnconditionalRetry("cannot read the change log of an inbox", is_transient_error)
        self.dirty_inboxes = DirtyInboxQueue()

    def broadcast_changes(self) -> None:
        """Wait for dirty inboxes and broadcast one batch. After an error they remain dirty."""
        inboxes = [inbox for inbox in self.dirty_inboxes.pop_batch() if inbox.sessions]
        try:
            if inboxes:
                self._broadcast_with_bisection(inboxes)
        except Exception:
            self.dirty_inboxes.defer_inboxes(inboxes)
            raise
        gevent.sleep(0)

    def _broadcast_with_bisection(self, inboxes: list[SubscribedInbox], reads_changes: bool = True) -> None:
        change_limit = min(MAX_CHANGES_PER_INBOX, MAX_CHANGES_PER_QUERY // len(inboxes))
        try:
            self._broadcast_batch(inboxes, change_limit if reads_changes else 0)
        except Exception as error:
            if is_transient_error(error):
                raise
            self._retry.handle_error(error)
            if middle := len(inboxes) // 2:
                self._broadcast_with_bisection(inboxes[:middle])
                self._broadcast_with_bisection(inboxes[middle:])
            elif reads_changes:  # skip the unreadable row: the sessions get `resync` and the count
                self._broadcast_with_bisection(inboxes, reads_changes=False)
            else:
                self.dirty_inboxes.defer_inboxes(inboxes)

    def _broadcast_batch(self, inboxes: list[SubscribedInbox], change_limit: int) -> None:
        with database_timeout(self._db):
            catalog = self._catalogs.get_catalog()
            sessions_before_read = [inbox.sessions for inbox in inboxes]
            requests = [inbox.begin_read() for inbox in inboxes]
            with self._db.connect() as conn:
                change_batches = fetch_change_batches(conn, requests, change_limit)
            # Queried after the read, so a recipient who was disabled before a change never receives it.
            disabled = find_unavailable_recipients(self._db, catalog, [inbox.recipient for inbox in inboxes])
            changes = (change for batch in change_batches if batch for change in batch.changes)
            timezones = find_timezones(
                self._db, catalog, (row for change in changes for row in change.notifications)
            )
        stale_inboxes = []
        for inbox, sessions, change_batch in zip(inboxes, sessions_before_read, change_batches, strict=True):
            if change_batch is None:
                error = SessionError(DisconnectReason.UNAVAILABLE, "the inbox was deleted; reconnect")
                for session in sessions:
                    session.close_with_error(error)
            elif change_batch.is_disabled or inbox.recipient in disabled:
                close_forbidden_sessions(sessions)
            elif change_batch.is_stale:
                stale_inboxes.append(inbox)
            else:
                inbox.was_stale = False
                batch = MessageBatch(
                    change_batch, inbox.recipient.kind, inbox.scope, catalog, timezones.get(inbox.recipient)
                )
                self._push_batch(inbox, sessions, batch)
        if stale_inboxes:
            self._refresh_inboxes(stale_inboxes)

    def _push_batch(self, inbox: SubscribedInbox, sessions: Sequence[Session], batch: MessageBatch) -> None:
        for session in sessions:
            session.push_messages(batch)
            if session.connection.close_reason:
                continue
            if session.connection.is_full or session.subscriptions.is_resync_deferred:
                self.dirty_inboxes.defer_inboxes([inbox])
            elif session.subscriptions.is_lagging:
                self.dirty_inboxes.add_inbox(inbox)

    def _refresh_inboxes(self, inboxes: list[SubscribedInbox]) -> None:
        with database_timeout(self._db), self._db.connect() as conn:
            refresh_unlocked_inboxes(conn, [(inbox.id, inbox.scope) for inbox in inboxes])
        # An inbox that is stale in two consecutive reads is locked. The commit or the retry requeues it.
        self.dirty_inboxes.defer_inboxes([inbox for inbox in inboxes if inbox.was_stale])
        for inbox in inboxes:
            if not inbox.was_stale:
                inbox.was_stale = True
                self.dirty_inboxes.add_inbox(inbox)
