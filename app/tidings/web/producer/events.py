"""The routes that publish, trace, withdraw and replay events, and that update notifications by reference."""

import base64
from datetime import UTC
from typing import Any

from flask import Response, request
from marshmallow import Schema, fields
from marshmallow.validate import Range

from tidings.dispatch.withdrawal import mark_read_by_reference, withdraw_by_reference, withdraw_event
from tidings.domain import Recipient, Ref
from tidings.errors import InvalidError
from tidings.events.publisher import ValidationResult, validate_events
from tidings.events.references import ReferenceFilter
from tidings.events.repository import replay_event_records
from tidings.events.trace import RECIPIENTS_PER_PAGE, trace_event
from tidings.events.validation import MAX_EVENTS_PER_REQUEST
from tidings.tracing import parse_traceparent
from tidings.validation import validate_id, validate_kind
from tidings.web.blueprint import read_json_body
from tidings.web.producer import schemas
from tidings.web.producer.auth import commit_audit_entry, create_producer_blueprint, record_audit_entry
from tidings.web.responses import group_problems, make_json_response
from tidings.web.runtime import get_catalog, get_runtime
from tidings.web.schemas import UpdatedSchema, ValidatedField

blueprint = create_producer_blueprint("events", "Publish, trace, withdraw and replay events.")
reference_blueprint = create_producer_blueprint("references", "Update all notifications about a resource.")


def _encode_cursor(last: Recipient) -> str:
    return base64.urlsafe_b64encode(":".join(last).encode()).decode().rstrip("=")


def _decode_cursor(text: str) -> Recipient:
    try:
        kind, _, recipient_id = base64.urlsafe_b64decode(text + "==").decode().partition(":")
        return Recipient(validate_kind(kind), validate_id(recipient_id))
    except ValueError:
        raise ValueError("is not a cursor that this API returned") from None


class TraceQuerySchema(Schema):
    cursor = ValidatedField(_decode_cursor, {"type": "string"})
    size = fields.Integer(load_default=RECIPIENTS_PER_PAGE, validate=Range(1, RECIPIENTS_PER_PAGE))


@blueprint.route("/events", methods=["POST"])
@blueprint.declare_body(schemas.EVENTS_BODY)
@blueprint.arguments(schemas.PublishQuerySchema, location="query")
@blueprint.response(202, schemas.AcceptedSchema)
def post_events(query: dict[str, Any]) -> Response:
    """Publish one event, or a list of events

    Responds after the commit. If any event is invalid, none is stored, unless `partial` is true.
    """
    body = read_json_body(request)
    events = body if isinstance(body, list) else [body]
    if not 1 <= len(events) <= MAX_EVENTS_PER_REQUEST:
        raise InvalidError.from_field("events", f"must list between 1 and {MAX_EVENTS_PER_REQUEST:,} events")
    if get_runtime().settings.tracing and (
        traceparent := parse_traceparent(request.headers.get("traceparent"))
    ):
        for event in events:
            if isinstance(event, dict) and not event.get("traceparent"):
                event["traceparent"] = traceparent
    result, is_partial = _validate_with_latest_catalog(events), query.get("is_partial")
    if not is_partial:
        result.raise_if_invalid(is_list=events is body)
    if result.entries:
        get_runtime().publisher.submit_request(result.entries)
    accepted: dict[str, object] = {"event_ids": result.event_ids}
    if is_partial:
        accepted["rejected"] = [
            {"index": index, "errors": group_problems(problems)}
            for index, problems in result.problems_by_index.items()
        ]
    return make_json_response(accepted, 202)


def _validate_with_latest_catalog(events: list[object]) -> ValidationResult:
    catalogs = get_runtime().catalogs
    result = validate_events(catalog := catalogs.get_catalog(), events)
    # The cached catalog can be one second old, and a deployment may have replaced it.
    if result.problems_by_index and (latest := catalogs.refresh_catalog()) is not catalog:
        return validate_events(latest, events)
    return result


@blueprint.route("/events/<id:event_id>")
@blueprint.arguments(TraceQuerySchema, location="query")
@blueprint.response(200, schemas.TraceSchema)
def get_trace(query: dict[str, Any], event_id: str) -> Response:
    """Get an event's state and delivery outcomes

    `recipients` covers every record with this `event_id`. The other fields describe the latest record.
    """
    catalog = get_catalog()
    with get_runtime().db.connect() as conn:
        trace = trace_event(conn, catalog, event_id, query.get("cursor"), query["size"])
    copied = ("event_id", "event_type", "type", "tenant", "state", "resolution", "reason", "attempts")
    return make_json_response(
        {name: getattr(trace, name) for name in copied}
        | {
            "recipients": [
                outcome
                if outcome.channels or catalog.channels_by_key
                else {"kind": outcome.kind, "id": outcome.id, "outcome": outcome.outcome}
                for outcome in trace.recipients
            ],
            "published_at": trace.published_at.astimezone(UTC),
            "due_at": trace.due_at and trace.due_at.astimezone(UTC),
            "next_cursor": trace.next_after and _encode_cursor(trace.next_after),
        }
    )


@blueprint.route("/events/<id:event_id>", methods=["DELETE"])
@blueprint.response(200, schemas.WithdrawalSchema)
def delete_event(event_id: str) -> Response:
    """Cancel an event's undelivered records and withdraw its notifications

    An aggregate loses only this event's contribution. Repeat the request if it is interrupted.
    """
    db, catalog = get_runtime().db, get_catalog()
    with db.connect() as conn:
        trace_event(conn, catalog, event_id, page_size=1)  # raises NotFoundError
        record_audit_entry(conn, "withdraw", f"event:{event_id}")
    return make_json_response(withdraw_event(db, catalog, event_id))


@blueprint.route("/events/<id:event_id>/replay", methods=["POST"])
@blueprint.response(200, schemas.ReplayedSchema)
def replay_event(event_id: str) -> Response:
    """Requeue a rejected or failed event

    No recipient is notified twice.
    """
    catalog = get_catalog()
    with get_runtime().db.transaction() as conn:
        trace_event(conn, catalog, event_id, page_size=1)  # raises NotFoundError
        record_audit_entry(conn, "replay", f"event:{event_id}")
        record_count = replay_event_records(conn, event_id)
    return make_json_response({"replayed": record_count})


@reference_blueprint.route("/references/<id:ref_type>/<id:ref_id>/withdraw", methods=["POST"])
@reference_blueprint.arguments(schemas.ReferenceFilterSchema, required=False)
@reference_blueprint.response(200, UpdatedSchema)
def withdraw_reference(body: dict[str, Any], ref_type: str, ref_id: str) -> Response:
    """Withdraw every notification about a resource"""
    commit_audit_entry("withdraw by reference", f"{ref_type}:{ref_id}")
    row_count = withdraw_by_reference(get_runtime().db, get_catalog(), _build_filter(ref_type, ref_id, body))
    return make_json_response({"updated": row_count})


@reference_blueprint.route("/references/<id:ref_type>/<id:ref_id>/read", methods=["POST"])
@reference_blueprint.arguments(schemas.ReferenceFilterSchema, required=False)
@reference_blueprint.response(200, UpdatedSchema)
def mark_reference_read(body: dict[str, Any], ref_type: str, ref_id: str) -> Response:
    """Mark every notification about a resource as read"""
    commit_audit_entry("read by reference", f"{ref_type}:{ref_id}")
    row_count = mark_read_by_reference(get_runtime().db, _build_filter(ref_type, ref_id, body))
    return make_json_response({"updated": row_count})


def _build_filter(ref_type: str, ref_id: str, body: dict[str, Any]) -> ReferenceFilter:
    recipients = frozenset(Recipient(**key) for key in body["to"]) if "to" in body else None
    return ReferenceFilter(Ref(ref_type, ref_id), body.get("type"), body.get("tenant"), recipients)
