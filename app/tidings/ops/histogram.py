"""A histogram of durations."""

from bisect import bisect_left
from collections import Counter, defaultdict
from dataclasses import dataclass, field
from itertools import accumulate


@dataclass(slots=True)
class Histogram:
    """`counts[n]` is the number of durations in the bucket that ends at `bounds[n]`. The last bucket is unbounded."""

    bounds: tuple[float, ...]
    counts: Counter[int] = field(default_factory=Counter)
    seconds: float = 0.0

    def count_up_to(self, bound: float) -> int:
        last_bucket = self.bounds.index(bound)
        return sum(count for bucket, count in self.counts.items() if bucket <= last_bucket)


@dataclass(slots=True)
class QuantileHistogram(Histogram):
    """Also has the sum of each bucket."""

    sums: defaultdict[int, float] = field(default_factory=lambda: defaultdict(float))

    def add_durations(self, bucket: int, count: int, seconds: float) -> None:
        self.counts[bucket] += count
        self.sums[bucket] += seconds
        self.seconds += seconds

    def estimate_quantile(self, quantile: float) -> float | None:
        """Return the mean of the quantile's bucket, which never exceeds the maximum. Return None if empty."""
        if not (rank := quantile * self.counts.total()):
            return None
        buckets = sorted(self.counts)
        bucket = buckets[bisect_left(list(accumulate(self.counts[each] for each in buckets)), rank)]
        return self.sums[bucket] / self.counts[bucket]
