"""Reads and edits tidings.deliveries and tidings.announcements. SQL functions insert the rows of delivered events."""

from collections.abc import Mapping, Sequence, Set
from typing import Any

from psycopg.types.json import Jsonb
from sqlalchemy import Select, bindparam, func, null, select, tuple_

from tidings.db.database import Connection
from tidings.db.statements import match_keys, match_recipient_keys
from tidings.db.tables import announcements, deliveries
from tidings.domain import DeliveryOutcome, Recipient
from tidings.events.record import RecordKey
from tidings.events.references import ReferenceFilter

_RECIPIENT = deliveries.c["recipient_kind", "recipient_id"]
# The recipients of an event, for read_delivery_page(). Callers add columns and conditions.
DELIVERY_PAGE = (
    select(*_RECIPIENT)
    .where(deliveries.c.event_id == bindparam("event_id"))
    .where(tuple_(*_RECIPIENT) > tuple_(bindparam("after_kind"), bindparam("after_id")))
    .order_by(*_RECIPIENT)
    .limit(bindparam("row_limit"))
)

_KEY = deliveries.c["recipient_kind", "recipient_id", "event_id"]
_RESERVE_KEYS = f"""
    INSERT INTO tidings.deliveries AS d (event_id, recipient_kind, recipient_id, inbox_id, type, outcome)
    SELECT unnest(%s::text[]), recipient_kind, recipient_id, id, '', '{DeliveryOutcome.ERASED}'
    FROM tidings.inboxes WHERE recipient_kind = %s AND recipient_id = %s
    ON CONFLICT (event_id, recipient_kind, recipient_id) DO UPDATE SET outcome = excluded.outcome
        WHERE d.outcome = '{DeliveryOutcome.UNAVAILABLE}'
"""
_WITHDRAW_ANNOUNCEMENTS = (
    announcements.update().where(announcements.c.event_id == bindparam("id")).values(message=null())
)
_PATCH_ANNOUNCEMENTS = (
    announcements.update()
    .where(announcements.c.message.contains(bindparam("pattern")))
    .values(message=announcements.c.message.concat(bindparam("patch")))
)
_FIND_ANNOUNCEMENTS = """
    SELECT DISTINCT event_id, coalesce((message ->> 'record_id')::bigint, 0)
    FROM tidings.announcements WHERE message @> %s
"""
_REMOVE_ANNOUNCEMENT_ACTOR = """
    UPDATE tidings.announcements SET message = (message - 'actor' - 'aggregation_key') || %s::jsonb
    WHERE kind = %s AND number = %s
"""

# Fields to merge into an announcement's message. None makes the message null, so that no further inbox copies it.
type MessagePatch = Mapping[str, object] | None


def read_delivery_page(
    conn: Connection, query: Select[*tuple[Any, ...]], event_id: str, after: Recipient | None, row_limit: int
) -> list[Any]:
    """`query` is a module constant that extends DELIVERY_PAGE."""
    after_kind, after_id = after or ("", "")
    values = {"event_id": event_id, "after_kind": after_kind, "after_id": after_id, "row_limit": row_limit}
    return conn.execute_constant(query, values).fetchall()


def erase_deliveries(conn: Connection, recipient: Recipient, event_ids: Sequence[str]) -> None:
    """Keep only the idempotency keys. The inbox of `recipient` must be locked."""
    key = deliveries.c["event_id", "recipient_kind", "recipient_id"]
    has_key = match_recipient_keys(key, event_ids, *recipient)
    # This outcome leaves the idempotency key unused, which a row marked as erased would not.
    conn.execute_core(deliveries.delete().where(has_key, deliveries.c.outcome == DeliveryOutcome.UNAVAILABLE))
    cleared = dict.fromkeys(("notification_id", "actor_kind", "actor_id"))
    conn.execute_core(
        deliveries.update()
        .where(has_key)
        .values(outcome=DeliveryOutcome.ERASED, in_conflict=False, **cleared)
    )


def reserve_idempotency_keys(conn: Connection, recipient: Recipient, event_ids: Set[str]) -> None:
    """Stop `event_ids` from ever reaching `recipient`, whose inbox must be locked."""
    conn.execute(_RESERVE_KEYS, [sorted(event_ids), *recipient], prepare=False)


def clear_delivery_actors(conn: Connection, kinds: list[str], ids: list[str], event_ids: list[str]) -> None:
    """The lists are the columns of the deliveries' keys. The recipients' inboxes must be locked."""
    update = deliveries.update().where(match_keys(_KEY, kinds, ids, event_ids))
    conn.execute_core(update.values(actor_kind=None, actor_id=None))


def delete_tenant_deliveries(
    conn: Connection, tenant: str, kinds: list[str], ids: list[str], event_ids: list[str]
) -> None:
    """The lists are the columns of the deliveries' keys. The recipients' inboxes must be locked."""
    # Unlike =, it cannot scan deliveries_by_tenant for each batch.
    has_tenant = deliveries.c.tenant.is_not_distinct_from(tenant)
    conn.execute_core(deliveries.delete().where(match_keys(_KEY, kinds, ids, event_ids), has_tenant))


def delete_tenant_announcements(conn: Connection, tenant: str) -> None:
    """Waits for the inboxes that are copying them."""
    conn.execute_core(announcements.delete().where(func.coalesce(announcements.c.tenant, "") == tenant))


def withdraw_announcements(conn: Connection, event_id: str) -> None:
    conn.execute_constant(_WITHDRAW_ANNOUNCEMENTS, {"id": event_id})


def patch_announcements(conn: Connection, selection: ReferenceFilter, patch: MessagePatch) -> None:
    values = {"patch": patch and Jsonb(patch), "pattern": selection.build_message_pattern()}
    conn.execute_constant(_PATCH_ANNOUNCEMENTS, values)


def find_announcements(conn: Connection, selection: ReferenceFilter) -> list[RecordKey]:
    return [*map(RecordKey._make, conn.execute(_FIND_ANNOUNCEMENTS, [selection.build_message_pattern()]))]


def remove_announcement_actor(conn: Connection, kind: str, number: int, patch: MessagePatch) -> None:
    """Waits for the inboxes that are copying the announcement."""
    conn.execute(_REMOVE_ANNOUNCEMENT_ACTOR, [patch and Jsonb(patch), kind, number])
