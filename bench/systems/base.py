"""The interfaces that scenarios require of a system."""

import contextlib
import tempfile
from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple, Self

import psycopg

from bench.environment import Environment
from bench.load.http import Request
from bench.load.websocket import Subscription
from bench.processes import Server, wait_for_idle_cpu
from bench.workload import Event, Workload


class Notification(NamedTuple):
    """A notification as a system returned it."""

    ref: str
    type: str
    text: str


class System(ABC):
    """A context manager that starts the system on empty storage, and on exit stops it and drops the storage."""

    name: str

    def __init__(self, environment: Environment) -> None:
        self.environment = environment
        self.workload = Workload()
        self.cleanup = contextlib.ExitStack()

    def __enter__(self) -> Self:
        self.restart_empty()
        return self

    def __exit__(self, *_: object) -> None:
        self.cleanup.close()

    def restart_empty(self, **settings: str) -> None:
        self.cleanup.close()
        try:
            self.directory = Path(
                self.cleanup.enter_context(tempfile.TemporaryDirectory(dir=self.environment.directory))
            )
            self.start(**settings)
            wait_for_idle_cpu()
        except BaseException:
            self.cleanup.close()
            raise

    def spawn_server(
        self, command: Sequence[object], probe: tuple[int, str], env: Mapping[str, str]
    ) -> Server:
        """Start a server outside the checkout, so that a peer does not load its gunicorn.conf.py."""
        server = Server(
            command, self.environment.log_directory / f"{self.name}.log", probe, env=env, cwd=self.directory
        )
        self.cleanup.callback(server.stop)
        server.start()
        return server

    @classmethod  # noqa: B027
    def ensure_installed(cls) -> None:
        """Install the system if it is missing."""

    @abstractmethod
    def start(self) -> None: ...


class PushSystem(System):
    """A system that accepts events over HTTP and pushes them to sockets."""

    push_port: int
    max_batch_size = 1

    def create_users(self, user_count: int) -> None:
        """Ensure that the users 1 to `user_count` exist and can authenticate."""

    @abstractmethod
    def build_publish_request(self, events: Sequence[Event]) -> Request:
        """Return the request that publishes `events`, with `events` as its context."""

    @abstractmethod
    def count_accepted(self, response: Any) -> int:
        """Return the number of events that a publish response acknowledges."""

    @abstractmethod
    def build_subscription(self, user: int) -> Subscription: ...

    @abstractmethod
    def parse_notification(self, message: bytes) -> Notification: ...

    def has_unread_count(self, messages: Sequence[bytes], count: int) -> bool:
        """Return whether the last count in `messages` is `count`. True for a system without count messages."""
        return True


class InboxSystem(PushSystem):
    """A system that also stores inboxes with read state."""

    port: int
    db: psycopg.Connection[Any]

    @abstractmethod
    def get_pids_by_role(self) -> dict[str, int]:
        """Return the servers' pids, parents first. A process that is not listed has the role of its parent."""

    @abstractmethod
    def seed_inboxes(self, users: range, inbox_size: int) -> None:
        """Store `inbox_size` unread notifications per user. The nth newest has the ref `{user}-{n}`."""

    @abstractmethod
    def build_count_request(self, user: int) -> Request: ...

    @abstractmethod
    def parse_count(self, response: Any) -> int: ...

    @abstractmethod
    def build_list_request(self, user: int) -> Request: ...

    @abstractmethod
    def parse_page(self, response: Any) -> list[Notification]: ...

    @abstractmethod
    async def store_backlog(self, events: Sequence[Event]) -> float:
        """Store `events` as notifications, and return the elapsed seconds."""

    @abstractmethod
    async def send_to_group(self, event: Event, member_count: int) -> float:
        """Send `event` to a group of the first `member_count` users, and return the elapsed seconds."""

    @abstractmethod
    def fetch_stored(self, refs: Sequence[str]) -> list[tuple[int, str]]:
        """Return (user, ref) for every stored notification whose ref is in `refs`."""
