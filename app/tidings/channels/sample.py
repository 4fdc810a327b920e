"""A message that is not from the queue, to test a channel."""

from contextlib import closing
from datetime import UTC, datetime
from typing import Any
from uuid import uuid4
from zoneinfo import ZoneInfo

from tidings.catalog.model import DEFAULT_ICON, DEFAULT_PRIORITY
from tidings.channels.interface import ChannelContext, Message, SendResult, SendStatus
from tidings.channels.registry import create_transport
from tidings.domain import NotificationStatus, Recipient
from tidings.inbox.notifications import NotificationRecord
from tidings.recipients.contacts import Contact, read_contacts

SAMPLE_TYPE = "tidings.test"


def build_sample_message(
    context: ChannelContext, recipient: Recipient, contact: Contact, address: str
) -> Message:
    now = datetime.now(UTC)
    fields: dict[str, Any] = dict.fromkeys(NotificationRecord._fields) | {
        "id": 0,
        "recipient_kind": recipient.kind,
        "recipient_id": recipient.id,
        "place": NotificationStatus.INBOX,
        "type": SAMPLE_TYPE,
        "category": "test",
        "priority": DEFAULT_PRIORITY,
        "icon": DEFAULT_ICON,
        "title": "Test message",
        "body": f"The channel {context.channel.name} works. No action is needed.",
        "template_args": {},
        "actor_count": 0,
        "imported_link": context.settings.app_url or None,
        **dict.fromkeys(("activity_at", "created_at"), now.replace(tzinfo=None)),
    }
    message_id = str(uuid4())
    return Message(
        id=message_id,
        recipient=recipient,
        address=address,
        notifications=(NotificationRecord(**fields),),
        created_at=now,
        locale=contact.locale or context.catalog.default_locale,
        timezone=ZoneInfo(contact.timezone) if contact.timezone else None,
        contact=contact,
        trigger="test",
        event_id=f"test-{message_id}",
    )


def send_sample_message(context: ChannelContext, recipient: Recipient) -> SendResult:
    """It bypasses the queue, so preferences, suppression and the rate limit do not apply."""
    transport = create_transport(context)
    with context.db.transaction() as conn:
        contacts = read_contacts(conn, context.catalog, recipient.kind, [recipient.id])
        if recipient not in contacts:
            return SendResult(
                SendStatus.NO_ADDRESS, "the catalog's `available` query does not return the recipient"
            )
        address = transport.find_addresses(conn, contacts).get(recipient)
    if not address:
        invalid_fields = "".join(f"; its {name} is invalid" for name in contacts[recipient].invalid_fields)
        return SendResult(
            SendStatus.NO_ADDRESS, f"the recipient has no address for this channel{invalid_fields}"
        )
    with closing(transport.create_sender()) as sender:
        return sender.send_message(build_sample_message(context, recipient, contacts[recipient], address))
