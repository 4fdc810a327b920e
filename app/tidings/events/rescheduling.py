"""An event replaces an earlier scheduled one with the same event_id and tenant, for the recipients it names."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from itertools import batched
from typing import NamedTuple

from psycopg.rows import dict_row
from psycopg.types.json import Jsonb

from tidings.catalog.model import Catalog
from tidings.db.database import Connection
from tidings.db.tables import scheduled_addresses
from tidings.domain import TOPIC, EventState, Recipient
from tidings.events.record import EventRecord
from tidings.events.validation import parse_addresses

_ADDRESSES_PER_STATEMENT = 10_000
_FIND_LATER_GROUPS = """
    SELECT earlier.id AS earlier_id, later.event_id, later.kind, later.id, later.record_id, later.tenant
    FROM unnest(%s::text[], %s::bigint[]) AS earlier (event_id, id), LATERAL (
        SELECT * FROM tidings.scheduled_addresses
        WHERE event_id = earlier.event_id AND kind = ANY (%s) AND record_id > earlier.id OFFSET 0) later
"""


class ScheduledAddress(NamedTuple):
    """A row of tidings.scheduled_addresses."""

    event_id: str
    kind: str
    id: str
    record_id: int
    tenant: str | None


def replace_scheduled_events(
    conn: Connection, catalog: Catalog, records: Sequence[EventRecord], scheduled_event_ids: Iterable[str]
) -> None:
    """Store the addresses of the valid `records` that are scheduled, or share an event_id with a scheduled event."""
    event_ids = set(scheduled_event_ids)
    event_ids.update(record.event_id for record in records if record.state == EventState.SCHEDULED)
    if not event_ids:
        return
    addresses = (
        ScheduledAddress(
            record.event_id, address.kind, catalog.normalize_id(*address), record.id, record.tenant
        )
        for record in records
        if record.event_id in event_ids and record.state != EventState.REJECTED
        for address in parse_addresses(record.body)
    )
    _store_addresses(conn, addresses)


def find_later_groups(
    conn: Connection, catalog: Catalog, records: Sequence[EventRecord]
) -> dict[int, list[ScheduledAddress]]:
    """Map the id of each of `records` to the groups that later events with its event_id are addressed to."""
    groups_by_record: dict[int, list[ScheduledAddress]] = defaultdict(list)
    event_ids, ids = [record.event_id for record in records], [record.id for record in records]
    params = [event_ids, ids, [TOPIC, *catalog.groups]]
    for row in conn.cursor(row_factory=dict_row).execute(_FIND_LATER_GROUPS, params, prepare=False):
        earlier_id = row.pop("earlier_id")
        groups_by_record[earlier_id].append(ScheduledAddress(**row))
    return groups_by_record


def replace_for_members(
    conn: Connection, group: ScheduledAddress, members: Iterable[tuple[str, str]]
) -> None:
    """Treat a group's current members as named by the event that is addressed to the group."""
    _store_addresses(conn, (group._replace(kind=kind, id=member_id) for kind, member_id in members))


def delete_scheduled_addresses(conn: Connection, recipient: Recipient) -> None:
    table = scheduled_addresses
    conn.execute_core(table.delete().where(table.c.kind == recipient.kind, table.c.id == recipient.id))


def _store_addresses(conn: Connection, addresses: Iterable[ScheduledAddress]) -> None:
    for batch in batched(addresses, _ADDRESSES_PER_STATEMENT, strict=False):
        rows = Jsonb([address._asdict() for address in batch])
        conn.execute("SELECT tidings.replace_scheduled_events(%s)", [rows])
