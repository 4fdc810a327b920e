"""The Python client for Tidings: publish events in a database transaction or over HTTP."""

from tidings_client.client import Client
from tidings_client.directory import Group, Member, Recipient, Resource
from tidings_client.errors import InvalidError, NotFoundError, RefusedError, TidingsError, UnavailableError
from tidings_client.event import Addresses, CommonOptions, Event
from tidings_client.models import (
    Actor,
    Address,
    Cancellation,
    ChannelOutcome,
    Id,
    Outcome,
    Ref,
    Trace,
    account,
    customer,
    user,
)
from tidings_client.publishing import apublish, apublish_many, publish, publish_many
from tidings_client.responses import Notification, NotificationPage, Preferences, StoredRecipient
from tidings_client.tokens import mint_token

__all__ = [
    "Actor",
    "Address",
    "Addresses",
    "Cancellation",
    "ChannelOutcome",
    "Client",
    "CommonOptions",
    "Event",
    "Group",
    "Id",
    "InvalidError",
    "Member",
    "NotFoundError",
    "Notification",
    "NotificationPage",
    "Outcome",
    "Preferences",
    "Recipient",
    "Ref",
    "RefusedError",
    "Resource",
    "StoredRecipient",
    "TidingsError",
    "Trace",
    "UnavailableError",
    "account",
    "apublish",
    "apublish_many",
    "customer",
    "mint_token",
    "publish",
    "publish_many",
    "user",
]
