"""Delivers events to an inbox that a browser displays."""

from tests.support.events import send_events
from tests.support.factories import build_like, build_message


def send_messages(inbox, *texts):
    event_ids = inbox.service.publish([build_message(inbox, str(text)) for text in texts])
    inbox.service.wait_for_trace(event_ids[-1])


def send_like(inbox, name, avatar=None):
    return send_events(inbox.service, build_like(inbox, {"id": name, "name": name, "avatar": avatar}, "42"))


def send_samples(inbox):
    """One item of each priority and an aggregate: five items in four categories."""
    for type_name in ("ACCOUNT_WELCOME", "PACKAGE_RENEW_FAILED", "NEW_DEVICE_LOGIN"):
        inbox.send(type_name)
    send_messages(inbox, "Hello")
    send_like(inbox, "Ann")


def request_review(inbox, project_name, **fields):
    """For the `tracker` service."""
    reference = {"type": "issue", "id": project_name}
    return inbox.send("review_requested", args={"project_name": project_name}, ref=reference, **fields)
