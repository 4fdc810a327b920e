"""The state that all requests of one web process share."""

import time
from contextlib import suppress
from functools import partial
from typing import Any

from flask import current_app
from redis import RedisError

from tidings.auth import TokenVerifier
from tidings.catalog.model import Catalog
from tidings.catalog.repository import CatalogCache
from tidings.db.database import Database
from tidings.db.query_coalescer import QueryCoalescer
from tidings.domain import Recipient
from tidings.errors import TooManyRequestsError
from tidings.events.external_outbox import create_external_outboxes
from tidings.events.publisher import append_to_outbox
from tidings.inbox.counts import InboxStateReader
from tidings.inbox.queries import PageReader
from tidings.ops.login_throttle import LoginThrottle
from tidings.ops.request_metrics import RequestRecorder, WebHeartbeat
from tidings.ops.status import ProcessStatus, read_process_status
from tidings.privacy.tokens import record_clock_skew
from tidings.queues import connect_redis
from tidings.realtime.authentication import ConnectAuthenticator
from tidings.realtime.server import RealtimeServer
from tidings.settings import Settings

RUNTIME_EXTENSION = "tidings.runtime"
RATE_WINDOW_SECONDS = 15


class RateLimiter:
    """A fixed-window request counter for each recipient, in one process. `per_second=0` disables it."""

    def __init__(self, per_second: int) -> None:
        self._limit = per_second * RATE_WINDOW_SECONDS
        self._window = 0.0
        self._counts: dict[Recipient, int] = {}

    def count_request(self, recipient: Recipient) -> None:
        if not self._limit:
            return
        if (window := time.monotonic() // RATE_WINDOW_SECONDS) != self._window:
            self._window, self._counts = window, {}
        request_count = self._counts[recipient] = self._counts.get(recipient, 0) + 1
        if request_count > self._limit:
            raise TooManyRequestsError(f"more than {self._limit} requests in {RATE_WINDOW_SECONDS} seconds")


class Runtime:
    """The constructor opens no connection, so a web process can start while Postgres is unavailable."""

    def __init__(self, settings: Settings) -> None:
        settings.require_values("database_url", "api_key")
        self.settings = settings
        self.db = Database(settings)
        self.catalogs = CatalogCache(self.db)
        self.verifier = TokenVerifier(settings, partial(record_clock_skew, self.db, settings.jwt_leeway))
        self.limiter = RateLimiter(settings.rate_limit)
        self.count_reader = InboxStateReader(self.db)
        self.page_reader = PageReader(self.db)
        self.publisher = QueryCoalescer(self.db, append_to_outbox)
        self.external_outboxes = create_external_outboxes(settings, self.db)
        authenticator = ConnectAuthenticator(
            self.db, self.catalogs, self.verifier, self.limiter.count_request, settings.pool_size
        )
        self.realtime = RealtimeServer(settings, self.db, self.catalogs, authenticator)
        self.login_throttle = LoginThrottle(self.db, settings.ops_password)
        self.request_recorder = RequestRecorder()
        # Optional, because a web process does not need Redis to serve inboxes.
        self.redis = connect_redis(settings) if settings.redis_url else None
        self.heartbeat = self.redis and WebHeartbeat(self.redis, self.request_recorder, self._get_details)

    def start_greenlets(self) -> None:
        self.realtime.start_greenlets()
        if self.heartbeat:
            self.heartbeat.start()

    def read_process_status(self) -> ProcessStatus | None:
        """Return None if Redis is unavailable. Sends a heartbeat first, so that this process's values are current."""
        if self.redis and self.heartbeat:
            with suppress(RedisError):
                self.heartbeat.send_heartbeat()
                return read_process_status(self.redis)
        return None

    def _get_details(self) -> dict[str, Any]:
        return {"sockets": self.realtime.socket_count, "is_ready": self.realtime.is_ready}


def get_runtime() -> Runtime:
    runtime: Runtime = current_app.extensions[RUNTIME_EXTENSION]
    return runtime


def get_catalog() -> Catalog:
    return get_runtime().catalogs.get_catalog()
