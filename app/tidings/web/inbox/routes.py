"""The inbox routes: list, counts, click targets and state changes."""

from datetime import datetime
from functools import partial
from typing import Any

from flask import Response

from tidings.domain import ACCOUNT, USER
from tidings.inbox.commands import BulkStateChange, StateChange, update_all_notifications, update_notification
from tidings.inbox.counts import count_unread_by_category
from tidings.inbox.muted_references import set_reference_muted
from tidings.inbox.notifications import JsonFormat, serialize_notification
from tidings.inbox.queries import PageRequest, find_notification
from tidings.inbox.timezones import find_timezones
from tidings.recipients.targets import UNAVAILABLE_TARGET, resolve_target
from tidings.web.blueprint import Blueprint
from tidings.web.inbox import schemas
from tidings.web.inbox.actions import add_action_route
from tidings.web.inbox.api_variants import ApiVariant
from tidings.web.inbox.auth import authenticate_recipient, get_context
from tidings.web.inbox.cors import add_response_headers
from tidings.web.inbox.preferences import add_preference_routes
from tidings.web.inbox.push_subscriptions import add_push_routes
from tidings.web.openapi import RECIPIENT_TOKEN, describe_tenant_parameter
from tidings.web.responses import make_empty_response, make_json_response
from tidings.web.runtime import Runtime, get_runtime
from tidings.web.schemas import UpdatedSchema

_SINGLE_DESCRIPTION = "Also returns 204 if `id` is unknown, has expired or belongs to another recipient."
_BULK_DESCRIPTION = "With a version, skips the notifications that arrived or were bumped after it."
_SINGLE_ROUTES: dict[StateChange, str] = {
    "read": "Mark a notification as read",
    "unread": "Mark a notification as unread",
    "archive": "Archive a notification",
    "unarchive": "Unarchive a notification",
    "unsnooze": "End a snooze, and restore the earlier position and state",
}
_MUTE_ROUTES = {
    "mute": "Mute later events about a notification's reference",
    "unmute": "Unmute a notification's reference",
}
_BULK_ROUTES: dict[str, tuple[BulkStateChange, str]] = {
    "read-all": ("read", "Mark all notifications as read"),
    "seen": ("seen", "Reset the unseen count without changing the unread count"),
    "archive-read": ("archive", "Archive all read notifications"),
}


def create_inbox_blueprint(variant: ApiVariant, runtime: Runtime) -> Blueprint:
    blueprint = Blueprint(variant.name, variant.description, variant.path, RECIPIENT_TOKEN)
    blueprint.query_parameters = [describe_tenant_parameter("403 unless the token grants it.")]
    blueprint.before_request(partial(authenticate_recipient, runtime, variant.kind))
    blueprint.after_request(partial(add_response_headers, runtime.settings))
    _add_query_routes(blueprint, variant, runtime)
    if variant.kind == ACCOUNT:
        _add_account_routes(blueprint)
    _add_command_routes(blueprint, variant)
    add_action_route(blueprint, variant)
    add_preference_routes(blueprint, variant)
    add_push_routes(blueprint, variant, runtime.settings)
    return blueprint


def _add_query_routes(blueprint: Blueprint, variant: ApiVariant, runtime: Runtime) -> None:
    @blueprint.route("")
    @blueprint.arguments(schemas.build_page_query_schema(variant), location="query")
    @blueprint.response(200, schemas.build_page_schema(variant))
    def get_page(query: dict[str, Any]) -> Response:
        """List notifications

        Ordered by latest activity, and rendered in the language of `Accept-Language`. `cursor` overrides
        `page`, and under concurrent writes neither skips nor repeats a notification that was not bumped.
        """
        return make_page_response(variant, query)

    @blueprint.route("/unread-count")
    @blueprint.response(200, schemas.build_count_schema(variant))
    def get_unread_count() -> Response:
        """Get the exact unread count"""
        identity = get_context().identity
        count = runtime.count_reader.get_unread_count(identity)
        return make_json_response(count.to_dict(variant.kind, identity.scope))


def make_page_response(
    variant: ApiVariant, query: dict[str, Any], json_format: JsonFormat | None = None
) -> Response:
    filters = dict(query)
    timezone = filters.pop("timezone", None)
    context, page_request = get_context(), PageRequest(**filters)
    page = get_runtime().page_reader.read_page(context.catalog, context.identity, page_request)
    timezone = timezone or find_timezones(context.db, context.catalog, page.items).get(
        context.identity.recipient
    )
    items = [
        serialize_notification(item, context.catalog, context.accept_language, json_format, timezone)
        for item in page.items
    ]
    body: dict[str, object] = {"items": items}
    if variant.kind != USER:
        body |= {"total": page.total, "page": page_request.page, "page_size": page_request.size}
    return make_json_response(
        body | {variant.format_key("next_cursor"): page.next_cursor, "version": page.version}
    )


def _add_account_routes(blueprint: Blueprint) -> None:
    @blueprint.route("/unread-summary")
    @blueprint.response(200, schemas.SummarySchema)
    def get_unread_summary() -> Response:
        """Get the unread count of each category"""
        context = get_context()
        with context.db.connect() as conn:
            return make_json_response(count_unread_by_category(conn, context.catalog, context.identity))

    @blueprint.route("/<id:id>/target")
    @blueprint.response(200, schemas.TargetSchema)
    def get_target(id: str) -> Response:
        """Resolve a notification's click target

        Checks that the resource exists and that the account may access it. All denials have the same response.
        """
        context = get_context()
        with context.db.connect() as conn:
            item = find_notification(conn, context.identity, id)
        if item is None:
            return make_json_response(UNAVAILABLE_TARGET)
        target = resolve_target(
            context.db, context.catalog, item.recipient_id, item.ref_type, item.ref_id, item.tenant
        )
        return make_json_response(target)


def _add_command_routes(blueprint: Blueprint, variant: ApiVariant) -> None:
    route = partial(blueprint.route, methods=[variant.command_method])
    bulk_schema = schemas.build_bulk_update_schema(variant)

    for change, summary in _SINGLE_ROUTES.items():

        @route(f"/<id:id>/{change}", endpoint=change)
        @blueprint.doc(summary=summary, description=_SINGLE_DESCRIPTION)
        @blueprint.response(204)
        def update_one(id: str, change: StateChange = change) -> Response:
            return _apply_change(change, id)

    for name, (bulk_change, summary) in _BULK_ROUTES.items():

        @route(f"/{name}", endpoint=name)
        @blueprint.doc(summary=summary, description=_BULK_DESCRIPTION)
        @blueprint.arguments(bulk_schema, required=False)
        @blueprint.response(200, UpdatedSchema)
        def update_all(body: dict[str, Any], change: BulkStateChange = bulk_change) -> Response:
            context = get_context()
            with context.db.connect() as conn:
                row_count = update_all_notifications(conn, context.catalog, context.identity, change, **body)
            return make_json_response({"updated": row_count})

    @route("/<id:id>/snooze")
    @blueprint.doc(description=_SINGLE_DESCRIPTION)
    @blueprint.arguments(schemas.SnoozeSchema)
    @blueprint.response(204)
    def snooze_notification(body: dict[str, Any], id: str) -> Response:
        """Hide a notification until `until`, then list it first and unread"""
        return _apply_change("snooze", id, body["until"])

    @blueprint.route("/<id:id>", methods=["DELETE"])
    @blueprint.doc(description=_SINGLE_DESCRIPTION)
    @blueprint.response(204)
    def delete_notification(id: str) -> Response:
        """Delete a notification permanently"""
        return _apply_change("delete", id)

    for name, summary in _MUTE_ROUTES.items():

        @route(f"/<id:id>/{name}", endpoint=name)
        @blueprint.doc(summary=summary, description=_SINGLE_DESCRIPTION)
        @blueprint.response(204)
        def set_muted(id: str, is_muted: bool = name == "mute") -> Response:
            context = get_context()
            with context.db.transaction() as conn:
                set_reference_muted(conn, context.identity, id, is_muted=is_muted)
            return make_empty_response()


def _apply_change(change: StateChange, notification_id: str, until: datetime | None = None) -> Response:
    context = get_context()
    with context.db.connect() as conn:
        update_notification(conn, context.identity, change, notification_id, until)
    return make_empty_response()
