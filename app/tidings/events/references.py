"""Selects events by reference, and writes tidings.recipient_updates for those that are not delivered yet."""

from collections.abc import Collection, Iterable
from dataclasses import dataclass
from itertools import batched
from typing import Any

from psycopg.types.json import Jsonb

from tidings.db.database import Connection
from tidings.db.tables import recipient_updates
from tidings.domain import KINDS, Recipient, Ref
from tidings.events.record import RecordKey
from tidings.events.validation import read_addresses, read_field, read_ref
from tidings.validation import validate_id

_ROWS_PER_STATEMENT = 10_000
_INSERT_UPDATES = """
    INSERT INTO tidings.recipient_updates AS stored (event_id, record_id, recipient_kind, recipient_id, is_withdrawn)
    SELECT entry ->> 0, (entry ->> 1)::bigint, entry ->> 2, entry ->> 3, %s FROM jsonb_array_elements(%s) entry
    ORDER BY 1, 2, 3, 4
    ON CONFLICT (event_id, record_id, recipient_kind, recipient_id) DO UPDATE SET is_withdrawn = true
        WHERE excluded.is_withdrawn AND NOT stored.is_withdrawn
"""


@dataclass(frozen=True, slots=True)
class ReferenceFilter:
    """The notifications about `ref`. A field that is None matches every value."""

    ref: Ref
    type: str | None = None
    tenant: str | None = None
    recipients: frozenset[Recipient] | None = None

    def matches_event(self, event: dict[str, Any]) -> bool:
        """`event` is a decoded body, which may be invalid. `recipients` is not compared."""
        return (
            read_ref(event.get("ref"), []) == self.ref
            and self.type in (None, event.get("type"))
            and self.tenant in (None, read_field(event.get("tenant"), "tenant", validate_id, []))
        )

    def build_message_pattern(self) -> Jsonb:
        """Return the JSON that a matching announcement's message contains."""
        fields = {"ref_type": self.ref.type, "ref_id": self.ref.id, "type": self.type, "tenant": self.tenant}
        return Jsonb({name: value for name, value in fields.items() if value is not None})


def select_addressable(event: dict[str, Any], recipients: Collection[Recipient]) -> Collection[Recipient]:
    """Return those of `recipients` whom `event` may reach. A group is not resolved until dispatch."""
    addresses = [address for _, address in read_addresses(event.get("to"), [])]
    if any(address.kind not in KINDS for address in addresses):
        return recipients
    # The catalog may declare the ids as UUIDs, which are normalized to lower case.
    candidates = {Recipient(kind, variant) for kind, id_ in addresses for variant in (id_, id_.lower())}
    return [candidate for candidate in candidates if candidate in recipients]


def store_recipient_updates(
    conn: Connection, targets: Iterable[tuple[RecordKey, Collection[Recipient]]], *, is_withdrawn: bool
) -> None:
    """Make each record arrive read, or not arrive, for its recipients. Each statement commits."""
    rows = ((*key, *recipient) for key, recipients in targets for recipient in recipients)
    for batch in batched(rows, _ROWS_PER_STATEMENT, strict=False):
        conn.execute(_INSERT_UPDATES, [is_withdrawn, Jsonb(batch)], prepare=False)


def delete_recipient_updates(conn: Connection, recipient: Recipient) -> None:
    columns = recipient_updates.c
    has_recipient = (columns.recipient_kind == recipient.kind) & (columns.recipient_id == recipient.id)
    conn.execute_core(recipient_updates.delete().where(has_recipient))
