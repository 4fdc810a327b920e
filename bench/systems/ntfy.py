"""ntfy: a topic for each user, on SQLite with WAL and `synchronous=full`, without rate limits."""

import shutil
from collections.abc import Sequence
from typing import Any

import msgspec

from bench.checks import BenchError
from bench.environment import BENCH_DIRECTORY
from bench.load.http import HOST, Request, build_request
from bench.load.websocket import Subscription
from bench.processes import run_command
from bench.systems.base import Notification, PushSystem
from bench.workload import Event
from tidings.devstack.ports import find_free_port

PREFIX = BENCH_DIRECTORY / "ntfy"
PROGRAM = PREFIX / "bin" / "ntfy"
INSTALL_COMMAND = ("micromamba", "create", "-y", "-p", str(PREFIX), "-c", "conda-forge", "ntfy=2.21.0")
CAVEATS = (
    "ntfy stores no read state, has no batch endpoint (one POST per event) and pushes before it stores. "
    "It runs without access control and renders no text."
)
NO_LIMIT = "1000000"


class Ntfy(PushSystem):
    name = "ntfy"

    @classmethod
    def ensure_installed(cls) -> None:
        if PROGRAM.exists():
            return
        if not shutil.which(INSTALL_COMMAND[0]):
            raise BenchError(f"ntfy is missing. Install micromamba, then run: {' '.join(INSTALL_COMMAND)}")
        run_command(INSTALL_COMMAND)

    def start(self) -> None:
        (self.directory / "server.yml").write_text(
            "log-level: warn\n"
        )  # overrides the system-wide configuration
        self.push_port = find_free_port()
        env = {
            "NTFY_CONFIG_FILE": "server.yml",
            "NTFY_LISTEN_HTTP": f"{HOST}:{self.push_port}",
            # A startup pragma would apply to only one pooled connection.
            "NTFY_CACHE_FILE": "cache.db?_journal_mode=WAL&_synchronous=FULL",
            "NTFY_GLOBAL_TOPIC_LIMIT": NO_LIMIT,
            "NTFY_VISITOR_SUBSCRIPTION_LIMIT": NO_LIMIT,
            "NTFY_VISITOR_REQUEST_LIMIT_BURST": NO_LIMIT,
            "NTFY_VISITOR_REQUEST_LIMIT_EXEMPT_HOSTS": HOST,
        }
        self.spawn_server([PROGRAM, "serve"], (self.push_port, "/v1/health"), env)

    def build_publish_request(self, events: Sequence[Event]) -> Request:
        (event,) = events
        body = {
            "topic": f"u{event.user}",
            "title": event.type,
            "message": event.peer_text,
            "tags": [event.ref],
        }
        return build_request("POST", "/", {}, body, events)

    def count_accepted(self, response: Any) -> int:
        return int(response["event"] == "message")

    def build_subscription(self, user: int) -> Subscription:
        return Subscription(f"/u{user}/ws", {}, (((), b'"event":"open"'),), b'"event":"message"')

    def parse_notification(self, message: bytes) -> Notification:
        item = msgspec.json.decode(message)
        return Notification(item["tags"][0], item["title"], item["message"])
