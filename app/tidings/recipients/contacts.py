"""A recipient's contact fields, from the directory or from the columns of a host's `available` query."""

import logging
from collections.abc import Callable, Collection
from dataclasses import dataclass, field
from typing import Any

from psycopg.rows import dict_row

from tidings.addresses import encode_email_address, validate_chat_url
from tidings.catalog.model import Catalog
from tidings.db.database import Connection
from tidings.domain import Recipient
from tidings.recipients.host_queries import query_available_recipients
from tidings.validation import parse_timezone

_READ_DIRECTORY = """
    SELECT id, locale, email, timezone, chat_url FROM tidings.recipients WHERE id = ANY (%s::text[]) AND kind = %s
"""
_NAMED_COLUMNS_WRAPPER = "SELECT host_row.*, to_json(host_row) FROM ({}) AS host_row"

log = logging.getLogger(__name__)


@dataclass(frozen=True, slots=True)
class Contact:
    """Every value is valid. A host's invalid value is None, and its field is in `invalid_fields`."""

    locale: str | None = None
    email: str | None = field(default=None, repr=False)
    timezone: str | None = None
    chat_url: str | None = field(default=None, repr=False)  # a secret: never log, return or export it
    invalid_fields: tuple[str, ...] = ()


def _validate_email(value: object) -> str:
    encode_email_address(address := value.strip() if isinstance(value, str) else value)
    return str(address)


_VALIDATORS: dict[str, Callable[[object], str]] = {
    "email": _validate_email,
    "timezone": lambda value: parse_timezone(value).key,
    "chat_url": validate_chat_url,
}


def validate_contact_field(name: str, value: object) -> str | None:
    """Return None for a null or blank value. The ValueError does not quote `value`."""
    is_blank = value is None or (isinstance(value, str) and not value.strip())
    return None if is_blank else _VALIDATORS[name](value)


def read_contacts(
    conn: Connection, catalog: Catalog, kind: str, ids: Collection[str]
) -> dict[Recipient, Contact]:
    """Omit the recipients that the kind's `available` query does not return. `conn` must be in a transaction."""
    cursor = conn.cursor(row_factory=dict_row).execute(_READ_DIRECTORY, [list(ids), kind])
    entries = {entry["id"]: entry for entry in cursor}
    if kind in catalog.recipients:
        rows = query_available_recipients(conn, catalog, kind, ids, wrapper_sql=_NAMED_COLUMNS_WRAPPER)
        entries = {
            each: entries.get(each, {}) | _select_contact_columns(row[-1]) for each, row in rows.items()
        }
        ids = rows.keys()
    recipients = (Recipient(kind, each) for each in ids)
    return {each: _build_contact(each, entries.get(each.id, {})) for each in recipients}


def _select_contact_columns(columns: dict[str, Any]) -> dict[str, Any]:
    """The locale is the column of that name, or else the second one unless that is a contact field."""
    values = {name: columns[name] for name in _VALIDATORS if name in columns}
    second = [value for name, value in list(columns.items())[1:2] if name not in _VALIDATORS]
    locale = columns.get("locale", second[0] if second else None)
    return values | {"locale": locale} if locale and isinstance(locale, str) else values


def _build_contact(recipient: Recipient, values: dict[str, Any]) -> Contact:
    valid_values, invalid_fields = {}, []
    for name in _VALIDATORS:
        try:
            valid_values[name] = validate_contact_field(name, values.get(name))
        except ValueError:
            invalid_fields.append(name)
    if invalid_fields:
        details = {"recipient": ":".join(recipient), "fields": tuple(invalid_fields)}
        log.warning("invalid contact fields are ignored", extra=details)
    return Contact(values.get("locale"), **valid_values, invalid_fields=tuple(invalid_fields))
