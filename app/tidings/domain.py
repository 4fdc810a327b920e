"""The constants, enums and value types that all packages share."""

import re
from dataclasses import dataclass
from enum import StrEnum, auto
from typing import NamedTuple

USER = "user"
ACCOUNT = "account"
CUSTOMER = "personal_customer"
KINDS = (USER, ACCOUNT, CUSTOMER)

# The two kinds of `to` that are neither a recipient nor a group declared in the catalog.
TOPIC = "topic"
EVERYONE = "everyone"

PRIORITIES = ("LOW", "NORMAL", "HIGH", "CRITICAL")
MIN_POSTGRES_VERSION = 15
MAX_ID_LENGTH = 128
UUID_PATTERN = re.compile(r"[0-9a-f]{8}(?:-[0-9a-f]{4}){3}-[0-9a-f]{12}", re.IGNORECASE)


class EventState(StrEnum):
    """events.state"""

    PENDING = auto()
    SCHEDULED = auto()
    DONE = auto()
    REJECTED = auto()
    FAILED = auto()
    CANCELLED = auto()


class Resolution(StrEnum):
    """events.resolution: whether any recipient has the event."""

    DELIVERED = auto()
    NO_RECIPIENT = auto()


class DeliveryOutcome(StrEnum):
    """deliveries.outcome. CONFLICT is reported but stored as in_conflict."""

    DELIVERED = auto()
    MERGED = auto()
    REPLACED = auto()
    SUPERSEDED = auto()
    EXCLUDED = auto()
    THROTTLED = auto()
    SELF = auto()
    MUTED = auto()
    EXPIRED = auto()
    WITHDRAWN = auto()
    CONFLICT = auto()
    UNAVAILABLE = auto()
    ERASED = auto()


# The outcomes with which an event reached the inbox.
RECEIVED_OUTCOMES = (DeliveryOutcome.DELIVERED, DeliveryOutcome.MERGED, DeliveryOutcome.REPLACED)


class ChannelState(StrEnum):
    """channel_deliveries.state"""

    PENDING = auto()
    SENT = auto()
    FAILED = auto()  # rejected permanently, or its retries are exhausted
    SKIPPED = auto()
    NO_ADDRESS = auto()


class ChannelTrigger(StrEnum):
    """channel_deliveries.trigger"""

    DELIVERED = auto()
    UNREAD = auto()
    ACTION = auto()
    DIGEST = auto()


class ChannelReason(StrEnum):
    """channel_deliveries.reason, unless that is a provider's failure."""

    # Why a pending delivery waits.
    DIGEST = auto()
    QUIET_HOURS = auto()
    SNOOZED = auto()
    # Why a delivery was skipped.
    READ = auto()
    ARCHIVED = auto()
    MUTED = auto()
    WITHDRAWN = auto()
    DELETED = auto()
    REPLACED = auto()
    MERGED = auto()
    EXPIRED = auto()
    UNAVAILABLE = auto()
    SUPPRESSED = auto()


class NotificationStatus(StrEnum):
    """notifications.place"""

    INBOX = auto()
    ARCHIVE = auto()
    SNOOZED = auto()
    EXPIRED = auto()


class ChangeType(StrEnum):
    """changes.change"""

    ARRIVED = auto()
    READ = auto()
    UNREAD = auto()
    SEEN = auto()
    ARCHIVED = auto()
    UNARCHIVED = auto()
    SNOOZED = auto()
    UNSNOOZED = auto()
    REMOVED = auto()
    UPDATED = auto()
    PREFERENCES = auto()
    RESYNC = auto()


class Recipient(NamedTuple):
    """The owner of an inbox. A tuple, because hot paths use it as a dictionary key."""

    kind: str
    id: str


@dataclass(frozen=True, slots=True)
class TenantScope:
    """The tenants that a reader has access to. Every scope includes the notifications without a tenant."""

    claimed: tuple[str, ...] | None = None  # the token's claim, if it has one
    selected: str | None = None  # narrows the scope to one granted tenant
    is_unrestricted: bool = False  # for the server API

    @property
    def granted_tenants(self) -> list[str] | None:
        """The `grants` parameter of the SQL functions."""
        return None if self.is_unrestricted else list(self.claimed or ())

    @property
    def visible_tenants(self) -> list[str] | None:
        """The `scope` parameter of the SQL functions."""
        return [self.selected] if self.selected else self.granted_tenants

    def is_granted(self, tenant: str) -> bool:
        return self.is_unrestricted or tenant in (self.claimed or ())


NO_TENANTS = TenantScope()
ALL_TENANTS = TenantScope(is_unrestricted=True)


@dataclass(frozen=True, slots=True)
class Ref:
    """The resource that a notification is about."""

    type: str
    id: str


@dataclass(frozen=True, slots=True)
class Actor:
    """The originator of a notification. If `kind` is None, the recipient's kind applies."""

    id: str
    name: str  # empty if the producer provided none
    avatar: str | None = None
    kind: str | None = None
