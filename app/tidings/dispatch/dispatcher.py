"""The dispatch job's loop: one batch of new events, then one batch of each other kind of due work."""

import secrets
import time
from collections.abc import Callable
from contextlib import suppress
from threading import Event, Lock

import psycopg
from psycopg.rows import dict_row

from tidings.catalog.model import Catalog
from tidings.catalog.repository import CatalogCache
from tidings.db.database import Database, is_outage
from tidings.db.listener import OUTBOX_CHANNEL, WORK_DUE_PAYLOAD, Listener
from tidings.dispatch.background import BackgroundQueues
from tidings.dispatch.batch import Batch
from tidings.dispatch.fanout import deliver_chunk
from tidings.dispatch.outcomes import is_event_error
from tidings.dispatch.overtaking import BacklogScanner
from tidings.dispatch.polling import POLL_SECONDS, PollInterval
from tidings.dispatch.query_limits import INLINE, QueryLimits, get_tier
from tidings.events import claims
from tidings.events.claims import Claim, ClaimQuery
from tidings.events.crashes import CrashTracker, IsolationRequiredError
from tidings.events.record import DEFAULT_QUEUE
from tidings.events.repository import notify_due_work
from tidings.retry import OutageRetry, UnconditionalRetry, run_with_retry
from tidings.settings import Settings

# After a batch of several events, a short sleep makes the next batch larger, which lowers the cost per event.
LINGER_SECONDS_PER_EVENT = 0.002
MAX_LINGER_SECONDS = 0.025
# Due work is announced by NOTIFY or known in advance, so checking for it matters only if another dispatcher dies.
POLLS_PER_DUE_CHECK = 2
STOP_CHECK_SECONDS = 0.25
# Until a vacuum, every claim scans the dead index entries of the dequeued events.
VACUUM_AFTER_EVENTS = 20_000
SWEEP_INTERVAL_SECONDS = 30.0  # see tidings.sweep_outbox
_GET_DUE_WORK = "SELECT * FROM tidings.get_due_work(%s)"


class Dispatcher:
    def __init__(self, db: Database, settings: Settings) -> None:
        self._db = db
        self._retry_delays = settings.retry_delays
        self._is_tracing = settings.tracing
        self._catalog_cache = CatalogCache(db)
        self._catalog_lock = Lock()
        self._number = secrets.randbelow(1000)  # after a collision, both dispatchers get each NOTIFY
        self._order = claims.OutboxOrder()
        self._scanner = BacklogScanner(db)
        self._crashes = CrashTracker(db)
        self._background = BackgroundQueues(db, self._dispatch_queue)
        self._inline_limits = QueryLimits(INLINE, self._background.canceller)
        # tidings.wake_dispatcher() notifies tidings_outbox_<number>, which wakes only this dispatcher.
        self._listener = Listener(db, OUTBOX_CHANNEL, f"{OUTBOX_CHANNEL}_{self._number}")
        self._next_due_check_at = 0.0
        self._next_sweep_at = 0.0
        self._events_since_vacuum = 0
        self._has_backlog = False
        self._needs_assistance = Event()
        self._poll_interval = PollInterval()
        self._publishers_skip_notify = True
        self._was_woken = False
        self._outage_retry = OutageRetry("dispatch is waiting for Postgres", is_outage)

    def run(self, seconds: float, should_stop: Callable[[], bool] = lambda: False) -> None:
        """Dispatch for about `seconds`. A Postgres outage is retried, and does not count toward an event's attempts."""
        deadline = time.monotonic() + seconds
        while time.monotonic() < deadline and not should_stop():
            with self._outage_retry:
                self._run_iteration(should_stop)

    def assist_dispatcher(self, main: Dispatcher, should_stop: Callable[[], bool]) -> None:
        """Dispatch only while `main`, in another thread, has a backlog, so that Python and Postgres work in parallel.

        It needs no LISTEN connection and never polls. It leaves events that have crashed a worker to `main`.
        """
        self._number = main._number

        def dispatch_backlog() -> None:
            if main._needs_assistance.wait(STOP_CHECK_SECONDS):
                main._needs_assistance.clear()
                with suppress(IsolationRequiredError):
                    while not should_stop():
                        event_count = self.dispatch_new_events(is_isolated=False)
                        main._events_since_vacuum += event_count
                        if not (self._has_backlog or self._dispatch_chunk(DEFAULT_QUEUE, is_isolated=False)):
                            break

        run_with_retry(
            dispatch_backlog, UnconditionalRetry("cannot assist dispatch", is_outage), 0, should_stop
        )

    def dispatch_new_events(self, *, is_isolated: bool = True) -> int:
        """Dispatch one batch from the outbox and return its size, or 1 if it has to be claimed again."""
        self._has_backlog = False
        try:
            event_count = self._dispatch_events(claims.build_outbox_query(self._number), is_isolated)
        except psycopg.Error as error:
            if not claims.is_order_conflict(error):
                raise
            self._order.record_conflict(error)
            self._has_backlog = True
            return 1
        self._events_since_vacuum += event_count
        return event_count

    def dispatch_critical_events(self) -> int:
        """If the last batch has left a backlog, dispatch one batch of its CRITICAL events and return its size."""
        try:
            query = self._scanner.find_overtaking_events() if self._has_backlog else None
            return self._dispatch_events(query) if query else 0
        except psycopg.Error as error:
            if not claims.is_order_conflict(error):
                raise
            return 0

    def dispatch_due_work(self, *, wait_for_background: bool = True) -> bool:
        """Dispatch one batch of scheduled events and one of each queue. Returns whether there was any."""
        if should_sweep := time.monotonic() >= self._next_sweep_at:
            self._next_sweep_at = time.monotonic() + SWEEP_INTERVAL_SECONDS
        with self._db.connect() as conn:
            [due] = conn.cursor(row_factory=dict_row).execute(_GET_DUE_WORK, [should_sweep])
        event_queues, chunk_queues = due["event_queues"], due["chunk_queues"]
        self._publishers_skip_notify = due["publishers_skip_notify"]
        limit = self._poll_interval.get_limit(is_notify_reliable=self._is_notify_reliable)
        seconds = min(due["due_seconds"], limit * POLLS_PER_DUE_CHECK)
        self._next_due_check_at = time.monotonic() + max(seconds, POLL_SECONDS)
        did_work = self._background.start_batches({*event_queues, *chunk_queues} - {DEFAULT_QUEUE})
        if due["scheduled"]:
            did_work |= self._dispatch_events(claims.build_scheduled_query()) > 0
        if DEFAULT_QUEUE in event_queues:
            did_work |= self._dispatch_events(claims.build_pending_query(DEFAULT_QUEUE)) > 0
        if DEFAULT_QUEUE in chunk_queues:
            did_work |= self._dispatch_chunk(DEFAULT_QUEUE)
        if wait_for_background:
            did_work |= self._background.wait_for_batches()
        if did_work:
            self._next_due_check_at = 0
        return did_work

    def close(self) -> None:
        self._background.close()
        if self._listener.is_healthy:
            # Publishers stop notifying this dispatcher, and another one wakes up to register.
            with suppress(psycopg.Error), self._db.connect() as conn:
                conn.execute("SELECT tidings.register_idle_dispatcher(NULL)")
                notify_due_work(conn)
        self._listener.close()

    @property
    def _is_notify_reliable(self) -> bool:
        return self._listener.is_healthy and not self._publishers_skip_notify

    def _run_iteration(self, should_stop: Callable[[], bool]) -> None:
        if event_count := self.dispatch_new_events() + self.dispatch_critical_events():
            # The batch may have scheduled an event or a retry.
            self._next_due_check_at = min(self._next_due_check_at, time.monotonic() + POLL_SECONDS)
        is_check_due = time.monotonic() >= self._next_due_check_at
        did_due_work = is_check_due and self.dispatch_due_work(wait_for_background=False)
        if self._events_since_vacuum >= VACUUM_AFTER_EVENTS:
            self._events_since_vacuum = 0
            with self._db.connect() as conn:
                conn.execute_outside_transaction("VACUUM (SKIP_LOCKED, INDEX_CLEANUP ON) tidings.outbox")
        if did_due_work or event_count or self._was_woken:
            # While each event comes with a NOTIFY, an early poll would find nothing.
            needs_early_poll = did_due_work or event_count != int(self._was_woken)
            self._poll_interval.record_activity(needs_early_poll=needs_early_poll)
        self._was_woken = False
        if did_due_work or self._has_backlog:
            self._needs_assistance.set()
            self._wait_for_notify(0)
        elif event_count > 1:
            time.sleep(min(event_count * LINGER_SECONDS_PER_EVENT, MAX_LINGER_SECONDS))
            self._wait_for_notify(0)
        else:
            self._sleep_until_woken(should_stop)

    def _sleep_until_woken(self, should_stop: Callable[[], bool]) -> None:
        seconds = self._poll_interval.advance_interval(is_notify_reliable=self._is_notify_reliable)
        deadline = min(time.monotonic() + seconds, self._next_due_check_at)
        while not (self._was_woken or should_stop()) and (seconds := deadline - time.monotonic()) > 0:
            self._was_woken = self._wait_for_notify(min(seconds, STOP_CHECK_SECONDS))

    def _dispatch_queue(self, queue: str, is_isolated: bool) -> bool:
        event_count = self._dispatch_events(claims.build_pending_query(queue), is_isolated)
        return self._dispatch_chunk(queue, is_isolated) or event_count > 0

    def _dispatch_events(self, query: ClaimQuery, is_isolated: bool = True) -> int:
        try:
            return self._dispatch_batch(query, is_isolated, Batch.dispatch_rows)
        except Exception as error:
            if not is_event_error(error):
                raise
            return self._dispatch_batch(query, is_isolated, Batch.dispatch_with_bisection)

    def _dispatch_batch(self, query: ClaimQuery, is_isolated: bool, dispatch: Callable[..., int]) -> int:
        with self._crashes.open_claim(query, is_isolated=is_isolated) as claim:
            if claim is None:
                return 0
            catalog, limits = self._get_catalog(claim), self._get_limits(query.queue)
            started_at_ns = time.time_ns() if self._is_tracing else None
            batch = Batch(catalog, claim, self._retry_delays, limits, self._order, started_at_ns)
            row_count = batch.fail_first_row() if claim.exceeds_crash_limit else dispatch(batch, claim.rows)
        if query.is_outbox and not query.is_overtaking:
            self._has_backlog = claim.is_truncated or row_count < len(claim.rows)
            self._scanner.record_batch(catalog, claim.rows[row_count - 1].id)
        return row_count

    def _dispatch_chunk(self, queue: str, is_isolated: bool = True) -> bool:
        with self._crashes.open_claim(claims.build_chunk_query(queue), is_isolated=is_isolated) as claim:
            if claim:
                deliver_chunk(claim, self._get_catalog(claim), self._retry_delays, self._get_limits(queue))
            return claim is not None

    def _get_catalog(self, claim: Claim) -> Catalog:
        with self._catalog_lock:
            return self._catalog_cache.get_at_revision(claim.catalog_revision, claim.conn)

    def _get_limits(self, queue: str) -> QueryLimits:
        if queue == DEFAULT_QUEUE:
            return self._inline_limits
        return QueryLimits(get_tier(queue), self._background.canceller)

    def _wait_for_notify(self, seconds: float) -> bool:
        received = self._listener.wait_for_notify(seconds)
        if WORK_DUE_PAYLOAD in received.get_payloads(OUTBOX_CHANNEL):
            self._next_due_check_at = 0
        return bool(received.messages) or received.is_new_connection
