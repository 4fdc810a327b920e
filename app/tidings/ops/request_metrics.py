"""HTTP request counts and durations. Each process adds its in-memory counts to a Redis hash on every heartbeat.

The hash is shared, so the totals do not decrease when a process is killed.
"""

import time
from bisect import bisect_left
from collections import Counter, defaultdict
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from redis import Redis, RedisError

from tidings.ops.heartbeat import WEB, Heartbeat
from tidings.ops.histogram import Histogram

DURATION_BOUNDS = (0.001, 0.0025, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1.0, 2.5, 10.0)
RECENT_MINUTE_COUNT = 5

_TOTALS_KEY = "tidings:requests"
_TOTALS_TTL_SECONDS = 86_400
_DURATION_SUM_INDEX = -1  # the pseudo-bucket for the sum of durations, in microseconds

RequestLabels = tuple[str, str, str]  # method, route pattern, status


class RequestRecorder:
    def __init__(self) -> None:
        self._rows: defaultdict[RequestLabels, list[float]] = defaultdict(
            lambda: [0] * (len(DURATION_BOUNDS) + 2)
        )

    def record_request(self, labels: RequestLabels, seconds: float) -> None:
        row = self._rows[labels]
        row[bisect_left(DURATION_BOUNDS, seconds)] += 1
        row[-1] += seconds

    def pop_increments(self) -> Counter[str]:
        """Remove the recorded counts, and return them by field of the Redis hash."""
        increments: Counter[str] = Counter()
        for labels in list(self._rows):
            *counts, seconds = self._rows.pop(labels)
            for bucket, amount in (*enumerate(counts), (_DURATION_SUM_INDEX, seconds * 1e6)):
                if amount:
                    increments[" ".join((*labels, str(bucket)))] = round(amount)
        return increments


class WebHeartbeat(Heartbeat):
    """Also sends the request counts. After a Redis error, they are sent with the next heartbeat."""

    def __init__(
        self, redis: Redis, recorder: RequestRecorder, get_details: Callable[[], dict[str, Any]]
    ) -> None:
        super().__init__(redis, WEB, get_details=get_details)
        self._recorder = recorder
        self._unsent_increments: Counter[str] = Counter()

    def send_heartbeat(self) -> None:
        super().send_heartbeat()
        increments = self._unsent_increments + self._recorder.pop_increments()
        self._unsent_increments = Counter()
        pipeline, minute_key = self._redis.pipeline(), _get_minute_key(0)
        for field, amount in increments.items():
            pipeline.hincrby(_TOTALS_KEY, field, amount)
        pipeline.expire(_TOTALS_KEY, _TOTALS_TTL_SECONDS)
        if counts := _count_by_status_class(increments):
            for status_class, amount in counts.items():
                pipeline.hincrby(minute_key, status_class, amount)
            pipeline.expire(minute_key, 60 * (RECENT_MINUTE_COUNT + 1))
        try:
            pipeline.execute()
        except RedisError:
            self._unsent_increments.update(increments)
            raise


def _get_minute_key(age: int) -> str:
    """The key of a hash of request counts by the first digit of the status, `age` minutes ago."""
    return f"{_TOTALS_KEY}:{int(time.time() // 60) - age}"


def _count_by_status_class(increments: Counter[str]) -> Counter[str]:
    counts: Counter[str] = Counter()
    for field, amount in increments.items():
        request, status, bucket = field.rsplit(" ", 2)
        # A process that is starting or stopping returns 503 for the readiness check by design.
        if int(bucket) != _DURATION_SUM_INDEX and not request.endswith(" /readyz"):
            counts[status[0]] += amount
    return counts


@dataclass(frozen=True, slots=True)
class RecentRequests:
    """Of the last RECENT_MINUTE_COUNT minutes."""

    request_count: int
    error_count: int  # with a 5xx status


@dataclass(frozen=True, slots=True)
class RequestMetrics:
    requests: Counter[RequestLabels]
    durations: dict[str, Histogram]  # by route
    recent: RecentRequests


def read_request_metrics(redis: Redis) -> RequestMetrics:
    metrics = RequestMetrics(
        Counter(), defaultdict(lambda: Histogram(DURATION_BOUNDS)), _read_recent_requests(redis)
    )
    totals: dict[Any, Any] = redis.hgetall(_TOTALS_KEY)
    for field, text in sorted(totals.items()):
        method, remainder = field.decode().split(" ", 1)
        route, status, index_text = remainder.rsplit(" ", 2)
        bucket, amount = int(index_text), int(text)
        if bucket == _DURATION_SUM_INDEX:
            metrics.durations[route].seconds += amount / 1e6
        else:
            metrics.requests[method, route, status] += amount
            metrics.durations[route].counts[bucket] += amount
    return metrics


def _read_recent_requests(redis: Redis) -> RecentRequests:
    pipeline = redis.pipeline(transaction=False)
    for age in range(RECENT_MINUTE_COUNT):
        pipeline.hgetall(_get_minute_key(age))
    minutes = pipeline.execute()
    request_count = sum(int(text) for counts in minutes for text in counts.values())
    return RecentRequests(request_count, sum(int(counts.get(b"5", 0)) for counts in minutes))
