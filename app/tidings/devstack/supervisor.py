"""Restarts child processes, prints the errors in their logs, and stops them in reverse order."""

import json
import os
import shutil
import time
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from itertools import chain
from pathlib import Path

import click

from tidings.devstack.data_dir import write_private_file
from tidings.devstack.process import STOP_TIMEOUT_SECONDS, ChildProcess

MIN_BACKOFF_SECONDS = 0.25
MAX_BACKOFF_SECONDS = 4.0
BACKOFF_RESET_SECONDS = 5.0
MAX_LOG_BYTES = 20 << 20

_STANDARD_LOG_FIELDS = ("time", "level", "logger", "pid", "message", "exception")


class LogMonitor:
    """Reads new warnings and errors from a log file, and rotates it at MAX_LOG_BYTES."""

    def __init__(self, path: Path) -> None:
        self._path = path
        self._offset = path.stat().st_size if path.exists() else 0

    def read_new_errors(self) -> Iterator[str]:
        for line in self._read_new_text().splitlines():
            if line.startswith("Error: "):
                yield line
            elif line.startswith("{") and '"level":"info"' not in line:
                yield _format_log_line(line)

    def _read_new_text(self) -> str:
        try:
            with self._path.open("rb") as file:
                self._offset = file.seek(min(self._offset, os.fstat(file.fileno()).st_size))
                data = file.read()
        except FileNotFoundError:
            return ""
        complete_lines = data[: data.rfind(b"\n") + 1]
        self._offset += len(complete_lines)
        if self._offset > MAX_LOG_BYTES:
            # Copy and truncate instead of renaming, because the process has the file open.
            shutil.copyfile(self._path, self._path.with_suffix(".log.1"))
            os.truncate(self._path, 0)
            self._offset = 0
        return complete_lines.decode(errors="replace")


def _format_log_line(line: str) -> str:
    try:
        record = json.loads(line)
    except ValueError:  # long lines of two processes were interleaved
        return line
    details = [f"{name}={value!r}" for name, value in record.items() if name not in _STANDARD_LOG_FIELDS]
    exception_classes = [cause["class"] for cause in record.get("exception", ())]
    return " ".join([f"{record['level']}: {record['message']}", *details, *exception_classes])


@dataclass(slots=True)
class _SupervisedProcess:
    child: ChildProcess
    log: LogMonitor
    started_at: float = field(default_factory=time.monotonic)
    backoff_seconds: float = 0.0


def _print_error(line: str) -> None:
    # A closed terminal must not stop the supervisor.
    with suppress(OSError):
        click.echo(line, err=True)


class Supervisor:
    def __init__(self, pids_path: Path) -> None:
        self._pids_path = pids_path
        self._groups: list[list[_SupervisedProcess]] = []

    def start(self, *children: ChildProcess) -> None:
        """Start `children` as a group, which is stopped before the groups that were started earlier."""
        self._groups.append([_SupervisedProcess(child, LogMonitor(child.log_path)) for child in children])
        for child in children:
            child.spawn()
        self._write_pids()

    def supervise_processes(self, should_stop: Callable[[], bool]) -> None:
        while not should_stop():
            self.report_errors()
            for process in chain(*self._groups):
                if not process.child.is_running():
                    self._restart_process(process)
            time.sleep(0.2)

    def report_errors(self) -> None:
        for process in chain(*self._groups):
            for message in process.log.read_new_errors():
                _print_error(f"{process.child.name}: {message}")

    def _restart_process(self, process: _SupervisedProcess) -> None:
        """The backoff doubles each time the process exits within BACKOFF_RESET_SECONDS of its start."""
        elapsed_seconds = time.monotonic() - process.started_at
        if elapsed_seconds < process.backoff_seconds:
            return
        next_backoff = min(max(process.backoff_seconds * 2, MIN_BACKOFF_SECONDS), MAX_BACKOFF_SECONDS)
        process.backoff_seconds = 0 if elapsed_seconds > BACKOFF_RESET_SECONDS else next_backoff
        process.started_at = time.monotonic()
        _print_error(f"{process.child.name} exited with status {process.child.wait_or_kill()}; restarting it")
        try:
            process.child.spawn()
            self._write_pids()
        except OSError as error:
            _print_error(f"{process.child.name}: {error.strerror}")

    def _write_pids(self) -> None:
        pids = {process.child.name: process.child.pid for process in chain(*self._groups)}
        write_private_file(self._pids_path, json.dumps(pids, indent=2))

    def close(self) -> None:
        for group in reversed(self._groups):
            deadline = time.monotonic() + STOP_TIMEOUT_SECONDS
            for process in group:
                process.child.request_stop()
            for process in group:
                process.child.wait_or_kill(max(deadline - time.monotonic(), 0))
        self._pids_path.unlink(missing_ok=True)
