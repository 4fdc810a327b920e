"""Serializes an inbox's changes into message bodies, once per language and time zone for all of its sockets."""

import logging
from dataclasses import dataclass, field
from typing import NamedTuple
from zoneinfo import ZoneInfo

import msgspec

from tidings.catalog.model import Catalog
from tidings.domain import ChangeType, NotificationStatus, TenantScope
from tidings.inbox.change_log import Change, ChangeBatch
from tidings.inbox.notifications import NotificationRecord, serialize_notification
from tidings.realtime.limits import MAX_BODY_BYTES

ITEMS_DESTINATION = "/user/queue/notifications"
COUNT_DESTINATION = "/user/queue/notifications.unread-count"
CHANGES_DESTINATION = "/user/queue/notifications.changes"
DESTINATIONS = (ITEMS_DESTINATION, COUNT_DESTINATION, CHANGES_DESTINATION)

RESYNC_BODY = msgspec.json.encode({"change": ChangeType.RESYNC})

log = logging.getLogger(__name__)


class Message(NamedTuple):
    version: int
    destination: str
    body: bytes


class DisplaySettings(NamedTuple):
    """The headers of a socket that affect the text of its messages."""

    accept_language: str
    timezone: ZoneInfo | None = None


@dataclass(slots=True, eq=False, repr=False)
class MessageBatch:
    change_batch: ChangeBatch
    _kind: str
    _scope: TenantScope
    _catalog: Catalog
    _recipient_timezone: ZoneInfo | None = None
    _by_display: dict[DisplaySettings, list[Message]] = field(default_factory=dict)
    last_failed_version: int = 0  # the latest that `get_messages` could not serialize

    def serialize_count(self) -> bytes:
        return msgspec.json.encode(self.change_batch.count.to_dict(self._kind, self._scope))

    def get_messages(self, display: DisplaySettings) -> list[Message]:
        """Return the messages in version order."""
        if display not in self._by_display:
            self._by_display[display] = self._build_messages(display)
        return self._by_display[display]

    def _build_messages(self, display: DisplaySettings) -> list[Message]:
        # An arrival contains the notification's current state, so it supersedes earlier changes to it.
        superseded_ids: set[int] = set()
        messages = []
        for change in reversed(self.change_batch.changes):
            try:
                if message := self._build_message(change, superseded_ids, display):
                    messages.append(message)
            except Exception:
                log.exception("cannot serialize a notification", extra={"notification_ids": change.ids[:10]})
                self.last_failed_version = max(self.last_failed_version, change.version)
            if change.type == ChangeType.ARRIVED:
                superseded_ids.update(change.ids)
        messages.reverse()
        return messages

    def _build_message(
        self, change: Change, superseded_ids: set[int], display: DisplaySettings
    ) -> Message | None:
        records = [record for record in change.notifications if record.id not in superseded_ids]
        fields: dict[str, object] = {"change": change.type}
        match change.type:
            case ChangeType.ARRIVED if records and records[0].place == NotificationStatus.INBOX:
                item = self._serialize_item(records[0], display)
                return Message(change.version, ITEMS_DESTINATION, msgspec.json.encode(item))
            case ChangeType.ARRIVED if records and records[0].place == NotificationStatus.SNOOZED:
                fields["change"] = ChangeType.SNOOZED
            case ChangeType.ARRIVED | ChangeType.SEEN | None:
                return None
            case ChangeType.RESYNC:
                return Message(change.version, CHANGES_DESTINATION, RESYNC_BODY)
            case ChangeType.UNARCHIVED | ChangeType.UNSNOOZED | ChangeType.UPDATED:
                fields["items"] = [self._serialize_item(row, display) for row in records]
        if change.ids:
            fields["ids"] = [str(id_) for id_ in change.ids if id_ not in superseded_ids]
            if not fields["ids"]:
                return None
        if len(body := msgspec.json.encode(fields)) > MAX_BODY_BYTES:
            body = RESYNC_BODY
        return Message(change.version, CHANGES_DESTINATION, body)

    def _serialize_item(self, record: NotificationRecord, display: DisplaySettings) -> dict[str, object]:
        return serialize_notification(
            record,
            self._catalog,
            display.accept_language,
            timezone=display.timezone or self._recipient_timezone,
        )
