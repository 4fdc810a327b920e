"""Receives NOTIFY messages, and reconnects after an error."""

import logging
import secrets
import select
import time
from collections.abc import Sequence
from dataclasses import dataclass

import psycopg
from psycopg import sql

from tidings.db.connection import Connection, TransactionPoolingError, open_session
from tidings.db.database import Database, is_outage

OUTBOX_CHANNEL = "tidings_outbox"
WORK_DUE_PAYLOAD = "due"  # on OUTBOX_CHANNEL: work outside the outbox, such as a chunk, is due
INBOX_CHANNEL = "tidings_inbox"
CATALOG_CHANNEL = "tidings_catalog"

PROBE_INTERVAL_SECONDS = 3.0
PROBE_TIMEOUT_SECONDS = 4.0
MAX_NOTIFY_PROBE_INTERVAL_SECONDS = 60.0
RECONNECT_SECONDS = 0.5
POOL_MODE_RECHECK_SECONDS = 30.0

log = logging.getLogger(__name__)


@dataclass(frozen=True, slots=True)
class NotifyBatch:
    messages: Sequence[psycopg.pq.PGnotify] = ()
    is_new_connection: bool = False  # if so, earlier messages were missed

    def get_payloads(self, channel: str) -> list[str]:
        return [message.extra.decode() for message in self.messages if message.relname.decode() == channel]


class Listener:
    """Has a dedicated connection. One thread calls `wait_for_notify` in a loop.

    A dead connection raises no error. So the listener periodically probes it, and reconnects if no reply arrives
    within PROBE_TIMEOUT_SECONDS. The usual probe is a protocol Sync, which starts no transaction. If the pool may
    have moved to another server, the probe is a NOTIFY through the pool, which shows that both use the same one.
    """

    def __init__(self, db: Database, *channels: str) -> None:
        self._db = db
        self._probe_channel = f"tidings_probe_{secrets.token_hex(8)}"
        self._channels = (*channels, self._probe_channel)
        self._conn: Connection | None = None
        self._next_action_at = 0.0  # the next reconnect, probe or probe timeout
        self._is_probe_pending = False
        self._next_notify_probe_at = 0.0
        self._probed_pool_generation = 0
        self._has_warned = False
        self.is_healthy = False

    def wait_for_notify(self, timeout: float) -> NotifyBatch:
        """Block for up to about `timeout` seconds. During an outage, return an empty batch."""
        try:
            if self._conn is None:
                return self._open_connection(timeout)
            messages = self._receive_messages(self._conn, timeout)
            others = [message for message in messages if message.relname.decode() != self._probe_channel]
            has_probe = _receive_sync(self._conn) or len(others) < len(messages)
            self._check_liveness(self._conn, has_probe=has_probe, has_others=bool(others))
            return NotifyBatch(others)
        except Exception as error:
            if not (is_outage(error) or isinstance(error, psycopg.Error | TimeoutError)):
                raise
            if not self._has_warned:
                log.warning("cannot listen to Postgres; retrying", extra={"failure": type(error).__name__})
            self._has_warned = True
            if self._conn:
                self._db.close()  # the cause has most likely broken the pooled connections too
            self.close()
            is_misconfigured = isinstance(error, TransactionPoolingError)
            retry_seconds = POOL_MODE_RECHECK_SECONDS if is_misconfigured else RECONNECT_SECONDS
            self._next_action_at = time.monotonic() + retry_seconds
            return NotifyBatch()

    def close(self) -> None:
        self.is_healthy = False
        if self._conn:
            self._conn.close()
            self._conn = None

    def _open_connection(self, timeout: float) -> NotifyBatch:
        if (delay_seconds := self._next_action_at - time.monotonic()) > 0:
            time.sleep(min(delay_seconds, timeout))
            return NotifyBatch()
        self._conn = open_session(self._db.listen_url)
        self._conn.execute(sql.SQL(";").join(t"LISTEN {channel:i}" for channel in self._channels))
        self._conn.pgconn.enter_pipeline_mode()
        self._is_probe_pending, self._next_notify_probe_at = False, 0
        return NotifyBatch(is_new_connection=True)

    def _receive_messages(self, conn: Connection, timeout: float) -> list[psycopg.pq.PGnotify]:
        poller = select.poll()
        poller.register(conn.fileno(), select.POLLIN)
        if not poller.poll(min(timeout, max(self._next_action_at - time.monotonic(), 0)) * 1000):
            return []
        conn.pgconn.consume_input()
        return list(iter(conn.pgconn.notifies, None))

    def _check_liveness(self, conn: Connection, *, has_probe: bool, has_others: bool) -> None:
        if has_probe:
            self._is_probe_pending = self._has_warned = False
            self.is_healthy = True
            self._next_action_at = time.monotonic() + PROBE_INTERVAL_SECONDS
        elif time.monotonic() >= self._next_action_at:
            if not self._is_probe_pending:
                self._send_probe(conn)
                self._is_probe_pending = True
                self._next_action_at = time.monotonic() + PROBE_TIMEOUT_SECONDS
            elif not has_others:  # otherwise the probe may be queued behind them
                raise TimeoutError

    def _send_probe(self, conn: Connection) -> None:
        pool = self._db.pool
        if time.monotonic() < self._next_notify_probe_at and pool.generation == self._probed_pool_generation:
            conn.pgconn.pipeline_sync()
            return
        with self._db.connect() as pooled:
            self._probed_pool_generation = pool.generation
            pooled.execute("SELECT pg_notify(%s, '')", [self._probe_channel])
            # A pooler can move to another server without closing its clients' connections.
            self._next_notify_probe_at = (
                0 if pooled.is_shared else time.monotonic() + MAX_NOTIFY_PROBE_INTERVAL_SECONDS
            )


def _receive_sync(conn: Connection) -> bool:
    if conn.pgconn.is_busy() or (result := conn.pgconn.get_result()) is None:
        return False
    if result.status != psycopg.pq.ExecStatus.PIPELINE_SYNC:
        raise psycopg.OperationalError("the server closed the LISTEN connection")
    return True
