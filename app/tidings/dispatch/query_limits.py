"""Time limits for catalog queries at dispatch, as a multilevel feedback queue.

An event starts in the inline tier, in the dispatcher's main loop. If one of its queries exceeds the limit of a
tier, the event moves to that query's queue in a later tier, which a background thread processes.
"""

import math
import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from datetime import timedelta

from tidings.catalog.model import HostQuery
from tidings.db.database import Connection
from tidings.recipients.host_queries import HostQueryTimeoutError

# A query that returns within this time is not charged to its batch's budget.
FAST_QUERY_SECONDS = 0.05
# After a query exhausts a budget, it is not run in that tier for this long,
SKIP_SECONDS = 5.0
# and until this long after, it gets only the tier's minimum timeout.
MIN_TIMEOUT_PERIOD_SECONDS = 60.0


@dataclass(frozen=True, slots=True)
class Tier:
    name: str
    thread_count: int  # per process
    budget_seconds: float = math.inf  # per batch
    min_timeout_seconds: float = math.inf
    after_timeout: Tier | None = None
    after_skip: Tier | None = None  # None means after_timeout

    def get_queue(self, query: HostQuery) -> str:
        return f"{self.name}:{query.name}"


# In the first two, a query's only limit is its `timeout` in the catalog.
LARGE = Tier("large", 2)
LONG = Tier("long", 2)
MEDIUM = Tier("medium", 1, 0.5, 0.5, LONG)
SHORT = Tier("short", 1, 0.1, 0.1, MEDIUM)
INLINE = Tier("", 0, 0.3, FAST_QUERY_SECONDS, MEDIUM, SHORT)
_TIERS = {tier.name: tier for tier in (LARGE, LONG, MEDIUM, SHORT, INLINE)}
BACKGROUND_THREAD_COUNT = sum(tier.thread_count for tier in _TIERS.values())


def get_tier(queue: str) -> Tier:
    return _TIERS[queue.partition(":")[0]]


class DeferredError(Exception):
    """The event or chunk must move to `queue`. This uses no retry."""

    def __init__(self, queue: str) -> None:
        super().__init__(queue)
        self.queue = queue


class ShutdownError(Exception):
    """The process is stopping. The claim is released unchanged."""


class QueryCanceller:
    """Interrupts the catalog queries of all threads at shutdown."""

    def __init__(self) -> None:
        self._is_stopping = False
        self._connections: set[Connection] = set()

    @contextmanager
    def register_query(self, conn: Connection) -> Iterator[None]:
        self._connections.add(conn)
        try:
            yield
        except HostQueryTimeoutError:
            if self._is_stopping:
                raise ShutdownError from None
            raise
        finally:
            self._connections.discard(conn)

    def cancel_queries(self) -> None:
        self._is_stopping = True
        for conn in self._connections.copy():
            conn.cancel_safe(timeout=1)


@dataclass(frozen=True, slots=True)
class QueryLimits:
    tier: Tier
    canceller: QueryCanceller
    # By query name, on the monotonic clock. The main loop retains this between batches.
    exhausted_at: dict[str, float] = field(default_factory=dict)


class QueryBudget:
    """The time that one batch may spend on queries slower than FAST_QUERY_SECONDS."""

    def __init__(self, conn: Connection, limits: QueryLimits) -> None:
        self._conn = conn
        self._limits = limits
        self._remaining_seconds = limits.tier.budget_seconds

    @property
    def is_exhausted(self) -> bool:
        return self._remaining_seconds <= 0

    @contextmanager
    def limit_query(self, query: HostQuery) -> Iterator[timedelta]:
        """Yield the timeout for one run of `query`. Raises DeferredError if it is too slow for this tier."""
        tier, exhausted_at, started_at = self._limits.tier, self._limits.exhausted_at, time.monotonic()
        seconds_since_exhausted = started_at - exhausted_at.get(query.name, -math.inf)
        if tier.after_timeout and seconds_since_exhausted < SKIP_SECONDS:
            raise DeferredError((tier.after_skip or tier.after_timeout).get_queue(query))
        seconds = tier.min_timeout_seconds
        if seconds_since_exhausted >= MIN_TIMEOUT_PERIOD_SECONDS:
            seconds = max(seconds, self._remaining_seconds)
        timeout = timedelta(seconds=min(seconds, query.timeout.total_seconds()))
        try:
            with self._limits.canceller.register_query(self._conn):
                yield timeout
        except HostQueryTimeoutError:
            exhausted_at[query.name] = time.monotonic()
            if tier.after_timeout and timeout < query.timeout:
                raise DeferredError(tier.after_timeout.get_queue(query)) from None
            raise
        finally:
            if (elapsed_seconds := time.monotonic() - started_at) > FAST_QUERY_SECONDS:
                self._remaining_seconds -= elapsed_seconds
                if self.is_exhausted:
                    exhausted_at[query.name] = time.monotonic()
