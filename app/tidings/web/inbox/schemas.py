"""The inbox API's request and response schemas. Tests compare the response schemas with real responses."""

from datetime import UTC, datetime
from typing import Any

from marshmallow import Schema, ValidationError, fields, validates_schema
from marshmallow.validate import OneOf, Range

from tidings.catalog.model import ACTION_STYLES
from tidings.domain import PRIORITIES, USER
from tidings.inbox.queries import DEFAULT_PAGE_SIZE, MAX_PAGE, MAX_PAGE_SIZE, Cursor
from tidings.validation import parse_timezone, validate_priority
from tidings.web.inbox.api_variants import SERVER_VARIANT, ApiVariant
from tidings.web.schemas import (
    NULLABLE,
    Id,
    QueryBoolean,
    Text,
    Timestamp,
    ValidatedField,
    make_integer_field,
)

MAX_VERSION = 2**63 - 1
_TIMEZONE_DESCRIPTION = (
    "The IANA time zone of the times in titles and bodies. It defaults to the recipient's."
)
_VERSION_DESCRIPTION = "The inbox's version. It increases with every change and never resets."


def _validate_future(timestamp: datetime) -> None:
    if timestamp <= datetime.now(UTC):
        raise ValidationError("must be in the future")


class SnoozeSchema(Schema):
    until = Timestamp(required=True, validate=_validate_future)


class _FilterSchema(Schema):
    @validates_schema
    def _validate_combination(self, data: dict[str, Any], **_kwargs: Any) -> None:
        for present, absent in (("ref_type", "ref_id"), ("ref_id", "ref_type")):
            if data.get(present) and not data.get(absent):
                raise ValidationError(f"is required with {self.fields[present].data_key}", absent)
        if data.get("snoozed") and data.get("archived"):
            raise ValidationError("cannot be combined with archived", "snoozed")


def _build_reference_fields(**options: Any) -> dict[str, fields.Field[Any]]:
    metadata = {"description": "Both parts of a reference select the notifications about it."}
    return {"ref_type": Text(metadata=metadata, **options), "ref_id": Id(metadata=metadata, **options)}


class SummarySchema(Schema):
    """Has `total`, and one count for each category that is visible to accounts."""

    class Meta:
        unknown = "include"

    total = fields.Integer(required=True)


class ActionSchema(Schema):
    key = fields.String(required=True)
    label = fields.String(required=True)
    style = fields.String(required=True, validate=OneOf(ACTION_STYLES))
    link = fields.String(**NULLABLE, metadata={"description": "If it is set, the action only navigates."})


class TargetSchema(Schema):
    target_type = fields.String(**NULLABLE)
    target_id = fields.String(**NULLABLE)
    target_key = fields.String(**NULLABLE)
    available = fields.Boolean(required=True)


def build_page_query_schema(variant: ApiVariant) -> type[Schema]:
    filters: dict[str, fields.Field[Any]] = {
        "category": Text(),
        "type": Text(),
        "is_read": QueryBoolean(),
        "priority": ValidatedField(validate_priority, {"type": "string", "enum": list(PRIORITIES)}),
    }
    size_key = variant.format_key("page_size")
    return variant.build_schema(
        "PageQuery",
        _FilterSchema,
        size=fields.Integer(
            load_default=DEFAULT_PAGE_SIZE, validate=Range(1, MAX_PAGE_SIZE), data_key=size_key
        ),
        page=fields.Integer(load_default=1, validate=Range(1, MAX_PAGE)),
        cursor=ValidatedField(Cursor.from_string, {"type": "string"}),
        archived=QueryBoolean(metadata={"description": "List archived notifications instead."}),
        timezone=ValidatedField(parse_timezone, {"type": "string", "description": _TIMEZONE_DESCRIPTION}),
        snoozed=QueryBoolean(metadata={"description": "List snoozed notifications instead."}),
        **_build_reference_fields(),
        **{name: filters[name] for name in variant.filters},
    )


def build_bulk_update_schema(variant: ApiVariant) -> type[Schema]:
    category = {"category": Text(allow_none=True)} if "category" in variant.filters else {}
    up_to = fields.Integer(strict=True, validate=Range(0, MAX_VERSION), allow_none=True)
    return variant.build_schema(
        "Bounds", _FilterSchema, **category, **_build_reference_fields(allow_none=True), up_to=up_to
    )


def build_count_schema(variant: ApiVariant) -> type[Schema]:
    return variant.build_schema(
        "Count",
        count=fields.Integer(required=True),
        display_count=fields.String(required=True),
        unseen_count=make_integer_field("Unread notifications that are not marked as seen."),
        tenants=fields.Dict(
            fields.String(),
            fields.Integer(),
            metadata={
                "description": "If the token has the tenant claim: each granted tenant's own unread count."
            },
        ),
        version=make_integer_field(_VERSION_DESCRIPTION),
    )


def build_page_schema(variant: ApiVariant) -> type[Schema]:
    numbering = () if variant.kind == USER else ("total", "page", "page_size")
    return variant.build_schema(
        "Page",
        items=fields.List(fields.Nested(_build_item_schema(variant)), required=True),
        **{name: fields.Integer(required=True) for name in numbering},
        next_cursor=fields.String(**NULLABLE),
        version=make_integer_field(_VERSION_DESCRIPTION),
    )


def _build_item_schema(variant: ApiVariant) -> type[Schema]:
    user_fields: dict[str, fields.Field[Any]] = {}
    if variant.kind == USER or variant is SERVER_VARIANT:
        actor = variant.build_schema(
            "Actor",
            id=fields.String(required=True),
            name=fields.String(required=True),
            avatar=fields.String(**NULLABLE),
        )
        user_fields = {
            **({"user_id": fields.String(required=True)} if variant.kind == USER else {}),
            "link": fields.String(**NULLABLE),
            "actor_count": fields.Integer(required=True),
            "latest_actor": fields.Nested(actor, **NULLABLE),
        }
    return variant.build_schema(
        "Item",
        **{name: fields.String(required=True) for name in ("id", "type", "category", "title", "body")},
        priority=fields.String(required=True, validate=OneOf(PRIORITIES)),
        **{name: fields.String(**NULLABLE) for name in ("tenant", "icon", "ref_type", "ref_id")},
        **user_fields,
        data=fields.Dict(fields.String(), fields.Raw(), required=True),
        actions=fields.List(fields.Nested(ActionSchema), required=True),
        completed_action=fields.String(**NULLABLE),
        is_read=fields.Boolean(required=True),
        **{name: fields.DateTime(**NULLABLE) for name in ("expires_at", "read_at", "seen_at", "archived_at")},
        snoozed_until=fields.DateTime(**NULLABLE),
        activity_at=fields.DateTime(required=True),
        created_at=fields.DateTime(required=True),
    )
