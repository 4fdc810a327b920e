"""Counts by type and channel over time. They come from rollups, so no query reads a notification."""

from collections import Counter
from dataclasses import dataclass
from datetime import datetime, timedelta
from typing import Any

from sqlalchemy import BigInteger, ColumnElement, DateTime, Select, cast, func, literal_column, select

from tidings.db.database import Connection
from tidings.db.tables import notification_counts

MEASURES = ("delivered", "read", "acted", "muted", "failed")

type Counts = Counter[str]  # by measure

_EPOCH = literal_column("'epoch'", DateTime())
_COLUMNS = notification_counts.c
# Marking a notification unread subtracts from the period in which it happens, which can make a sum negative.
_SUMS = [cast(func.greatest(func.sum(_COLUMNS[name]), 0), BigInteger).label(name) for name in MEASURES]


@dataclass(frozen=True, slots=True)
class Statistics:
    periods: dict[datetime, Counts]  # by start time, oldest first, for the selected channel and type
    by_type: dict[str, Counts]  # for the selected channel
    by_channel: dict[str, Counts]  # for the selected type


def roll_up_counts(conn: Connection, row_limit: int) -> bool:
    """Add up to `row_limit` increments to the rollups. Return whether more may remain."""
    [(has_more,)] = conn.execute("SELECT tidings.roll_up_counts(%s)", [row_limit])
    return bool(has_more)


def read_statistics(
    conn: Connection, step: timedelta, period_count: int, channel: str, type_name: str | None
) -> Statistics:
    """Read the latest `period_count` periods of length `step`. A `type_name` of None selects every type."""
    [(latest_start,)] = conn.execute_core(select(func.date_bin(step, func.now(), _EPOCH)))
    starts = [latest_start - step * age for age in reversed(range(period_count))]
    unit = "hour" if step < timedelta(days=1) else "day"
    in_window = select(*_SUMS).where(_COLUMNS.unit == unit, _COLUMNS.starts_at >= starts[0])
    of_type = in_window.where(_COLUMNS.type == type_name) if type_name else in_window
    is_channel = _COLUMNS.channel == channel
    by_start = _read_sums(conn, of_type.where(is_channel), func.date_bin(step, _COLUMNS.starts_at, _EPOCH))
    return Statistics(
        {start: by_start.get(start, Counter()) for start in starts},
        _read_sums(conn, in_window.where(is_channel), _COLUMNS.type),
        _read_sums(conn, of_type, _COLUMNS.channel),
    )


def _read_sums[Key](
    conn: Connection, query: Select[*tuple[Any, ...]], key: ColumnElement[Key]
) -> dict[Key, Counts]:
    """The group with the most deliveries comes first."""
    grouped = query.add_columns(key.label("key")).group_by("key").order_by(_SUMS[0].desc(), "key")
    return {row.pop("key"): Counter(row) for row in conn.execute_core(grouped, dict)}
