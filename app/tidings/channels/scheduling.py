"""When a message may be sent, in the recipient's local time. Parameters and results are aware datetimes."""

from bisect import bisect_left
from datetime import UTC, datetime, time, timedelta
from zoneinfo import ZoneInfo

from tidings.inbox.channel_preferences import Frequency, QuietHours

DIGEST_TIME = time(9)


def get_next_digest_time(due_at: datetime, frequency: Frequency, zone: ZoneInfo) -> datetime:
    """Return the first full hour, 09:00, or Monday 09:00 after `due_at`."""
    local = due_at.astimezone(zone)
    if frequency == Frequency.HOURLY:
        elapsed = timedelta(minutes=local.minute, seconds=local.second, microseconds=local.microsecond)
        return due_at.astimezone(UTC) - elapsed + timedelta(hours=1)
    wall_time = _get_next_wall_time(local, DIGEST_TIME)
    if frequency == Frequency.WEEKLY:
        wall_time += timedelta(days=-wall_time.weekday() % 7)
    return _resolve_wall_time(wall_time, zone, due_at)


def skip_quiet_hours(send_at: datetime, quiet_hours: QuietHours | None, zone: ZoneInfo) -> datetime:
    """Return `send_at`, or the end of the window that contains it."""
    # A loop, because a daylight-saving gap can skip all the time between two windows.
    while quiet_hours and (local := send_at.astimezone(zone)).time() in quiet_hours:
        send_at = _resolve_wall_time(_get_next_wall_time(local, quiet_hours.end), zone, send_at)
    return send_at


def _get_next_wall_time(local: datetime, time_of_day: time) -> datetime:
    return datetime.combine(local.date() + timedelta(days=local.time() >= time_of_day), time_of_day)


def _resolve_wall_time(wall_time: datetime, zone: ZoneInfo, after: datetime) -> datetime:
    """Return the first instant later than `after` at which the local time is `wall_time` or has skipped it."""
    first, second = (wall_time.replace(tzinfo=zone, fold=fold).astimezone(UTC) for fold in (0, 1))
    if first <= second:  # they differ if `wall_time` occurs twice
        return first if first > after else second

    def is_after_gap(seconds: int) -> bool:
        return (second + timedelta(seconds=seconds)).astimezone(zone).replace(tzinfo=None) > wall_time

    gap_seconds = range(int((first - second).total_seconds()))
    return second + timedelta(seconds=bisect_left(gap_seconds, True, key=is_after_gap))
