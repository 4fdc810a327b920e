"""Renders events as messages, and passes them to the SQL functions that write inboxes."""

import logging
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime
from functools import lru_cache
from typing import Any

from psycopg.types.json import Jsonb

from tidings.catalog.model import Catalog, NotificationType
from tidings.db.database import Connection
from tidings.dispatch.recipient_resolver import ResolvedRecipient
from tidings.domain import EVERYONE, RECEIVED_OUTCOMES, ChannelTrigger, DeliveryOutcome, Recipient
from tidings.events.record import EventRecord
from tidings.events.validation import Event
from tidings.inbox.commands import render_stored_text

_DELIVER_MESSAGES = "SELECT * FROM tidings.deliver_messages(%s, %s, %s)"

# The fields of the SQL type tidings.message.
type Message = dict[str, Any]

log = logging.getLogger(__name__)


@dataclass(slots=True)
class DeliveryRequest:
    record: EventRecord
    event: Event
    message: Message
    recipients: Sequence[ResolvedRecipient] = ()
    is_chunked: bool = False  # its recipients are in tidings.chunks instead
    has_recipient: bool = False  # any inbox has received it, from this record or an earlier one
    has_new_recipient: bool = False  # any inbox has received it from this record

    @property
    def announced_kinds(self) -> list[str]:
        return [address.id for address in self.event.to if address.kind == EVERYONE]

    def mark_unavailable(self, unavailable: set[Recipient]) -> None:
        skipped = unavailable - self.event.excluded if self.event.excluded else unavailable
        self.recipients = [
            (kind, recipient_id, DeliveryOutcome.UNAVAILABLE if (kind, recipient_id) in skipped else tag)
            for kind, recipient_id, tag in self.recipients
        ]


class Delivery:
    """One call of tidings.deliver_messages. It locks the recipients' inboxes until the transaction ends.

    The constructor only sends the statement, so that it can share a pipeline with others.
    """

    def __init__(self, conn: Connection, requests: Sequence[DeliveryRequest]) -> None:
        self._conn = conn
        self._requests = [request for request in requests if request.recipients]
        messages = [request.message for request in self._requests]
        has_duplicate_ids = len({message["event_id"] for message in messages}) < len(messages)
        recipient_lists = [request.recipients for request in self._requests]
        params = [Jsonb(messages), Jsonb(recipient_lists), has_duplicate_ids]
        self._cursor = conn.execute(_DELIVER_MESSAGES, params) if messages else None

    def apply_outcomes(self, catalog: Catalog) -> None:
        """Set `has_recipient` in each request, and render the aggregates that they merged into."""
        received_counts = [len(request.recipients) for request in self._requests]
        rows = self._cursor.fetchall() if self._cursor else ()  # none for a new notification
        new_counts = received_counts.copy()
        for message_index, kind, recipient_id, outcome, _, is_repeat in rows:
            received_counts[message_index - 1] -= outcome not in RECEIVED_OUTCOMES
            new_counts[message_index - 1] -= is_repeat or outcome not in RECEIVED_OUTCOMES
            if outcome == DeliveryOutcome.UNAVAILABLE:
                record, target = self._requests[message_index - 1].record, f"{kind}:{recipient_id}"
                fields = {"event_id": record.event_id, "type": record.type, "target": target}
                log.info("recipient skipped: unavailable", extra=fields)
        for request, received_count, new_count in zip(
            self._requests, received_counts, new_counts, strict=True
        ):
            request.has_recipient, request.has_new_recipient = received_count > 0, new_count > 0
        if aggregate_ids := {aggregate_id for *_, aggregate_id, _ in rows if aggregate_id}:
            render_stored_text(self._conn, catalog, list(aggregate_ids))


def store_announcement(conn: Connection, kind: str, request: DeliveryRequest) -> None:
    """Update the flags of `request`. Call it after a `Delivery`: inboxes are locked before kinds."""
    params = [kind, Jsonb(request.message)]
    [(has_recipient, is_new)] = conn.execute("SELECT * FROM tidings.store_announcement(%s, %s)", params)
    request.has_recipient |= has_recipient
    request.has_new_recipient |= has_recipient and is_new


def build_message(record: EventRecord, event: Event, catalog: Catalog, now: datetime) -> Message:
    """Raises InvalidError if the text cannot be rendered."""
    notification_type, actor, ref = event.type, event.actor, event.ref
    actor_name = actor.name if actor else None
    title, body = notification_type.render_or_reject(
        catalog.default_locale, event.args, actor_name, 1 if actor else 0
    )
    message: Message = {
        "event_id": record.event_id,
        "record_id": record.id,
        "published_at": max(record.created_at, event.deliver_at or record.created_at),
        "type": notification_type.name,
        "category": notification_type.category.name,
        "priority": notification_type.priority,
        "icon": notification_type.icon,
        "title": title,
        "body": body,
        "args": event.args,
        "mutable": notification_type.mutable,
    }
    if event.tenant:
        message["tenant"] = event.tenant
    if event.collapse_key:
        message["collapse_key"], message["is_silent"] = event.collapse_key, event.is_silent
    if throttle := notification_type.throttle:
        message["throttle_key"] = notification_type.build_aggregation_key(ref, event.tenant)
        message["throttle_limit"], message["throttle_seconds"] = (
            throttle.limit,
            throttle.window.total_seconds(),
        )
    if event.deliver_at:
        message["is_scheduled"] = True
    if ref:
        message["ref_type"], message["ref_id"] = ref.type, ref.id
    if expires_at := _compute_expiry(event, now):
        message["expires_at"] = expires_at
    if actor:
        message["actor"] = actor
        if notification_type.aggregates:
            message["aggregation_key"] = notification_type.build_aggregation_key(ref, event.tenant)
            message["once_per_actor"] = notification_type.once_per_actor
    if notification_type.channels or notification_type.webhooks:
        message["channels"] = _list_channels(notification_type)
    return message


@lru_cache(maxsize=1024)
def _list_channels(notification_type: NotificationType) -> tuple[dict[str, Any], ...]:
    return tuple(
        {
            "key": channel.key,
            "kinds": list(channel.kinds),
            "after": channel.after.total_seconds() if channel.after else None,
            "has_digest": bool(channel.digest),
        }
        for channel in (*notification_type.channels, *notification_type.webhooks)
        if channel.on != ChannelTrigger.ACTION
    )


def _compute_expiry(event: Event, now: datetime) -> datetime | None:
    category = event.type.category
    expires_at = event.expires_at or (now + category.default_expiry if category.default_expiry else None)
    if category.max_expiry:
        max_expires_at = now + category.max_expiry
        return min(expires_at or max_expires_at, max_expires_at)
    return expires_at
