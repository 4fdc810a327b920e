"""Builds an event from the text fields of the operator's form, and publishes it."""

from collections.abc import Mapping
from datetime import UTC, datetime, tzinfo
from typing import Any

from sqlalchemy import func, select, true

from tidings.catalog.arguments import convert_argument_text
from tidings.catalog.model import Catalog, NotificationType
from tidings.db.database import Connection
from tidings.db.tables import audit_log, events
from tidings.domain import EVERYONE, EventState
from tidings.errors import InvalidError, Problem
from tidings.events.publisher import publish_events, validate_events
from tidings.events.validation import Event, validate_event
from tidings.ops.audit import OPS_PRINCIPAL, write_audit_record
from tidings.ops.event_lists import EVENT_SUBJECT_PREFIX
from tidings.ops.search import is_known_event
from tidings.validation import validate_timestamp

SEND_ACTION = "send"


def build_draft(
    catalog: Catalog, notification_type: NotificationType, form: Mapping[str, str], zone: tzinfo
) -> tuple[dict[str, Any], Event]:
    """Return the event to publish, and its validated form. A field's name is its path in the event."""
    # Browsers submit each line break as CRLF.
    values = {name: text.strip().replace("\r\n", "\n") for name, text in form.items() if text.strip()}
    kind, problems = values.get("to.kind"), []
    is_announcement = values.get("audience") == EVERYONE
    if is_announcement and "to.id" in values:
        problems.append(Problem("to.id", "must be empty for an announcement, which goes to everyone"))
    draft: dict[str, Any] = {
        "type": notification_type.name,
        "to": {"kind": EVERYONE, "id": kind}
        if is_announcement
        else {"kind": kind, "id": values.get("to.id")},
        "args": {
            name: convert_argument_text(values[f"args.{name}"], argument)
            for name, argument in notification_type.signature.arguments.items()
            if f"args.{name}" in values
        },
        **{name: values[name] for name in ("event_id", "tenant") if name in values},
    }
    if "ref.id" in values:
        draft["ref"] = {"type": values.get("ref.type"), "id": values["ref.id"]}
    if "actor.id" in values or "actor.name" in values:
        draft["actor"] = {"id": values.get("actor.id"), "name": values.get("actor.name")}
    for name in sorted(values.keys() & {"deliver_at", "expires_at"}):
        try:
            draft[name] = _parse_future_time(values[name], zone)
        except ValueError as error:
            problems.append(Problem(name, str(error)))
    if problems := [*problems, *validate_events(catalog, [draft]).problems_by_index.get(0, ())]:
        raise InvalidError(problems)
    return draft, validate_event(draft, catalog)


def _parse_future_time(text: str, zone: tzinfo) -> str:
    if (timestamp := validate_timestamp(text, zone)) <= datetime.now(UTC):
        raise ValueError("must be in the future")
    return timestamp.isoformat()


def publish_draft(conn: Connection, catalog: Catalog, draft: dict[str, Any]) -> None:
    """Does nothing if the event_id is known, so that a resubmitted form cannot undo a withdrawal."""
    with conn.transaction():
        conn.execute("SELECT pg_advisory_xact_lock(hashtext('tidings.publish_draft'))")
        if not is_known_event(conn, draft["event_id"]):
            publish_events(conn, catalog, [draft])
            write_audit_record(conn, OPS_PRINCIPAL, SEND_ACTION, EVENT_SUBJECT_PREFIX + draft["event_id"])


def list_sent_events(conn: Connection, limit: int) -> list[Any]:
    """Return the events that operators sent, newest first, as named tuples for a template."""
    event_id = func.substr(audit_log.c.subject, len(EVENT_SUBJECT_PREFIX) + 1)
    sent = select(audit_log.c.id, audit_log.c.created_at, event_id.label("event_id"))
    latest = (
        sent.where(audit_log.c.action == SEND_ACTION).order_by(audit_log.c.id.desc()).limit(limit).subquery()
    )
    records = select(*events.c["type", "state", "run_at"]).where(events.c.event_id == latest.c.event_id)
    record = records.order_by(events.c.id.desc()).limit(1).lateral()
    state = func.coalesce(record.c.state, EventState.PENDING).label("state")
    query = select(latest, record.c.type, record.c.run_at, state).outerjoin_from(latest, record, true())
    return conn.execute_core(query.order_by(latest.c.id.desc())).fetchall()
