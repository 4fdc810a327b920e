"""The geometry of the bar charts. A template draws it as SVG."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from itertools import chain, count, takewhile

from tidings.ops.durations import format_precise_duration
from tidings.ops.throughput import Throughput
from tidings.web.ops.formatting import format_count

WIDTH, HEIGHT = 560, 210
LEFT, RIGHT, TOP, BOTTOM = 62, WIDTH - 8, 10, HEIGHT - 26
GRID_STEPS = 4
TIME_LABELS = 6
PERCENTILES = {"p99": 0.99, "p50": 0.5}
_CLOCK_STEPS = (15, 30, 60, 120, 300, 900, 1800, 3600, 7200, 21_600, 43_200)

type PeriodCounts = Mapping[datetime, Mapping[str, int]]


@dataclass(frozen=True, slots=True)
class Window:
    step: timedelta
    step_name: str
    period_count: int
    time_format: str


@dataclass(frozen=True, slots=True)
class Bar:
    series: str
    x: float
    y: float
    width: float
    height: float
    tooltip: str


@dataclass(frozen=True, slots=True)
class Chart:
    bars: list[Bar]
    y_ticks: list[tuple[float, str]]  # y and label
    x_ticks: list[tuple[float, str]]  # x and label
    size: tuple[int, int] = (WIDTH, HEIGHT)
    x_range: tuple[int, int] = (LEFT, RIGHT)


# The series, the lower and upper value of its bar, and the formatted value.
_Segment = tuple[str, float, float, str]


def build_stacked_chart(periods: PeriodCounts, series: Sequence[str], time_format: str) -> Chart:
    def list_segments(counts: Mapping[str, int]) -> Iterator[_Segment]:
        offset = 0
        for name in series:
            if value := counts[name]:
                yield name, offset, offset + value, format_count(value)
                offset += value

    return _build_chart(periods, time_format, list_segments, format_count, _iterate_steps(1))


def build_overlaid_chart(periods: PeriodCounts, series: Sequence[str], time_format: str) -> Chart:
    """Each bar starts at zero. Shorter ones are drawn last, so that none is hidden."""

    def list_segments(counts: Mapping[str, int]) -> Iterator[_Segment]:
        names = sorted(series, key=lambda name: -counts[name])
        return ((name, 0, counts[name], format_count(counts[name])) for name in names if counts[name])

    return _build_chart(periods, time_format, list_segments, format_count, _iterate_steps(1))


def build_delay_chart(periods: Mapping[datetime, Throughput], time_format: str) -> Chart:
    def list_segments(period: Throughput) -> Iterator[_Segment]:
        for name, quantile in PERCENTILES.items():
            if seconds := period.delay.estimate_quantile(quantile):
                yield name, 0, seconds, format_precise_duration(seconds)

    steps = chain(
        takewhile(lambda step: step < 15, _iterate_steps(0.001)), _CLOCK_STEPS, _iterate_steps(86_400)
    )
    return _build_chart(periods, time_format, list_segments, format_precise_duration, steps)


def _iterate_steps(unit: float) -> Iterator[float]:
    return (unit * digit * 10**power for power in count() for digit in (1, 2, 5))


def _build_chart[Period](
    periods: Mapping[datetime, Period],
    time_format: str,
    list_segments: Callable[[Period], Iterator[_Segment]],
    format_value: Callable[[float], str],
    steps: Iterator[float],
) -> Chart:
    period_labels = [f"{start.astimezone(UTC):{time_format}}" for start in periods]
    segments = [
        (index, segment) for index, period in enumerate(periods.values()) for segment in list_segments(period)
    ]
    max_value = max((segment[2] for _, segment in segments), default=0)
    step = next(number for number in steps if number * GRID_STEPS >= max_value)
    scale, period_width = (BOTTOM - TOP) / (step * GRID_STEPS), (RIGHT - LEFT) / len(periods)
    bars = []
    for index, (series, low, high, value) in segments:
        height = max((high - low) * scale, 1.5)  # so that one failure among thousands is visible
        x, y = LEFT + (index + 0.12) * period_width, BOTTOM - low * scale - height
        x, y, width, height = (round(number, 1) for number in (x, y, period_width * 0.76, height))
        bars.append(Bar(series, x, y, width, height, f"{period_labels[index]} UTC, {series}: {value}"))
    y_ticks = [
        (BOTTOM - step * n * scale, format_value(step * n) if n else "0") for n in range(GRID_STEPS + 1)
    ]
    label_interval = len(periods) // TIME_LABELS
    x_ticks = [
        (round(LEFT + (n + 0.5) * period_width, 1), period_labels[n])
        for n in range(label_interval // 2, len(periods), label_interval)
    ]
    return Chart(bars, y_ticks, x_ticks)
