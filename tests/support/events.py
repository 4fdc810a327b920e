"""Sends events to a running service, and reads their results."""

from itertools import batched
from urllib.parse import quote

from tests.support.factories import build_message


def send_events(service, *events):
    """Publish in one request, wait for all, and return the trace of the last."""
    return [service.wait_for_trace(event_id) for event_id in service.publish(list(events))][-1]


def deliver_events(service, *events):
    """Publish in one request, assert that each event ends as done, and return their ids."""
    event_ids = service.publish(list(events))
    assert {service.wait_for_trace(event_id)["state"] for event_id in event_ids} == {"done"}
    return event_ids


def fill_inbox(inbox, event_count, text=None):
    """Deliver `event_count` messages, and return the ids of the newest 50 items, newest first."""
    initial_count = inbox.get_unread_count()
    for numbers in batched(range(event_count), 250, strict=False):
        inbox.service.publish([build_message(inbox, text or f"n{number}") for number in numbers])
    inbox.wait_for_count(initial_count + event_count)
    return list_item_ids(inbox)


def list_item_ids(inbox, **params):
    return [item["id"] for item in inbox.list_items(size=50, page_size=50, **params)]


def get_event_path(event_id):
    return f"/api/v1/events/{quote(event_id, safe='')}"


def get_trace(service, event_id, **params):
    response = service.call_api("GET", get_event_path(event_id), params=params)
    assert response.status_code == 200, response.text
    return response.json()


def get_outcomes(trace):
    return {each["id"]: each["outcome"] for each in trace["recipients"]}


def get_field_name(inbox, name):
    """Convert a snake_case name to this inbox's API variant."""
    if inbox.kind != "user":
        return name
    first, *rest = {"is_read": "read", "page_size": "size", "expires_at": "expired_at"}.get(name, name).split(
        "_"
    )
    return first + "".join(word.capitalize() for word in rest)


def get_field_errors(response, status=422):
    """Assert that `response` is an error in the common format, and return its errors by field."""
    assert response.status_code == status, response.text
    body = response.json()
    assert body["code"] == status
    assert body["message"]
    return body["errors"]


def make_column_due(service, inbox, column, item_id=None):
    """Set a future `expired_at` or `snoozed_until` to now(), for `item_id` or for all items."""
    service.execute_sql(
        f"UPDATE tidings.notifications SET {column} = now() WHERE (recipient_kind, recipient_id) = (%s, %s)"
        f" AND id = coalesce(%s::bigint, id) AND {column} > now()",
        [inbox.kind, inbox.id, item_id],
    )
