"""Reads notifications for operators, without an access check. It changes no inbox, and lists contain no text."""

from typing import Any

from psycopg.rows import class_row, namedtuple_row

from tidings.db.database import Connection
from tidings.domain import NotificationStatus, Recipient, Ref
from tidings.inbox.notifications import NotificationRecord, format_record_columns

_LIST = """
    SELECT n.id, n.recipient_kind, n.recipient_id, n.tenant, n.type, n.ref_type, n.ref_id, n.actor_count, n.read_at,
           n.seen_at, n.snoozed_until, n.completed_action, n.activity_at,
           CASE WHEN n.expired_at <= now() THEN 'expired' ELSE n.place END AS status,
           tidings.is_type_visible(k, n.type) AS is_visible,
           (SELECT event_id FROM tidings.inboxes i
            JOIN tidings.deliveries d ON d.inbox_id = i.id AND d.notification_id = n.id
            WHERE (i.recipient_id, i.recipient_kind) = (n.recipient_id, n.recipient_kind)
            ORDER BY d.created_at DESC LIMIT 1) AS event_id
    FROM (SELECT id FROM tidings.notifications WHERE {condition} ORDER BY {order} OFFSET %s LIMIT %s) page
    JOIN tidings.notifications n USING (id) JOIN tidings.kinds k ON k.kind = n.recipient_kind ORDER BY {order}
"""
_BY_RECIPIENT = _LIST.format(
    condition="recipient_kind = %s AND recipient_id = %s AND place = %s", order="activity_at DESC, id DESC"
)
_BY_REFERENCE = _LIST.format(
    condition="ref_type = %s AND ref_id = %s", order="recipient_id, recipient_kind, id"
)
_FIND = f"""
    SELECT {format_record_columns("n")} FROM tidings.notification_records n
    WHERE id = %s AND recipient_kind = %s AND recipient_id = %s
"""
_COUNT_UNREAD = """
    SELECT coalesce(sum(c.unread), 0)
    FROM tidings.inboxes i JOIN tidings.kinds k ON k.kind = i.recipient_kind
    JOIN tidings.counters c ON c.inbox_id = i.id
    WHERE i.recipient_kind = %s AND i.recipient_id = %s AND c.place = 'inbox' AND tidings.is_type_visible(k, c.type)
"""


def list_recipient_notifications(
    conn: Connection, recipient: Recipient, status: NotificationStatus, offset: int, limit: int
) -> list[Any]:
    """Of all tenants. The rows are named tuples, which only templates read."""
    cursor = conn.cursor(row_factory=namedtuple_row)
    return cursor.execute(_BY_RECIPIENT, [*recipient, status, offset, limit], prepare=False).fetchall()


def list_reference_notifications(conn: Connection, ref: Ref, offset: int, limit: int) -> list[Any]:
    cursor = conn.cursor(row_factory=namedtuple_row)
    return cursor.execute(_BY_REFERENCE, [ref.type, ref.id, offset, limit], prepare=False).fetchall()


def find_notification(
    conn: Connection, recipient: Recipient, notification_id: int
) -> NotificationRecord | None:
    cursor = conn.cursor(row_factory=class_row(NotificationRecord))
    return cursor.execute(_FIND, [notification_id, *recipient], prepare=False).fetchone()


def count_unread(conn: Connection, recipient: Recipient) -> int:
    [(unread_count,)] = conn.execute(_COUNT_UNREAD, recipient, prepare=False)
    return int(unread_count)
