"""The overview page: the health checks' findings, the backlog, charts and processes."""

from datetime import timedelta
from typing import Any

from flask import Response, make_response, render_template, request

from tidings.ops.event_lists import REPLAYABLE_STATES, EventFilter, list_events
from tidings.ops.health import evaluate_health
from tidings.ops.status import read_database_status
from tidings.ops.throughput import OUTCOMES, read_history
from tidings.web.ops.charts import Window, build_delay_chart, build_stacked_chart
from tidings.web.ops.parameters import parse_choice
from tidings.web.runtime import get_runtime

REFRESH_SECONDS = 5
LATEST_EVENT_COUNT = 5


WINDOWS = {
    "hour": Window(timedelta(minutes=1), "minute", 60, "%H:%M"),
    "day": Window(timedelta(minutes=20), "20 minutes", 72, "%H:%M"),
    "week": Window(timedelta(hours=2), "2 hours", 84, "%a %H:%M"),
}


def show_overview() -> Response:
    span, is_live = parse_choice("span", WINDOWS), bool(request.args.get("live"))
    window = WINDOWS[span]
    database = read_database_status(get_runtime().db, get_runtime().catalogs, get_runtime().external_outboxes)
    processes = get_runtime().read_process_status()
    context: dict[str, Any] = {"database": database, "processes": processes, "latest_events": {}}
    if database:
        with get_runtime().db.connect() as conn:
            periods, context["total"] = read_history(conn, window.step, window.period_count)
            for state in REPLAYABLE_STATES:
                context["latest_events"][state] = list_events(conn, EventFilter(state), LATEST_EVENT_COUNT)
        outcomes = {start: period.outcomes for start, period in periods.items()}
        context["throughput"] = build_stacked_chart(outcomes, OUTCOMES, window.time_format)
        context["delay"] = build_delay_chart(periods, window.time_format)
    context["findings"] = [finding for _, finding in evaluate_health(database, processes)]
    page = render_template("ops/overview.html", span=span, windows=WINDOWS, is_live=is_live, **context)
    return make_response(page, {"Refresh": str(REFRESH_SECONDS)} if is_live else {})
