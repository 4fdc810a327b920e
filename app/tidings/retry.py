"""The retry loop of the long-running processes, with bounded logging."""

import logging
import time
from collections.abc import Callable
from contextlib import AbstractContextManager

RETRY_DELAY_SECONDS = 0.5
LOG_INTERVAL_SECONDS = 30

log = logging.getLogger(__name__)


class OutageRetry(AbstractContextManager[object]):
    """Context manager for one iteration of a loop: suppresses a transient error and sleeps for `delay_seconds`.

    Other errors propagate. An outage is logged once when it begins, and once when it ends.
    """

    def __init__(
        self,
        message: str,
        is_transient: Callable[[Exception], bool],
        delay_seconds: float = RETRY_DELAY_SECONDS,
    ) -> None:
        self._message = message
        self._is_transient = is_transient
        self._delay_seconds = delay_seconds
        self._is_in_outage = False

    def __exit__(self, _class: object, error: BaseException | None, _traceback: object) -> bool:
        if isinstance(error, Exception) and self.handle_error(error):
            time.sleep(self._delay_seconds)
            return True
        if self._is_in_outage and error is None:
            log.info("recovered from an outage", extra={"outage": self._message})
        self._is_in_outage = False
        return False

    def handle_error(self, error: Exception) -> bool:
        """Log `error` if a log line is due. Return whether the loop continues."""
        if not self._is_transient(error):
            return False
        if not self._is_in_outage:
            log.warning(self._message, extra={"failure": type(error).__name__})
        self._is_in_outage = True
        return True


class UnconditionalRetry(OutageRetry):
    """Suppresses every error, for a loop that nothing would restart.

    Each error class is logged once per LOG_INTERVAL_SECONDS, with a traceback unless it is transient.
    """

    def __init__(self, message: str, is_transient: Callable[[Exception], bool]) -> None:
        super().__init__(message, is_transient, RETRY_DELAY_SECONDS / 2)
        self._next_log_at: dict[type, float] = {}

    def handle_error(self, error: Exception) -> bool:
        if (now := time.monotonic()) >= self._next_log_at.get(type(error), 0):
            self._next_log_at[type(error)] = now + LOG_INTERVAL_SECONDS
            exc_info = None if self._is_transient(error) else error
            log.warning(self._message, extra={"failure": type(error).__name__}, exc_info=exc_info)
        return True


def run_with_retry(
    run_iteration: Callable[[], object],
    retry: OutageRetry,
    interval_seconds: float = 0,
    should_stop: Callable[[], bool] = lambda: False,
) -> None:
    """Call `run_iteration` until `should_stop()` is true, sleeping for `interval_seconds` between calls."""
    while not should_stop():
        with retry:
            run_iteration()
        if interval_seconds and not should_stop():
            time.sleep(interval_seconds)
