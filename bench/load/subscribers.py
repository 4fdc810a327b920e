"""Users with open sockets, and the verification that each received exactly its own events."""

import asyncio
import contextlib
from collections import Counter
from collections.abc import Iterable, Sequence
from functools import partial

from bench.checks import BenchError, assert_equal, run_concurrently, wait_until
from bench.load.http import HOST
from bench.load.websocket import Subscription, WebSocketClient
from bench.systems.base import PushSystem
from bench.workload import Event

CONNECT_CONCURRENCY = 50
RECEIVE_TIMEOUT = 120  # seconds


class Subscribers:
    def __init__(self, system: PushSystem) -> None:
        self.system = system
        self.sockets: dict[int, WebSocketClient] = {}
        self.unread_counts: Counter[int] = Counter()
        self._missing_count = 0
        self._all_received = asyncio.Event()

    def __enter__(self) -> Subscribers:
        return self

    def __exit__(self, *_: object) -> None:
        for socket in self.sockets.values():
            socket.transport.abort()

    async def connect_users(self, users: Iterable[int]) -> None:
        await self.open_sockets([(user, self.system.build_subscription(user)) for user in users])

    async def open_sockets(
        self, subscriptions: Iterable[tuple[int, Subscription]], concurrency: int = CONNECT_CONCURRENCY
    ) -> None:
        loop, pending = asyncio.get_running_loop(), iter(subscriptions)

        async def run_connector() -> None:
            for user, subscription in pending:
                protocol_factory = partial(WebSocketClient, subscription, self._on_item)
                _, socket = await loop.create_connection(protocol_factory, HOST, self.system.push_port)
                self.sockets[user] = socket
                await socket.ready

        await run_concurrently([run_connector() for _ in range(concurrency)], RECEIVE_TIMEOUT * 2)

    def _on_item(self) -> None:
        self._missing_count -= 1
        if not self._missing_count:
            self._all_received.set()

    async def wait_for_items(self, count: int) -> None:
        """Wait for `count` more notifications, including those that arrived before this call."""
        self._missing_count += count
        if self._missing_count > 0:
            self._all_received.clear()
            with contextlib.suppress(TimeoutError):
                async with asyncio.timeout(RECEIVE_TIMEOUT):
                    await self._all_received.wait()
        assert_equal(self._missing_count, 0, f"notifications missing from the sockets, of {count}")

    async def verify_items(self, events: Sequence[Event]) -> dict[str, float]:
        """Compare the items received since the last call with `events`. Return their arrival times by `ref`."""
        events_by_ref, arrival_times = {event.ref: event for event in events}, {}
        for user, socket in self.sockets.items():
            if socket.is_closed:
                raise BenchError(f"the socket of user {user} was closed: {socket.other_messages[-1:]!r:.300}")
            for arrived_at, message in socket.items:
                notification = self.system.parse_notification(message)
                event = events_by_ref.pop(notification.ref, None)
                if (
                    not event
                    or (event.user, event.type) != (user, notification.type)
                    or event.expected_text not in notification.text
                ):
                    raise BenchError(f"user {user} received {notification}, expected {event or 'nothing'}")
                arrival_times[event.ref] = arrived_at
            socket.items.clear()
        assert_equal(list(events_by_ref.values()), [], "events that reached no socket")
        self.unread_counts.update(event.user for event in events)
        await self._verify_unread_counts({event.user for event in events})
        return arrival_times

    async def _verify_unread_counts(self, users: set[int]) -> None:
        def has_expected_counts() -> bool:
            for user in list(users):
                if self.system.has_unread_count(self.sockets[user].other_messages, self.unread_counts[user]):
                    users.remove(user)
            return not users

        await wait_until(has_expected_counts, "the last pushed count of every socket to be correct", 30)
        for socket in self.sockets.values():
            socket.other_messages.clear()
