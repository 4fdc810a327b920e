"""The lists of failed, rejected, pending and scheduled events, with replay and dismissal."""

from dataclasses import replace
from datetime import UTC, datetime, timedelta
from typing import Any

from flask import Response, make_response, redirect, render_template, request, url_for
from werkzeug import Response as AnyResponse

from tidings.domain import EventState
from tidings.ops import event_lists
from tidings.ops.event_lists import MAX_ID, REPLAYABLE_STATES, EventFilter
from tidings.ops.scheduled_runs import read_latest_runs
from tidings.web.ops.parameters import (
    PAGE_SIZE,
    parse_choice,
    parse_id,
    parse_integer,
    parse_offset,
    parse_text,
)
from tidings.web.runtime import get_catalog, get_runtime

LISTED_STATES = (*REPLAYABLE_STATES, EventState.PENDING, EventState.SCHEDULED)
# How long the page reloads itself while replayed events are pending.
REPLAY_REFRESH_TIMEOUT = timedelta(seconds=30)


def show_events() -> Response:
    state, catalog = parse_choice("state", LISTED_STATES), get_catalog()
    event_filter = EventFilter(state, parse_text("type"), parse_text("reason"))
    max_id = parse_integer("before", MAX_ID) - 1
    context: dict[str, Any] = {"state": state, "states": LISTED_STATES, "filter": event_filter}
    with get_runtime().db.connect() as conn:
        # Read before the list, so that the list is never older than the result.
        replay = event_lists.read_replay_result(conn, parse_integer("replay", 0))
        if state == EventState.SCHEDULED:
            events = event_lists.list_scheduled_events(conn, parse_offset(), PAGE_SIZE + 1)
            context["runs"] = list(read_latest_runs(conn).values())
        elif state == EventState.PENDING:
            events = event_lists.list_pending_events(conn, catalog, max_id, PAGE_SIZE + 1)
        else:
            events = event_lists.list_events(conn, replace(event_filter, max_id=max_id), PAGE_SIZE + 1)
            context["matches"] = event_lists.summarize_matches(conn, event_filter)
    page = render_template(
        "ops/events.html",
        events=events,
        replay=replay,
        dismissed_count=parse_integer("dismissed", -1),
        max_bulk_size=event_lists.MAX_BULK_SIZE,
        **context,
    )
    is_waiting = (
        replay
        and EventState.PENDING in replay.counts
        and datetime.now(UTC) - replay.replayed_at < REPLAY_REFRESH_TIMEOUT
    )
    return make_response(page, {"Refresh": "1"} if is_waiting else {})


def replay_events() -> AnyResponse:
    event_filter = _parse_filter()
    with get_runtime().db.transaction() as conn:
        audit_id = event_lists.replay_events(conn, event_filter)
    return _redirect_to_list(event_filter, replay=audit_id or 0)


def dismiss_events() -> AnyResponse:
    event_filter, catalog = _parse_filter(), get_catalog()
    with get_runtime().db.connect() as conn:
        dismissed_count = event_lists.dismiss_events(conn, catalog, event_filter)
    return _redirect_to_list(event_filter, dismissed=dismissed_count)


def _parse_filter() -> EventFilter:
    """An action requires either `event_id` or `all`."""
    event_id = "" if "all" in request.values else parse_id("event_id")
    state, max_id = parse_choice("state", REPLAYABLE_STATES), parse_integer("max_id", MAX_ID)
    return EventFilter(
        state, parse_text("type"), parse_text("reason"), event_id, max_id, parse_integer("record", 0)
    )


def _redirect_to_list(event_filter: EventFilter, **result: Any) -> AnyResponse:
    filters: dict[str, Any] = {"type": event_filter.type or None, "reason": event_filter.reason or None}
    return redirect(url_for(".show_events", state=event_filter.state, **filters, **result), 303)
