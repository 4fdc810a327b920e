"""The schemas of the event and privacy routes. EVENTS_BODY only documents: the catalog validates events."""

from typing import Any, override

from marshmallow import Schema, fields, post_load
from marshmallow.validate import Length, OneOf

from tidings.domain import KINDS, ChannelState, EventState
from tidings.events import validation
from tidings.validation import validate_kind
from tidings.web.runtime import get_catalog
from tidings.web.schemas import (
    ID_SCHEMA,
    KIND_SCHEMA,
    NULLABLE,
    TIMESTAMP_SCHEMA,
    Id,
    QueryBoolean,
    Text,
    ValidatedField,
    make_integer_field,
)

MAX_RECIPIENTS = 1000

_STRING = {"type": "string"}
_BLANK: dict[str, Any] = {"enum": [None, "", [], {}]}


def _make_object_schema(required: list[str], **properties: object) -> dict[str, Any]:
    return {"type": "object", "required": required, "properties": properties, "additionalProperties": False}


def _make_one_or_many_schema(schema: dict[str, Any], max_items: int) -> dict[str, Any]:
    return {"anyOf": [schema, {"type": "array", "items": schema, "minItems": 1, "maxItems": max_items}]}


def _allow_blank(schema: dict[str, Any], description: str = "") -> dict[str, Any]:
    return {"anyOf": [schema, _BLANK], "description": f"{description} A blank value means absent.".lstrip()}


_ARGS = {"type": "object", "additionalProperties": {"type": ["string", "number", "boolean", "null"]}}
_ACTOR = _make_object_schema(
    ["id"],
    id=ID_SCHEMA,
    name=_allow_blank(_STRING, f"Truncated to {validation.MAX_NAME_LENGTH} characters."),
    avatar=_allow_blank(
        _STRING,
        "Dropped unless it is an http(s) URL or a root-relative path "
        f"of up to {validation.MAX_AVATAR_LENGTH:,} characters.",
    ),
    kind=_allow_blank({"enum": list(KINDS)}),
)
_EVENT = _make_object_schema(
    ["type", "to"],
    event_id={
        "anyOf": [*ID_SCHEMA["anyOf"], {"enum": [None, ""]}],
        "description": "The idempotency key; generated when absent or empty.",
    },
    type=_STRING | {"description": "A type in the catalog."},
    to=_make_one_or_many_schema(
        _make_object_schema(["kind", "id"], kind=_STRING, id=ID_SCHEMA), validation.MAX_ADDRESSES
    ),
    tenant={
        "anyOf": [*ID_SCHEMA["anyOf"], {"type": "null"}],
        "description": "Only a token that grants this tenant has access to the notifications.",
    },
    args=_allow_blank(_ARGS, "The arguments that the type declares."),
    ref=_allow_blank(_make_object_schema(["type", "id"], type=_STRING, id=ID_SCHEMA)),
    actor=_allow_blank(_ACTOR),
    expires_at=_allow_blank(TIMESTAMP_SCHEMA),
    deliver_at=_allow_blank(TIMESTAMP_SCHEMA, "Recipients are resolved at this time."),
    exclude=_allow_blank(
        _make_one_or_many_schema(
            _make_object_schema(["kind", "id"], kind=KIND_SCHEMA, id=ID_SCHEMA), validation.MAX_ADDRESSES
        ),
        "Recipients to skip, however `to` reaches them.",
    ),
    collapse_key=_allow_blank(ID_SCHEMA, "The event replaces each recipient's notification with this key."),
    silent=_allow_blank(
        {"type": "boolean"},
        "With `collapse_key`: a replacement keeps its position and state, and alerts nobody.",
    ),
    traceparent={"description": "A W3C trace context. An invalid value is ignored."},
    version=_allow_blank({"const": 1}),
    event_type=_allow_blank({"enum": list(validation.EVENT_TYPES)}),
)
EVENTS_BODY = {
    "required": True,
    "content": {
        "application/json": {"schema": _make_one_or_many_schema(_EVENT, validation.MAX_EVENTS_PER_REQUEST)}
    },
}


class PublishQuerySchema(Schema):
    is_partial = QueryBoolean(
        data_key="partial", metadata={"description": "Store the valid events and list the invalid ones."}
    )


class RejectionSchema(Schema):
    index = make_integer_field("The event's zero-based index in the request.")
    errors = fields.Dict(fields.String(), fields.List(fields.String()), required=True)


class AcceptedSchema(Schema):
    event_ids = fields.List(fields.String(), required=True)
    rejected = fields.List(fields.Nested(RejectionSchema), metadata={"description": "With `partial` only."})


class ChannelOutcomeSchema(Schema):
    channel = fields.String(required=True)
    state = fields.String(required=True, validate=OneOf([state.value for state in ChannelState]))
    reason = fields.String(**NULLABLE)


class OutcomeSchema(Schema):
    kind = fields.String(required=True)
    id = fields.String(required=True)
    outcome = fields.String(required=True)
    channels = fields.List(
        fields.Nested(ChannelOutcomeSchema),
        metadata={"description": "Absent if the catalog has no channel or webhook."},
    )


class TraceSchema(Schema):
    event_id = fields.String(required=True)
    event_type = fields.String(**NULLABLE)
    type = fields.String(**NULLABLE)
    tenant = fields.String(**NULLABLE)
    state = fields.String(required=True, validate=OneOf([state.value for state in EventState]))
    resolution = fields.String(**NULLABLE)
    reason = fields.String(**NULLABLE)
    attempts = make_integer_field("The number of failed attempts.")
    published_at = fields.DateTime(required=True)
    due_at = fields.DateTime(**NULLABLE)
    recipients = fields.List(fields.Nested(OutcomeSchema), required=True)
    next_cursor = fields.String(**NULLABLE)


class WithdrawalSchema(Schema):
    cancelled = make_integer_field("The number of undelivered event records that were cancelled.")
    withdrawn = make_integer_field("The number of recipients from whom the event was withdrawn.")


class ReplayedSchema(Schema):
    replayed = make_integer_field("The number of requeued event records.")


class RecipientKeySchema(Schema):
    kind = ValidatedField(validate_kind, KIND_SCHEMA, required=True)
    id = Id(required=True)

    @post_load
    def normalize_id(self, values: dict[str, Any], **_: Any) -> dict[str, Any]:
        return values | {"id": get_catalog().normalize_id(values["kind"], values["id"])}


class _RecipientsField(fields.List[Any]):
    """One recipient, or a list."""

    @override
    def _deserialize(self, value: Any, *args: Any, **kwargs: Any) -> list[Any]:
        return super()._deserialize([value] if isinstance(value, dict) else value, *args, **kwargs)


class ReferenceFilterSchema(Schema):
    """`tenant` and `to` reject null, so that an unset variable cannot widen the update."""

    type = Text(allow_none=True, metadata={"description": "Update only notifications of this type."})
    tenant = Id(
        metadata={"description": "Update only this tenant's notifications, and none without a tenant."}
    )
    to = _RecipientsField(
        fields.Nested(RecipientKeySchema),
        validate=Length(max=MAX_RECIPIENTS),
        metadata={"description": "Update only these recipients' notifications. One object is also accepted."},
    )


def _make_object_field(description: str) -> fields.Dict:
    return fields.Dict(**NULLABLE, metadata={"description": description})


def _make_list_field(description: str) -> fields.List[Any]:
    return fields.List(fields.Dict(), required=True, metadata={"description": description})


class ExportSchema(Schema):
    recipient = fields.Dict(required=True)
    exported_at = fields.DateTime(required=True)
    directory = _make_object_field("The recipient's entry in the built-in directory.")
    inbox = _make_object_field("The inbox's version, and its times of creation, revocation and erasure.")
    preferences = _make_object_field("The muted categories, types and references.")
    tenant_preferences = _make_list_field("The categories and types that are muted for one tenant.")
    push_subscriptions = _make_list_field("The browsers that receive Web Push, without their keys.")
    channel_preferences = fields.Dict(
        required=True, metadata={"description": "Also quiet hours and the time zone."}
    )
    suppressed_addresses = _make_list_field("The channels whose provider rejected the recipient's address.")
    channel_deliveries = _make_list_field("The state of each queued or recent message on each channel.")
    memberships = _make_list_field("The recipient's groups and topics in the built-in directory.")
    notifications = _make_list_field("Includes archived, snoozed and expired notifications.")
    deliveries = _make_list_field("The outcome of each event that was addressed to the recipient.")
    throttle_entries = _make_list_field("The deliveries that count toward a throttle.")
    recipient_updates = _make_list_field(
        "The undelivered events that were withdrawn or read for the recipient."
    )
    acts = _make_list_field("The recipient's name and avatar as an actor in other inboxes.")
    events = _make_list_field("The recipient's data in each stored or queued event that refers to them.")


class TenantErasureSchema(Schema):
    notifications = make_integer_field("The number of notifications that were deleted.")
    events = make_integer_field("The number of stored or queued events that were deleted.")


class ErasureSchema(Schema):
    notifications = make_integer_field("The number of notifications deleted from the recipient's inbox.")
    acts = make_integer_field("The number of notifications in other inboxes that had them as an actor.")
    events = make_integer_field("The number of stored or queued events that referred to them.")
