"""The routes that read the built-in directory."""

import base64
from collections.abc import Sequence
from contextlib import suppress
from typing import Any

import msgspec
from flask import Response
from marshmallow import Schema, fields
from marshmallow.validate import Range

from tidings.domain import Recipient
from tidings.errors import NotFoundError
from tidings.recipients import directory
from tidings.validation import validate_id
from tidings.web.producer.auth import create_producer_blueprint
from tidings.web.responses import make_json_response
from tidings.web.runtime import get_runtime
from tidings.web.schemas import NULLABLE, ValidatedField

blueprint = create_producer_blueprint("directory-queries", "Read recipients and memberships.")

DEFAULT_PAGE_SIZE = 100
MAX_PAGE_SIZE = 1000


def _encode_cursor(key: directory.Key) -> str:
    return base64.urlsafe_b64encode(msgspec.json.encode(key)).decode().rstrip("=")


def _decode_cursor(text: str) -> directory.Key:
    with suppress(ValueError):
        match msgspec.json.decode(base64.urlsafe_b64decode(text + "==")):
            case [kind, entry_id]:
                return validate_id(kind), validate_id(entry_id)
    raise ValueError("is not a cursor that this API returned")


class DirectoryQuerySchema(Schema):
    cursor = ValidatedField(_decode_cursor, {"type": "string"})
    page_size = fields.Integer(load_default=DEFAULT_PAGE_SIZE, validate=Range(1, MAX_PAGE_SIZE))


class StoredRecipientSchema(Schema):
    kind = fields.String(required=True)
    id = fields.String(required=True)
    enabled = fields.Boolean(required=True)
    deleted = fields.Boolean(required=True)
    locale = fields.String(**NULLABLE)
    email = fields.String(**NULLABLE)
    timezone = fields.String(**NULLABLE)
    has_chat_url = fields.Boolean(required=True, metadata={"description": "The URL is a secret."})
    attributes = fields.Dict(required=True)


class MembershipSchema(Schema):
    kind = fields.String(required=True)
    id = fields.String(required=True)
    role = fields.String(**NULLABLE)


class MembershipPageSchema(Schema):
    items = fields.List(fields.Nested(MembershipSchema), required=True)
    next_cursor = fields.String(**NULLABLE)


@blueprint.route("/recipients/<kind:kind>/<id:id>")
@blueprint.response(200, StoredRecipientSchema)
def get_recipient(kind: str, id: str) -> Response:
    """Get a recipient's entry, or 404"""
    with get_runtime().db.connect() as conn:
        if (entry := directory.find_recipient(conn, Recipient(kind, id))) is None:
            raise NotFoundError("the directory has no such recipient")
    return make_json_response(entry)


@blueprint.route("/recipients/<kind:kind>/<id:id>/groups")
@blueprint.arguments(DirectoryQuerySchema, location="query")
@blueprint.response(200, MembershipPageSchema)
def list_groups(query: dict[str, Any], kind: str, id: str) -> Response:
    """List a recipient's groups, with their role in each"""
    with get_runtime().db.connect() as conn:
        items = directory.list_groups(conn, Recipient(kind, id), query.get("cursor"), query["page_size"] + 1)
    return _make_page_response(items, query["page_size"])


@blueprint.route("/groups/<id:group_kind>/<id:id>/members")
@blueprint.arguments(DirectoryQuerySchema, location="query")
@blueprint.response(200, MembershipPageSchema)
def list_members(query: dict[str, Any], group_kind: str, id: str) -> Response:
    """List a group's members, including unavailable ones

    A group that does not exist has no members.
    """
    with get_runtime().db.connect() as conn:
        items = directory.list_members(conn, (group_kind, id), query.get("cursor"), query["page_size"] + 1)
    return _make_page_response(items, query["page_size"])


def _make_page_response(items: Sequence[directory.Member], page_size: int) -> Response:
    """An item beyond `page_size` shows that there is a next page."""
    page = items[:page_size]
    next_cursor = _encode_cursor((page[-1].kind, page[-1].id)) if len(items) > page_size else None
    return make_json_response({"items": page, "next_cursor": next_cursor})
