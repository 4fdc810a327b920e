"""Decides for each due delivery whether to skip, defer or send it, and builds the messages.

A claim is one transaction, and one worker at a time claims a channel's deliveries. That keeps a digest in one
message and makes the rate limit exact. Messages are sent after the commit, by all workers concurrently.
"""

import logging
from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace
from datetime import datetime, timedelta
from uuid import uuid4
from zoneinfo import ZoneInfo

from tidings.catalog.model import Webhook
from tidings.channels import digests, limits, repository
from tidings.channels.digests import DigestContent, DigestRequest
from tidings.channels.interface import ChannelContext, Message, Transport
from tidings.channels.repository import DeliveryUpdate, DueDelivery
from tidings.channels.scheduling import get_next_digest_time, skip_quiet_hours
from tidings.channels.traceparents import find_traceparents
from tidings.db.database import Connection
from tidings.domain import ChannelReason, ChannelState, ChannelTrigger, Recipient
from tidings.errors import HostQueryError
from tidings.inbox.channel_preferences import Frequency, QuietHours
from tidings.inbox.notifications import NotificationRecord, format_record_columns
from tidings.recipients.contacts import Contact, read_contacts

LEASE_MARGIN_SECONDS = 30  # added to the transport's timeout, for the claim and for recording the result
HOST_QUERY_RETRY_SECONDS = 5
LOCK_RETRY_SECONDS = 0.02

_ADDRESS_FIELDS = {"email": "email", "chat": "chat_url"}
_DIGEST_FREQUENCIES = (Frequency.HOURLY, Frequency.DAILY, Frequency.WEEKLY)
_READ_NOTIFICATIONS = f"""
    SELECT {format_record_columns("n")} FROM tidings.notification_records n WHERE id = ANY (%s::bigint[])
"""

log = logging.getLogger(__name__)


@dataclass(frozen=True, slots=True)
class ClaimedMessage:
    delivery_id: int
    attempts: int
    message: Message
    traceparents: Collection[str] = ()


@dataclass(frozen=True, slots=True)
class ClaimResult:
    messages: Sequence[ClaimedMessage] = ()
    unsent_count: int = 0  # the due rows that were processed and need no message of their own
    retry_seconds: float = 0  # until another claim can succeed


def claim_messages(
    context: ChannelContext, transport: Transport, message_limit: int, extra_rows: int
) -> ClaimResult:
    """Lease up to `message_limit` messages. `extra_rows` allows for due rows that result in no message."""
    key, rate_limit = context.channel.key, context.channel.rate_limit
    with repository.open_transaction(context.db) as conn:
        if not (now := repository.try_lock_channel(conn, key)):
            return ClaimResult(retry_seconds=LOCK_RETRY_SECONDS)
        if rate_limit:
            quota, retry_seconds = limits.read_quota(conn, key, rate_limit)
            if not (message_limit := min(message_limit, quota)):
                return ClaimResult(retry_seconds=retry_seconds)
        result = _Claim(conn, context, transport, now).claim_messages(message_limit, extra_rows)
        if rate_limit and result.messages:
            limits.record_usage(conn, key, rate_limit, len(result.messages))
    return result


def _is_deferred_arrival(row: DueDelivery) -> bool:
    """Quiet hours defer one such row for each bump of an aggregate."""
    return row.is_deferred and row.trigger == ChannelTrigger.DELIVERED


class _Claim:
    def __init__(
        self, conn: Connection, context: ChannelContext, transport: Transport, now: datetime
    ) -> None:
        self._conn = conn
        self._context = context
        self._channel = context.channel
        self._transport = transport
        self._now = now
        self._lease = timedelta(seconds=transport.timeout_seconds + LEASE_MARGIN_SECONDS)
        self._check_params = {
            "channel": self._channel.key,
            "immutable_types": list(context.catalog.immutable_types),
            "excluded_types": [
                name
                for name, type_ in context.catalog.types.items()
                if not self._channel.matches_type(name, type_.category.name)
            ],
            "after": self._channel.after or timedelta(),
        }
        self._updates: list[DeliveryUpdate] = []
        self._contacts: dict[Recipient, Contact] = {}
        self._addresses: dict[Recipient, str] = {}

    def claim_messages(self, message_limit: int, extra_rows: int) -> ClaimResult:
        due_rows = repository.list_due_deliveries(self._conn, self._check_params, message_limit + extra_rows)
        rows = self._filter_available([row for row in due_rows if self._apply_check(row)])
        rows = self._filter_addressed([row for row in rows if self._apply_schedule(row)])
        groups: dict[object, list[DueDelivery]] = {}
        for row in rows:
            groups.setdefault(self._get_message_key(row), []).append(row)
        # The other groups stay due.
        selected = list(groups.values())[:message_limit]
        unsent_count = len(self._updates) + sum(len(group) - 1 for group in selected)
        return ClaimResult(self._build_messages(self._acquire_leases(selected)), unsent_count)

    def _get_message_key(self, row: DueDelivery) -> object:
        """Rows with the same key result in one message."""
        if self._is_digest_member(row):
            return "digest", row.inbox_id, row.tenant
        return ("notification", row.notification_id) if _is_deferred_arrival(row) else row.id

    def _apply_check(self, row: DueDelivery) -> bool:
        if row.skip_reason:
            self._updates.append(DeliveryUpdate(row.id, ChannelState.SKIPPED, row.skip_reason))
        elif row.snoozed_until and row.snoozed_until > self._now:
            update = self._build_delay(row, row.snoozed_until, ChannelReason.SNOOZED)
            self._updates.append(replace(update, due_at=row.snoozed_until))
        else:
            return True
        return False

    def _filter_available(self, rows: list[DueDelivery]) -> list[DueDelivery]:
        for kind in {row.recipient_kind for row in rows}:
            kind_rows = [row for row in rows if row.recipient_kind == kind]
            try:
                ids = {row.recipient_id for row in kind_rows}
                self._contacts |= read_contacts(self._conn, self._context.catalog, kind, ids)
            except HostQueryError as error:
                log.warning("messages postponed", extra={"channel": self._channel.key, "failure": str(error)})
                self._updates += (
                    DeliveryUpdate(
                        row.id,
                        reason=row.reason,
                        delay_seconds=HOST_QUERY_RETRY_SECONDS,
                        is_deferred=row.is_deferred,
                    )
                    for row in kind_rows
                )
                continue
            for row in kind_rows:
                if row.trigger == ChannelTrigger.ACTION:  # a completed action needs no availability check
                    self._contacts.setdefault(row.recipient, Contact())
                elif row.recipient not in self._contacts:
                    self._updates.append(
                        DeliveryUpdate(row.id, ChannelState.SKIPPED, ChannelReason.UNAVAILABLE)
                    )
        updated_ids = {update.id for update in self._updates}
        return [row for row in rows if row.id not in updated_ids]

    def _apply_schedule(self, row: DueDelivery) -> bool:
        """Return whether `row` may be sent now. The result depends only on its `due_at` and the current preferences."""
        zone = self._get_zone(row) or self._context.settings.timezone
        has_preferences, is_digest_member = self._is_mutable(row), self._is_digest_member(row)
        send_at = row.due_at
        if is_digest_member and has_preferences and row.frequency in _DIGEST_FREQUENCIES:
            send_at = get_next_digest_time(row.due_at, Frequency(row.frequency), zone)
        elif is_digest_member and self._channel.digest:
            send_at += self._channel.digest
        send_at = max(send_at, self._now) if is_digest_member else self._now
        if has_preferences and row.quiet_start and row.quiet_end:
            send_at = skip_quiet_hours(send_at, QuietHours(row.quiet_start, row.quiet_end), zone)
        # Every member is deferred once, even if it is late, so that a backlog is combined too.
        if send_at <= self._now and (row.is_deferred or not is_digest_member):
            return True
        reason = ChannelReason.DIGEST if is_digest_member else ChannelReason.QUIET_HOURS
        self._updates.append(replace(self._build_delay(row, send_at, reason), is_deferred=True))
        return False

    def _filter_addressed(self, rows: list[DueDelivery]) -> list[DueDelivery]:
        if not rows:
            return rows
        contacts = {row.recipient: self._contacts[row.recipient] for row in rows}
        self._addresses |= self._transport.find_addresses(self._conn, contacts)
        suppressions = limits.list_suppressions(self._conn, self._channel.key, {row.inbox_id for row in rows})
        addressed = []
        for row in rows:
            if not (address := self._addresses.get(row.recipient)):
                field = _ADDRESS_FIELDS.get(self._channel.key)
                reason = f"invalid {field}" if field in contacts[row.recipient].invalid_fields else None
                self._updates.append(DeliveryUpdate(row.id, ChannelState.NO_ADDRESS, reason))
            elif row.inbox_id in suppressions and suppressions[row.inbox_id] == limits.hash_address(address):
                self._updates.append(DeliveryUpdate(row.id, ChannelState.SKIPPED, ChannelReason.SUPPRESSED))
            else:
                addressed.append(row)
        return addressed

    def _acquire_leases(self, groups: list[list[DueDelivery]]) -> list[DueDelivery]:
        """Store all updates. Return the leased rows, one for each message, including new digests."""
        rows, requests = [], {}
        for group in groups:
            if self._is_digest_member(group[0]):
                row = next(filter(self._is_mutable, group), group[0])
                # A type that ignores preferences must not make the other rows bypass their schedule.
                is_restricted = not self._is_mutable(row) and self._has_schedule(row)
                requests[DigestRequest(str(uuid4()), row.inbox_id, row.tenant, row.type, is_restricted)] = row
            else:
                rows.append(replace(group[0], message_id=group[0].message_id or str(uuid4())))
        seconds = self._lease.total_seconds()
        leases = [DeliveryUpdate(row.id, delay_seconds=seconds, message_id=row.message_id) for row in rows]
        updated_ids = repository.update_deliveries(self._conn, self._updates + leases)
        rows = [row for row in rows if row.id in updated_ids]
        repository.skip_deferred_bumps(self._conn, self._channel.key, [*filter(_is_deferred_arrival, rows)])
        if requests:
            ids = digests.create_digests(self._conn, self._check_params, list(requests), self._lease)
            rows += (
                replace(
                    row,
                    id=ids[request.message_id],
                    message_id=request.message_id,
                    trigger=ChannelTrigger.DIGEST,
                    event_id=None,
                    notification_id=None,
                    attempts=0,
                    created_at=self._now,
                )
                for request, row in requests.items()
            )
        return rows

    def _build_messages(self, rows: list[DueDelivery]) -> list[ClaimedMessage]:
        contents = {row.id: DigestContent([row.notification_id], 1) for row in rows if row.notification_id}
        if digest_ids := [row.id for row in rows if row.trigger == ChannelTrigger.DIGEST]:
            contents |= digests.check_digests(self._conn, self._check_params, digest_ids)
        ids = [each for content in contents.values() for each in content.notification_ids]
        cursor = self._conn.execute(_READ_NOTIFICATIONS, [ids]) if ids else ()
        records = {record.id: record for record in map(NotificationRecord._make, cursor)}
        traceparents = (
            find_traceparents(self._conn, [row.id for row in rows]) if self._context.settings.tracing else {}
        )
        messages, updates = [], []
        for row in rows:
            content = contents.get(row.id, DigestContent((), 0))
            notifications = tuple(records[each] for each in content.notification_ids if each in records)
            if notifications or row.trigger == ChannelTrigger.ACTION:
                remaining_count = content.notification_count - len(content.notification_ids)
                message = self._build_message(row, notifications, remaining_count)
                messages.append(ClaimedMessage(row.id, row.attempts, message, traceparents.get(row.id, ())))
            else:
                updates.append(DeliveryUpdate(row.id, ChannelState.SKIPPED, ChannelReason.DELETED))
        repository.update_deliveries(self._conn, updates)
        return messages

    def _build_message(
        self, row: DueDelivery, notifications: tuple[NotificationRecord, ...], remaining_count: int
    ) -> Message:
        contact, is_digest = self._contacts[row.recipient], row.trigger == ChannelTrigger.DIGEST
        return Message(
            id=str(row.message_id),
            recipient=row.recipient,
            address=self._addresses[row.recipient],
            notifications=notifications,
            created_at=row.created_at,
            locale=contact.locale or self._context.catalog.default_locale,
            timezone=self._get_zone(row),
            tenant=row.tenant,
            contact=contact,
            remaining_count=remaining_count,
            is_digest=is_digest,
            trigger=self._channel.on if is_digest else row.trigger,
            event_id=row.event_id,
            payload=row.payload,
        )

    def _build_delay(self, row: DueDelivery, run_at: datetime, reason: str) -> DeliveryUpdate:
        return DeliveryUpdate(row.id, reason=reason, delay_seconds=(run_at - self._now).total_seconds())

    def _get_zone(self, row: DueDelivery) -> ZoneInfo | None:
        name = row.timezone or self._contacts[row.recipient].timezone
        return ZoneInfo(name) if name else None

    def _is_mutable(self, row: DueDelivery) -> bool:
        return (
            not isinstance(self._channel, Webhook) and row.type not in self._context.catalog.immutable_types
        )

    def _has_schedule(self, row: DueDelivery) -> bool:
        has_preferences = row.frequency in _DIGEST_FREQUENCIES or row.quiet_start is not None
        return has_preferences and not isinstance(self._channel, Webhook)

    def _is_digest_member(self, row: DueDelivery) -> bool:
        """Deliveries that waited for a digest are still combined if the recipient changes to `immediate`."""
        return row.trigger in (ChannelTrigger.DELIVERED, ChannelTrigger.UNREAD) and (
            self._channel.digest is not None
            or row.reason == ChannelReason.DIGEST
            or (row.frequency in _DIGEST_FREQUENCIES and self._is_mutable(row))
        )
