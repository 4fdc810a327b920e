import json
import socket
from urllib.parse import urlsplit

import pytest

from tests.channels.receiver import Receiver, build_responder
from tests.support.messages import build_channel_message, build_context
from tests.support.ntfy import ntfy  # noqa: F401
from tidings.channels.registry import create_transport


@pytest.fixture(autouse=True)
def _restrict_to_loopback(monkeypatch):
    """Apprise knows the real providers' host names. A test that would resolve one fails."""
    get_address_info = socket.getaddrinfo

    def get_loopback_address_info(host, *args, **options):
        if host != "127.0.0.1":
            pytest.fail(f"the test tried to resolve {host}")
        return get_address_info(host, *args, **options)

    monkeypatch.setattr(socket, "getaddrinfo", get_loopback_address_info)
    monkeypatch.setenv("no_proxy", "*")


class ProviderReceiver(Receiver):
    """Accepts every request as Slack does, unless `responder` is replaced."""

    def __init__(self):
        super().__init__()
        self.address, self.responders = urlsplit(self.url).netloc, self
        self.responder = self.accept_request

    def get(self, _path, _default):
        return self.responder

    @staticmethod
    def accept_request(handler):
        build_responder(200, Content_Length=2)(handler)
        handler.wfile.write(b"ok")

    def list_payloads(self):
        return [json.loads(call.body) for call in self.calls]


@pytest.fixture
def provider(monkeypatch):
    """Receives the requests for Slack, Discord and Telegram."""
    with ProviderReceiver() as server:
        monkeypatch.setattr("apprise.plugins.slack.NotifySlack.webhook_url", f"{server.url}/services")
        monkeypatch.setattr("apprise.plugins.discord.NotifyDiscord.notify_url", f"{server.url}/api/webhooks")
        monkeypatch.setattr("apprise.plugins.telegram.NotifyTelegram.notify_url", f"{server.url}/bot")
        yield server


class ChatClient:
    def __init__(self, **settings):
        self.context = build_context("chat", "[channels.chat]", **settings)
        self.sender = create_transport(self.context).create_sender()

    def send(self, url, *items, **fields):
        return self.sender.send_message(build_channel_message(self.context, url, *items, **fields))


@pytest.fixture
def chat():
    return ChatClient()
