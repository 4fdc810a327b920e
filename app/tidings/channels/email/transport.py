"""The e-mail channel's implementation of the channel interface."""

import re
from collections.abc import Iterator, Mapping
from contextlib import closing
from urllib.parse import urlsplit

import css_inline
from jinja2 import TemplateError

from tidings.addresses import encode_email_address, is_loopback
from tidings.channels.email.composer import EmailComposer
from tidings.channels.email.smtp import SmtpConnection, create_ssl_context
from tidings.channels.email.smtp_url import parse_smtp_url
from tidings.channels.interface import ChannelCheck, ChannelContext, Message, SendResult, SendStatus
from tidings.channels.sample import build_sample_message
from tidings.db.database import Connection
from tidings.domain import USER, Recipient
from tidings.errors import SettingsError
from tidings.recipients.contacts import Contact

# ASCII only, because it is part of a header.
_BASE_URL = re.compile(r"https?://[\w.:\[\]-]+(/[\w.~%/-]*)?", re.ASCII)


class EmailTransport:
    def __init__(self, context: ChannelContext) -> None:
        settings = context.settings
        settings.require_values("smtp_url", "url")
        if not _BASE_URL.fullmatch(settings.url):
            raise SettingsError("TIDINGS_URL must be an ASCII URL such as https://notifications.shop.example")
        self._context = context
        self._server = parse_smtp_url(settings.smtp_url)
        self._ssl_context = create_ssl_context(self._server)
        try:
            self._composer = EmailComposer(context)
        except (css_inline.InlineError, TemplateError) as error:
            raise SettingsError(f"channels.email.layout: its CSS cannot be inlined: {error}") from None
        self.max_concurrency = self._server.connection_count
        self.timeout_seconds: float = self._server.timeout_seconds

    def find_addresses(self, conn: Connection, contacts: Mapping[Recipient, Contact]) -> dict[Recipient, str]:
        return {recipient: contact.email for recipient, contact in contacts.items() if contact.email}

    def create_sender(self) -> EmailSender:
        return EmailSender(self._composer, SmtpConnection(self._server, self._ssl_context))

    def check_channel(self) -> Iterator[ChannelCheck]:
        yield from self._check_layout()
        server, url = self._server, urlsplit(self._context.settings.url)
        with closing(SmtpConnection(server, self._ssl_context)) as connection:
            result = connection.verify_sender(self._composer.sender.address)
        if result.status == SendStatus.SENT:
            yield ChannelCheck(f"{server.host}:{server.port} accepts the sender (tls={server.tls_mode})")
        else:
            remediation = "Start the SMTP server, or correct TIDINGS_SMTP_URL or channels.email.from."
            yield ChannelCheck(f"{server.host}:{server.port}: {result.reason}", remediation)
        if not is_loopback(server.host) and (url.scheme != "https" or is_loopback(url.hostname or "")):
            message = "TIDINGS_URL is not a public https URL, which one-click unsubscribe requires"
            yield ChannelCheck(message, "Set it to the URL at which recipients reach Tidings.")

    def _check_layout(self) -> Iterator[ChannelCheck]:
        sample = build_sample_message(self._context, Recipient(USER, "1"), Contact(), "ann@example.com")
        try:
            self._composer.compose_email(sample)
        except (TemplateError, TypeError, ValueError, LookupError) as error:
            remediation = "Correct channels.email.layout, then run `tidings migrate`."
            yield ChannelCheck(f"the layout does not render: {error}", remediation)


class EmailSender:
    def __init__(self, composer: EmailComposer, connection: SmtpConnection) -> None:
        self._composer = composer
        self._connection = connection

    def send_message(self, message: Message) -> SendResult:
        try:
            address = encode_email_address(message.address)
        except ValueError as error:
            return SendResult(SendStatus.NO_ADDRESS, f"email {error}")
        data = self._composer.serialize_message(message, address)
        return self._connection.send_mail(self._composer.sender.address, address, data)

    def abort_message(self) -> None:
        self._connection.abort_message()

    def close(self) -> None:
        self._connection.close()
