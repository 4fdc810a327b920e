"""SMTP servers on loopback: Mailpit, and an aiosmtpd server whose replies a test chooses."""

import asyncio
import shutil
from contextlib import suppress
from email import message_from_bytes, policy

import requests
from aiosmtpd.controller import Controller

from tests.support.ports import allocate_port
from tests.support.waiting import wait_until
from tidings.devstack.process import ChildProcess

HANG, DISCONNECT, TRICKLE = "hang", "disconnect", "trickle"


def parse_email(data):
    return message_from_bytes(data, policy=policy.default)


def get_part(email, subtype):
    return email.get_body([subtype]).get_content().replace("\r\n", "\n")


class HttpServerProcess(ChildProcess):
    """A context manager for a program that is ready when `ready_url` responds."""

    ready_url = ""

    def __enter__(self):
        assert shutil.which(self.name), f"{self.name} is not on PATH; `make test` installs it"
        self.start()
        return self

    def __exit__(self, *_):
        self.kill()

    def is_ready(self):
        with suppress(requests.ConnectionError):
            return requests.get(self.ready_url, timeout=10).ok
        return False


class Mailpit(HttpServerProcess):
    def __init__(self, directory, *options):
        self.smtp_port, http_address = allocate_port(), f"127.0.0.1:{allocate_port()}"
        self.smtp_url, self.api_url = f"smtp://127.0.0.1:{self.smtp_port}", f"http://{http_address}/api/v1"
        self.ready_url = f"http://{http_address}/readyz"
        argv = ["mailpit", "--smtp", f"127.0.0.1:{self.smtp_port}", "--listen", http_address]
        argv += ["--database", directory / "mailpit.db", "--disable-version-check", "--smtp-disable-rdns"]
        super().__init__("mailpit", [*map(str, (*argv, *options))], directory / "mailpit.log")

    def list_messages(self, address):
        """Return the messages for `address` as Mailpit parsed them, oldest first, each with its `email`."""
        rows = requests.get(f"{self.api_url}/messages?limit=500", timeout=30).json()["messages"]
        urls = [f"{self.api_url}/message/{row['ID']}" for row in rows if row["To"][0]["Address"] == address]
        return [
            requests.get(url, timeout=30).json()
            | {"email": parse_email(requests.get(f"{url}/raw", timeout=30).content)}
            for url in reversed(urls)
        ]

    def wait_for_message(self, address):
        return wait_until(lambda: self.list_messages(address), message=f"an e-mail to {address}")[-1]


class ScriptedSmtpServer:
    """`replies` maps MAIL, RCPT or DATA to its next replies: a line, HANG, DISCONNECT or TRICKLE."""

    def __init__(self, has_pipelining=False, **options):
        self._has_pipelining = has_pipelining
        self.replies, self.attempts, self.accepted, self.peers = {}, [], [], set()
        self.port = allocate_port()
        self.url = f"smtp://127.0.0.1:{self.port}"
        self._controller = Controller(self, "127.0.0.1", self.port, server_hostname="test", **options)

    def __enter__(self):
        self._controller.start()
        return self

    def __exit__(self, *_):
        self._controller.stop()

    async def _get_reply(self, command, server):
        reply = self.replies[command].pop(0) if self.replies.get(command) else "250 OK"
        if reply == DISCONNECT:
            server.transport.abort()
        while reply in (HANG, DISCONNECT, TRICKLE):  # aiosmtpd cancels this when the connection ends
            if reply == TRICKLE:
                server.transport.write(b"2")
            await asyncio.sleep(0.05)
        return reply

    async def handle_EHLO(self, server, session, envelope, hostname, responses):
        session.host_name = hostname
        return [responses[0], *["250-PIPELINING"] * self._has_pipelining, *responses[1:]]

    async def handle_MAIL(self, server, session, envelope, address, options):
        self.peers.add(session.peer)
        if (reply := await self._get_reply("MAIL", server)).startswith("2"):
            envelope.mail_from, envelope.mail_options = address, options
        return reply

    async def handle_RCPT(self, server, session, envelope, address, options):
        if (reply := await self._get_reply("RCPT", server)).startswith("2"):
            envelope.rcpt_tos.append(address)
        return reply

    async def handle_DATA(self, server, session, envelope):
        self.attempts.append(envelope)
        if (reply := await self._get_reply("DATA", server)).startswith("2"):
            self.accepted.append(envelope)
        return reply
