"""The routes that give the host's back end access to inboxes. They run the inbox API's queries and schemas."""

from typing import Any

from flask import Response, g, request
from marshmallow import Schema, fields
from marshmallow.validate import Length

from tidings.auth import build_server_identity
from tidings.domain import Recipient
from tidings.errors import InvalidError
from tidings.inbox.commands import update_notification
from tidings.inbox.counts import count_unread
from tidings.inbox.notifications import SERVER_FORMAT
from tidings.validation import validate_id
from tidings.web.inbox import schemas
from tidings.web.inbox.api_variants import SERVER_VARIANT
from tidings.web.inbox.auth import RequestContext, get_context
from tidings.web.inbox.preferences import add_preference_routes
from tidings.web.inbox.routes import make_page_response
from tidings.web.openapi import describe_tenant_parameter
from tidings.web.producer.auth import commit_audit_entry, create_producer_blueprint
from tidings.web.producer.schemas import MAX_RECIPIENTS, RecipientKeySchema
from tidings.web.responses import make_empty_response, make_json_response
from tidings.web.runtime import get_catalog, get_runtime
from tidings.web.schemas import Id

blueprint = create_producer_blueprint(SERVER_VARIANT.name, SERVER_VARIANT.description, SERVER_VARIANT.path)
blueprint.query_parameters = [describe_tenant_parameter("By default, all tenants.")]
count_blueprint = create_producer_blueprint("counts", "The unread counts of many recipients.")

_AUDIT_ACTIONS = {"PUT": "put preferences", "DELETE": "delete notification"}


class CountsRequestSchema(Schema):
    recipients = fields.List(
        fields.Nested(RecipientKeySchema), required=True, validate=Length(max=MAX_RECIPIENTS)
    )
    tenant = Id(
        allow_none=True, metadata={"description": "Count this tenant and the notifications without one."}
    )


class CountsSchema(Schema):
    counts = fields.List(
        fields.Integer(), required=True, metadata={"description": "In the order of `recipients`."}
    )


def _set_context() -> None:
    """Move the recipient from the path parameters to the context, where the shared views expect it."""
    assert request.view_args is not None
    recipient = Recipient(request.view_args.pop("kind"), request.view_args.pop("id"))
    try:
        # An empty value is rejected, so that an unset variable cannot select all tenants.
        tenant = validate_id(request.args["tenant"]) if "tenant" in request.args else None
    except ValueError as error:
        raise InvalidError.from_field("tenant", str(error)) from None
    identity, accept_language = (
        build_server_identity(recipient, tenant),
        request.headers.get("Accept-Language", ""),
    )
    g.context = RequestContext(get_runtime().db, get_catalog(), identity, accept_language)
    if action := _AUDIT_ACTIONS.get(request.method):
        commit_audit_entry(action, ":".join(recipient))


@blueprint.route("/notifications")
@blueprint.arguments(schemas.build_page_query_schema(SERVER_VARIANT), location="query")
@blueprint.response(200, schemas.build_page_schema(SERVER_VARIANT))
def list_recipient_notifications(query: dict[str, Any]) -> Response:
    """List a recipient's notifications

    Marks nothing read or seen. Text is rendered in the language of `Accept-Language`.
    """
    return make_page_response(SERVER_VARIANT, query, SERVER_FORMAT)


@blueprint.route("/notifications/<id:notification_id>", methods=["DELETE"])
@blueprint.response(204)
def delete_recipient_notification(notification_id: str) -> Response:
    """Delete one of a recipient's notifications

    Also returns 204 if the id is unknown or belongs to another recipient.
    """
    context = get_context()
    with context.db.connect() as conn:
        update_notification(conn, context.identity, "delete", notification_id)
    return make_empty_response()


blueprint.before_request(_set_context)
add_preference_routes(blueprint, SERVER_VARIANT)


@count_blueprint.route("/unread-counts", methods=["POST"])
@count_blueprint.arguments(CountsRequestSchema)
@count_blueprint.response(200, CountsSchema)
def get_unread_counts(body: dict[str, Any]) -> Response:
    """Get the exact unread counts of up to 1,000 recipients"""
    recipients = [Recipient(**key) for key in body["recipients"]]
    with get_runtime().db.connect() as conn:
        return make_json_response({"counts": count_unread(conn, recipients, body.get("tenant"))})
