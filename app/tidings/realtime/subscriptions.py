"""The subscriptions of one session. Each has a version cursor, which serves both live pushes and replays."""

import time
from dataclasses import dataclass
from operator import attrgetter
from typing import NamedTuple

from tidings.inbox.counts import UnreadCount
from tidings.realtime import limits, messages, stomp
from tidings.realtime.errors import DisconnectReason, SessionError
from tidings.realtime.messages import DisplaySettings, MessageBatch

_MESSAGE_FRAME = (
    b"MESSAGE\ndestination:%b\nsubscription:%b\nmessage-id:%d\ninbox-version:%d\n"
    b"content-type:application/json\ncontent-length:%d\n\n%b\0"
)
_FRAME_OVERHEAD_BYTES = 200
_ENCODED_DESTINATIONS = {destination: destination.encode() for destination in messages.DESTINATIONS}
_RESYNC_CURSOR = -1  # of a subscription whose `resync` is deferred


@dataclass(slots=True, eq=False)
class Subscription:
    id: bytes  # escaped for a header
    destination: str
    cursor: int | None  # every change up to this version has been sent
    receipt: str | None  # sent once the cursor is set
    resync_deadline: float
    # A read that began before the SUBSCRIBE may be older than the client's state, so it is skipped.
    is_in_read: bool = False
    max_lag: int = limits.MAX_RESUME_LAG
    sent_count: UnreadCount | None = None  # the last count sent, unless another message has followed it


class _PendingMessage(NamedTuple):
    version: int
    subscription: Subscription
    body: bytes


class Subscriptions:
    __slots__ = ("_by_id", "_message_id", "is_lagging", "is_resync_deferred")

    def __init__(self) -> None:
        self._by_id: dict[str, Subscription] = {}
        self._message_id = 0
        # Set by `advance_cursors` if another read is required: immediately, or after a delay.
        self.is_lagging = self.is_resync_deferred = False

    def add_subscription(self, id_: str, destination: str, since: int | None, receipt: str | None) -> None:
        if destination not in messages.DESTINATIONS:
            message = f"destination must be one of {', '.join(messages.DESTINATIONS)}"
            raise SessionError(DisconnectReason.UNKNOWN_DESTINATION, message)
        if id_ in self._by_id:
            raise stomp.build_frame_error("id is in use by another subscription")
        if len(self._by_id) >= limits.MAX_SUBSCRIPTIONS:
            message = f"a socket may have at most {limits.MAX_SUBSCRIPTIONS} subscriptions"
            raise SessionError(DisconnectReason.TOO_MANY_SUBSCRIPTIONS, message)
        cursor = None if destination == messages.COUNT_DESTINATION else since
        deadline = time.monotonic() + limits.RESYNC_DELAY_SECONDS
        self._by_id[id_] = Subscription(
            stomp.escape_header(id_).encode(), destination, cursor, receipt, deadline
        )

    def remove_subscription(self, id_: str) -> list[bytes]:
        """Return the RECEIPT frame of its SUBSCRIBE, if that is still pending."""
        removed = self._by_id.pop(id_, None)
        return stomp.encode_receipt(removed.receipt if removed else None)

    def pop_pending_receipts(self) -> list[bytes]:
        """Return the RECEIPT frames that `advance_cursors` has not. Call it only to close the socket."""
        frames = []
        for subscription in self._by_id.values():
            frames += stomp.encode_receipt(subscription.receipt)
            subscription.receipt = None
        return frames

    def begin_read(self, is_writable: bool) -> list[int]:
        """Call immediately before the change log is read. Return the cursors that need changes."""
        cursors = []
        for subscription in self._by_id.values():
            subscription.is_in_read, cursor = is_writable, subscription.cursor
            needs_changes = is_writable and subscription.destination != messages.COUNT_DESTINATION
            if needs_changes and cursor is not None and cursor != _RESYNC_CURSOR:
                cursors.append(cursor)
        return cursors

    def advance_cursors(self, batch: MessageBatch, display: DisplaySettings) -> list[bytes]:
        """Return the frames to send: receipts, then changes in version order, then the count."""
        inbox_version = batch.change_batch.count.version
        frames: list[bytes] = []
        lagging: dict[Subscription, int] = {}
        count_subscriptions = []
        self.is_lagging = self.is_resync_deferred = False
        for subscription in self._by_id.values():
            if not subscription.is_in_read:
                self.is_lagging = True
                continue
            if subscription.receipt is not None:
                frames += stomp.encode_receipt(subscription.receipt)
                subscription.receipt = None
            if subscription.destination == messages.COUNT_DESTINATION:
                count_subscriptions.append(subscription)
            elif subscription.cursor is None or subscription.cursor == inbox_version:
                subscription.cursor, subscription.max_lag = inbox_version, limits.MAX_LIVE_LAG
            else:
                lagging[subscription] = subscription.cursor
        pending = self._replay_changes(lagging, batch, display) if lagging else []
        if pending:
            for subscription in count_subscriptions:
                subscription.sent_count = None
        # The count follows all earlier changes, so that a client can resume from its version.
        if all(subscription.cursor == inbox_version for subscription in lagging):
            for subscription in count_subscriptions:
                if subscription.cursor != inbox_version:
                    subscription.cursor = inbox_version
                    if not batch.change_batch.is_count_redundant(subscription.sent_count):
                        subscription.sent_count = batch.change_batch.count
                        pending.append(_PendingMessage(inbox_version, subscription, batch.serialize_count()))
        elif not self.is_resync_deferred:
            self.is_lagging = True
        for version, subscription, body in pending:
            self._message_id += 1
            destination = _ENCODED_DESTINATIONS[subscription.destination]
            frames.append(
                _MESSAGE_FRAME % (destination, subscription.id, self._message_id, version, len(body), body)
            )
        return frames

    def _replay_changes(
        self, cursors: dict[Subscription, int], batch: MessageBatch, display: DisplaySettings
    ) -> list[_PendingMessage]:
        change_batch, batch_messages = batch.change_batch, batch.get_messages(display)
        pending, with_gap = [], []
        for subscription, cursor in cursors.items():
            exceeds_max_lag = change_batch.count.version - cursor > subscription.max_lag
            if exceeds_max_lag or change_batch.has_gap_after(cursor) or cursor < batch.last_failed_version:
                with_gap.append(subscription)
            else:
                subscription.max_lag = limits.MAX_LIVE_LAG
                pending += [
                    _PendingMessage(version, subscription, body)
                    for version, destination, body in batch_messages
                    if version > cursor and destination == subscription.destination
                ]
        if len(cursors) > 1:
            pending.sort(key=attrgetter("version"))
        end_version = _truncate_burst(pending) or change_batch.end_version
        for subscription, cursor in cursors.items():
            subscription.cursor = max(cursor, end_version)
        return pending + self._build_resync(with_gap, change_batch.count.version) if with_gap else pending

    def _build_resync(self, with_gap: list[Subscription], version: int) -> list[_PendingMessage]:
        """Send `resync` to the subscriptions of CHANGES_DESTINATION or, if there are none, to `with_gap`."""
        targets = [each for each in self._by_id.values() if each.destination == messages.CHANGES_DESTINATION]
        if not targets and time.monotonic() < max(each.resync_deadline for each in with_gap):
            # A SUBSCRIBE to CHANGES_DESTINATION may be in flight. Meanwhile, nothing after the gap is sent.
            self.is_resync_deferred = True
            for subscription in with_gap:
                subscription.cursor = _RESYNC_CURSOR
            return []
        for subscription in with_gap + targets:
            if subscription.is_in_read:
                subscription.cursor = version
        return [_PendingMessage(version, target, messages.RESYNC_BODY) for target in targets or with_gap]


def _truncate_burst(pending: list[_PendingMessage]) -> int | None:
    """Delete the versions beyond MAX_BURST_BYTES. If there are any, return the last remaining version."""
    byte_count = 0
    for index, (version, subscription, body) in enumerate(pending):
        byte_count += len(body) + len(subscription.id) + _FRAME_OVERHEAD_BYTES
        if byte_count > limits.MAX_BURST_BYTES and index and version != pending[index - 1].version:
            del pending[index:]
            return pending[-1].version
    return None
