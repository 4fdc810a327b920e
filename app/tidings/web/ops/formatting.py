"""Formats counts and durations for the console, and lists the globals of its templates."""

import time
from datetime import datetime

from tidings.domain import KINDS
from tidings.ops.backlog import EXACT_COUNT_LIMIT
from tidings.ops.durations import format_duration, format_precise_duration
from tidings.ops.explain.explanation import format_address
from tidings.ops.explain.queries import format_timestamp
from tidings.ops.throughput import OUTCOMES
from tidings.web.ops.parameters import PAGE_SIZE, build_page_url, parse_page


def format_count(count: float) -> str:
    return f"{count:,.0f}"


def format_estimate(count: int) -> str:
    """For a count that is exact only below EXACT_COUNT_LIMIT."""
    if count == EXACT_COUNT_LIMIT:
        return f"{format_count(count)}+"
    return format_count(count) if count < EXACT_COUNT_LIMIT else f"≈ {format_count(count)}"


def format_age(start: datetime | float) -> str:
    seconds = time.time() - (start.timestamp() if isinstance(start, datetime) else start)
    return format_duration(max(round(seconds), 1))


def format_time_until(due_at: datetime) -> str:
    seconds = due_at.timestamp() - time.time()
    return f"in {format_duration(max(seconds, 1))}" if seconds > 0 else f"due for {format_age(due_at)}"


_FUNCTIONS = (
    format_count,
    format_estimate,
    format_duration,
    format_precise_duration,
    format_age,
    format_timestamp,
    format_address,
    format_time_until,
    build_page_url,
    parse_page,
)
TEMPLATE_GLOBALS = {"kinds": KINDS, "outcomes": OUTCOMES, "page_size": PAGE_SIZE} | {
    function.__name__: function for function in _FUNCTIONS
}
