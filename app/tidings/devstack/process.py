"""A restartable child process that is terminated when its parent exits."""

import os
import signal
import subprocess
import time
from collections.abc import Callable, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

from tidings.errors import TidingsError

START_TIMEOUT_SECONDS = 120
STOP_TIMEOUT_SECONDS = 15

# The pipe to this shell closes when the parent exits, even on SIGKILL, and the shell then stops the child.
_WATCHDOG_SCRIPT = f"""
read -r _
kill -s "$1" "$2"
n=0
while [ $((n += 1)) -le {STOP_TIMEOUT_SECONDS} ] && kill -0 "$2"; do sleep 1; done
kill -s KILL -- "-$2"
"""


class ChildProcess:
    """Runs in its own session, so that Ctrl-C signals only the parent, which stops its children in order."""

    stop_signal = signal.SIGTERM
    stdin_path = Path(os.devnull)

    def __init__(self, name: str, argv: Sequence[str], log_path: Path, **popen_options: Any) -> None:
        self.name = name
        self.argv = argv
        self.log_path = log_path
        self.popen_options = popen_options
        self._process: subprocess.Popen[bytes] | None = None
        self._watchdog: subprocess.Popen[bytes] | None = None

    @property
    def pid(self) -> int | None:
        return self._process.pid if self._process else None

    def is_running(self) -> bool:
        return self._process is not None and self._process.poll() is None

    def is_ready(self) -> bool:
        return True

    def spawn(self) -> None:
        self.kill()
        with self.log_path.open("ab") as log, self.stdin_path.open("rb") as stdin:
            self._process = subprocess.Popen(
                self.argv, stdin=stdin, stdout=log, stderr=log, start_new_session=True, **self.popen_options
            )
        signal_name = self.stop_signal.name.removeprefix("SIG")
        self._watchdog = subprocess.Popen(
            ["/bin/sh", "-c", _WATCHDOG_SCRIPT, "watchdog", signal_name, str(self.pid)],
            stdin=subprocess.PIPE,
            stdout=subprocess.DEVNULL,
            stderr=subprocess.DEVNULL,
            start_new_session=True,
        )

    def start(self) -> None:
        self.spawn()
        self.wait_until_ready()

    def wait_until_ready(self, should_stop: Callable[[], bool] = lambda: False) -> None:
        deadline = time.monotonic() + START_TIMEOUT_SECONDS
        while not self.is_ready() and not should_stop():
            if not self.is_running() or time.monotonic() > deadline:
                raise TidingsError(
                    f"{self.name} did not start: {self._read_last_error()} (see {self.log_path})"
                )
            time.sleep(0.03)

    def _read_last_error(self) -> str:
        lines = self.log_path.read_text(errors="replace").strip().splitlines()[-20:]
        error_lines = [line for line in lines if line.startswith("Error: ") or "FATAL" in line]
        return (error_lines or lines or ["no output"])[-1].removeprefix("Error: ")

    def request_stop(self) -> None:
        if self._process:
            self._process.send_signal(self.stop_signal)

    def wait_or_kill(self, timeout_seconds: float = STOP_TIMEOUT_SECONDS) -> int | None:
        """Wait up to `timeout_seconds` for the process to exit, then kill it. Return its exit status."""
        process = self._process
        if process:
            with suppress(subprocess.TimeoutExpired):
                process.wait(timeout_seconds)
        self.kill()
        return process.returncode if process else None

    def stop(self) -> int | None:
        self.request_stop()
        return self.wait_or_kill()

    def kill(self) -> None:
        """Send SIGKILL to the process group."""
        if self._process:
            with suppress(ProcessLookupError, PermissionError):
                os.killpg(self._process.pid, signal.SIGKILL)
            self._process.wait()
        if self._watchdog:
            self._watchdog.kill()
            self._watchdog.communicate()
        self._process = self._watchdog = None
