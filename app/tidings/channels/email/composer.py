"""Turns a message of the queue into an e-mail."""

from dataclasses import dataclass
from email.utils import formatdate
from functools import cached_property

from tidings.addresses import Mailbox
from tidings.channels.content import render_content
from tidings.channels.email.layout import Layout, LayoutInput, render_plain_text
from tidings.channels.email.mime import build_mime_message, format_mailbox, format_subject
from tidings.channels.email.unsubscribe import UNSUBSCRIBE_PATH, UnsubscribeRequest, UnsubscribeTokens
from tidings.channels.interface import ChannelContext, Message


@dataclass(frozen=True, slots=True)
class Email:
    subject: str
    text: str
    html: str
    locale: str
    unsubscribe_url: str | None


class EmailComposer:
    def __init__(self, context: ChannelContext) -> None:
        options = context.channel.options
        self._context = context
        self._layout = Layout(options.get("layout_text"))
        self.sender: Mailbox = options["from"]
        self._headers = {"From": format_mailbox(self.sender)}
        if reply_to := options.get("reply_to"):
            self._headers["Reply-To"] = format_mailbox(reply_to)
        # RFC 3834, and its equivalent for Exchange: send no out-of-office reply.
        self._headers |= {"Auto-Submitted": "auto-generated", "X-Auto-Response-Suppress": "OOF, AutoReply"}

    def compose_email(self, message: Message) -> Email:
        content = render_content(self._context, message)
        settings, unsubscribe_url = self._context.settings, None
        # Unsubscribing does not stop a type that is not mutable, so its messages do not offer it.
        if any(item.is_mutable for item in content.items) or content.remaining_count:
            request = UnsubscribeRequest(message.recipient, content.labels.locale, message.created_at)
            token = self._tokens.create_token(request)
            unsubscribe_url = f"{settings.url.rstrip('/')}{UNSUBSCRIBE_PATH}/{token}"
        sender_name = self.sender.name or self.sender.address.partition("@")[2]
        values = LayoutInput(
            content, sender_name, message.address, message.tenant, settings.app_url, unsubscribe_url
        )
        html = self._layout.render_html(values)
        return Email(content.title, render_plain_text(values), html, content.labels.locale, unsubscribe_url)

    def serialize_message(self, message: Message, encoded_address: str) -> bytes:
        email = self.compose_email(message)
        headers = self._headers | {
            "To": encoded_address,
            "Subject": format_subject(email.subject),
            "Date": formatdate(usegmt=True).replace("GMT", "+0000"),
            "Message-ID": f"<{message.id}@{self.sender.address.partition('@')[2]}>",
            "Content-Language": email.locale,
        }
        if email.unsubscribe_url:
            headers["List-Unsubscribe"] = f"<{email.unsubscribe_url}>"
            headers["List-Unsubscribe-Post"] = "List-Unsubscribe=One-Click"
        return build_mime_message(headers, email.text, email.html)

    @cached_property
    def _tokens(self) -> UnsubscribeTokens:
        with self._context.db.connect() as conn:
            return UnsubscribeTokens(conn)
