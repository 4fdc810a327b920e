"""The hook through which `tidings_client.testing.capture` intercepts events and requests."""

from typing import Any, Protocol

from tidings_client.event import Event


class Recorder(Protocol):
    def record_events(self, conn: Any, events: list[Event]) -> None: ...
    async def record_events_async(self, conn: Any, events: list[Event]) -> None: ...
    def record_call(self, method: str, path: str, body: object) -> object: ...


# Not a context variable, because a test must also capture events from a live server's threads.
recorder: Recorder | None = None
