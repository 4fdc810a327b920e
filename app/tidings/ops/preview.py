"""Renders a notification type's templates in each locale, for an event or with sample arguments."""

from dataclasses import dataclass
from datetime import UTC, datetime
from typing import Any

from tidings.catalog.arguments import Argument, Boolean, Currency, Date, DateTime, Money, Number, Path, Text
from tidings.catalog.locales import has_locale
from tidings.catalog.model import Catalog, NotificationType
from tidings.catalog.templates import RenderError
from tidings.events.validation import Event

SAMPLE_COUNT = 3


@dataclass(frozen=True, slots=True)
class Preview:
    locale: str
    title: str
    body: str
    fallback_locale: str | None  # the locale of the text, if the type has no translation for `locale`


def render_event_previews(catalog: Catalog, event: Event) -> list[Preview]:
    actor_name = event.actor.name if event.actor else None
    return _render_previews(catalog, event.type, event.args, actor_name, int(event.actor is not None))


def render_sample_previews(
    catalog: Catalog, notification_type: NotificationType, *, required_only: bool = False
) -> list[Preview]:
    """With `required_only`, optional arguments and actors are omitted."""
    args = build_sample_arguments(notification_type, required_only=required_only)
    actor_count = SAMPLE_COUNT if notification_type.aggregates else 1
    if required_only:
        actor_count = int(notification_type.requires_actor)
    actor_name = "‹actor›" if actor_count else None
    return _render_previews(catalog, notification_type, args, actor_name, actor_count)


def _render_previews(
    catalog: Catalog,
    notification_type: NotificationType,
    args: dict[str, Any],
    actor_name: str | None,
    actor_count: int,
) -> list[Preview]:
    previews, translations = [], notification_type.renderer.translations
    for locale in catalog.locales:
        try:
            title, body = notification_type.render_text(locale, args, actor_name, actor_count)
        except RenderError as error:
            title, body = "No preview", str(error)
        fallback_locale = None if has_locale(translations.locales, locale) else translations[locale].locale
        previews.append(Preview(locale, title, body, fallback_locale))
    return previews


def build_sample_arguments(
    notification_type: NotificationType, *, required_only: bool = False
) -> dict[str, Any]:
    return {
        name: _build_sample_value(name, argument)
        for name, argument in notification_type.signature.arguments.items()
        if argument.required or not required_only
    }


def _build_sample_value(name: str, argument: Argument) -> object:
    now = datetime.now(UTC)
    match argument:
        case Boolean():
            return True
        case Currency():
            return "USD"
        case Path():
            return f"/{name}"
        case Number():
            value = 1250 if isinstance(argument, Money) else SAMPLE_COUNT
            value = value if argument.min is None else max(value, argument.min)
            return value if argument.max is None else min(value, argument.max)
        case Text():
            return f"‹{name}›"[: argument.max_length]
        case DateTime():
            return now.isoformat(timespec="seconds")
        case Date():
            return now.date().isoformat()
    return f"‹{name}›"
