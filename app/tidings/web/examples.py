"""The examples that Swagger UI prefills. They fit the current catalog, and name only ids that start with "example"."""

import json
import re
from contextlib import suppress
from datetime import UTC, datetime, timedelta
from typing import Any

import psycopg
from flask import Flask, Response

from tidings.catalog.model import NotificationType
from tidings.domain import KINDS, TOPIC, USER
from tidings.errors import TidingsError
from tidings.events.publisher import validate_events
from tidings.ops.preview import build_sample_arguments
from tidings.web.openapi import Api
from tidings.web.runtime import get_catalog, get_runtime

_EVENT_ID, _ID, _TYPE = "example-event", "example", "EXAMPLE"
# So that trying a DELETE does not make the example of a GET fail.
_DELETED_ID = "example-deleted"
_UNUSED_NOTIFICATION_ID = "0"
_RECIPIENT = {"kind": USER, "id": _ID}
_GROUP = {"kind": TOPIC, "id": _ID}
_PATH_VALUES = {
    "event_id": _EVENT_ID,
    "kind": USER,
    "group_kind": TOPIC,
    "type": _TYPE,
    "ref_type": _TYPE,
    "notification_id": _UNUSED_NOTIFICATION_ID,
}
# A P-256 point whose private key was discarded.
_PUSH_KEYS = {
    "p256dh": "BCT9TBqknGwrkvWzXB0Kh7hnJBW6WQB44TDSswu585HbwBjv79HJ6628hhktcRgDaihZUYqKsatLCeBbnLTPPx0",
    "auth": "A" * 22,
}


def register_examples(app: Flask, api: Api) -> None:
    """Replace the view of /openapi.json, because the catalog can change while the process runs."""

    def get_document() -> Response:
        document = json.loads(json.dumps(api.spec.to_dict()))  # a deep copy
        _add_examples(document)
        return Response(json.dumps(document), mimetype="application/json")

    app.view_functions["api-docs.openapi_json"] = get_document


def _add_examples(document: dict[str, Any]) -> None:
    """Each operation gets its own path parameters, because their examples differ."""
    bodies = _build_bodies()
    for path, operations in document["paths"].items():
        path_parameters = operations.get("parameters", ())
        for method in operations.keys() - {"parameters"}:
            operation, route = operations[method], f"{method.upper()} {path}"
            # An action exists only on one of the caller's own notifications, so no value can be prefilled.
            if path_parameters and "/actions/" not in path:
                examples = [
                    each | {"example": _get_path_value(route, each["name"])} for each in path_parameters
                ]
                operation["parameters"] = [*examples, *operation.get("parameters", ())]
            if "requestBody" in operation:
                # Without an example, Swagger UI would fill every optional field with a placeholder.
                body = next((body for pattern, body in bodies.items() if re.search(pattern, route)), {})
                operation["requestBody"]["content"]["application/json"]["example"] = body


def _get_path_value(route: str, name: str) -> str:
    if " /api/v1/" not in route:
        return _UNUSED_NOTIFICATION_ID
    is_deletion = route.startswith("DELETE") or route.endswith("/erase")
    return _PATH_VALUES.get(name, _DELETED_ID if is_deletion else _ID)


def _build_bodies() -> dict[str, object]:
    """By a pattern of the method and path. The first match applies."""
    next_week = (datetime.now(UTC) + timedelta(weeks=1)).strftime("%Y-%m-%dT00:00:00Z")
    push_host = next(iter(get_runtime().settings.web_push_hosts), "").replace("*", _ID)
    endpoint = {"endpoint": f"https://{push_host}/{_ID}"}
    return {
        "/snooze$": {"until": next_week},
        "^PUT /api/notifications/preferences$": {"mutedCategories": [], "mutedTypes": []},
        "/preferences$": {"muted_categories": [], "muted_types": []},
        "^PUT .*/push-subscriptions$": endpoint | {"keys": _PUSH_KEYS},
        "/push-subscriptions$": endpoint,
        "/events$": _build_event(next_week),
        "/unread-counts$": {"recipients": [_RECIPIENT]},
        "/members$": {"add": [_RECIPIENT]},
        "^DELETE .*/recipients$": [_RECIPIENT | {"id": _DELETED_ID}],
        "^DELETE .*/groups$": [_GROUP | {"id": _DELETED_ID}],
        "^DELETE .*/resources$": [{"type": _TYPE, "id": _DELETED_ID}],
        "/recipients$": [_RECIPIENT | {"locale": "en"}],
        "/groups$": [_GROUP | {"members": [_RECIPIENT]}],
        "/resources$": [{"type": _TYPE, "id": _ID}],
        "/recipients/{kind}/{id}$": {"enabled": True, "locale": "en"},
        "/groups/{group_kind}/{id}$": {"members": [_RECIPIENT]},
    }


def _build_event(expires_at: str) -> dict[str, Any]:
    """Return a valid event of the first type that allows one, or a placeholder while Postgres is unavailable."""
    with suppress(psycopg.Error, TidingsError):
        catalog = get_catalog()
        for notification_type in catalog.types.values():
            event = _build_event_of_type(notification_type, expires_at)
            if validate_events(catalog, [event]).entries:
                return event
    return {"event_id": _EVENT_ID, "type": _TYPE, "to": _RECIPIENT}


def _build_event_of_type(notification_type: NotificationType, expires_at: str) -> dict[str, Any]:
    event: dict[str, Any] = {
        "event_id": _EVENT_ID,
        "type": notification_type.name,
        "to": {"kind": next((kind for kind in KINDS if kind in notification_type.kinds), USER), "id": _ID},
        "args": build_sample_arguments(notification_type),
    }
    if notification_type.check_ref(None):
        event["ref"] = {"type": (notification_type.ref_types or [_TYPE])[0], "id": _ID}
    if notification_type.requires_actor:
        event["actor"] = {"id": "example-actor", "name": "Example"}
    if notification_type.requires_expiry:
        event["expires_at"] = expires_at
    if notification_type.requires_tenant:
        event["tenant"] = _ID
    return event
