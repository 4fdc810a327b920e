"""The JSON objects of the server API, as typed dictionaries. Timestamps are RFC 3339 strings, in UTC."""

from collections.abc import Mapping, Sequence
from typing import Any, Literal, NotRequired, TypedDict

from tidings_client.models import Id, Pair


class NotificationFilters(TypedDict, total=False):
    """The keyword arguments of Client.list_notifications."""

    tenant: Id | None
    category: str | None
    type: str | None
    priority: str | None
    is_read: bool | None
    archived: bool
    snoozed: bool
    ref: Pair | None
    page: int
    page_size: int
    cursor: str | None
    locale: str | None
    timezone: str | None


class LatestActor(TypedDict):
    id: str
    name: str
    avatar: str | None


class Action(TypedDict):
    key: str
    label: str
    style: str
    link: str | None


class Notification(TypedDict):
    id: str
    type: str
    category: str
    priority: str
    tenant: str | None
    title: str
    body: str
    icon: str | None
    link: str | None
    ref_type: str | None
    ref_id: str | None
    actor_count: int
    latest_actor: LatestActor | None
    data: dict[str, Any]
    actions: list[Action]
    completed_action: str | None
    is_read: bool
    read_at: str | None
    seen_at: str | None
    archived_at: str | None
    snoozed_until: str | None
    expires_at: str | None
    activity_at: str
    created_at: str


class NotificationPage(TypedDict):
    items: list[Notification]
    total: int
    page: int
    page_size: int
    next_cursor: str | None
    version: int


class ChannelPreferences(TypedDict, total=False):
    muted_categories: Sequence[str]
    muted_types: Sequence[str]
    frequency: Literal["immediate", "hourly", "daily", "weekly", "off"]


class QuietHours(TypedDict):
    start: str
    end: str


class MutedRef(TypedDict):
    type: str
    id: str
    tenant: NotRequired[str | None]


class PreferenceChanges(TypedDict, total=False):
    """The keyword arguments of Client.update_preferences."""

    muted_categories: Sequence[str]
    muted_types: Sequence[str]
    muted_refs: Sequence[MutedRef]
    channels: Mapping[str, ChannelPreferences]
    quiet_hours: QuietHours | None
    timezone: str | None


class Preferences(TypedDict):
    muted_categories: list[str]
    muted_types: list[str]
    muted_refs: list[MutedRef]
    channels: dict[str, ChannelPreferences]
    quiet_hours: QuietHours | None
    timezone: str | None
    categories: list[dict[str, Any]]  # the labels and switches of a settings page


class StoredRecipient(TypedDict):
    kind: str
    id: str
    enabled: bool
    deleted: bool
    locale: str | None
    email: str | None
    timezone: str | None
    has_chat_url: bool
    attributes: dict[str, Any]


class TenantErasure(TypedDict):
    notifications: int
    events: int


class Erasure(TenantErasure):
    acts: int  # other recipients' notifications that had this recipient as an actor
