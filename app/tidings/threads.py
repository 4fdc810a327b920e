"""Threads for calls that may never return. Unlike those of ThreadPoolExecutor, they do not block the process's exit."""

import time
from collections.abc import Callable, Iterable
from threading import Thread


def start_daemon_thread[*Arguments](function: Callable[[*Arguments], None], *arguments: *Arguments) -> Thread:
    thread = Thread(target=function, args=arguments, daemon=True)
    thread.start()
    return thread


def join_threads(threads: Iterable[Thread], timeout_seconds: float) -> None:
    """Wait for at most `timeout_seconds` in total. A thread that has not ended by then keeps running."""
    deadline = time.monotonic() + timeout_seconds
    for thread in threads:
        thread.join(max(deadline - time.monotonic(), 0))
