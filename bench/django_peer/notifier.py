"""One call of `notify.send`."""

from django.contrib.auth.models import User
from notifications.signals import notify

SENDER = User(pk=1, username="user1")


def send_notification(event, recipient):
    """Return the new notifications."""
    [(_, notifications)] = notify.send(
        SENDER, recipient=recipient, verb=event["verb"], description=event["description"], ref=event["ref"]
    )
    return notifications
