"""The signals that stop a long-lived process."""

import signal
from collections.abc import Callable


def install_stop_handlers(*extra_signals: signal.Signals) -> Callable[[], bool]:
    """Handle SIGINT, SIGTERM and `extra_signals`. The returned function reports whether one was received."""
    received_signals: list[int] = []
    for signal_number in (signal.SIGINT, signal.SIGTERM, *extra_signals):
        signal.signal(signal_number, lambda number, _frame: received_signals.append(number))
    return lambda: bool(received_signals)
