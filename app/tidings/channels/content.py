"""The plain text and absolute links of a message, for the channels that people read."""

from dataclasses import dataclass
from datetime import UTC, datetime
from functools import lru_cache
from typing import Any
from urllib.parse import quote
from zoneinfo import ZoneInfo

from tidings.catalog.formats import format_timestamp
from tidings.catalog.locales import normalize_locale
from tidings.channels.interface import ChannelContext, Message
from tidings.channels.labels import Labels, get_labels
from tidings.inbox.notifications import JsonFormat, NotificationRecord, serialize_notification

_ITEM_FORMAT = JsonFormat("title=rendered_title body=rendered_body link data actions")
# Every other character could end a URL in plain text, HTML or Markdown.
_URL_CHARACTERS = "%/:?#[]&=+,;@!$"


@dataclass(frozen=True, slots=True)
class ActionLink:
    label: str
    url: str
    is_primary: bool


@dataclass(frozen=True, slots=True)
class Item:
    title: str  # one line
    body: str
    url: str | None
    actions: tuple[ActionLink, ...]  # without those that record a choice, which needs the recipient's token
    type: str
    category: str  # its label
    time: str
    data: dict[str, Any]
    is_mutable: bool


@dataclass(frozen=True, slots=True)
class Content:
    title: str
    items: tuple[Item, ...]
    remaining_count: int
    labels: Labels


def render_content(context: ChannelContext, message: Message) -> Content:
    labels = get_labels(message.locale, context.catalog.default_locale)
    items = tuple(_render_item(context, message, record, labels) for record in message.notifications)
    total_count = len(items) + message.remaining_count
    title = items[0].title if total_count == 1 else labels.format_digest_title(total_count)
    return Content(title, items, message.remaining_count, labels)


def _render_item(
    context: ChannelContext, message: Message, record: NotificationRecord, labels: Labels
) -> Item:
    catalog = context.catalog
    fields = serialize_notification(record, catalog, message.locale, _ITEM_FORMAT, message.timezone)
    notification_type, category = catalog.types.get(record.type), catalog.categories.get(record.category)
    minute: datetime = record.activity_at.replace(second=0, microsecond=0, tzinfo=UTC)
    return Item(
        title=" ".join(fields["title"].splitlines()),
        body=fields["body"],
        url=_build_url(context, fields["link"]),
        actions=tuple(
            ActionLink(action["label"], url, action["style"] == "primary")
            for action in fields["actions"]
            if (url := _build_url(context, action["link"]))
        ),
        type=record.type,
        category=category.get_label(message.locale) if category else "",
        time=_format_time(minute, message.locale, labels.locale, message.timezone),
        data=fields["data"],
        is_mutable=notification_type.mutable if notification_type else True,
    )


@lru_cache(maxsize=1024)
def _format_time(minute: datetime, locale: str, fallback_locale: str, timezone: ZoneInfo | None) -> str:
    """A host's query can return any text as the locale."""
    try:
        locale = normalize_locale(locale, allow_suffix=True)
    except ValueError:
        locale = fallback_locale
    return format_timestamp(minute, "medium", locale, timezone)


def _build_url(context: ChannelContext, link: str | None) -> str | None:
    url = context.build_absolute_url(link)
    return url and quote(url, safe=_URL_CHARACTERS)
