"""An outbox in an application's own database, from which events are moved into Tidings' outbox.

A batch has two commits: the insert here, then the delete there. The insert also writes tidings.outbox_receipts,
so a batch that is claimed again after a crash between the two is not inserted twice.
"""

import logging
import time
from collections.abc import Sequence
from dataclasses import dataclass, replace
from datetime import datetime, timedelta

import psycopg

from tidings.db.database import Connection, Database
from tidings.db.url import parse_database_url
from tidings.errors import TidingsError
from tidings.events.claims import MAX_CLAIM_ROWS
from tidings.settings import Settings
from tidings.threads import join_threads, start_daemon_thread

MAX_BATCH_BYTES = 4 * 1024 * 1024
# Above the connect_timeout of 3 s, so that a URL's second host is tried. Below Prometheus' scrape timeout of 10 s.
READ_TIMEOUT_SECONDS = 5
FLUSH_TIMEOUT_SECONDS = 10
SKIP_AFTER_FAILURE_SECONDS = 5

# A web process waits at most this long for a stalled worker or a locked table.
_SET_LOCK_TIMEOUT = "SET LOCAL lock_timeout = '3s'"
# One batch at a time per database preserves the order.
_LOCK_SOURCE = f"{_SET_LOCK_TIMEOUT}; SELECT pg_advisory_xact_lock(hashtext('tidings.outbox'))"
_HAS_INSTALLATION = "SELECT to_regclass('tidings.events') IS NOT NULL"
_DELETE_BATCH = f"""
    WITH oldest AS (
        SELECT id, sum(octet_length(body)) OVER (ORDER BY id) - octet_length(body) AS preceding_bytes
        FROM tidings.outbox ORDER BY id LIMIT {MAX_CLAIM_ROWS})
    DELETE FROM tidings.outbox WHERE id = ANY (ARRAY(SELECT id FROM oldest WHERE preceding_bytes < {MAX_BATCH_BYTES}))
    RETURNING id, created_at, event_id, body
"""
# Every forwarder listens as dispatcher 0.
_REQUEST_NOTIFY = "SELECT tidings.register_idle_dispatcher(0), EXISTS (SELECT FROM tidings.outbox)"
_CANCEL_NOTIFY = "SELECT tidings.register_idle_dispatcher(NULL)"
# least() keeps a source whose clock runs ahead from dating notifications in the future.
_INSERT_BATCH = """
    WITH batch AS (
        SELECT * FROM unnest(%b::bigint[], %b::timestamptz[], %b::text[], %b::text[])
            AS batch (source_row_id, created_at, event_id, body)
    ), new_receipts AS (
        INSERT INTO tidings.outbox_receipts SELECT source_row_id, created_at, event_id FROM batch
        ON CONFLICT DO NOTHING RETURNING source_row_id
    ), inserted AS (
        INSERT INTO tidings.outbox (event_id, body, created_at)
        SELECT event_id, body, least(created_at, clock_timestamp()) FROM batch
        WHERE source_row_id IN (SELECT source_row_id FROM new_receipts) ORDER BY source_row_id)
    SELECT tidings.wake_dispatcher()
"""
_DELETE_RECEIPTS = """
    DELETE FROM tidings.outbox_receipts WHERE (source_row_id, created_at, event_id) IN (
        SELECT * FROM unnest(%b::bigint[], %b::timestamptz[], %b::text[]))
"""
_READ_BACKLOG = "SELECT count(*), coalesce(now() - min(created_at), '0') FROM tidings.outbox"

log = logging.getLogger(__name__)


class NotExternalError(TidingsError):
    """Draining this database would take an installation's own events."""

    def __init__(self) -> None:
        super().__init__("the database contains a whole Tidings installation, not only an outbox")


@dataclass(frozen=True, slots=True)
class OutboxBacklog:
    name: str
    event_count: int = 0
    oldest_age: timedelta = timedelta()
    failure: str | None = None  # why the outbox cannot be read


class ExternalOutbox:
    """`source` is the application's database, and `destination` that of Tidings."""

    def __init__(self, url: str, settings: Settings, destination: Database) -> None:
        parameters = parse_database_url(url, "TIDINGS_OUTBOX_URLS").parameters
        address = ":".join(filter(None, (parameters.get("host"), parameters.get("port"))))
        self.name = f"{address}/{parameters.get('dbname', '')}"  # contains no credentials
        self.source = Database(replace(settings, database_url=url, listen_url=""))
        self._destination = destination
        self.skip_flush_until = 0.0

    def request_notify(self) -> bool:
        """Have publishers send NOTIFY for at least the next 5 seconds. Returns whether an event is waiting."""
        with self.source.connect() as conn:
            [(_, has_events)] = conn.execute(_REQUEST_NOTIFY)
        return bool(has_events)

    def forward_batch(self) -> int:
        """Move the oldest events, and return their number."""
        with self.source.transaction() as source:
            source.execute(_LOCK_SOURCE)
            check_is_external(source)
            rows: list[tuple[int, datetime, str, str]] = source.execute(
                _DELETE_BATCH, prepare=False
            ).fetchall()
            if not rows:
                return 0
            if len(rows) > 1:
                source.execute(_CANCEL_NOTIFY)
            columns = [*map(list, zip(*rows, strict=True))]
            with self._destination.connect() as conn:
                conn.execute(_INSERT_BATCH, columns)
        with self._destination.connect() as conn:
            conn.execute(_DELETE_RECEIPTS, columns[:3], prepare=False)
        return len(rows)

    def forward_events(self, event_count: int, deadline: float) -> bool:
        """Return whether any process moved `event_count` events before time.monotonic() reached `deadline`."""
        try:
            while event_count > 0 and time.monotonic() < deadline:
                event_count -= self.forward_batch() or event_count
        except (psycopg.Error, NotExternalError) as error:
            self.suspend_flushes(type(error).__name__)
        return event_count <= 0

    def suspend_flushes(self, failure: str) -> None:
        self.skip_flush_until = time.monotonic() + SKIP_AFTER_FAILURE_SECONDS
        log.warning("cannot flush an outbox", extra={"outbox": self.name, "failure": failure})

    def read_backlog(self) -> OutboxBacklog:
        try:
            with self.source.transaction() as conn:
                conn.execute(_SET_LOCK_TIMEOUT)
                check_is_external(conn)
                [row] = conn.execute(_READ_BACKLOG)
            return OutboxBacklog(self.name, *row)
        except psycopg.errors.UndefinedTable, psycopg.errors.InvalidSchemaName:
            return OutboxBacklog(self.name, failure="it is not installed; run `tidings outbox install URL`")
        except (psycopg.Error, NotExternalError) as error:
            return OutboxBacklog(self.name, failure=str(error).partition("\n")[0])


def read_backlogs(outboxes: Sequence[ExternalOutbox]) -> list[OutboxBacklog]:
    """Read all outboxes concurrently. One that takes over READ_TIMEOUT_SECONDS is reported as a failure."""
    failure = f"it did not respond within {READ_TIMEOUT_SECONDS} s"
    backlogs = {outbox: OutboxBacklog(outbox.name, failure=failure) for outbox in outboxes}

    def store_backlog(outbox: ExternalOutbox) -> None:
        backlogs[outbox] = outbox.read_backlog()

    join_threads([start_daemon_thread(store_backlog, outbox) for outbox in outboxes], READ_TIMEOUT_SECONDS)
    return list(backlogs.values())


def flush_outboxes(outboxes: Sequence[ExternalOutbox]) -> list[str]:
    """Forward the waiting events concurrently, within FLUSH_TIMEOUT_SECONDS. Return the outboxes that may have more."""
    deadline, threads = time.monotonic() + FLUSH_TIMEOUT_SECONDS, []
    available = [outbox for outbox in outboxes if time.monotonic() >= outbox.skip_flush_until]
    flushed: set[ExternalOutbox] = set()

    def flush_outbox(outbox: ExternalOutbox, event_count: int) -> None:
        if outbox.forward_events(event_count, deadline):
            flushed.add(outbox)

    for outbox, backlog in zip(available, read_backlogs(available), strict=True):
        if backlog.failure:
            outbox.suspend_flushes("unreadable")  # the cause is an exception's message, which is never logged
        else:
            threads.append(start_daemon_thread(flush_outbox, outbox, backlog.event_count))
    join_threads(threads, deadline - time.monotonic())
    return [outbox.name for outbox in outboxes if outbox not in flushed]


def check_is_external(conn: Connection) -> None:
    [(has_installation,)] = conn.execute(_HAS_INSTALLATION)
    if has_installation:
        raise NotExternalError


def create_external_outboxes(settings: Settings, destination: Database) -> list[ExternalOutbox]:
    """Opens no connection."""
    return [ExternalOutbox(url, settings, destination) for url in dict.fromkeys(settings.outbox_urls)]
