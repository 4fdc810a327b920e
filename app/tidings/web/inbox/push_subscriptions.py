"""The routes with which a browser subscribes to the web_push channel."""

from functools import partial
from typing import Any

from flask import Response
from marshmallow import Schema, fields

from tidings.channels import push_keys, push_subscriptions
from tidings.channels.push_subscriptions import MAX_ENDPOINT_LENGTH, PushSubscription
from tidings.inbox.access import open_inbox
from tidings.settings import Settings
from tidings.validation import validate_text
from tidings.web.blueprint import Blueprint
from tidings.web.inbox.api_variants import ApiVariant
from tidings.web.inbox.auth import get_context
from tidings.web.responses import make_empty_response, make_json_response
from tidings.web.schemas import NULLABLE, ValidatedField

_PATH = "/push-subscriptions"
_STRING_SCHEMA = {"type": "string"}


class PushKeysSchema(Schema):
    p256dh = ValidatedField(push_keys.validate_browser_key, _STRING_SCHEMA, required=True)
    auth = ValidatedField(push_keys.validate_auth_secret, _STRING_SCHEMA, required=True)


class PushEndpointSchema(Schema):
    """Accepts the result of the browser's `PushSubscription.toJSON()` in every variant."""

    endpoint = ValidatedField(
        partial(validate_text, max_length=MAX_ENDPOINT_LENGTH), _STRING_SCHEMA, required=True
    )
    keys = fields.Nested(PushKeysSchema)
    # Unused: a push service answers 404 for an expired subscription.
    expiration_time = fields.Float(allow_none=True)
    browser_expiration_time = fields.Float(allow_none=True, data_key="expirationTime")


class PushSubscriptionSchema(PushEndpointSchema):
    keys = fields.Nested(PushKeysSchema, required=True)


def add_push_routes(blueprint: Blueprint, variant: ApiVariant, settings: Settings) -> None:
    state_schema = variant.build_schema(
        "PushState",
        public_key=fields.String(**NULLABLE),
        endpoints=fields.List(fields.String(), required=True),
    )

    @blueprint.route(_PATH)
    @blueprint.response(200, state_schema)
    def get_push_state() -> Response:
        """Get the VAPID public key and the subscribed endpoints

        The key is null unless the catalog declares the channel for this recipient kind.
        """
        context = get_context()
        with context.db.connect() as conn:
            open_inbox(conn, context.identity)
            rows = push_subscriptions.describe_subscriptions(conn, context.identity.recipient)
        channel, public_key = context.catalog.channels.get("web_push"), None
        if channel and variant.kind in channel.kinds and settings.vapid_private_key:
            public_key = push_keys.format_public_key(push_keys.load_vapid_key(settings))
        endpoints = [row["endpoint"] for row in rows]
        return make_json_response({variant.format_key("public_key"): public_key, "endpoints": endpoints})

    @blueprint.route(_PATH, methods=["PUT"])
    @blueprint.arguments(PushSubscriptionSchema)
    @blueprint.response(204)
    def save_push_subscription(body: dict[str, Any]) -> Response:
        """Subscribe a browser

        It receives the notifications that this token grants. Any previous owner of the endpoint loses it.
        """
        context, subscription = get_context(), PushSubscription(body["endpoint"], **body["keys"])
        push_subscriptions.split_endpoint(subscription.endpoint, settings)
        with context.db.transaction() as conn:
            push_subscriptions.save_subscription(conn, context.identity, subscription)
        return make_empty_response()

    @blueprint.route(_PATH, methods=["DELETE"])
    @blueprint.arguments(PushEndpointSchema)
    @blueprint.response(204)
    def delete_push_subscription(body: dict[str, Any]) -> Response:
        """Unsubscribe a browser

        Also returns 204 if `endpoint` is unknown or belongs to another recipient.
        """
        context = get_context()
        with context.db.connect() as conn:
            open_inbox(conn, context.identity)
            push_subscriptions.delete_subscriptions(conn, context.identity.recipient, [body["endpoint"]])
        return make_empty_response()
