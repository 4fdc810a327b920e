"""The webhook channel: the payload and its Standard Webhooks signature."""

import hmac
import os
import time
from base64 import b64decode, b64encode
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from http import HTTPStatus
from math import inf
from typing import Any

import msgspec

from tidings.catalog.model import Webhook
from tidings.channels.http_connection import KeepAliveConnection
from tidings.channels.interface import ChannelCheck, ChannelContext, Message, SendResult, SendStatus
from tidings.db.database import Connection
from tidings.domain import Recipient
from tidings.errors import SettingsError
from tidings.inbox.notifications import WEBHOOK_FORMAT, get_text_locale, serialize_notification
from tidings.recipients.contacts import Contact

SECRET_PREFIX = "whsec_"
MIN_KEY_BYTES = 24
MIN_PAUSE_SECONDS = 1

# Standard Webhooks recommends throttling all requests to the endpoint after these.
_OVERLOAD_STATUSES = (HTTPStatus.TOO_MANY_REQUESTS, HTTPStatus.BAD_GATEWAY, HTTPStatus.GATEWAY_TIMEOUT)


class WebhookTransport:
    max_concurrency = 16

    def __init__(self, context: ChannelContext) -> None:
        assert isinstance(context.channel, Webhook)
        self._context = context
        self._url = context.channel.url
        self._keys = read_signing_keys(context.channel, context.environ)
        self.timeout_seconds: float = context.settings.webhook_timeout

    def find_addresses(
        self, conn: Connection, contacts: Mapping[Recipient, Contact]
    ) -> Mapping[Recipient, str]:
        return dict.fromkeys(contacts, self._url)

    def create_sender(self) -> WebhookSender:
        return WebhookSender(self._context, self._keys, KeepAliveConnection(self._url, self.timeout_seconds))

    def check_channel(self) -> Iterable[ChannelCheck]:
        return ()  # any request would be a call


class WebhookSender:
    def __init__(
        self, context: ChannelContext, keys: Sequence[bytes], connection: KeepAliveConnection
    ) -> None:
        self._context = context
        self._keys = keys
        self._connection = connection

    def send_message(self, message: Message) -> SendResult:
        body = msgspec.json.encode(build_payload(self._context, message))
        result = self._connection.post_json(body, _sign_body(message.id, body, self._keys))
        if not result.failure:
            return SendResult()
        pause_seconds: float | None = None
        if result.status == HTTPStatus.GONE:
            pause_seconds = inf
        elif result.status in _OVERLOAD_STATUSES or (
            result.status == HTTPStatus.SERVICE_UNAVAILABLE and result.retry_after
        ):
            pause_seconds = max(result.retry_after, MIN_PAUSE_SECONDS)
        status = SendStatus.THROTTLED if result.status == HTTPStatus.TOO_MANY_REQUESTS else SendStatus.RETRY
        return SendResult(status, result.failure, result.retry_after, pause_seconds)

    def abort_message(self) -> None:
        self._connection.abort_call()

    def close(self) -> None:
        self._connection.close()


def build_payload(context: ChannelContext, message: Message) -> dict[str, Any]:
    """Every kind gets the same fields, in the recipient's locale."""
    catalog, records = context.catalog, message.notifications
    items = [
        serialize_notification(record, catalog, message.locale, WEBHOOK_FORMAT, message.timezone)
        for record in records
    ]
    for item in items:
        item["url"] = context.build_absolute_url(item["link"])
    data: dict[str, Any] = {
        "webhook": context.channel.name,
        "event_id": message.event_id,
        "recipient": message.recipient._asdict(),
        "tenant": message.tenant,
        "locale": get_text_locale(records[0], catalog, message.locale) if records else message.locale,
        "email": message.contact.email,
        "timezone": message.timezone and message.timezone.key,
    }
    if message.is_digest:
        data |= {"notifications": items, "remaining_count": message.remaining_count}
    else:
        data["notification"] = items[0] if items else None
    return {
        "type": f"notification.{message.trigger}",
        "timestamp": message.created_at,
        "data": data | dict(message.payload or {}),
    }


def _sign_body(message_id: str, body: bytes, keys: Sequence[bytes]) -> dict[str, str]:
    timestamp = str(int(time.time()))
    content = f"{message_id}.{timestamp}.".encode() + body
    signatures = " ".join(f"v1,{b64encode(hmac.digest(key, content, 'sha256')).decode()}" for key in keys)
    return {"webhook-id": message_id, "webhook-timestamp": timestamp, "webhook-signature": signatures}


def read_signing_keys(webhook: Webhook, environ: Mapping[str, str] = os.environ) -> list[bytes]:
    """Return one key, or several during a rotation. A SettingsError names the variable, never its value."""
    secrets = environ.get(webhook.secret_env, "").replace(",", " ").split()
    encoded_keys = [secret.removeprefix(SECRET_PREFIX) for secret in secrets]
    with suppress(ValueError):
        keys = [b64decode(text + "=" * (-len(text) % 4), validate=True) for text in encoded_keys]
        if keys and min(map(len, keys)) >= MIN_KEY_BYTES:
            return keys
    raise SettingsError(
        f"{webhook.secret_env} must be set to {SECRET_PREFIX} and the base64 of {MIN_KEY_BYTES} bytes"
        f" or more; `echo {SECRET_PREFIX}$(openssl rand -base64 32)` generates one"
    )
