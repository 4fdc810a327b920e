"""The web_push channel: sends a message to each browser of a recipient (RFC 8030, 8291 and 8292)."""

import time
from collections.abc import Iterator, Mapping
from datetime import UTC, datetime
from hashlib import sha256
from urllib.parse import urlsplit

import jwt
import msgspec
from pywebpush import WebPusher

from tidings.catalog.content_filter import repair_text
from tidings.catalog.model import Catalog
from tidings.channels import push_subscriptions
from tidings.channels.http_connection import KeepAliveConnection
from tidings.channels.interface import ChannelCheck, ChannelContext, Message, SendResult, SendStatus
from tidings.channels.push_keys import format_public_key, load_vapid_key
from tidings.channels.push_subscriptions import PushSubscription
from tidings.db.database import Connection
from tidings.domain import Recipient
from tidings.errors import InvalidError
from tidings.inbox.notifications import build_link, get_text_locale, render_text
from tidings.recipients.contacts import Contact
from tidings.settings import Settings
from tidings.validation import MAX_LINK_LENGTH

# A push service must accept 4,096 bytes, of which encryption takes 103 (RFC 8291, section 4).
MAX_PAYLOAD_BYTES = 3993
MAX_TITLE_LENGTH = 200
MAX_BODY_LENGTH = 1000
MAX_DIGEST_LINES = 5
TTL_SECONDS = 24 * 3600
REQUEST_TIMEOUT_SECONDS = 10
# RFC 8292 allows 24 hours. Apple asks that a token be reused for at least an hour.
TOKEN_LIFETIME_SECONDS = 12 * 3600
MAX_IDLE_CONNECTIONS = 4  # per sender

_URGENCIES = {"LOW": "low", "HIGH": "high", "CRITICAL": "high"}
_TEMPORARY_STATUSES = (SendStatus.RETRY, SendStatus.THROTTLED)
# A message has the first of these that any of its subscriptions has.
_STATUS_PRECEDENCE = (
    SendStatus.THROTTLED,
    SendStatus.RETRY,
    SendStatus.SENT,
    SendStatus.FAILED,
    SendStatus.NO_ADDRESS,
)


def build_payload(message: Message, catalog: Catalog) -> bytes:
    """Return the JSON that the service worker displays, with its text truncated to MAX_PAYLOAD_BYTES."""
    newest, *others = message.notifications[: MAX_DIGEST_LINES + 1]
    title, body = render_text(newest, catalog, message.locale, message.timezone)
    link = build_link(newest, catalog)
    if others:
        lines = [
            repair_text(render_text(each, catalog, message.locale, message.timezone)[0], 100)
            for each in others
        ]
        omitted_count = len(message.notifications) + message.remaining_count - len(others) - 1
        body, link = "\n".join([*lines, f"+{omitted_count}"] if omitted_count else lines), None
    fields = {
        # A path resolves against the origin of the page that subscribed.
        "url": link if link and len(link.encode()) <= MAX_LINK_LENGTH else None,
        "tag": _build_tag(message),
        "lang": get_text_locale(newest, catalog, message.locale),
        "timestamp": int(newest.activity_at.replace(tzinfo=UTC).timestamp() * 1000),
    }
    max_length = MAX_BODY_LENGTH
    while True:
        text = {
            "title": repair_text(title, min(max_length, MAX_TITLE_LENGTH)),
            "body": repair_text(body, max_length),
        }
        if len(payload := msgspec.json.encode(text | fields)) <= MAX_PAYLOAD_BYTES:
            return payload
        max_length //= 2


def _build_tag(message: Message) -> str:
    """A message replaces an earlier one with the same tag: on the screen, and as `Topic` at the push service."""
    key = (
        message.id if len(message.notifications) > 1 else f"{message.recipient}{message.notifications[0].id}"
    )
    return sha256(key.encode()).hexdigest()[:32]


def _build_headers(message: Message) -> dict[str, str]:
    records, now = message.notifications, datetime.now(UTC).replace(tzinfo=None)
    seconds = [(record.expired_at - now).total_seconds() for record in records if record.expired_at]
    return {
        "Content-Type": "application/octet-stream",
        "Content-Encoding": "aes128gcm",
        "TTL": str(int(max(min([TTL_SECONDS, *seconds]), 0))),
        "Topic": _build_tag(message),
        "Urgency": _URGENCIES.get(records[0].priority, "normal"),
    }


def _get_subject(settings: Settings) -> str:
    app_url = urlsplit(settings.app_url)
    return settings.vapid_subject or (f"https://{app_url.hostname}" if app_url.scheme == "https" else "")


class WebPushTransport:
    max_concurrency = 16
    # A request that starts just before the sender's deadline takes one more timeout.
    timeout_seconds = 2.5 * REQUEST_TIMEOUT_SECONDS

    def __init__(self, context: ChannelContext) -> None:
        self.context = context
        self._key = load_vapid_key(context.settings)
        self._authorizations: dict[str, tuple[float, str]] = {}

    def find_addresses(
        self, conn: Connection, contacts: Mapping[Recipient, Contact]
    ) -> Mapping[Recipient, str]:
        """The sender reads the endpoints itself, so that it never uses one that has since changed its owner."""
        return dict.fromkeys(push_subscriptions.filter_subscribed(conn, contacts), "push subscriptions")

    def create_sender(self) -> WebPushSender:
        return WebPushSender(self)

    def check_channel(self) -> Iterator[ChannelCheck]:
        subject = _get_subject(self.context.settings)
        contact = (
            f"subject {subject}" if subject else "no subject, which Safari needs: set TIDINGS_VAPID_SUBJECT"
        )
        yield ChannelCheck(f"VAPID public key {format_public_key(self._key)}; {contact}")

    def get_authorization(self, origin: str) -> str:
        """Return the VAPID header for a push service. It is renewed after half of its lifetime."""
        renew_at, header = self._authorizations.get(origin, (0, ""))
        if (now := time.time()) >= renew_at:
            claims: dict[str, object] = {"aud": origin, "exp": int(now) + TOKEN_LIFETIME_SECONDS}
            if subject := _get_subject(self.context.settings):
                claims["sub"] = subject
            header = f"vapid t={jwt.encode(claims, jwt.Key.load(self._key, 'ES256'))}, k={format_public_key(self._key)}"
            if len(self._authorizations) > 1000:  # a wildcard host lets recipients choose origins
                self._authorizations.clear()
            self._authorizations[origin] = now + TOKEN_LIFETIME_SECONDS / 2, header
        return header


class WebPushSender:
    """pywebpush only encrypts: its own request would follow redirects and has no total timeout."""

    def __init__(self, transport: WebPushTransport) -> None:
        self._transport = transport
        self._context = transport.context
        self._connections: dict[str, KeepAliveConnection] = {}  # by origin, least recently used first
        self._deadline = 0.0  # by time.monotonic(); no request starts after it

    def send_message(self, message: Message) -> SendResult:
        self._deadline = time.monotonic() + self._transport.timeout_seconds - REQUEST_TIMEOUT_SECONDS
        with self._context.db.connect() as conn:
            subscriptions = push_subscriptions.list_subscriptions(
                conn, message.recipient, message.tenant, message.id
            )
        if not subscriptions:
            return SendResult(
                SendStatus.NO_ADDRESS, "no subscription for this tenant" if message.tenant else None
            )
        payload, headers = build_payload(message, self._context.catalog), _build_headers(message)
        results = {
            each.endpoint: self._send_to_browser(message, each, payload, headers) for each in subscriptions
        }
        result = min(
            results.values(), key=lambda each: (_STATUS_PRECEDENCE.index(each.status), -each.retry_after)
        )
        accepted = [endpoint for endpoint, each in results.items() if each.status == SendStatus.SENT]
        if accepted and result.status in _TEMPORARY_STATUSES:
            with self._context.db.connect() as conn:
                push_subscriptions.store_receipts(conn, accepted, message.id)
        return result

    def abort_message(self) -> None:
        self._deadline = 0
        for connection in list(self._connections.values()):
            connection.abort_call()

    def close(self) -> None:
        for connection in self._connections.values():
            connection.close()

    def _send_to_browser(
        self, message: Message, subscription: PushSubscription, payload: bytes, headers: Mapping[str, str]
    ) -> SendResult:
        if subscription.has_receipt:
            return SendResult()
        if subscription.delay_seconds:
            return SendResult(SendStatus.THROTTLED, "Retry-After", subscription.delay_seconds)
        if time.monotonic() > self._deadline:
            return SendResult(SendStatus.RETRY, "TimeoutError")
        try:
            origin, target = push_subscriptions.split_endpoint(subscription.endpoint, self._context.settings)
        except InvalidError as error:
            return SendResult(SendStatus.FAILED, str(error))
        keys = {"p256dh": subscription.p256dh, "auth": subscription.auth}
        body = WebPusher({"endpoint": subscription.endpoint, "keys": keys}).encode(payload)["body"]
        headers = {**headers, "Authorization": self._transport.get_authorization(origin)}
        response = self._get_connection(origin).post_body(target, body, headers)
        if not response.failure:
            return SendResult()
        if response.status in (404, 410):
            with self._context.db.connect() as conn:
                push_subscriptions.delete_subscriptions(conn, message.recipient, [subscription.endpoint])
            return SendResult(SendStatus.NO_ADDRESS, response.failure)
        if response.status and response.status < 500 and response.status not in (408, 429):
            return SendResult(SendStatus.FAILED, response.failure)
        # Only this subscription waits: the limit may be its own, and other browsers use other services.
        with self._context.db.connect() as conn:
            push_subscriptions.defer_subscription(conn, subscription.endpoint, response.retry_after)
        status = SendStatus.THROTTLED if response.status == 429 else SendStatus.RETRY
        return SendResult(status, response.failure, response.retry_after)

    def _get_connection(self, origin: str) -> KeepAliveConnection:
        connection = self._connections.pop(origin, None) or KeepAliveConnection(
            origin, REQUEST_TIMEOUT_SECONDS
        )
        if len(self._connections) >= MAX_IDLE_CONNECTIONS:
            self._connections.pop(next(iter(self._connections))).close()
        self._connections[origin] = connection
        return connection
