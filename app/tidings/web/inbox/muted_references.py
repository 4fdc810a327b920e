"""The key `muted_refs` of the preference routes."""

from typing import Any

from marshmallow import Schema, fields
from marshmallow.validate import Length

from tidings.auth import Identity
from tidings.db.database import Connection
from tidings.errors import InvalidError
from tidings.inbox.muted_references import MutedReference, list_muted_references, replace_muted_references
from tidings.web.inbox.api_variants import ApiVariant
from tidings.web.schemas import Id, Text


class MutedRefSchema(Schema):
    type = Text(required=True, validate=Length(min=1))
    id = Id(required=True)
    tenant = Id(
        allow_none=True,
        metadata={"description": "Null means none. If absent, it is the request's `tenant`, or else none."},
    )


def make_muted_refs_field(**options: Any) -> fields.List[Any]:
    description = "The muted references, newest first. A PUT without this key leaves them unchanged."
    return fields.List(fields.Nested(MutedRefSchema), metadata={"description": description}, **options)


def read_muted_refs(conn: Connection, variant: ApiVariant, identity: Identity) -> dict[str, Any]:
    references = list_muted_references(conn, identity.recipient, identity.scope)
    # An absent key would mean the selected tenant when the list is saved again.
    defaults = {"tenant": None} if identity.scope.selected else {}
    return {variant.format_key("muted_refs"): [defaults | each.to_dict() for each in references]}


def save_muted_refs(conn: Connection, variant: ApiVariant, identity: Identity, body: dict[str, Any]) -> None:
    """An entry without the key `tenant` has the selected one."""
    if "muted_refs" not in body:
        return
    scope, references = identity.scope, set()
    for index, entry in enumerate(body["muted_refs"]):
        tenant = entry.get("tenant", scope.selected)
        if tenant and not (scope.is_granted(tenant) and scope.selected in (None, tenant)):
            field = f"{variant.format_key('muted_refs')}[{index}].tenant"
            raise InvalidError.from_field(field, "is outside the request's tenant scope")
        references.add(MutedReference(entry["type"], entry["id"], tenant or ""))
    replace_muted_references(conn, identity, references)
