"""Tests wait on conditions, never for a fixed time."""

import time


def wait_until(condition, timeout=30, message=None):
    """Call `condition` until it returns a truthy value, and return that value."""
    deadline = time.monotonic() + timeout
    interval = 0.005
    while not (value := condition()):
        if time.monotonic() > deadline:
            raise AssertionError(
                f"waited {timeout} s for {message or condition.__qualname__}; last: {value!r}"
            )
        time.sleep(interval)
        interval = min(interval * 1.5, 0.1)
    return value
