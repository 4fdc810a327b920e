"""How long a dispatcher sleeps when no NOTIFY arrives.

Polling finds the events whose publisher sent none, because its transaction began while no dispatcher was idle. Those
become rarer as the idle period grows, so the interval grows with it.
"""

import time

# The first poll is early: a publisher may have skipped its NOTIFY just before this dispatcher registered.
MIN_POLL_SECONDS = 0.008
POLL_SECONDS = 0.25
# Below the 5 s for which tidings.register_idle_dispatcher keeps a registration valid.
MAX_POLL_SECONDS = 4.0
IDLE_SECONDS_PER_POLL_SECOND = 10


class PollInterval:
    def __init__(self) -> None:
        self._seconds = MIN_POLL_SECONDS
        self._active_at = time.monotonic()

    def record_activity(self, *, needs_early_poll: bool) -> None:
        self._active_at = time.monotonic()
        self._seconds = MIN_POLL_SECONDS if needs_early_poll else min(self._seconds, POLL_SECONDS)

    def get_limit(self, *, is_notify_reliable: bool) -> float:
        idle_limit = (time.monotonic() - self._active_at) / IDLE_SECONDS_PER_POLL_SECOND
        return min(max(idle_limit, POLL_SECONDS), MAX_POLL_SECONDS if is_notify_reliable else POLL_SECONDS)

    def advance_interval(self, *, is_notify_reliable: bool) -> float:
        """Return the next interval in seconds."""
        seconds = min(self._seconds, self.get_limit(is_notify_reliable=is_notify_reliable))
        self._seconds = seconds * 4
        return seconds
