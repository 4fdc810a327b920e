"""Explains why a channel's message was or was not sent."""

from collections.abc import Iterator
from typing import Any

from sqlalchemy import select

from tidings.catalog.model import Catalog
from tidings.db.database import Connection
from tidings.db.tables import channel_deliveries, inboxes, suppressed_addresses
from tidings.domain import ChannelReason, ChannelState, ChannelTrigger, DeliveryOutcome, Recipient
from tidings.events.trace import EventTrace
from tidings.inbox.channel_preferences import ChannelPreferences, Frequency
from tidings.ops.explain.queries import format_timestamp

_MAX_DESCRIBED_RECIPIENTS = 5
_READ_OUTCOME = "SELECT outcome FROM tidings.find_delivery(%s, %s, %s)"
_SKIP_CAUSES = {
    ChannelReason.READ: "the notification was read first",
    ChannelReason.ARCHIVED: "the notification was archived first",
    ChannelReason.MUTED: "the recipient has muted it",
    ChannelReason.WITHDRAWN: "the event was withdrawn",
    ChannelReason.DELETED: "the notification was deleted",
    ChannelReason.REPLACED: "a later event with its collapse key replaced it",
    ChannelReason.MERGED: "after the quiet hours, one message covered all events of its aggregate",
    ChannelReason.EXPIRED: "the notification expired",
    ChannelReason.UNAVAILABLE: "the recipient is unavailable, or the type is no longer visible to their kind",
    ChannelReason.SUPPRESSED: "the provider rejected this address earlier, and it has not changed",
}
_WAIT_CAUSES = {
    ChannelReason.DIGEST: "waits for the recipient's digest",
    ChannelReason.QUIET_HOURS: "waits for the end of the recipient's quiet hours",
    ChannelReason.SNOOZED: "waits because the notification was snoozed",
}


def describe_channels(
    conn: Connection, catalog: Catalog, trace: EventTrace, recipient: Recipient | None
) -> Iterator[str]:
    """Describe each channel for `recipient`, or else for the first recipients of the event."""
    listed = [Recipient(each.kind, each.id) for each in trace.recipients if each.channels]
    for each in [recipient] if recipient else listed[:_MAX_DESCRIBED_RECIPIENTS]:
        query = select(channel_deliveries).join(inboxes, inboxes.c.id == channel_deliveries.c.inbox_id)
        query = query.where(
            inboxes.c.recipient_kind == each.kind,
            inboxes.c.recipient_id == each.id,
            channel_deliveries.c.event_id == trace.event_id,
        )
        rows = conn.execute_core(query.order_by(channel_deliveries.c.channel)).fetchall()
        for row in rows:
            yield f"The message to {each.kind}:{each.id} by {row.channel} {describe_delivery(row)}."
        if recipient:
            yield from _describe_absent_channels(
                conn, catalog, trace, recipient, {row.channel for row in rows}
            )
    if not recipient and len(listed) > _MAX_DESCRIBED_RECIPIENTS:
        yield "Specify a recipient to see the channels of another."


def describe_channel_preferences(entries: dict[str, Any] | None, scope: str = "") -> Iterator[str]:
    """`entries` is the column channel_preferences of an inbox or of one of its tenants."""
    for channel, entry in sorted((entries or {}).items()):
        preferences = ChannelPreferences(**entry)
        if muted := [*preferences.muted_categories, *preferences.muted_types]:
            yield f"For {channel}{scope}, the recipient has muted {', '.join(muted)}."
        if preferences.frequency != Frequency.IMMEDIATE:
            yield f"For {channel}{scope}, the recipient's frequency is {preferences.frequency}."


def describe_channel_settings(conn: Connection, inbox: Any) -> Iterator[str]:
    """`inbox` is a row of tidings.inboxes."""
    yield from describe_channel_preferences(inbox.channel_preferences)
    if inbox.quiet_start is not None:
        yield f"The recipient's quiet hours are {inbox.quiet_start:%H:%M} to {inbox.quiet_end:%H:%M} local time."
    for row in conn.execute_core(
        select(suppressed_addresses).where(suppressed_addresses.c.inbox_id == inbox.id)
    ):
        rejected_at = format_timestamp(row.created_at)
        yield f"The {row.channel} address that was rejected at {rejected_at} ({row.reason}) is suppressed."


def describe_delivery(row: Any) -> str:
    detail = f" ({row.reason})" if row.reason else ""
    match row.state:
        case ChannelState.SENT:
            in_digest = " in a digest" if row.reason == ChannelReason.DIGEST else ""
            return f"was sent{in_digest} at {format_timestamp(row.finished_at)}"
        case ChannelState.SKIPPED:
            return f"was not sent: {_SKIP_CAUSES[row.reason]}"
        case ChannelState.NO_ADDRESS:
            return f"was not sent: the recipient has no address{detail}"
        case ChannelState.FAILED:
            return f"failed permanently or exhausted its retries{detail}"
    if row.digest_id:
        return "is in a digest that is being sent or retried"
    run_at = format_timestamp(row.run_at)
    if row.reason in _WAIT_CAUSES:
        return f"{_WAIT_CAUSES[row.reason]}, until {run_at}"
    if row.attempts:
        return f"failed{detail}, and is retried at {run_at}"
    if row.message_id:
        return "is being sent"
    return f"is due at {run_at}" + (
        ", if the notification is still unread" if row.trigger == ChannelTrigger.UNREAD else ""
    )


def _describe_absent_channels(
    conn: Connection, catalog: Catalog, trace: EventTrace, recipient: Recipient, enqueued_keys: set[str]
) -> Iterator[str]:
    outcomes = conn.execute(_READ_OUTCOME, [trace.event_id, *recipient]).fetchall()
    if not outcomes or not (notification_type := catalog.types.get(trace.type or "")):
        return
    [(outcome,)] = outcomes
    for key, channel in catalog.channels_by_key.items():
        if key in enqueued_keys or channel.on == ChannelTrigger.ACTION:
            continue
        if not channel.matches_type(notification_type.name, notification_type.category.name):
            cause = "its `types` or `categories` exclude this type"
        elif recipient.kind not in channel.kinds:
            cause = "its `kinds` exclude this recipient"
        elif outcome == DeliveryOutcome.DELIVERED:
            cause = "this is an announcement or an import, the channel was declared later, or the record was pruned"
        elif outcome == DeliveryOutcome.MERGED:
            cause = "the aggregate already had a pending reminder, or had already counted this actor"
        elif outcome == DeliveryOutcome.REPLACED:
            cause = "the replacement was silent, or the notification already had a pending reminder"
        else:
            cause = f"the outcome is {outcome}"
        yield f"No message was queued for {key}: {cause}."
