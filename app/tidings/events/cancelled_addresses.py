"""The table cancelled_addresses. A cancelled record keeps no body, so `explain` finds its recipients here."""

from collections.abc import Iterable
from datetime import timedelta
from itertools import batched

from psycopg.types.json import Jsonb
from sqlalchemy import func

from tidings.catalog.model import Catalog
from tidings.db.database import Connection
from tidings.db.tables import cancelled_addresses
from tidings.domain import KINDS, Recipient
from tidings.events.validation import parse_addresses

_ROWS_PER_STATEMENT = 10_000
_INSERT = """
    INSERT INTO tidings.cancelled_addresses (event_id, record_id, kind, id)
    SELECT entry ->> 0, (entry ->> 1)::bigint, entry ->> 2, entry ->> 3 FROM jsonb_array_elements(%s) entry
    ON CONFLICT DO NOTHING
"""


def store_cancelled_addresses(
    conn: Connection, catalog: Catalog, records: Iterable[tuple[str, int, str | None]]
) -> None:
    """Each of `records` is an event_id, a record id, and the body from before the cancellation."""
    rows = (
        (event_id, record_id, address.kind, catalog.normalize_id(*address))
        for event_id, record_id, body in records
        for address in parse_addresses(body)
        if address.kind in KINDS
    )
    for batch in batched(rows, _ROWS_PER_STATEMENT, strict=False):
        conn.execute(_INSERT, [Jsonb(batch)])


def delete_cancelled_addresses(conn: Connection, recipient: Recipient) -> None:
    table = cancelled_addresses
    conn.execute_core(table.delete().where(table.c.kind == recipient.kind, table.c.id == recipient.id))


def prune_cancelled_addresses(conn: Connection, retention: timedelta, row_limit: int) -> int:
    table = cancelled_addresses
    return conn.delete_batch(table, row_limit, table.c.created_at < func.now() - retention)
