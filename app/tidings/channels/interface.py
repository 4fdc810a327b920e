"""The interface between the delivery queue and a channel's module.

The queue decides what to send and when: preferences, digests, rate limits, retries and suppression. A module
only finds addresses, and formats and transmits a `Message`.
"""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from datetime import datetime
from enum import StrEnum, auto
from typing import Any, Protocol
from urllib.parse import urljoin
from zoneinfo import ZoneInfo

from tidings.catalog.model import Catalog, Channel
from tidings.db.database import Connection, Database
from tidings.domain import Recipient
from tidings.inbox.notifications import NotificationRecord
from tidings.recipients.contacts import Contact
from tidings.settings import Settings

MAX_DIGEST_ITEMS = 20


@dataclass(frozen=True, slots=True)
class ChannelContext:
    """A transport is created again when the catalog changes."""

    channel: Channel
    catalog: Catalog
    settings: Settings
    db: Database
    environ: Mapping[str, str] = field(repr=False)

    def build_absolute_url(self, link: str | None) -> str | None:
        """Resolve `link` against TIDINGS_APP_URL. Return None for a path if that is unset."""
        url = urljoin(self.settings.app_url, link) if link else None
        return url if url and not url.startswith("/") else None


@dataclass(frozen=True, slots=True, kw_only=True)
class Message:
    """One message for one recipient and tenant. Its notifications passed the check before sending."""

    id: str  # a UUID, the same on every retry
    recipient: Recipient
    address: str = field(repr=False)  # from Transport.find_addresses
    notifications: tuple[NotificationRecord, ...]  # newest first, at most MAX_DIGEST_ITEMS
    created_at: datetime  # when it was enqueued
    locale: str  # the recipient's, or else the catalog's default
    timezone: ZoneInfo | None = None  # from the preferences, or else from `contact`
    tenant: str | None = None
    contact: Contact = field(default_factory=Contact)
    remaining_count: int = 0  # the notifications of a digest that `notifications` omits
    is_digest: bool = False  # a digest may have only one notification
    trigger: str = "delivered"  # the channel's `on` when it was enqueued
    event_id: str | None = None  # None for a digest
    payload: Mapping[str, Any] | None = None  # of an "action" trigger, whose `notifications` may be empty


class SendStatus(StrEnum):
    SENT = auto()
    RETRY = auto()  # this message failed temporarily
    THROTTLED = auto()  # as HTTP 429: like RETRY, but it never exhausts the retries
    FAILED = auto()  # permanently: no retry
    NO_ADDRESS = auto()
    SUPPRESS = auto()  # like FAILED, and nothing more is sent to `Message.address` until it changes


@dataclass(frozen=True, slots=True)
class SendResult:
    status: SendStatus = SendStatus.SENT
    reason: str | None = None  # stored and logged, so it has no address, secret or text: "SMTP 451"
    retry_after: float = 0  # the minimum delay of this message's retry, in seconds
    # Suspends the channel in all workers. Only for a provider that all recipients share. `math.inf` lasts until
    # an operator resumes the channel.
    pause_seconds: float | None = None


@dataclass(frozen=True, slots=True)
class ChannelCheck:
    """A result for `tidings doctor`. It is a failure if it has a `remediation`."""

    message: str
    remediation: str | None = None


class Sender(Protocol):
    """Sends one message at a time, on a worker thread. It may keep a connection open between messages."""

    def send_message(self, message: Message) -> SendResult:
        """Return within `Transport.timeout_seconds`. An exception is logged by its class and counts as RETRY."""

    def abort_message(self) -> None:
        """Make a running `send_message` return soon, if possible. Called from another thread on shutdown."""

    def close(self) -> None:
        """Release the connection without waiting for the peer. The sender is not used again."""


class Transport(Protocol):
    """The class that `registry.py` names for a channel."""

    max_concurrency: int  # senders per worker
    timeout_seconds: float

    def __init__(self, context: ChannelContext) -> None:
        """Do no network I/O. Raise SettingsError if a setting is unusable: messages then stay queued."""

    def find_addresses(
        self, conn: Connection, contacts: Mapping[Recipient, Contact]
    ) -> Mapping[Recipient, str]:
        """Omit the recipients who have no address. Their deliveries end as `no_address`."""

    def create_sender(self) -> Sender:
        """Do no network I/O: a sender connects in `send_message`."""

    def check_channel(self) -> Iterable[ChannelCheck]:
        """Verify the configuration for `tidings doctor`. It may connect, but sends no message."""
