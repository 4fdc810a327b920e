"""The notifications and the undelivered events about one resource."""

from flask import render_template

from tidings.domain import Ref
from tidings.events.references import ReferenceFilter
from tidings.events.repository import find_undelivered_events
from tidings.ops.notification_lists import list_reference_notifications
from tidings.web.ops.parameters import PAGE_SIZE, parse_id, parse_offset
from tidings.web.runtime import get_runtime


def show_reference() -> str:
    ref = Ref(parse_id("type"), parse_id("id"))
    with get_runtime().db.connect() as conn:
        notifications = list_reference_notifications(conn, ref, parse_offset(), PAGE_SIZE + 1)
        undelivered = find_undelivered_events(conn, ReferenceFilter(ref))
        event_ids = list(dict.fromkeys(key.event_id for key, _ in undelivered))
    return render_template("ops/reference.html", ref=ref, notifications=notifications, event_ids=event_ids)
