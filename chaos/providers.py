"""Loopback providers for the channels email, chat and web_push, which record the messages that they accept."""

import json
import re
import secrets
import threading
import time
from contextlib import ExitStack
from dataclasses import dataclass
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

from tests.support.mail_servers import ScriptedSmtpServer, get_part, parse_email
from tests.support.push_service import PushService
from tidings.devstack.ports import LOOPBACK

CHANNEL_TYPE = "chaos.message"
EMAIL_DELAY_SECONDS = 3
CATALOG = f"""
    [types."{CHANNEL_TYPE}"]
    category = "SYSTEM"
    args.text = {{ type = "text" }}
    title.en = "{{text}}"

    [channels]
    email = {{ types = ["{CHANNEL_TYPE}"], from = "chaos@example.com", after = "{EMAIL_DELAY_SECONDS}s" }}
    chat = {{ types = ["{CHANNEL_TYPE}"], digest = "1s" }}
    web_push = {{ types = ["{CHANNEL_TYPE}"] }}
"""

_EVENT_ID = re.compile(r"away\d+")


@dataclass(frozen=True, slots=True)
class Receipt:
    """One notification in an accepted message."""

    channel: str
    recipient_id: str
    event_id: str
    message_id: str | None
    accepted_at: float  # by time.monotonic()


class Providers:
    def __init__(self, stack: ExitStack, directory: Path) -> None:
        self.receipts: list[Receipt] = []
        self._smtp = stack.enter_context(_SmtpServer(self))
        self.push_service = stack.enter_context(_PushService(directory, self))
        self.push_owners: dict[str, str] = {}  # recipient ids by endpoint
        self._chat = stack.enter_context(_ChatServer(self))
        stack.callback(self._chat.shutdown)
        self.env = self.push_service.env | {
            "TIDINGS_SMTP_URL": f"{self._smtp.url}?timeout=10",
            "TIDINGS_URL": f"http://{LOOPBACK}",
            "TIDINGS_VAPID_PRIVATE_KEY": secrets.token_urlsafe(32),
        }

    def build_contact(self, recipient_id: str) -> dict[str, str]:
        chat_url = f"json://{LOOPBACK}:{self._chat.server_port}/{recipient_id}"
        return {"email": f"{recipient_id}@example.com", "chat_url": chat_url}

    def record_message(
        self, channel: str, recipient_id: str, text: str, message_id: str | None = None
    ) -> None:
        for event_id in set(_EVENT_ID.findall(text)):
            self.receipts.append(Receipt(channel, recipient_id, event_id, message_id, time.monotonic()))


class _SmtpServer(ScriptedSmtpServer):
    def __init__(self, providers: Providers) -> None:
        super().__init__()
        self._providers = providers

    async def handle_DATA(self, server, session, envelope) -> str:
        email, recipient_id = parse_email(envelope.content), envelope.rcpt_tos[0].partition("@")[0]
        self._providers.record_message("email", recipient_id, get_part(email, "plain"), email["Message-ID"])
        return "250 OK"


class _PushService(PushService):
    def __init__(self, directory: Path, providers: Providers) -> None:
        super().__init__(directory)
        self._providers = providers

    def accept_message(self, path, headers, body):
        response, endpoint = super().accept_message(path, headers, body), self.origin + path
        title = self.browsers[endpoint].messages.pop().payload["title"]
        self._providers.record_message("web_push", self._providers.push_owners[endpoint], title)
        return response


class _ChatServer(ThreadingHTTPServer):
    request_queue_size = 64

    def __init__(self, providers: Providers) -> None:
        super().__init__((LOOPBACK, 0), _ChatHandler)
        self.providers = providers
        threading.Thread(target=self.serve_forever, daemon=True).start()

    def handle_error(self, *_: object) -> None:
        """Ignore the truncated request of a killed worker; the message is retried."""


class _ChatHandler(BaseHTTPRequestHandler):
    server: _ChatServer

    def do_POST(self) -> None:
        body = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        self.server.providers.record_message(
            "chat", self.path.strip("/"), f"{body['title']} {body['message']}"
        )
        self.send_response_only(200)
        self.end_headers()
