"""Lists of channel deliveries for operators. The rows are named tuples, which only templates read."""

from typing import Any

from sqlalchemy import BigInteger, Select, literal, select

from tidings.db.database import Connection
from tidings.db.tables import channel_deliveries, inboxes
from tidings.domain import ChannelState, Recipient

_DELIVERIES = channel_deliveries.c
# A webhook call from an earlier release may have no inbox.
_SELECT = select(
    *(column for column in _DELIVERIES if column.name != "payload"),
    inboxes.c.recipient_kind,
    inboxes.c.recipient_id,
).outerjoin_from(channel_deliveries, inboxes, inboxes.c.id == _DELIVERIES.inbox_id)


def list_failing_deliveries(conn: Connection, key: str, offset: int, limit: int) -> list[Any]:
    """Return those that are pending after a failed attempt, newest first."""
    query = _SELECT.where(
        _DELIVERIES.channel == key, _DELIVERIES.state == ChannelState.PENDING, _DELIVERIES.attempts > 0
    )
    return _fetch_page(conn, query.order_by(_DELIVERIES.id.desc()), offset, limit)


def list_failed_deliveries(conn: Connection, key: str, offset: int, limit: int) -> list[Any]:
    query = _SELECT.where(_DELIVERIES.channel == key, _DELIVERIES.state == ChannelState.FAILED)
    return _fetch_page(conn, query.order_by(_DELIVERIES.finished_at.desc(), _DELIVERIES.id), offset, limit)


def list_recipient_deliveries(conn: Connection, recipient: Recipient, offset: int, limit: int) -> list[Any]:
    query = _SELECT.where(inboxes.c.recipient_kind == recipient.kind, inboxes.c.recipient_id == recipient.id)
    # Not by id, which would let the planner scan the primary key for the few rows of one inbox.
    return _fetch_page(
        conn, query.order_by(_DELIVERIES.created_at.desc(), _DELIVERIES.id.desc()), offset, limit
    )


def _fetch_page(conn: Connection, query: Select[Any], offset: int, limit: int) -> list[Any]:
    return conn.execute_core(query.offset(literal(offset, BigInteger)).limit(limit)).fetchall()
