"""The differences between the three inbox APIs, and the server API's access to inboxes.

Notifications and counts are serialized in `tidings.inbox`, because the WebSocket sends the same JSON.
"""

from dataclasses import dataclass
from typing import Any

from marshmallow import Schema, fields

from tidings.domain import ACCOUNT, CUSTOMER, USER

_USER_KEYS = {"is_read": "read", "page_size": "size", "expires_at": "expiredAt"}


@dataclass(frozen=True, slots=True)
class ApiVariant:
    name: str
    kind: str
    path: str
    command_method: str  # the HTTP method of state changes
    filters: tuple[str, ...]
    description: str

    def format_key(self, name: str) -> str:
        """Convert a snake_case name to this variant's JSON key or query parameter."""
        if self.kind != USER:
            return name
        first, *rest = name.split("_")
        return _USER_KEYS.get(name) or first + "".join(map(str.capitalize, rest))

    def build_schema(
        self, title: str, base: type[Schema] = Schema, /, **schema_fields: fields.Field[Any]
    ) -> type[Schema]:
        """Build a schema that reads this variant's keys and loads them under the snake_case names."""
        for name, field in schema_fields.items():
            field.data_key = field.data_key or self.format_key(name)
        return base.from_dict(dict(schema_fields), name=self.name.capitalize() + title)


_FILTERS = ("category", "type", "is_read")
API_VARIANTS = (
    ApiVariant(
        "user", USER, "/api/notifications", "POST", _FILTERS, "The inbox of a consumer product's user."
    ),
    ApiVariant(
        "admin",
        ACCOUNT,
        "/api/admin/notifications",
        "PUT",
        (*_FILTERS, "priority"),
        "The inbox of a back-office account.",
    ),
    ApiVariant("customer", CUSTOMER, "/api/c/v1/notifications", "PUT", (), "The inbox of a customer."),
)
# Its path selects the recipient, who can be of any kind.
SERVER_VARIANT = ApiVariant(
    "server",
    "",
    "/recipients/<kind:kind>/<id:id>",
    "PUT",
    (*_FILTERS, "priority"),
    "Any recipient's inbox and preferences.",
)
