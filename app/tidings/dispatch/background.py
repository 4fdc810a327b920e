"""Threads for the queues of large groups and slow queries, so that the main loop never waits for them."""

import logging
import time
from collections.abc import Callable, Iterable
from concurrent.futures import Future, ThreadPoolExecutor, wait
from contextlib import suppress
from contextvars import copy_context

import psycopg

from tidings.db.database import Database, is_outage
from tidings.dispatch.query_limits import BACKGROUND_THREAD_COUNT, QueryCanceller, ShutdownError, get_tier
from tidings.events.crashes import IsolationRequiredError
from tidings.events.repository import notify_due_work

CANCEL_INTERVAL_SECONDS = 0.1

log = logging.getLogger(__name__)


class BackgroundQueues:
    """Runs one batch of a queue at a time, round-robin within each tier. Only the main loop calls it.

    `dispatch_queue(queue, is_isolated)` returns whether it found work.
    """

    def __init__(self, db: Database, dispatch_queue: Callable[[str, bool], bool]) -> None:
        self.canceller = QueryCanceller()
        self._db = db
        self._dispatch_queue = dispatch_queue
        self._executor = ThreadPoolExecutor(BACKGROUND_THREAD_COUNT, "dispatch")
        self._running: dict[str, Future[bool]] = {}
        self._started_at: dict[str, float] = {}
        self._queues_to_isolate: set[str] = set()

    def start_batches(self, due_queues: Iterable[str]) -> bool:
        """Start a batch for each queue whose tier has a free thread. Returns whether any has finished work."""
        did_work = self._collect_results()
        if self._queues_to_isolate:
            # A crash is attributed to an event only if the process was running nothing else.
            if not self._running:
                did_work |= self._dispatch_queue(self._queues_to_isolate.pop(), True)
            return did_work
        for queue in sorted(due_queues, key=lambda queue: self._started_at.get(queue, 0)):
            tier = get_tier(queue)
            running_count = sum(get_tier(running) is tier for running in self._running)
            if queue not in self._running and running_count < tier.thread_count:
                self._started_at[queue] = time.monotonic()
                future = self._executor.submit(copy_context().run, self._dispatch_queue, queue, False)
                future.add_done_callback(self._wake_main_loop)
                self._running[queue] = future
        return did_work

    def wait_for_batches(self) -> bool:
        wait(self._running.values())
        return self._collect_results() or bool(self._queues_to_isolate)

    def close(self) -> None:
        """Cancel the running queries. Their events stay due and use no retry."""
        while not all(future.done() for future in self._running.values()):
            with suppress(psycopg.OperationalError):
                self.canceller.cancel_queries()
            wait(self._running.values(), CANCEL_INTERVAL_SECONDS)
        self._executor.shutdown()

    def _collect_results(self) -> bool:
        did_work = False
        for queue in [queue for queue, future in self._running.items() if future.done()]:
            try:
                did_work |= self._running.pop(queue).result()
            except IsolationRequiredError:
                self._queues_to_isolate.add(queue)
            except Exception as error:
                if not (is_outage(error) or isinstance(error, ShutdownError)):
                    log.exception("background batch failed", extra={"queue": queue})
        return did_work

    def _wake_main_loop(self, future: Future[bool]) -> None:
        # If the NOTIFY fails, the main loop's next poll finds the free thread.
        if not future.exception() and future.result():
            with suppress(Exception), self._db.connect() as conn:
                notify_due_work(conn)
