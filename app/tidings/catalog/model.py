"""The immutable objects of a validated catalog, which `tidings.catalog.loader` builds."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from datetime import timedelta
from functools import cached_property
from typing import Any
from zoneinfo import ZoneInfo

import msgspec

from tidings.catalog.arguments import Signature
from tidings.catalog.links import LinkPattern
from tidings.catalog.locales import Localized
from tidings.catalog.templates import Renderer, RenderError
from tidings.domain import KINDS, UUID_PATTERN, Recipient, Ref
from tidings.errors import InvalidError, Problem

DEFAULT_PRIORITY = "NORMAL"
DEFAULT_ICON = "bell"
WEBHOOK_KEY_PREFIX = "webhook:"
MAX_ACTIONS = 3
ACTION_STYLES = ("primary", "secondary", "danger")


@dataclass(frozen=True, slots=True)
class HostQuery:
    """SQL from the catalog, with `:name` parameters. `name` is its catalog key, for error messages."""

    name: str
    sql: str
    id_type: str = "text"
    timeout: timedelta = timedelta(seconds=2)


@dataclass(frozen=True, slots=True)
class GroupKind:
    """A kind of `to` address. `query` returns the member ids of group `:id`, including unavailable ones."""

    name: str
    member_kind: str
    query: HostQuery


@dataclass(frozen=True, slots=True)
class TargetRule:
    """The target of a reference type. A row from `check` grants access; without `check`, access is denied."""

    target_type: str
    id_in: str
    check: HostQuery | None


@dataclass(frozen=True, slots=True)
class ScheduledSource:
    """A query whose rows are events, run on the `cron` schedule with `:due_at` and `:due_date`."""

    name: str
    cron: str
    query: HostQuery
    enabled: bool


@dataclass(frozen=True, slots=True)
class RateLimit:
    """At most `limit` messages in any `window`, across all workers."""

    limit: int
    window: timedelta


@dataclass(frozen=True, slots=True, kw_only=True)
class Channel:
    """Sends a notification on delivery, or when it is still unread `after` its delivery."""

    name: str
    on: str = "delivered"
    after: timedelta | None = None
    types: frozenset[str] | None = None
    categories: frozenset[str] | None = None
    kinds: frozenset[str] = frozenset(KINDS)
    digest: timedelta | None = None
    rate_limit: RateLimit | None = None
    options: Mapping[str, Any] = field(default_factory=dict, hash=False)  # the keys of this transport only

    @property
    def key(self) -> str:
        """Identifies it in the delivery queue and in traces."""
        return self.name

    @property
    def transport(self) -> str:
        return self.name

    def matches_type(self, type_name: str, category_name: str) -> bool:
        return (self.types is None or type_name in self.types) and (
            self.categories is None or category_name in self.categories
        )


@dataclass(frozen=True, slots=True, kw_only=True)
class Webhook(Channel):
    """A channel to the host's own URL. Recipients have no preferences for it."""

    url: str
    secret_env: str

    @property
    def key(self) -> str:
        return f"{WEBHOOK_KEY_PREFIX}{self.name}"

    @property
    def transport(self) -> str:
        return "webhook"


@dataclass(frozen=True, slots=True)
class Throttle:
    """At most `limit` deliveries of a type per recipient, tenant and reference in any `window`."""

    limit: int
    window: timedelta


@dataclass(frozen=True, slots=True, eq=False)
class Category:
    name: str
    labels: Localized[str]
    default_expiry: timedelta | None
    max_expiry: timedelta | None
    retention: timedelta | None
    closed_to: frozenset[str]

    def get_label(self, accept_language: str) -> str:
        return self.labels[accept_language]


@dataclass(frozen=True, slots=True, eq=False)
class Action:
    """A button. With a `link` it only navigates; otherwise choosing it is recorded."""

    key: str
    labels: Localized[str]
    style: str
    link: LinkPattern | None


@dataclass(frozen=True, slots=True, eq=False)
class NotificationType:
    name: str
    category: Category
    priority: str
    icon: str
    kinds: frozenset[str]
    aggregates: bool
    once_per_actor: bool
    throttle: Throttle | None
    requires_actor: bool
    requires_expiry: bool
    retired: bool
    mutable: bool
    channels: tuple[Channel, ...]  # those whose filters match
    webhooks: tuple[Webhook, ...]
    labels: Localized[str]
    signature: Signature
    link_pattern: LinkPattern
    variable_links: tuple[LinkPattern, ...]  # its own and its actions', if they have a placeholder
    data: tuple[str, ...]  # the arguments that items expose
    actions: Mapping[str, Action]
    ref_types: tuple[str, ...] | None  # None accepts any type
    renderer: Renderer

    @property
    def link(self) -> str:
        """The URL pattern, or empty."""
        return self.link_pattern.text

    @property
    def requires_ref(self) -> bool:
        return any("id" in link.names for link in self.variable_links)

    @property
    def requires_tenant(self) -> bool:
        return any("tenant" in link.names for link in self.variable_links)

    def get_label(self, accept_language: str) -> str:
        return self.labels[accept_language]

    def validate_args(self, args: dict[str, Any]) -> tuple[dict[str, Any], list[Problem]]:
        """Return the arguments to store, and every problem. No message quotes a value.

        Blank optional arguments are removed, and non-strict text is repaired and truncated.
        """
        return self.signature.validate_args(args)

    def check_args(self, args: dict[str, Any]) -> list[Problem]:
        return self.validate_args(args)[1]

    def check_ref(self, ref: Ref | None) -> list[Problem]:
        if ref is None:
            if not self.requires_ref:
                return []
            type_hint = f", of type {' or '.join(self.ref_types)}" if self.ref_types else ""
            return [Problem("ref", f"is required{type_hint}")]
        if self.ref_types == ():
            return [Problem("ref", "is not accepted by this type")]
        if self.ref_types and ref.type not in self.ref_types:
            return [Problem("ref.type", f"must be {' or '.join(self.ref_types)}")]
        return []

    def check_links(self, ref: Ref | None, tenant: str | None, args: Mapping[str, Any]) -> list[Problem]:
        problems: list[Problem] = []
        for link in self.variable_links:
            problem = link.check_values(ref.id if ref else None, tenant, args)
            if problem and problem not in problems:
                problems.append(problem)
        return problems

    def check_kind(self, kind: str, field: str) -> Problem | None:
        """Return a problem for `field` if recipients of `kind` cannot receive this type."""
        if kind in self.kinds:
            return None
        return Problem(field, f"{self.name} does not allow recipient kind {kind}")

    def build_aggregation_key(self, ref: Ref | None, tenant: str | None = None) -> str:
        parts = [self.name, ref and ref.type, ref and ref.id]
        return msgspec.json.encode([*parts, tenant] if tenant else parts).decode()

    def build_link(
        self,
        ref_type: str | None,
        ref_id: str | None,
        tenant: str | None = None,
        args: Mapping[str, Any] = frozendict(),
        pattern: LinkPattern | None = None,
    ) -> str | None:
        """Return None if there is no link, or if the stored values are not valid for it. An action passes `pattern`."""
        is_ref_valid = not self.ref_types or ref_type in self.ref_types
        return (pattern or self.link_pattern).build_link(ref_id if is_ref_valid else None, tenant, args)

    def render_text(
        self,
        accept_language: str,
        args: dict[str, Any],
        actor_name: str | None = None,
        actor_count: int = 0,
        timezone: ZoneInfo | None = None,
    ) -> tuple[str, str]:
        """Return the title and the body, which may be empty. Raise RenderError if `args` is no longer valid."""
        return self.renderer.render_text(accept_language, args, actor_name, actor_count, timezone)

    def render_or_reject(
        self, locale: str, args: dict[str, Any], actor_name: str | None, actor_count: int
    ) -> tuple[str, str]:
        """Like `render_text`, for a new notification, which has no stored text to fall back to: raise InvalidError."""
        try:
            return self.renderer.render_text(locale, args, actor_name, actor_count)
        except RenderError as error:
            raise InvalidError.from_field("args", f"the text cannot be rendered: {error}") from None


@dataclass(frozen=True, eq=False)
class Catalog:
    """Hashable by identity, so that it can key caches."""

    default_locale: str
    locales: tuple[str, ...]
    types: Mapping[str, NotificationType]
    categories: Mapping[str, Category]
    recipients: Mapping[str, HostQuery]
    groups: Mapping[str, GroupKind]
    targets: Mapping[str, TargetRule]
    sources: Mapping[str, ScheduledSource]
    channels: Mapping[str, Channel]
    webhooks: Mapping[str, Webhook]
    anonymous_actor: Localized[str]  # the display name of an actor without a name
    warnings: tuple[str, ...]

    def get_visible_types(self, kind: str) -> tuple[NotificationType, ...]:
        return self._types_by_kind[kind]

    def get_visible_categories(self, kind: str) -> tuple[Category, ...]:
        return self._categories_by_kind[kind]

    def normalize_id(self, kind: str, recipient_id: str) -> str:
        """A UUID is case-insensitive if the kind has `id_type = "uuid"`. Any other id is opaque."""
        is_uuid = kind in self.uuid_kinds and UUID_PATTERN.fullmatch(recipient_id)
        return recipient_id.lower() if is_uuid else recipient_id

    def normalize_recipient(self, recipient: Recipient) -> Recipient:
        return Recipient(recipient.kind, self.normalize_id(*recipient))

    @cached_property
    def channels_by_key(self) -> dict[str, Channel]:
        """The channels and the webhooks."""
        return {channel.key: channel for channel in (*self.channels.values(), *self.webhooks.values())}

    @cached_property
    def immutable_types(self) -> frozenset[str]:
        """The names of the types that ignore preferences."""
        return frozenset(name for name, type_ in self.types.items() if not type_.mutable)

    @cached_property
    def datetime_types(self) -> frozenset[str]:
        """The types whose text depends on the reader's time zone."""
        return frozenset(name for name, type_ in self.types.items() if type_.renderer.datetimes)

    @cached_property
    def uuid_kinds(self) -> frozenset[str]:
        return frozenset(kind for kind, query in self.recipients.items() if query.id_type == "uuid")

    @cached_property
    def _types_by_kind(self) -> dict[str, tuple[NotificationType, ...]]:
        return {kind: tuple(type_ for type_ in self.types.values() if kind in type_.kinds) for kind in KINDS}

    @cached_property
    def _categories_by_kind(self) -> dict[str, tuple[Category, ...]]:
        used = {kind: {type_.category for type_ in self._types_by_kind[kind]} for kind in KINDS}
        return {
            kind: tuple(category for category in self.categories.values() if category in used[kind])
            for kind in KINDS
        }
