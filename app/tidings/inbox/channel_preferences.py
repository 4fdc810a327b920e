"""A recipient's mutes and frequency for each channel, quiet hours and time zone.

A tenant can have its own mutes, which add to the recipient's. Everything else applies to all tenants.
"""

from collections.abc import Collection, Mapping
from dataclasses import dataclass, field
from datetime import time
from enum import StrEnum, auto
from typing import Any, TypedDict

from sqlalchemy import func, select, update
from sqlalchemy.dialects.postgresql import insert

from tidings.catalog.model import Catalog, NotificationType
from tidings.db.database import Connection
from tidings.db.tables import inbox_tenants, inboxes
from tidings.domain import ChangeType, Recipient
from tidings.inbox.commands import lock_inboxes, record_change

IN_APP = "in_app"


class Frequency(StrEnum):
    IMMEDIATE = auto()
    HOURLY = auto()
    DAILY = auto()
    WEEKLY = auto()
    OFF = auto()


@dataclass(frozen=True, slots=True)
class QuietHours:
    """Local times. The window includes `start`, excludes `end`, and may span midnight."""

    start: time
    end: time

    def __contains__(self, local_time: time) -> bool:
        if self.start <= self.end:
            return self.start <= local_time < self.end
        return local_time >= self.start or local_time < self.end

    def format_times(self) -> dict[str, str]:
        return {"start": f"{self.start:%H:%M}", "end": f"{self.end:%H:%M}"}


@dataclass(frozen=True, slots=True)
class ChannelPreferences:
    """An entry of inboxes.channel_preferences."""

    muted_categories: Collection[str] = ()
    muted_types: Collection[str] = ()
    frequency: Frequency = Frequency.IMMEDIATE

    def is_muted(self, notification_type: NotificationType) -> bool:
        is_listed = notification_type.name in self.muted_types
        return notification_type.mutable and (
            is_listed or notification_type.category.name in self.muted_categories
        )


@dataclass(frozen=True, slots=True)
class ChannelSettings:
    channels: Mapping[str, ChannelPreferences] = field(default_factory=dict)
    tenant_channels: Mapping[str, ChannelPreferences] = field(default_factory=dict)  # only mutes
    quiet_hours: QuietHours | None = None
    timezone: str | None = None


class ChannelSettingsChanges(TypedDict, total=False):
    """An absent key is unchanged, also within `channels`, whose entries have the fields of ChannelPreferences."""

    channels: Mapping[str, Mapping[str, Any]]
    quiet_hours: QuietHours | None
    timezone: str | None


def list_channel_names(
    catalog: Catalog, kind: str, notification_type: NotificationType | None = None
) -> list[str]:
    """Return the channels that a recipient of `kind` has preferences for, or those that carry `notification_type`."""
    channels = notification_type.channels if notification_type else catalog.channels.values()
    return [IN_APP, *(channel.name for channel in channels if kind in channel.kinds)]


def read_channel_settings(
    conn: Connection, recipient: Recipient, tenant: str | None = None
) -> ChannelSettings:
    """It does no access check."""
    if not (row := _read_row(conn, recipient, tenant)):
        return ChannelSettings()
    channels, tenant_channels = (
        {name: ChannelPreferences(**entry) for name, entry in (entries or {}).items()}
        for entries in (row.channel_preferences, row.tenant_preferences)
    )
    quiet_hours = None if row.quiet_start is None else QuietHours(row.quiet_start, row.quiet_end)
    return ChannelSettings(channels, tenant_channels, quiet_hours, row.timezone)


def save_channel_settings(
    conn: Connection, recipient: Recipient, changes: ChannelSettingsChanges, tenant: str | None = None
) -> None:
    """It does no access check or validation. `conn` must be in a transaction."""
    lock_inboxes(conn, [recipient])
    row = _read_row(conn, recipient, tenant)
    own, of_tenant = dict(row.channel_preferences or {}), dict(row.tenant_preferences or {})
    for channel, entry in changes.get("channels", {}).items():
        for key, value in entry.items():
            target = of_tenant if tenant and key != "frequency" else own
            target[channel] = target.get(channel, {}) | {
                key: value if key == "frequency" else sorted(set(value))
            }
    values = {"channel_preferences": _remove_defaults(own), "timezone": changes.get("timezone", row.timezone)}
    if "quiet_hours" in changes:
        window = changes["quiet_hours"]
        values |= {"quiet_start": window and window.start, "quiet_end": window and window.end}
    if any(getattr(row, name) != value for name, value in values.items()):
        conn.execute_core(update(inboxes).where(inboxes.c.id == row.id).values(values))
        conn.execute_core(select(func.tidings.reschedule_channel_deliveries(row.id)))
        record_change(conn, row.id, ChangeType.PREFERENCES)
    if (tenant_entries := _remove_defaults(of_tenant)) != row.tenant_preferences:
        statement = insert(inbox_tenants).values(
            inbox_id=row.id, tenant=tenant, channel_preferences=tenant_entries
        )
        changed = {"channel_preferences": statement.excluded.channel_preferences}
        conn.execute_core(
            statement.on_conflict_do_update(index_elements=["inbox_id", "tenant"], set_=changed)
        )
        record_change(conn, row.id, ChangeType.PREFERENCES, tenant)


def _read_row(conn: Connection, recipient: Recipient, tenant: str | None) -> Any:
    of_tenant = select(inbox_tenants.c.channel_preferences).where(
        inbox_tenants.c.inbox_id == inboxes.c.id, inbox_tenants.c.tenant == (tenant or "")
    )
    columns = inboxes.c["id", "channel_preferences", "quiet_start", "quiet_end", "timezone"]
    query = select(*columns, of_tenant.scalar_subquery().label("tenant_preferences"))
    query = query.where(inboxes.c.recipient_id == recipient.id, inboxes.c.recipient_kind == recipient.kind)
    return conn.execute_core(query).fetchone()


def _remove_defaults(channels: Mapping[str, Mapping[str, Any]]) -> dict[str, Any] | None:
    """Keeps the inbox's row small, because every delivery rewrites it."""
    entries = {
        channel: {key: value for key, value in entry.items() if value and value != Frequency.IMMEDIATE}
        for channel, entry in channels.items()
    }
    return {channel: entry for channel, entry in entries.items() if entry} or None
