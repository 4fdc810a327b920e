"""Assertions and waits. A measurement fails unless every response is present and correct."""

import asyncio
import time
from collections.abc import Callable, Coroutine, Iterable
from typing import Any

import psycopg

from tidings.errors import TidingsError


class BenchError(Exception):
    """Setup failed, or a system returned an incorrect response."""


# These fail one metric, and the run continues. A LookupError means that a response lacks an expected key.
MEASUREMENT_ERRORS = (BenchError, TidingsError, LookupError, OSError, psycopg.Error)


def assert_equal(actual: object, expected: object, description: str) -> None:
    if actual != expected:
        raise BenchError(f"{description}: expected {expected!r:.300}, got {actual!r:.300}")


async def wait_until(condition: Callable[[], object], description: str, timeout: float = 120) -> None:
    """Poll `condition` at 1% of the elapsed time (at least 2 ms), which bounds overhead and timing error."""
    started = time.perf_counter()
    while not condition():
        elapsed = time.perf_counter() - started
        if elapsed > timeout:
            raise BenchError(f"timed out after {timeout:.0f} s waiting for {description}")
        await asyncio.sleep(max(0.002, elapsed / 100))


async def run_concurrently(coroutines: Iterable[Coroutine[Any, Any, None]], timeout: float) -> None:
    """The first exception cancels the other coroutines, so that no load continues into the next measurement."""
    try:
        async with asyncio.timeout(timeout), asyncio.TaskGroup() as group:
            for coroutine in coroutines:
                group.create_task(coroutine)
    except ExceptionGroup as failures:
        raise failures.exceptions[0] from None
