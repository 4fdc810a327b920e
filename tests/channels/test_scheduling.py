"""Digest times and quiet hours near daylight-saving changes, against a search minute by minute."""

from datetime import UTC, datetime, time, timedelta
from itertools import count
from zoneinfo import ZoneInfo

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tidings.channels.scheduling import get_next_digest_time, skip_quiet_hours
from tidings.inbox.channel_preferences import Frequency, QuietHours

MINUTE = timedelta(minutes=1)
BERLIN = ZoneInfo("Europe/Berlin")
# Gaps and folds of an hour, of 30 minutes and at midnight, a skipped day, and an offset of 45 minutes.
TRANSITIONS = [
    ("Europe/Berlin", "2027-03-28T01:00Z"),
    ("Europe/Berlin", "2027-10-31T01:00Z"),
    ("America/Havana", "2024-03-10T05:00Z"),
    ("America/Santiago", "2024-04-07T03:00Z"),
    ("Australia/Lord_Howe", "2024-04-06T15:00Z"),
    ("Australia/Lord_Howe", "2024-10-05T15:30Z"),
    ("Pacific/Apia", "2011-12-30T10:00Z"),
    ("Pacific/Chatham", "2024-09-28T14:00Z"),
]
property_settings = settings(derandomize=True, max_examples=300, deadline=None, database=None)
times = st.builds(time, st.sampled_from([0, 1, 2, 3, 7, 22, 23]), st.sampled_from([0, 15, 30, 59]))


@st.composite
def draw_instant(draw):
    name, transition = draw(st.sampled_from(TRANSITIONS))
    minutes = draw(st.integers(-120, 120) | st.integers(-2000, 2000))
    return datetime.fromisoformat(transition) + minutes * MINUTE, ZoneInfo(name)


def get_wall_time(instant, zone):
    return instant.astimezone(zone).replace(tzinfo=None)


def find_crossing(start, zone, time_of_day, is_valid_day=lambda _: True):
    """The first minute after `start` at which the local clock reaches `time_of_day`, or jumps past it."""
    for instant in (start + minutes * MINUTE for minutes in count(1)):
        before, after = get_wall_time(instant - MINUTE, zone), get_wall_time(instant, zone)
        targets = (datetime.combine(before.date() + timedelta(days=days), time_of_day) for days in (0, 1))
        if any(before < target <= after and is_valid_day(target) for target in targets):
            return instant
    raise AssertionError


@pytest.mark.parametrize(("name", "text"), TRANSITIONS)
def test_each_listed_instant_changes_the_offset(name, text):
    instant, zone = datetime.fromisoformat(text), ZoneInfo(name)
    assert instant.astimezone(zone).utcoffset() != (instant - MINUTE).astimezone(zone).utcoffset()


@property_settings
@given(draw_instant(), times, times)
def test_quiet_hours_defer_to_the_end_of_the_window(instant_and_zone, start, end):
    (instant, zone), window = instant_and_zone, QuietHours(start, end)
    length = (datetime.combine(datetime.min, end) - datetime.combine(datetime.min, start)).seconds  # noqa: DTZ901
    expected = instant
    while ((wall := get_wall_time(expected, zone)) - datetime.combine(wall.date(), start)).seconds < length:
        expected = find_crossing(expected, zone, end)
    assert skip_quiet_hours(instant, window, zone) == expected


@property_settings
@given(draw_instant())
def test_daily_digest_is_at_the_next_local_nine_o_clock(instant_and_zone):
    instant, zone = instant_and_zone
    assert get_next_digest_time(instant, Frequency.DAILY, zone) == find_crossing(instant, zone, time(9))


@settings(property_settings, max_examples=25)
@given(draw_instant())
def test_weekly_digest_is_on_monday(instant_and_zone):
    instant, zone = instant_and_zone
    expected = find_crossing(instant, zone, time(9), lambda target: target.weekday() == 0)
    assert get_next_digest_time(instant, Frequency.WEEKLY, zone) == expected


@property_settings
@given(draw_instant())
def test_hourly_digest_is_within_an_hour(instant_and_zone):
    instant, zone = instant_and_zone
    actual = get_next_digest_time(instant, Frequency.HOURLY, zone)
    assert instant < actual <= instant + 60 * MINUTE
    assert actual.astimezone(zone).minute == 0 or zone.key == "Australia/Lord_Howe"


@pytest.mark.parametrize(
    ("instant", "end", "expected"),
    [
        ("2027-03-27T22:30Z", time(7), "2027-03-28T05:00Z"),
        ("2027-03-27T22:30Z", time(2, 30), "2027-03-28T01:00Z"),
        ("2027-10-30T22:30Z", time(7), "2027-10-31T06:00Z"),
        ("2027-10-31T01:10Z", time(2, 30), "2027-10-31T01:30Z"),
    ],
)
def test_known_window_ends_in_berlin(instant, end, expected):
    actual = skip_quiet_hours(datetime.fromisoformat(instant), QuietHours(time(22), end), BERLIN)
    assert (actual, actual.tzinfo) == (datetime.fromisoformat(expected), UTC)
