"""A stored notification and its JSON formats. Text and links are rendered here, at read time."""

from datetime import UTC, datetime
from operator import itemgetter
from typing import Any, NamedTuple
from zoneinfo import ZoneInfo

from tidings.catalog.bidi import remove_unmatched_controls
from tidings.catalog.model import Catalog, NotificationType
from tidings.catalog.templates import RenderError
from tidings.domain import USER


class NotificationRecord(NamedTuple):
    """A row of the view tidings.notification_records. Its timestamps are naive UTC."""

    id: int
    recipient_kind: str
    recipient_id: str
    tenant: str | None
    place: str
    type: str
    category: str
    priority: str
    icon: str | None
    title: str
    body: str
    template_key: str | None
    template_args: dict[str, Any]
    ref_type: str | None
    ref_id: str | None
    actor_count: int
    latest_actor: dict[str, Any] | None
    read_at: datetime | None
    seen_at: datetime | None
    archived_at: datetime | None
    snoozed_until: datetime | None
    expired_at: datetime | None
    activity_at: datetime
    created_at: datetime
    completed_action: str | None = None
    imported_link: str | None = None


# The values that serialize_notification() computes, in its order.
_STORED_FIELDS = (*NotificationRecord._fields, "id_text", "is_read")
_RENDERED_FIELDS = (
    "rendered_title",
    "rendered_body",
    "link",
    "rendered_actor",
    "actor_profile",
    "data",
    "actions",
)


class JsonFormat:
    """Selects and names fields. Each word of `specification` is `key=field`, or a field that is its own key."""

    def __init__(self, specification: str) -> None:
        self.specification = specification
        pairs = [word.split("=") for word in specification.split()]
        self.keys = [pair[0] for pair in pairs]
        self.get_values = itemgetter(*((_STORED_FIELDS + _RENDERED_FIELDS).index(pair[-1]) for pair in pairs))
        self.timestamp_keys = [pair[0] for pair in pairs if pair[-1].endswith(("_at", "_until"))]
        self.is_rendered = any(pair[-1] in _RENDERED_FIELDS for pair in pairs)


# A test compares the first three with the OpenAPI schemas.
USER_FORMAT = JsonFormat("""
    id=id_text userId=recipient_id type category priority title=rendered_title body=rendered_body link
    refType=ref_type refId=ref_id icon actorCount=actor_count latestActor=actor_profile read=is_read readAt=read_at
    seenAt=seen_at archivedAt=archived_at expiredAt=expired_at activityAt=activity_at createdAt=created_at tenant
    data actions completedAction=completed_action snoozedUntil=snoozed_until
""")
BACK_OFFICE_FORMAT = JsonFormat("""
    id=id_text type category priority title=rendered_title body=rendered_body icon ref_type ref_id is_read read_at
    seen_at archived_at expires_at=expired_at activity_at created_at tenant data actions completed_action
    snoozed_until
""")
SERVER_FORMAT = JsonFormat(f"{BACK_OFFICE_FORMAT.specification} link actor_count latest_actor=actor_profile")
WEBHOOK_FORMAT = JsonFormat("""
    id=id_text type category priority icon title=rendered_title body=rendered_body args=template_args link ref_type
    ref_id actor_count latest_actor=rendered_actor is_read expires_at=expired_at created_at tenant
""")
EXPORT_FORMAT = JsonFormat("""
    id=id_text place type category priority icon title body args=template_args ref_type ref_id actor_count
    latest_actor is_read read_at seen_at archived_at snoozed_until expires_at=expired_at activity_at created_at tenant
    completed_action imported_link
""")


def serialize_notification(
    record: NotificationRecord,
    catalog: Catalog,
    accept_language: str,
    json_format: JsonFormat | None = None,
    timezone: ZoneInfo | None = None,
) -> dict[str, Any]:
    """`json_format` defaults to that of the inbox API for the recipient's kind."""
    json_format = json_format or (USER_FORMAT if record.recipient_kind == USER else BACK_OFFICE_FORMAT)
    values: tuple[object, ...] = (*record, str(record.id), record.read_at is not None)
    if json_format.is_rendered:
        notification_type = catalog.types.get(record.type)
        data, actions, args = {}, [], record.template_args
        if notification_type and notification_type.data:
            data = {name: args[name] for name in notification_type.data if name in args}
        if notification_type and notification_type.actions:
            actions = _serialize_actions(record, notification_type, accept_language)
        actor = profile = record.latest_actor
        if actor:
            name = remove_unmatched_controls(actor.get("name") or catalog.anonymous_actor[accept_language])
            profile = {"id": actor.get("id"), "name": name, "avatar": actor.get("avatar")}
            actor = actor | {"name": name}
        text = render_text(record, catalog, accept_language, timezone)
        values += (*text, build_link(record, catalog), actor, profile, data, actions)
    item = dict(zip(json_format.keys, json_format.get_values(values)))  # noqa: B905 - equal by construction
    for key in json_format.timestamp_keys:
        if timestamp := item[key]:
            item[key] = timestamp.replace(tzinfo=UTC)
    return item


def build_link(record: NotificationRecord, catalog: Catalog) -> str | None:
    notification_type = catalog.types.get(record.type)
    if record.imported_link or not notification_type:
        return record.imported_link
    return notification_type.build_link(record.ref_type, record.ref_id, record.tenant, record.template_args)


def _serialize_actions(
    record: NotificationRecord, notification_type: NotificationType, accept_language: str
) -> list[dict[str, Any]]:
    """Omit an action whose link cannot be built: without the link, a client would submit it."""
    actions = []
    for action in notification_type.actions.values():
        link = action.link and notification_type.build_link(
            record.ref_type, record.ref_id, record.tenant, record.template_args, action.link
        )
        if link or not action.link:
            label = action.labels[accept_language]
            actions.append({"key": action.key, "label": label, "style": action.style, "link": link})
    return actions


def format_record_columns(source: str) -> str:
    """Return a select list that reads each field of NotificationRecord by name from the SQL row `source`."""
    return ", ".join(f"{source}.{name}" for name in NotificationRecord._fields)


def render_text(
    record: NotificationRecord, catalog: Catalog, accept_language: str, timezone: ZoneInfo | None = None
) -> tuple[str, str]:
    """Return the title and body. Falls back to the stored text if the template is missing or cannot be rendered."""
    text = _render_template(record, catalog, accept_language, timezone)
    return text or (remove_unmatched_controls(record.title), remove_unmatched_controls(record.body))


def get_text_locale(record: NotificationRecord, catalog: Catalog, accept_language: str) -> str:
    """Return the locale of the text that `render_text` returns."""
    if record.template_key and _render_template(record, catalog, accept_language):
        return catalog.types[record.template_key].renderer.translations[accept_language].locale
    return catalog.default_locale


def _render_template(
    record: NotificationRecord, catalog: Catalog, accept_language: str, timezone: ZoneInfo | None = None
) -> tuple[str, str] | None:
    if template := catalog.types.get(record.template_key or ""):
        actor_name = record.latest_actor.get("name") if record.latest_actor else None
        try:
            return template.render_text(
                accept_language, record.template_args, actor_name, record.actor_count, timezone
            )
        except RenderError:
            pass
    return None
