"""The statistics page: which notifications are delivered, read, acted on, muted or fail."""

from collections import Counter
from datetime import timedelta

from flask import render_template

from tidings.inbox.channel_preferences import IN_APP
from tidings.ops.statistics import MEASURES, read_statistics, roll_up_counts
from tidings.web.ops.charts import Window, build_overlaid_chart, build_stacked_chart
from tidings.web.ops.parameters import parse_choice, parse_text
from tidings.web.runtime import get_catalog, get_runtime

# The worker rolls up the rest.
MAX_INCREMENTS_PER_REQUEST = 2000
WINDOWS = {
    "day": Window(timedelta(hours=1), "hour", 24, "%H:%M"),
    "week": Window(timedelta(hours=6), "6 hours", 28, "%a %H:%M"),
    "month": Window(timedelta(days=1), "day", 30, "%b %-d"),
    "year": Window(timedelta(weeks=1), "week", 52, "%b %-d"),
}
ENGAGEMENT_MEASURES = ("delivered", "read", "acted")
UNDELIVERED_MEASURES = ("muted", "failed")


def show_statistics() -> str:
    span, channel, type_name = (
        parse_choice("span", WINDOWS),
        parse_text("channel") or IN_APP,
        parse_text("type"),
    )
    window, catalog = WINDOWS[span], get_catalog()
    with get_runtime().db.connect() as conn:
        has_uncounted = roll_up_counts(conn, MAX_INCREMENTS_PER_REQUEST)
        statistics = read_statistics(conn, window.step, window.period_count, channel, type_name or None)
    empty_channels: dict[str, Counter[str]] = {key: Counter() for key in (IN_APP, *catalog.channels_by_key)}
    by_channel = empty_channels | statistics.by_channel
    return render_template(
        "ops/statistics.html",
        span=span,
        windows=WINDOWS,
        channel=channel,
        type_name=type_name,
        measures=MEASURES,
        total=by_channel.get(channel, Counter()),
        by_type=statistics.by_type,
        by_channel=by_channel,
        engagement=build_overlaid_chart(statistics.periods, ENGAGEMENT_MEASURES, window.time_format),
        undelivered=build_stacked_chart(statistics.periods, UNDELIVERED_MEASURES, window.time_format),
        has_uncounted=has_uncounted,
    )
