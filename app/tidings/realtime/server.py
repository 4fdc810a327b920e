"""Owns the sockets of one web process, and runs the greenlets that serve them."""

import logging
import math
import socket
import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import partial
from itertools import batched

import gevent

from tidings.auth import Identity
from tidings.catalog.repository import CatalogCache
from tidings.db.database import Database
from tidings.db.listener import CATALOG_CHANNEL, INBOX_CHANNEL, Listener
from tidings.domain import KINDS
from tidings.inbox.change_log import detect_restore
from tidings.realtime.authentication import ConnectAuthenticator
from tidings.realtime.broadcaster import BATCH_SIZE, ChangeBroadcaster
from tidings.realtime.errors import DisconnectReason, database_timeout, is_transient_error
from tidings.realtime.limits import TIMER_INTERVAL_SECONDS
from tidings.realtime.messages import DisplaySettings
from tidings.realtime.session import Session
from tidings.realtime.session_registry import SessionRegistry, SubscribedInbox, close_forbidden_sessions
from tidings.realtime.websocket import WebSocketConnection
from tidings.recipients.host_queries import find_unavailable_recipients
from tidings.retry import UnconditionalRetry, run_with_retry
from tidings.settings import Settings

AVAILABILITY_POLL_SECONDS = 3
SHUTDOWN_TIMEOUT_SECONDS = 2

log = logging.getLogger(__name__)


class RealtimeServer:
    def __init__(
        self, settings: Settings, db: Database, catalogs: CatalogCache, authenticator: ConnectAuthenticator
    ) -> None:
        self._max_sockets = settings.max_sockets
        self._db = db
        self._catalogs = catalogs
        self._authenticator = authenticator
        self._listener = Listener(db, INBOX_CHANNEL, CATALOG_CHANNEL)
        self._registry = SessionRegistry(settings.max_sockets_per_recipient)
        self._broadcasters = {kind: ChangeBroadcaster(db, catalogs) for kind in KINDS}
        self._sessions: dict[Session, SubscribedInbox | None] = {}  # None unless authenticated and open
        self._is_stopping = False
        self._has_reconnected = False  # until the database has been checked for a restore

    @property
    def is_ready(self) -> bool:
        return self._listener.is_healthy and not self._is_stopping

    @property
    def socket_count(self) -> int:
        return len(self._sessions)

    @property
    def has_capacity(self) -> bool:
        return self.socket_count < self._max_sockets and not self._is_stopping

    def start_greenlets(self) -> None:
        _spawn_loop(self._handle_notify, "cannot handle NOTIFY; retrying")
        _spawn_loop(self._run_timers, "cannot run the socket timers; retrying")
        for kind, broadcaster in self._broadcasters.items():
            _spawn_loop(broadcaster.broadcast_changes, "cannot broadcast changes; retrying")
            _spawn_loop(partial(self._poll_availability, kind), "cannot query availability; retrying")

    def serve_socket(self, sock: socket.socket, accept_language: str) -> gevent.Greenlet[..., None]:
        """Take ownership of `sock` after its WebSocket handshake. The greenlet ends when it is closed."""
        now = time.monotonic()
        session = Session(self, WebSocketConnection(sock, now), DisplaySettings(accept_language), now)
        self._sessions[session] = None
        return gevent.spawn(self._run_session, session, sock)

    def shutdown(self) -> None:
        """Send a close frame on every socket, and abort those still open after SHUTDOWN_TIMEOUT_SECONDS."""
        self._is_stopping = True
        for batch in _iterate_batches(list(self._sessions)):
            for session in batch:
                session.connection.close(DisconnectReason.SHUTTING_DOWN)
        deadline = time.monotonic() + SHUTDOWN_TIMEOUT_SECONDS
        while self._sessions and time.monotonic() < deadline:
            gevent.sleep(0.05)
        for session in self._sessions:
            session.connection.abort_socket()

    def authenticate_session(self, session: Session, headers: dict[str, str]) -> Identity:
        identity, inbox_id = self._authenticator.authenticate_headers(headers)
        self._sessions[session] = self._registry.add_session(session, identity, inbox_id)
        return identity

    def schedule_push(self, session: Session) -> None:
        if inbox := self._sessions.get(session):
            self._mark_dirty([inbox])

    def _run_session(self, session: Session, sock: socket.socket) -> None:
        try:
            session.handle_frames()
            self._unregister_session(session)
            session.connection.drain_input()
        finally:
            self._unregister_session(session)
            del self._sessions[session]
            sock.close()

    def _unregister_session(self, session: Session) -> None:
        if inbox := self._sessions[session]:
            self._sessions[session] = None
            self._registry.remove_session(session, inbox)

    def _mark_dirty(self, inboxes: Iterable[SubscribedInbox]) -> None:
        for inbox in inboxes:
            self._broadcasters[inbox.recipient.kind].dirty_inboxes.add_inbox(inbox)

    def _handle_notify(self) -> None:
        with database_timeout(self._db):
            notify_batch = self._listener.wait_for_notify(TIMER_INTERVAL_SECONDS)
        for payload in notify_batch.get_payloads(INBOX_CHANNEL):
            self._mark_dirty(self._registry.find_notified_inboxes(payload))
        self._has_reconnected |= notify_batch.is_new_connection
        if self._has_reconnected or notify_batch.get_payloads(CATALOG_CHANNEL):
            try:
                with database_timeout(self._db):
                    self._catalogs.refresh_catalog()
                    with self._db.connect() as conn:
                        if detect_restore(conn):
                            log.warning("the database was restored or failed over; clients will resync")
                self._has_reconnected = False
            finally:
                self._mark_dirty(self._registry.list_inboxes())

    def _run_timers(self) -> None:
        gevent.sleep(TIMER_INTERVAL_SECONDS)
        for batch in _iterate_batches(list(self._sessions)):
            now = time.monotonic()
            for session in batch:
                session.run_timers(now)

    def _poll_availability(self, kind: str) -> None:
        """The host's tables send no NOTIFY when a recipient is disabled."""
        gevent.sleep(AVAILABILITY_POLL_SECONDS)
        if not self._sessions:
            return
        with database_timeout(self._db):
            catalog = self._catalogs.get_catalog(max_age_seconds=math.inf)  # a change arrives by NOTIFY
        if kind in catalog.recipients:
            for batch in _iterate_batches(self._registry.list_inboxes(kind)):
                sessions_before_query = [inbox.sessions for inbox in batch]
                with database_timeout(self._db):
                    disabled = find_unavailable_recipients(
                        self._db, catalog, [inbox.recipient for inbox in batch]
                    )
                for inbox, sessions in zip(batch, sessions_before_query, strict=True):
                    if inbox.recipient in disabled:
                        close_forbidden_sessions(sessions)


def _spawn_loop(run_iteration: Callable[[], None], error_message: str) -> None:
    gevent.spawn(run_with_retry, run_iteration, UnconditionalRetry(error_message, is_transient_error))


def _iterate_batches[T](items: Sequence[T]) -> Iterator[Sequence[T]]:
    """Other greenlets run between the batches."""
    for batch in batched(items, BATCH_SIZE, strict=False):
        yield batch
        gevent.sleep(0)
