"""The loop of the channel job: claims due deliveries, starts their messages, and records the results."""

import logging
import os
import time
from collections.abc import Callable, Iterator
from concurrent.futures import FIRST_COMPLETED, Future, wait
from contextlib import contextmanager

from psycopg.errors import LockNotAvailable

from tidings.catalog.model import Catalog
from tidings.catalog.repository import REFRESH_INTERVAL_SECONDS, CatalogCache
from tidings.channels import limits, repository
from tidings.channels.executor import ChannelExecutor
from tidings.channels.interface import ChannelContext, SendResult
from tidings.channels.registry import create_transport
from tidings.db.database import Database, is_outage
from tidings.errors import SettingsError
from tidings.retry import OutageRetry
from tidings.settings import Settings

POLL_SECONDS = 0.5
BATCH_WINDOW_SECONDS = 0.01  # messages that complete within it are recorded and replaced together
STOP_GRACE_SECONDS = 1
ERROR_RETRY_SECONDS = 5
# While no channel is declared. It exceeds the interval of the sync job, which refreshes a shared cache.
IDLE_CATALOG_AGE_SECONDS = 7

log = logging.getLogger(__name__)


class ChannelRunner:
    """Messages stay in flight from one job to the next, so a slow provider delays no job."""

    def __init__(self, db: Database, settings: Settings, catalogs: CatalogCache | None = None) -> None:
        self._db = db
        self._settings = settings
        self._catalogs = catalogs or CatalogCache(db)
        self._catalog: Catalog | None = None
        self._executors: dict[str, ChannelExecutor] = {}
        self._retired_executors: list[ChannelExecutor] = []  # of an earlier catalog, with unrecorded messages
        self._outage_retry = OutageRetry("channels are waiting for Postgres", is_outage)

    def send_messages(self, seconds: float, should_stop: Callable[[], bool] = lambda: False) -> None:
        """Send due messages, and wait for more, for about `seconds`."""
        deadline = time.monotonic() + seconds
        self._catalog = None  # so that each job logs an unusable setting
        while time.monotonic() < deadline and not should_stop():
            with self._outage_retry:
                self._record_results()
                self._wait_for_results(min(self._start_messages(), deadline - time.monotonic()))
        if should_stop():
            self.stop_messages()

    def stop_messages(self) -> None:
        """Wait STOP_GRACE_SECONDS for the messages in flight, then abort and requeue the rest."""
        for executor in self._list_executors():
            executor.cancel_waiting_messages()
        wait(self._list_futures(), STOP_GRACE_SECONDS)
        self._retired_executors, self._executors, self._catalog = self._list_executors(), {}, None
        for executor in self._retired_executors:
            executor.abort_messages()
        self._record_results()

    def _start_messages(self) -> float:
        """Return the seconds until it must be called again, unless a message completes earlier."""
        max_age = REFRESH_INTERVAL_SECONDS if self._executors else IDLE_CATALOG_AGE_SECONDS
        if (catalog := self._catalogs.get_catalog(max_age)) is not self._catalog:
            self._load_channels(catalog)
        if not (keys := [key for key, executor in self._executors.items() if executor.capacity]):
            return POLL_SECONDS
        with self._db.connect() as conn:
            delays = repository.get_due_delays(conn, keys)
            if any(delay <= 0 for delay in delays.values()):
                for suspension in limits.list_suspensions(conn, catalog.channels_by_key.values()):
                    delays.pop(suspension.channel, None)
        for key, delay in delays.items():
            executor = self._executors[key]
            if delay <= 0 and executor.claim_at <= time.monotonic():
                with self._handle_channel_errors(executor):
                    delay = 0 if executor.start_messages() else BATCH_WINDOW_SECONDS
            delays[key] = max(delay, executor.claim_at - time.monotonic())
        return min([POLL_SECONDS, *delays.values()])

    def _wait_for_results(self, seconds: float) -> None:
        if seconds <= 0:
            return
        if not (futures := self._list_futures()):
            time.sleep(seconds)
        elif wait(futures, seconds, FIRST_COMPLETED).done:
            wait(futures, BATCH_WINDOW_SECONDS)

    def _record_results(self) -> None:
        for executor in self._list_executors():
            with self._handle_channel_errors(executor):
                executor.record_results()
                if executor in self._retired_executors and not executor.in_flight:
                    self._retired_executors.remove(executor)

    @contextmanager
    def _handle_channel_errors(self, executor: ChannelExecutor) -> Iterator[None]:
        """An error of one channel stops no other."""
        try:
            yield
        except LockNotAvailable:
            pass  # the next iteration repeats the transaction
        except Exception as error:
            if is_outage(error):
                raise
            log.exception("channel failed", extra={"channel": executor.context.channel.key})
            executor.claim_at = time.monotonic() + ERROR_RETRY_SECONDS

    def _load_channels(self, catalog: Catalog) -> None:
        """The deliveries of a channel with an unusable setting are not claimed, so they use no retry."""
        self._catalog = catalog
        for key, executor in list(self._executors.items()):
            if executor.context.catalog is not catalog:
                self._retired_executors.append(self._executors.pop(key))
                executor.close()
        for key, channel in catalog.channels_by_key.items():
            if key not in self._executors:
                context = ChannelContext(channel, catalog, self._settings, self._db, os.environ)
                try:
                    self._executors[key] = ChannelExecutor(context, create_transport(context))
                except SettingsError as error:
                    log.error(
                        "channel has an unusable setting", extra={"channel": key, "failure": str(error)}
                    )

    def _list_executors(self) -> list[ChannelExecutor]:
        return [*self._executors.values(), *self._retired_executors]

    def _list_futures(self) -> list[Future[SendResult | None]]:
        return [future for executor in self._list_executors() for future in executor.in_flight]
