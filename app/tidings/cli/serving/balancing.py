"""Balances connections across the gunicorn workers of one node.

The kernel lets whichever worker is running accept a whole burst, and a proxy keeps those connections alive,
so one core would serve all requests. SO_REUSEPORT would balance them, but it hides a port conflict and
resets the connections that are queued for a stopping worker.
"""

import mmap
from collections.abc import Iterable
from typing import Any, override

import gevent
from gevent.server import StreamServer

ACCEPT_DELAY_SECONDS = 0.002
MAX_BALANCED_BACKLOG = 64  # consecutive accepts without finding the listen queue empty
SLOT_COUNT = 256

# gunicorn's master imports this module, so the workers that it forks share the memory.
_open_connections = memoryview(mmap.mmap(-1, 4 * SLOT_COUNT)).cast("i")


class ConnectionCounter:
    """One worker's count of open HTTP connections, in shared memory."""

    def __init__(self, slot: int, worker_count: int) -> None:
        self._slot = slot
        self._worker_count = worker_count

    @classmethod
    def allocate_slot(cls, others: Iterable[ConnectionCounter], worker_count: int) -> ConnectionCounter:
        """Use a slot that `others` do not. If none is free, share slot 0, which balances less evenly."""
        return cls(min(set(range(SLOT_COUNT)) - {other._slot for other in others}, default=0), worker_count)

    def add_connections(self, delta: int) -> None:
        _open_connections[self._slot] += delta

    def is_above_average(self) -> bool:
        count = _open_connections[self._slot]
        return count > 1 and (count - 1) * self._worker_count >= sum(_open_connections)

    def reset_count(self) -> None:
        _open_connections[self._slot] = 0


class BalancingServer(StreamServer):
    """Delays each accept by ACCEPT_DELAY_SECONDS while `counter` is above average, so another worker accepts.

    After MAX_BALANCED_BACKLOG accepts it stops delaying: an overflowing listen queue resets connections or
    stalls them for seconds.
    """

    def __init__(self, counter: ConnectionCounter, *args: Any, **options: Any) -> None:
        super().__init__(*args, **options)
        self._counter = counter
        self._consecutive_accepts = 0

    @override
    def do_read(self) -> Any:
        if self._consecutive_accepts >= MAX_BALANCED_BACKLOG or not self._counter.is_above_average():
            return self._accept_connection()
        self.stop_accepting()
        gevent.spawn_later(ACCEPT_DELAY_SECONDS, self._resume_accepting)
        return None

    @override
    def do_handle(self, *accepted: Any) -> None:
        self._counter.add_connections(1)
        super().do_handle(*accepted)

    @override
    def do_close(self, *accepted: Any) -> None:
        self._counter.add_connections(-1)
        super().do_close(*accepted)

    def _accept_connection(self) -> Any:
        accepted = super().do_read()
        self._consecutive_accepts = self._consecutive_accepts + 1 if accepted else 0
        return accepted

    def _resume_accepting(self) -> None:
        if self.started:
            self.start_accepting()
            if accepted := self._accept_connection():
                self.do_handle(*accepted)
