"""The route that completes a notification's action."""

from flask import Response

from tidings.channels.actions import enqueue_action_calls
from tidings.inbox.actions import complete_action
from tidings.web.blueprint import Blueprint
from tidings.web.inbox.api_variants import ApiVariant
from tidings.web.inbox.auth import get_context
from tidings.web.responses import ErrorSchema, make_empty_response


def add_action_route(blueprint: Blueprint, variant: ApiVariant) -> None:
    @blueprint.route("/<id:id>/actions/<id:key>", methods=[variant.command_method])
    @blueprint.response(204)
    @blueprint.alt_response(404, schema=ErrorSchema, description="No such notification or action.")
    @blueprint.alt_response(409, schema=ErrorSchema, description="Another action is already completed.")
    def submit_action(id: str, key: str) -> Response:
        """Complete an action

        Marks the notification as read and records `key` once. Repeating the request is safe.
        """
        context = get_context()
        with context.db.transaction() as conn:
            if record := complete_action(conn, context.catalog, context.identity, id, key):
                enqueue_action_calls(conn, context.catalog, record, key)
        return make_empty_response()
