"""The JSON of the preference keys `channels`, `quietHours` and `timezone`."""

import re
from collections.abc import Iterator, Mapping
from datetime import time
from typing import Any

from marshmallow import fields
from marshmallow.validate import Length

from tidings.catalog.model import Catalog
from tidings.errors import Problem
from tidings.inbox.channel_preferences import (
    IN_APP,
    ChannelPreferences,
    ChannelSettings,
    Frequency,
    QuietHours,
    list_channel_names,
)
from tidings.inbox.preferences import PreferenceOption
from tidings.validation import parse_timezone
from tidings.web.inbox.api_variants import ApiVariant
from tidings.web.schemas import Text, ValidatedField

MAX_MUTED_NAMES = 2000
LIST_NAMES = ("muted_categories", "muted_types")

_TIME_PATTERN = "^([01][0-9]|2[0-3]):[0-5][0-9]$"
_QUIET_HOURS_SCHEMA = {
    "type": "object",
    "description": "Local times. Messages are deferred to `end`.",
    "required": ["start", "end"],
    "properties": {name: {"type": "string", "pattern": _TIME_PATTERN} for name in ("start", "end")},
    "additionalProperties": False,
}
_CHANNEL_NAMES = (IN_APP, "email", "web_push", "chat")


def build_channel_fields(variant: ApiVariant, *, is_response: bool) -> dict[str, fields.Field[Any]]:
    suffix = "" if is_response else "Changes"
    entry_schema = variant.build_schema(
        f"ChannelPreferences{suffix}",
        **{
            name: fields.List(Text(), required=is_response, validate=Length(max=MAX_MUTED_NAMES))
            for name in LIST_NAMES
        },
        frequency=ValidatedField(
            _parse_frequency, {"type": "string", "enum": list(map(str, Frequency))}, required=is_response
        ),
    )
    # A channel's name is the same in every variant.
    entries = {name: fields.Nested(entry_schema, data_key=name) for name in _CHANNEL_NAMES}
    nullable: dict[str, Any] = {"required": is_response, "allow_none": True}
    return {
        "channels": fields.Nested(variant.build_schema(f"Channels{suffix}", **entries), required=is_response),
        "quiet_hours": ValidatedField(_parse_quiet_hours, _QUIET_HOURS_SCHEMA, **nullable),
        "timezone": ValidatedField(lambda value: parse_timezone(value).key, {"type": "string"}, **nullable),
    }


def build_option_channels_field(variant: ApiVariant, title: str) -> fields.Field[Any]:
    inherited = fields.Boolean(metadata={"description": "With `tenant`: it is muted for all tenants."})
    schema = variant.build_schema(f"{title}Channel", muted=fields.Boolean(required=True), inherited=inherited)
    description = "The channels that carry it, and whether each one's own mutes cover it."
    return fields.Dict(
        fields.String(), fields.Nested(schema), required=True, metadata={"description": description}
    )


def find_channel_problems(
    catalog: Catalog, kind: str, channels: Mapping[str, Mapping[str, Any]]
) -> Iterator[Problem]:
    for name, entry in channels.items():
        if name not in list_channel_names(catalog, kind):
            yield Problem(f"channels.{name}", "is not declared in the catalog for this API")
        elif name == IN_APP and entry.get("frequency") not in (None, Frequency.IMMEDIATE, Frequency.OFF):
            yield Problem(f"channels.{name}.frequency", "must be immediate or off")


class ChannelSettingsSerializer:
    def __init__(
        self, variant: ApiVariant, catalog: Catalog, kind: str, settings: ChannelSettings, has_tenant: bool
    ) -> None:
        self._variant = variant
        self._catalog = catalog
        self._kind = kind
        self._settings = settings
        self._has_tenant = has_tenant

    def serialize_settings(self, categories: list[PreferenceOption]) -> dict[str, Any]:
        """Omit the names that can no longer be muted, so that a PUT accepts the result."""
        settings, format_key = self._settings, self._variant.format_key
        options = (categories, [option for category in categories for option in category.types])
        channels = {}
        for name in list_channel_names(self._catalog, self._kind):
            own = settings.channels.get(name, ChannelPreferences())
            mutes = settings.tenant_channels.get(name, ChannelPreferences()) if self._has_tenant else own
            channels[name] = {
                format_key(key): [
                    each.name for each in listed if each.mutable and each.name in getattr(mutes, key)
                ]
                for key, listed in zip(LIST_NAMES, options, strict=True)
            } | {"frequency": own.frequency}
        window = settings.quiet_hours
        return {
            "channels": channels,
            format_key("quiet_hours"): window and window.format_times(),
            "timezone": settings.timezone,
        }

    def serialize_option_channels(self, option: PreferenceOption) -> dict[str, Any]:
        """`option` is a category if it has `types`."""
        types = [self._catalog.types[each.name] for each in option.types or [option]]

        def is_muted(entries: Mapping[str, ChannelPreferences], name: str) -> bool:
            entry = entries.get(name, ChannelPreferences())
            return option.name in entry.muted_categories if option.types else entry.is_muted(types[0])

        result = {}
        for name in {
            name: None for each in types for name in list_channel_names(self._catalog, self._kind, each)
        }:
            is_own = is_muted(self._settings.channels, name)
            result[name] = {"muted": is_own or is_muted(self._settings.tenant_channels, name)}
            if self._has_tenant:
                result[name]["inherited"] = is_own
        return result


def _parse_frequency(value: object) -> Frequency:
    if not isinstance(value, str) or value not in Frequency:
        raise ValueError(f"must be one of {', '.join(Frequency)}")
    return Frequency(value)


def _parse_quiet_hours(value: object) -> QuietHours:
    if not isinstance(value, dict) or value.keys() != {"start", "end"}:
        raise ValueError("must be an object with start and end, or null")
    for name, text in value.items():
        if not isinstance(text, str) or not re.fullmatch(_TIME_PATTERN, text):
            raise ValueError(f"{name} must be a time from 00:00 to 23:59")
    if value["start"] == value["end"]:
        raise ValueError("start and end must differ")
    return QuietHours(time.fromisoformat(value["start"]), time.fromisoformat(value["end"]))
