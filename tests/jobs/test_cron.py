"""Cron expressions across DST transitions."""

from datetime import UTC, datetime, timedelta
from zoneinfo import ZoneInfo

import pytest

from tidings_jobs.schedules import get_last_due_time, get_next_due_time


def list_run_times(cron, zone_name, first_day, hours):
    """Return the local times at which a run starts, polling every five minutes."""
    zone = ZoneInfo(zone_name)
    latest = start = datetime.fromisoformat(first_day).replace(tzinfo=zone).astimezone(UTC)
    run_times = []
    for step in range(hours * 12):
        now = start + timedelta(minutes=5 * step)
        if (due_at := get_last_due_time(cron, zone, now)) > latest:
            assert due_at == now == get_next_due_time(cron, zone, latest)
            run_times.append(due_at.astimezone(zone).strftime("%d %H:%M%z"))
            latest = due_at
    return run_times


@pytest.mark.parametrize(
    ("zone", "first_day", "expected"),
    [
        ("Asia/Ho_Chi_Minh", "2027-03-27", ["27 02:15+0700", "28 02:15+0700", "29 02:15+0700"]),
        ("Europe/Berlin", "2027-03-27", ["27 02:15+0100", "28 03:15+0200", "29 02:15+0200"]),
        ("Europe/Berlin", "2027-10-30", ["30 02:15+0200", "31 02:15+0200", "01 02:15+0100"]),
        ("America/New_York", "2027-03-13", ["13 02:15-0500", "14 03:15-0400", "15 02:15-0400"]),
        ("America/New_York", "2027-11-06", ["06 02:15-0400", "07 02:15-0500", "08 02:15-0500"]),
        ("Australia/Lord_Howe", "2027-10-02", ["02 02:15+1030", "03 02:45+1100", "04 02:15+1100"]),
    ],
)
def test_daily_expression_is_due_once_per_day(zone, first_day, expected):
    assert list_run_times("15 2 * * *", zone, first_day, hours=70) == expected


def test_hourly_expression_is_due_twice_in_repeated_hour():
    times = ["00:30+0200", "01:30+0200", "02:30+0200", "02:30+0100", "03:30+0100"]
    assert list_run_times("30 * * * *", "Europe/Berlin", "2027-10-31", hours=5) == [
        f"31 {time}" for time in times
    ]


def test_hourly_expression_is_due_once_across_skipped_hour():
    times = ["00:30+0100", "01:30+0100", "03:30+0200", "04:30+0200"]
    assert list_run_times("30 * * * *", "Europe/Berlin", "2027-03-28", hours=4) == [
        f"28 {time}" for time in times
    ]


@pytest.mark.parametrize("first_day", ["2027-03-28", "2027-10-31"])
def test_next_due_time_matches_last_due_time_within_transition(first_day):
    assert len(list_run_times("*/20 * * * *", "Europe/Berlin", first_day, hours=5)) == 14


@pytest.mark.parametrize(
    ("cron", "zone_name", "now", "expected"),
    [
        ("30 2 * * *", "Europe/Berlin", "2027-10-31 02:10+01:00", "2027-10-31 02:30+02:00"),
        ("30 * * * *", "Europe/Berlin", "2027-10-31 02:10+01:00", "2027-10-31 02:30+02:00"),
        ("20,40 2 * * *", "Australia/Lord_Howe", "2027-10-03 02:55+11:00", "2027-10-03 02:50+11:00"),
    ],
)
def test_missed_run_is_found_where_local_order_differs_from_utc_order(cron, zone_name, now, expected):
    """Otherwise sync_schedules would keep enqueueing a run that run_schedule considers not due."""
    zone, now = ZoneInfo(zone_name), datetime.fromisoformat(now)
    due_at = get_last_due_time(cron, zone, now)
    assert due_at == datetime.fromisoformat(expected)
    assert get_next_due_time(cron, zone, due_at) > now
