"""A connection pool that holds no more server connections than its load requires.

SQLAlchemy's QueuePool never closes an idle connection, and fails a request whose new connection is
rejected even though a pooled one is about to be released.
"""

import logging
import os
import socket
import threading
import time
from collections import deque
from collections.abc import Callable
from contextlib import closing, suppress
from dataclasses import dataclass, field

import psycopg
from psycopg.pq import TransactionStatus

from tidings.db.connection import Connection
from tidings.db.server_state import read_connection_limit

ACQUIRE_TIMEOUT_SECONDS = 5
IDLE_TIMEOUT_SECONDS = 8
# A session keeps the default_transaction_read_only that its role or database had when it connected.
READ_ONLY_LIFETIME_SECONDS = 1
GROWTH_BACKOFF_SECONDS = 2
STALL_SECONDS = 1.5
RESPONSE_CHECK_SECONDS = 8
MONITOR_INTERVAL_SECONDS = 1

# True if the backend has exited, or if it waits for its client while the client waits for it.
_TERMINATE_IF_DISCONNECTED = """
    SELECT coalesce((
        SELECT CASE WHEN wait_event = 'ClientRead' AND state_change < now() - make_interval(secs => %s)
                    THEN pg_terminate_backend(pid) ELSE false END
        FROM pg_stat_activity WHERE pid = %s AND backend_start <= %s), true)
"""

log = logging.getLogger(__name__)


class PoolTimeoutError(psycopg.OperationalError):
    """No connection was released within ACQUIRE_TIMEOUT_SECONDS."""


@dataclass(slots=True, eq=False)
class _Waiter:
    thread_id: int
    wakeup: threading.Event = field(default_factory=threading.Event)
    conn: Connection | None = None


class ConnectionPool:
    """Reuses the most recently released connection, and serves waiting threads in FIFO order."""

    def __init__(self, connect: Callable[[], Connection], max_size: int) -> None:
        self._connect = connect
        self._max_size = max_size
        self._lock = threading.Lock()
        self._idle: deque[tuple[Connection, float]] = deque()  # each with the time of its release
        self._holders: dict[Connection, int] = {}  # the thread id for each connection in use
        self._waiters: deque[_Waiter] = deque()
        self._is_opening = False
        self._last_activity_at = 0.0  # when a connection was last acquired or released
        self._backoff_until = 0.0  # for threads that can wait for a pooled connection
        self._rejected_until = 0.0  # for threads that hold one already
        self._is_monitored = False
        self.generation = 0  # the number of connections opened so far

    @property
    def in_use_count(self) -> int:
        return len(self._holders)

    def acquire(self) -> Connection:
        thread_id, deadline = threading.get_ident(), time.monotonic() + ACQUIRE_TIMEOUT_SECONDS
        while True:
            conn = self._wait_for_connection(thread_id, deadline)
            if conn is None:
                if conn := self._open_connection(thread_id):
                    return conn
            elif _has_expired(conn):
                self._discard_connection(conn)
            else:
                return conn

    def release(self, conn: Connection) -> None:
        if conn.pgconn.transaction_status != TransactionStatus.IDLE:
            if conn.broken:
                self.close_idle()  # the cause has most likely broken them too
            self._discard_connection(conn)
            return
        with self._lock:
            self._last_activity_at = time.monotonic()
            if self._waiters:
                waiter = self._waiters.popleft()
                waiter.conn, self._holders[conn] = conn, waiter.thread_id
                waiter.wakeup.set()
            else:
                del self._holders[conn]
                self._idle.append((conn, self._last_activity_at))

    def close_idle(self, min_idle_seconds: float = 0, kept_count: int = 0) -> None:
        with self._lock:
            while len(self._idle) > kept_count and time.monotonic() - self._idle[0][1] >= min_idle_seconds:
                self._idle.popleft()[0].close()

    def _wait_for_connection(self, thread_id: int, deadline: float) -> Connection | None:
        """Return an idle or released connection, or None once this thread may call `_open_connection`."""
        with self._lock:
            if self._idle:
                conn, _ = self._idle.pop()
                self._holders[conn], self._last_activity_at = thread_id, time.monotonic()
                return conn
            waiter = _Waiter(thread_id)
            # A thread that holds a connection has priority: the others may be waiting for that one.
            self._waiters.insert(0 if thread_id in self._holders.values() else len(self._waiters), waiter)
        try:
            while True:
                with self._lock:
                    if waiter.conn:
                        return waiter.conn
                    if self._can_open(thread_id):
                        self._waiters.remove(waiter)
                        self._is_opening = True
                        return None
                    waiter.wakeup.clear()
                if (remaining_seconds := deadline - time.monotonic()) <= 0:
                    raise PoolTimeoutError(
                        f"no pooled connection was free within {ACQUIRE_TIMEOUT_SECONDS} s"
                    )
                waiter.wakeup.wait(min(remaining_seconds, GROWTH_BACKOFF_SECONDS))
        except BaseException:
            with self._lock:
                if not waiter.conn:
                    self._waiters.remove(waiter)
                    self._wake_first_waiter()
            if waiter.conn:
                self.release(waiter.conn)
            raise

    def _can_open(self, thread_id: int) -> bool:
        if self._is_opening or len(self._holders) >= self._max_size:
            return False
        if self._can_wait(thread_id):
            return time.monotonic() >= self._backoff_until
        return not (self._has_other_holders(thread_id) and time.monotonic() < self._rejected_until)

    def _can_wait(self, thread_id: int) -> bool:
        """Whether this thread can expect a connection to be released. It cannot wait for its own."""
        return bool(self._idle or self._holders) and thread_id not in self._holders.values()

    def _has_other_holders(self, thread_id: int) -> bool:
        return any(holder != thread_id for holder in self._holders.values())

    def _open_connection(self, thread_id: int) -> Connection | None:
        """Return None if the server has no spare slot and the thread can wait for a pooled connection."""
        conn, is_accepted = None, False
        try:
            self._start_monitor()
            conn = self._connect()
            with self._lock:
                is_required = not self._can_wait(thread_id)
            # A client connection to a pooler occupies no slot on the server.
            is_accepted = is_required or conn.is_shared or self._is_within_limit(conn)
        except psycopg.OperationalError:
            with self._lock:
                if not (self._idle or self._has_other_holders(thread_id)):
                    raise
                self._rejected_until = time.monotonic() + GROWTH_BACKOFF_SECONDS
        finally:
            with self._lock:
                if conn and is_accepted:
                    self.generation += 1
                    self._holders[conn], self._last_activity_at = thread_id, time.monotonic()
                else:
                    self._backoff_until = time.monotonic() + GROWTH_BACKOFF_SECONDS
                    if conn:
                        conn.close()
                self._is_opening = False
                self._wake_first_waiter()
        return conn if is_accepted else None

    def _is_within_limit(self, conn: Connection) -> bool:
        """While slow statements occupy all its connections, the pool may use half of the reserved slots."""
        limit = read_connection_limit(conn)
        is_stalled = time.monotonic() - self._last_activity_at > STALL_SECONDS
        return limit.spare_count + (limit.reserved_count // 2 if is_stalled else 0) >= 0

    def _discard_connection(self, conn: Connection) -> None:
        conn.close()
        with self._lock:
            del self._holders[conn]
            self._wake_first_waiter()

    def _wake_first_waiter(self) -> None:
        if self._waiters:
            self._waiters[0].wakeup.set()

    def _start_monitor(self) -> None:
        with self._lock:
            was_monitored, self._is_monitored = self._is_monitored, True
        if not was_monitored:
            threading.Thread(target=self._run_monitor, name="tidings-pool-monitor", daemon=True).start()

    def _run_monitor(self) -> None:
        """Runs while the pool has connections."""
        next_check_at = 0.0
        while True:
            time.sleep(MONITOR_INTERVAL_SECONDS)
            self.close_idle(IDLE_TIMEOUT_SECONDS, kept_count=1)  # so that the next request need not connect
            with self._lock:
                if not (self._idle or self._holders or self._is_opening):
                    self._is_monitored = False
                    return
                overdue = [conn for conn in self._holders if _is_overdue(conn)]
            if overdue and time.monotonic() >= next_check_at:
                next_check_at = time.monotonic() + RESPONSE_CHECK_SECONDS / 2
                with suppress(psycopg.Error, OSError), closing(self._connect()) as observer:
                    for conn in overdue:
                        _abort_if_disconnected(conn, observer)


def _has_expired(conn: Connection) -> bool:
    return (
        conn.is_read_only
        and not conn.is_shared
        and time.monotonic() - conn.opened_at > READ_ONLY_LIFETIME_SECONDS
    )


def _is_overdue(conn: Connection) -> bool:
    """A shared connection is never reported, because its backend is unknown."""
    waiting_since = conn.waiting_since
    return (
        not conn.is_shared
        and waiting_since is not None
        and time.monotonic() - waiting_since > RESPONSE_CHECK_SECONDS
    )


def _abort_if_disconnected(conn: Connection, observer: Connection) -> None:
    """Detects a proxy that acknowledges packets without forwarding them, which TCP keepalives cannot."""
    waiting_since = conn.waiting_since
    if not _is_overdue(conn):
        return
    parameters = [RESPONSE_CHECK_SECONDS / 2, conn.info.backend_pid, conn.server_opened_at]
    [(is_disconnected,)] = observer.execute(_TERMINATE_IF_DISCONNECTED, parameters)
    if is_disconnected and conn.waiting_since == waiting_since:
        log.warning("closing a Postgres connection that no longer reaches its backend")
        with socket.socket(fileno=os.dup(conn.fileno())) as duplicate:
            duplicate.shutdown(socket.SHUT_RDWR)
