"""The preference routes: muted categories and types, with the labels for a settings page."""

from typing import Any

from flask import Response
from marshmallow import Schema, fields
from marshmallow.validate import Length

from tidings.errors import InvalidError, Problem
from tidings.inbox import preferences as repository
from tidings.inbox.channel_preferences import ChannelSettings, read_channel_settings, save_channel_settings
from tidings.inbox.preferences import PreferenceOption, Preferences
from tidings.web.blueprint import Blueprint
from tidings.web.inbox.api_variants import ApiVariant
from tidings.web.inbox.auth import get_context
from tidings.web.inbox.channel_preferences import (
    LIST_NAMES,
    MAX_MUTED_NAMES,
    ChannelSettingsSerializer,
    build_channel_fields,
    build_option_channels_field,
    find_channel_problems,
)
from tidings.web.inbox.muted_references import make_muted_refs_field, read_muted_refs, save_muted_refs
from tidings.web.responses import make_json_response
from tidings.web.schemas import Text


def add_preference_routes(blueprint: Blueprint, variant: ApiVariant) -> None:
    response_schema = _build_response_schema(variant)
    request_fields = {
        name: fields.List(Text(), load_default=(), validate=Length(max=MAX_MUTED_NAMES))
        for name in LIST_NAMES
    } | build_channel_fields(variant, is_response=False)

    @blueprint.route("/preferences")
    @blueprint.response(200, response_schema)
    def get_preferences() -> Response:
        """List the categories and types, and which of them are muted"""
        context = get_context()
        with context.db.connect() as conn:
            preferences = repository.get_preferences(conn, context.identity)
            inherited = repository.get_inherited_preferences(conn, context.identity)
            muted_refs = read_muted_refs(conn, variant, context.identity)
            settings = read_channel_settings(
                conn, context.identity.recipient, context.identity.scope.selected
            )
        return make_json_response(
            _serialize_preferences(variant, preferences, inherited, settings) | muted_refs
        )

    @blueprint.route("/preferences", methods=["PUT"])
    @blueprint.arguments(variant.build_schema("Mutes", **request_fields, muted_refs=make_muted_refs_field()))
    @blueprint.response(200, response_schema)
    def replace_preferences(body: Any) -> Response:
        """Replace the muted categories and types

        A muted event is not delivered. Existing notifications are unaffected. With `tenant`, the mutes apply
        to that tenant only, in addition to those saved without it. Of `channels`, the quiet hours and the time zone,
        whatever is omitted stays unchanged.
        """
        context, preferences = get_context(), Preferences(body["muted_categories"], body["muted_types"])
        _validate_preferences(variant, preferences, body.get("channels", {}))
        recipient, tenant = context.identity.recipient, context.identity.scope.selected
        with context.db.transaction() as conn:
            repository.save_preferences(conn, context.identity, preferences)
            save_muted_refs(conn, variant, context.identity, body)
            inherited = repository.get_inherited_preferences(conn, context.identity)
            muted_refs = read_muted_refs(conn, variant, context.identity)
            save_channel_settings(conn, recipient, body, tenant)
            settings = read_channel_settings(conn, recipient, tenant)
        return make_json_response(
            _serialize_preferences(variant, preferences, inherited, settings) | muted_refs
        )


def _build_response_schema(variant: ApiVariant) -> type[Schema]:
    def make_option_list(title: str, key: str, **extra_fields: fields.Field[Any]) -> fields.List[Any]:
        strings = {name: fields.String(required=True) for name in (key, "label")}
        booleans = {name: fields.Boolean(required=True) for name in ("muted", "mutable")}
        inherited = fields.Boolean(metadata={"description": "With `tenant`: it is muted for all tenants."})
        schema = variant.build_schema(
            title,
            **strings,
            **booleans,
            inherited=inherited,
            channels=build_option_channels_field(variant, title),
            **extra_fields,
        )
        return fields.List(fields.Nested(schema), required=True)

    return variant.build_schema(
        "Preferences",
        **{name: fields.List(fields.String(), required=True) for name in LIST_NAMES},
        muted_refs=make_muted_refs_field(required=True),
        **build_channel_fields(variant, is_response=True),
        categories=make_option_list(
            "CategorySwitch", "category", types=make_option_list("TypeSwitch", "type")
        ),
    )


def _list_options(preferences: Preferences) -> tuple[list[PreferenceOption], list[PreferenceOption]]:
    """Return the category options and the type options of the request's recipient."""
    context = get_context()
    kind = context.identity.recipient.kind
    categories = repository.list_preference_options(
        context.catalog, kind, context.accept_language, preferences
    )
    return categories, [option for category in categories for option in category.types]


def _validate_preferences(variant: ApiVariant, preferences: Preferences, channels: dict[str, Any]) -> None:
    options_by_list = dict(zip(LIST_NAMES, _list_options(preferences), strict=True))
    context = get_context()
    problems = list(find_channel_problems(context.catalog, context.identity.recipient.kind, channels))
    entries = {"": {"muted_categories": preferences.categories, "muted_types": preferences.types}}
    entries |= {f"channels.{name}.": entry for name, entry in channels.items()}
    for key, names, options in (
        (prefix + variant.format_key(list_name), entry.get(list_name, ()), options)
        for prefix, entry in entries.items()
        for list_name, options in options_by_list.items()
    ):
        is_mutable = {option.name: option.mutable for option in options}
        problems += [
            Problem(
                key, f"{name} cannot be muted" if name in is_mutable else f"{name} is unknown to this API"
            )
            for name in names
            if not is_mutable.get(name)
        ]
    if problems:
        raise InvalidError(problems)


def _serialize_preferences(
    variant: ApiVariant, preferences: Preferences, inherited: Preferences | None, settings: ChannelSettings
) -> dict[str, Any]:
    """Omit the names that the catalog no longer allows to be muted, so that a PUT accepts the result."""
    categories, types = _list_options(preferences)
    muted_categories = [option.name for option in categories if option.mutable and option.muted]
    muted_types = [option.name for option in types if option.mutable and option.name in preferences.types]
    inherited_keys = {
        (key, option.name)
        for key, options in zip(
            ("category", "type"), _list_options(inherited) if inherited else ((), ()), strict=True
        )
        for option in options
        if option.muted
    }
    context = get_context()
    channels = ChannelSettingsSerializer(
        variant, context.catalog, context.identity.recipient.kind, settings, inherited is not None
    )

    def serialize_option(key: str, option: PreferenceOption) -> dict[str, Any]:
        is_inherited = (key, option.name) in inherited_keys
        body = {
            key: option.name,
            "label": option.label,
            "muted": option.muted or is_inherited,
            "mutable": option.mutable,
            "channels": channels.serialize_option_channels(option),
        }
        return body | {"inherited": is_inherited} if inherited else body

    return {
        variant.format_key("muted_categories"): muted_categories,
        variant.format_key("muted_types"): muted_types,
        **channels.serialize_settings(categories),
        "categories": [
            serialize_option("category", category)
            | {"types": [serialize_option("type", option) for option in category.types]}
            for category in categories
        ],
    }
