"""One event's page, which explains its outcomes, and withdrawal."""

from flask import make_response, redirect, render_template, request, url_for
from werkzeug import Response

from tidings.dispatch.withdrawal import withdraw_event
from tidings.domain import EventState
from tidings.errors import NotFoundError
from tidings.events.trace import UNKNOWN_EVENT
from tidings.ops.audit import OPS_PRINCIPAL, write_audit_record
from tidings.ops.event_lists import EVENT_SUBJECT_PREFIX
from tidings.ops.explain.explanation import build_explanation
from tidings.ops.search import is_known_event
from tidings.web.ops import parameters
from tidings.web.runtime import get_catalog, get_runtime

# How many times the page loads, once per second, while an event from the send form is pending.
MAX_SENT_LOAD_COUNT = 30


def show_explanation() -> Response:
    recipient = parameters.parse_recipient_parameters() if request.args.get("id") else None
    if not (event_id := request.args.get("event_id")):
        return redirect(
            parameters.build_page_url(".show_recipient") if recipient else url_for(".show_search")
        )
    page = parameters.parse_page()
    explanation = build_explanation(get_runtime().db, get_catalog(), event_id, recipient, page)
    withdrawn_count = parameters.parse_integer("withdrawn", -1)
    response = make_response(
        render_template("ops/event.html", explanation=explanation, withdrawn_count=withdrawn_count)
    )
    load_count = parameters.parse_integer("sent", 0)
    if explanation.state == EventState.PENDING and 0 < load_count < MAX_SENT_LOAD_COUNT:
        response.headers["Refresh"] = f"1; url={parameters.build_page_url(sent=load_count + 1)}"
    return response


def submit_withdrawal() -> Response:
    db, event_id = get_runtime().db, parameters.parse_id("event_id")
    with db.connect() as conn:
        if not is_known_event(conn, event_id):
            raise NotFoundError(UNKNOWN_EVENT)
        write_audit_record(conn, OPS_PRINCIPAL, "withdraw", EVENT_SUBJECT_PREFIX + event_id)
    result = withdraw_event(db, get_catalog(), event_id)
    return redirect(url_for(".show_explanation", event_id=event_id, withdrawn=result.withdrawn), 303)
