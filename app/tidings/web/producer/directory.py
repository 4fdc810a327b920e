"""The routes of the built-in directory: PUT and DELETE for recipients, groups and resources."""

from collections.abc import Callable
from functools import partial
from typing import Any

import msgspec
from flask import Response
from marshmallow import Schema, fields

from tidings.catalog.locales import normalize_locale
from tidings.db.database import Connection
from tidings.domain import MAX_ID_LENGTH
from tidings.recipients import directory
from tidings.recipients.contacts import validate_contact_field
from tidings.recipients.directory import Member
from tidings.validation import validate_id, validate_kind, validate_text
from tidings.web.producer.auth import create_producer_blueprint, record_audit_entry
from tidings.web.producer.schemas import RecipientKeySchema
from tidings.web.responses import make_empty_response
from tidings.web.runtime import get_catalog, get_runtime
from tidings.web.schemas import ID_SCHEMA, KIND_SCHEMA, Boolean, Id, ValidatedField

type Values = dict[str, Any]
type Writer = Callable[[Connection, list[Any]], None]

blueprint = create_producer_blueprint(
    "directory", "Recipients, groups and resources. All calls are idempotent."
)

MAX_ATTRIBUTES_DEPTH = 252
MAX_ATTRIBUTES_BYTES = 8192

_MEMBER_SCHEMA = {
    "type": "object",
    "required": ["kind", "id"],
    "properties": {"kind": KIND_SCHEMA, "id": ID_SCHEMA, "role": {"type": ["string", "null"]}},
    "additionalProperties": False,
}


def _validate_locale(value: object) -> str | None:
    text = validate_text(value, MAX_ID_LENGTH).strip()
    return normalize_locale(text, allow_suffix=True) if text else None


def _is_nested_deeper_than(value: object, depth: int) -> bool:
    if not isinstance(value, dict | list):
        return False
    children = value.values() if isinstance(value, dict) else value
    return depth == 0 or any(_is_nested_deeper_than(child, depth - 1) for child in children)


def _validate_attributes(value: object) -> dict[str, Any]:
    if not isinstance(value, dict):
        raise ValueError("must be a JSON object")
    if _is_nested_deeper_than(value, MAX_ATTRIBUTES_DEPTH):
        raise ValueError(f"is nested more than {MAX_ATTRIBUTES_DEPTH} levels deep")
    try:
        encoded = msgspec.json.encode(value)
    except UnicodeEncodeError:
        raise ValueError("contains an unpaired surrogate") from None
    if len(encoded) > MAX_ATTRIBUTES_BYTES:
        raise ValueError(f"is larger than {MAX_ATTRIBUTES_BYTES:,} bytes")
    if rb"\u0000" in encoded.replace(rb"\\", b""):
        raise ValueError("contains a NUL character")
    return value


def _validate_members(value: object) -> list[Member]:
    """Not a nested schema, which takes seconds for 100,000 members."""
    if not isinstance(value, list):
        raise ValueError("must be a list")
    members, catalog = [], get_catalog()
    for index, entry in enumerate(value):
        if not isinstance(entry, dict) or not entry.keys() <= {"kind", "id", "role"}:
            raise ValueError(f"entry {index} must be an object with kind, id and an optional role")
        try:
            kind = validate_kind(entry.get(field := "kind"))
            member_id = catalog.normalize_id(kind, validate_id(entry.get(field := "id")))
            role = entry.get(field := "role")
            members.append(
                Member(kind, member_id, None if role is None else validate_text(role, MAX_ID_LENGTH))
            )
        except ValueError as error:
            raise ValueError(f"entry {index}: {field} {error}") from None
    return members


def _make_members_field(**options: Any) -> ValidatedField[list[Member]]:
    return ValidatedField(_validate_members, {"type": "array", "items": _MEMBER_SCHEMA}, **options)


def _make_contact_field(name: str, **options: Any) -> ValidatedField[str | None]:
    return ValidatedField(
        partial(validate_contact_field, name), {"type": "string"}, allow_none=True, **options
    )


class RecipientSchema(Schema):
    # No load_default: openapi-typescript makes a property with a default required.
    enabled = Boolean(metadata={"description": "True if absent."})
    deleted = Boolean(metadata={"description": "False if absent."})
    locale = ValidatedField(_validate_locale, {"type": "string"}, allow_none=True)
    attributes = ValidatedField(_validate_attributes, {"type": "object", "additionalProperties": True})
    email = _make_contact_field("email")
    timezone = _make_contact_field("timezone")
    chat_url = _make_contact_field("chat_url", load_only=True)


class GroupKeySchema(Schema):
    kind = Id(required=True)
    id = Id(required=True)


class GroupSchema(Schema):
    enabled = Boolean(metadata={"description": "True if absent."})
    members = _make_members_field(
        metadata={"description": "Replaces all members. If absent, they are unchanged."}
    )


class MemberChangesSchema(Schema):
    add = _make_members_field()
    remove = _make_members_field()


class ResourceKeySchema(Schema):
    type = Id(required=True)
    id = Id(required=True)


class ResourceSchema(Schema):
    group = fields.Nested(GroupKeySchema, allow_none=True)


def _make_resource_entry(type: str, id: str, group: Values | None = None) -> directory.ResourceEntry:
    return directory.ResourceEntry(type, id, *((group["kind"], group["id"]) if group else ()))


def _add_routes(
    noun: str,
    placeholder: str,
    key_schema: type[Schema],
    body_schema: type[Schema],
    make_entry: Callable[..., Any],
    upsert_entries: Writer,
    delete_entries: Writer,
) -> None:
    """Add the single and bulk routes of one collection. `placeholder` is the path segment before the id."""
    collection_path, entry_path = f"/{noun}s", f"/{noun}s/{placeholder}/<id:id>"
    entry_schema = type(f"{noun.capitalize()}EntrySchema", (key_schema, body_schema), {})
    key_names = list(key_schema().fields)

    def parse_key(path: Values) -> Values:
        return dict(zip(key_names, path.values(), strict=True))

    def write_entries(action: str, entries: list[Values]) -> Response:
        keys = [(entry[key_names[0]], entry["id"]) for entry in entries]
        subject = ":".join(keys[0]) if len(keys) == 1 else f"{len(keys)} entries"
        with get_runtime().db.transaction() as conn:
            if action == "put":
                upsert_entries(conn, [make_entry(**entry) for entry in entries])
            else:
                delete_entries(conn, keys)
            record_audit_entry(conn, f"{action} {noun}", subject)
        return make_empty_response()

    @blueprint.route(entry_path, methods=["PUT"], endpoint=f"put-{noun}")
    @blueprint.doc(summary=f"Create or replace a {noun}")
    @blueprint.arguments(body_schema, required=False)
    @blueprint.response(204)
    def put_one(body: Values, **path: str) -> Response:
        return write_entries("put", [body | parse_key(path)])

    @blueprint.route(entry_path, methods=["DELETE"], endpoint=f"delete-{noun}")
    @blueprint.doc(summary=f"Delete a {noun}")
    @blueprint.response(204)
    def delete_one(**path: str) -> Response:
        return write_entries("delete", [parse_key(path)])

    @blueprint.route(collection_path, methods=["PUT"], endpoint=f"put-{noun}s")
    @blueprint.doc(summary=f"Create or replace {noun}s in one transaction")
    @blueprint.arguments(entry_schema(many=True))
    @blueprint.response(204)
    def put_many(body: list[Values]) -> Response:
        return write_entries("put", body)

    @blueprint.route(collection_path, methods=["DELETE"], endpoint=f"delete-{noun}s")
    @blueprint.doc(summary=f"Delete {noun}s in one transaction")
    @blueprint.arguments(key_schema(many=True))
    @blueprint.response(204)
    def delete_many(body: list[Values]) -> Response:
        return write_entries("delete", body)


_add_routes(
    "recipient",
    "<kind:kind>",
    RecipientKeySchema,
    RecipientSchema,
    directory.RecipientEntry,
    directory.upsert_recipients,
    directory.delete_recipients,
)
_add_routes(
    "group",
    "<id:group_kind>",
    GroupKeySchema,
    GroupSchema,
    directory.GroupEntry,
    directory.upsert_groups,
    directory.delete_groups,
)
_add_routes(
    "resource",
    "<id:type>",
    ResourceKeySchema,
    ResourceSchema,
    _make_resource_entry,
    directory.upsert_resources,
    directory.delete_resources,
)


@blueprint.route("/groups/<id:group_kind>/<id:id>/members", methods=["POST"])
@blueprint.arguments(MemberChangesSchema)
@blueprint.response(204)
def update_members(body: Values, group_kind: str, id: str) -> Response:
    """Remove and add members of a group

    Applies `remove` before `add`, and creates the group if it does not exist.
    """
    removed = [(member.kind, member.id) for member in body.get("remove", ())]
    with get_runtime().db.transaction() as conn:
        directory.update_members(conn, (group_kind, id), body.get("add", ()), removed)
        record_audit_entry(conn, "change members", f"{group_kind}:{id}")
    return make_empty_response()
