"""Counts of finished events by outcome and delay. They are aggregated afterwards, so that dispatch has no overhead."""

from collections import Counter
from dataclasses import dataclass, field
from datetime import datetime, timedelta

from tidings.db.database import Connection
from tidings.domain import EventState, Resolution
from tidings.ops.histogram import QuantileHistogram

# A "duplicate" has the resolution `delivered`, but an earlier record with its event_id made the deliveries.
OUTCOMES = (*Resolution, "duplicate", EventState.CANCELLED, EventState.REJECTED, EventState.FAILED)
# Each is at most 10% above the previous one, which bounds the error of a percentile.
_MANTISSAS = (*range(10, 21), 22, 24, 25, 27, 29, 30, 33, 36, 39, 42, 46, 50, 55, 60, 66, 72, 79, 86, 93)
# In seconds, from 1 ms to over 100 days. ending_counts.bucket is an index into this tuple.
DELAY_BOUNDS = tuple(mantissa * 10**power / 10_000 for power in range(10) for mantissa in _MANTISSAS)
AGGREGATION_BATCH_SIZE = 50_000

_AGGREGATE = "SELECT tidings.count_event_outcomes(%s, %s::float8[])"
_TOTALS = "SELECT ending, bucket, events, seconds FROM tidings.ending_counts WHERE minute = '-infinity'"
_LATEST_PERIOD = "SELECT date_bin(%s, now(), 'epoch')"
_PERIODS = """
    SELECT date_bin(%s, minute, 'epoch'), ending, bucket, sum(events)::bigint, sum(seconds)
    FROM tidings.ending_counts WHERE minute >= %s GROUP BY 1, 2, 3
"""


@dataclass(frozen=True, slots=True)
class Throughput:
    outcomes: Counter[str] = field(default_factory=Counter)
    # From publishing to the end of dispatch, for events that were done and had no `deliver_at`.
    delay: QuantileHistogram = field(default_factory=lambda: QuantileHistogram(DELAY_BOUNDS))

    def add_row(self, outcome: str, bucket: int, event_count: int, seconds: float) -> None:
        self.outcomes[outcome] += event_count
        if bucket >= 0:
            self.delay.add_durations(bucket, event_count, seconds)


def aggregate_outcomes(conn: Connection, limit: int = AGGREGATION_BATCH_SIZE) -> bool:
    """Count about `limit` of the events that finished since the last call. Return whether more remain."""
    [(has_more,)] = conn.execute(_AGGREGATE, [limit, list(DELAY_BOUNDS)])
    return bool(has_more)


def read_totals(conn: Connection) -> Throughput:
    """Return the monotonic totals since the database was created."""
    total = Throughput()
    for row in conn.execute(_TOTALS):
        total.add_row(*row)
    return total


def read_history(
    conn: Connection, step: timedelta, period_count: int
) -> tuple[dict[datetime, Throughput], Throughput]:
    """Return the latest `period_count` periods of length `step` by start time, oldest first, and their sum."""
    [(latest_start,)] = conn.execute(_LATEST_PERIOD, [step])
    by_start = {latest_start - step * age: Throughput() for age in reversed(range(period_count))}
    total = Throughput()
    for start, *row in conn.execute(_PERIODS, [step, min(by_start)], prepare=False):
        if start in by_start:
            by_start[start].add_row(*row)
            total.add_row(*row)
    return by_start, total
