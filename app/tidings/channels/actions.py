"""Reports a completed action to the webhooks with `on = "action"`."""

from tidings.catalog.model import Catalog
from tidings.channels.repository import enqueue_action
from tidings.db.database import Connection
from tidings.domain import ChannelTrigger
from tidings.inbox.notifications import NotificationRecord


def enqueue_action_calls(conn: Connection, catalog: Catalog, record: NotificationRecord, key: str) -> None:
    """Call it in the transaction that stores `key`. The payload is a copy: a later event may replace the row."""
    webhook_keys = [
        webhook.key
        for webhook in catalog.types[record.type].webhooks
        if webhook.on == ChannelTrigger.ACTION and record.recipient_kind in webhook.kinds
    ]
    if webhook_keys:
        payload = {
            "key": key,
            "notification_id": str(record.id),
            "notification_type": record.type,
            "ref": record.ref_id and {"type": record.ref_type, "id": record.ref_id},
            "args": record.template_args,
        }
        enqueue_action(conn, webhook_keys, record.id, payload)
