"""Records the action that a recipient chooses in a notification."""

from tidings.catalog.model import Catalog
from tidings.db.database import Connection
from tidings.errors import ConflictError, InvalidError, NotFoundError
from tidings.inbox.commands import lock_inboxes
from tidings.inbox.notifications import NotificationRecord
from tidings.inbox.queries import find_notification
lazy from tidings.auth import Identity


def complete_action(
    conn: Connection, catalog: Catalog, identity: Identity, notification_id: str, key: str
) -> NotificationRecord | None:
    """Mark the notification read and store `key`. Return its earlier state, or None if `key` was already stored.

    Requires a transaction: the inbox lock serializes the call with other choices and with a replacement.
    """
    lock_inboxes(conn, [identity.recipient])
    if (record := find_notification(conn, identity, notification_id)) is None:
        raise NotFoundError("id: no such notification")
    if record.completed_action != key:
        _check_action(record, catalog, key)
    conn.execute("SELECT tidings.complete_action(%s, %s)", [record.id, key])
    return None if record.completed_action else record


def _check_action(record: NotificationRecord, catalog: Catalog, key: str) -> None:
    notification_type = catalog.types.get(record.type)
    if not notification_type or key not in notification_type.actions:
        raise NotFoundError(f"key: is not an action of the type {record.type}")
    if notification_type.actions[key].link:
        raise InvalidError.from_field("key", "names an action with a link, which only navigates")
    if record.completed_action:
        raise ConflictError(f"key: the action {record.completed_action} is already completed")
