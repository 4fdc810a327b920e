"""The chat channel's implementation of the channel interface. No result or log record contains a `chat_url`."""

import logging
import time
from collections.abc import Iterator, Mapping
from http import HTTPStatus

import apprise
from apprise import NotifyBase, NotifyFormat
from apprise.plugins import url_to_dict

from tidings.addresses import validate_chat_url
from tidings.channels.chat.http import RequestMonitor
from tidings.channels.chat.text import escape_mentions_and_links, format_body
from tidings.channels.content import Content, render_content
from tidings.channels.interface import ChannelCheck, ChannelContext, Message, SendResult, SendStatus
from tidings.db.database import Connection
from tidings.domain import Recipient
from tidings.recipients.contacts import Contact

MIN_THROTTLE_SECONDS = 1

# They render Markdown, but Apprise would send them plain text unescaped.
_MARKDOWN_SERVICES = frozenset({"Discord", "Fluxer", "Guilded", "Mattermost"})
# These override the URL's parameters: only the queue retries, and a failure is never reported as a success.
_FIXED_OPTIONS = {"retry": 0, "optional": False, "emojis": False, "overflow": "truncate"}
# Without a timeout of its own, Apprise sends on the calling thread and not on a pool that all services share.
_ASSET = apprise.AppriseAsset(
    app_id="Tidings",
    app_desc="Notifications",
    app_url="",
    image_url_mask="",
    image_url_logo="",
    async_mode=False,
    service_timeout=0,
)

# Apprise logs URLs and ntfy topics at every level. urllib3 logs URLs at DEBUG, and for a malformed header.
logging.getLogger("apprise").disabled = True
for _name in ("urllib3.connection", "urllib3.connectionpool"):
    logging.getLogger(_name).setLevel(logging.ERROR)


class ChatTransport:
    max_concurrency = 8

    def __init__(self, context: ChannelContext) -> None:
        self._context = context
        self._throttled_until: dict[str, float] = {}
        self.timeout_seconds: float = context.settings.webhook_timeout

    def find_addresses(self, conn: Connection, contacts: Mapping[Recipient, Contact]) -> dict[Recipient, str]:
        return {recipient: contact.chat_url for recipient, contact in contacts.items() if contact.chat_url}

    def create_sender(self) -> ChatSender:
        return ChatSender(self._context, self.timeout_seconds, self._throttled_until)

    def check_channel(self) -> Iterator[ChannelCheck]:
        yield ChannelCheck(
            f"Apprise {apprise.__version__} is loaded; `tidings channels test chat` tests a chat_url"
        )


class ChatSender:
    def __init__(
        self, context: ChannelContext, timeout_seconds: float, throttled_until: dict[str, float]
    ) -> None:
        self._context = context
        self._timeout_seconds = timeout_seconds
        self._throttled_until = throttled_until  # by URL: a 429 delays only that URL's messages
        self._monitor: RequestMonitor | None = None

    def send_message(self, message: Message) -> SendResult:
        if (delay := self._throttled_until.get(message.address, 0) - time.monotonic()) > 0:
            return SendResult(SendStatus.THROTTLED, "HTTP 429", delay)
        try:
            service = _create_service(message.address)
        except ValueError as error:
            return SendResult(SendStatus.FAILED, f"chat_url {error}")
        content = render_content(self._context, message)
        monitor = self._monitor = RequestMonitor(self._timeout_seconds)
        with monitor.intercept_requests():
            result = SendResult() if _send_content(service, content) else _classify_failure(monitor)
        if result.status == SendStatus.THROTTLED:
            self._record_throttle(message.address, result.retry_after)
        return result

    def abort_message(self) -> None:
        if self._monitor:
            self._monitor.abort_requests()

    def close(self) -> None:
        """No connection outlives its message."""

    def _record_throttle(self, url: str, seconds: float) -> None:
        now = time.monotonic()
        for other_url, ends_at in self._throttled_until.copy().items():
            if ends_at <= now:
                self._throttled_until.pop(other_url, None)
        self._throttled_until[url] = now + seconds


def _create_service(url: str) -> NotifyBase:
    """Unlike `Apprise.add()`, this does not split `url` into several URLs, which would bypass the validation."""
    if options := url_to_dict(validate_chat_url(url)):
        options.pop("format", None)  # the escaping depends on it
        if service := apprise.Apprise.instantiate(options | _FIXED_OPTIONS, _ASSET):
            return service
    raise ValueError("is not a valid Apprise URL")


def _send_content(service: NotifyBase, content: Content) -> bool:
    is_markdown = (
        str(service.service_name) in _MARKDOWN_SERVICES
        or service.resolve_format(NotifyFormat.TEXT) == NotifyFormat.MARKDOWN
    )
    body_format = NotifyFormat.MARKDOWN if is_markdown else NotifyFormat.TEXT
    # Apprise does not escape every service's title field for Markdown, so there the title is part of the body.
    title = "" if is_markdown else escape_mentions_and_links(content.title)
    # Without a title field of their own, services count the title and its markup toward the body's limit.
    max_bytes = service.body_maxlen - len(title.encode()) - 16
    body = format_body(content, body_format, has_title=is_markdown, max_bytes=max_bytes)
    # These would convert the Markdown to their declared format, so it is passed through.
    declared_format = (
        body_format if not is_markdown or service.resolve_format(body_format) == body_format else None
    )
    return bool(apprise.Apprise(service, asset=_ASSET).notify(body, title, body_format=declared_format))


def _classify_failure(monitor: RequestMonitor) -> SendResult:
    status, reason = monitor.status, monitor.error or f"HTTP {monitor.status}"
    if status == HTTPStatus.TOO_MANY_REQUESTS:
        return SendResult(SendStatus.THROTTLED, reason, max(monitor.retry_after, MIN_THROTTLE_SECONDS))
    if monitor.error or (status and (status >= 500 or status == HTTPStatus.REQUEST_TIMEOUT)):
        return SendResult(SendStatus.RETRY, reason, monitor.retry_after)
    if status:
        return SendResult(SendStatus.FAILED, reason)
    # Slack's Web API, for example, reports errors with HTTP 200.
    return SendResult(SendStatus.RETRY, "the service did not accept the message")
