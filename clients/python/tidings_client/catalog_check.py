"""Validates events with `tidings catalog check-events`, so that tests apply the server's own rules.

A subprocess keeps the server's dependencies out of the application's environment.
"""

import atexit
import os
import shutil
import subprocess
import sysconfig
import threading
from collections.abc import Iterable, Sequence
from contextlib import suppress
from pathlib import Path

from tidings_client.errors import InvalidError, TidingsError
from tidings_client.event import Event

CatalogNames = str | os.PathLike[str] | Sequence[str | os.PathLike[str]]
type _Source = tuple[str, bytes | None]  # a file's absolute path and content, or a preset's name and None

# One process per catalog, because starting it takes much longer than a typical test.
_processes: dict[tuple[_Source, ...], subprocess.Popen[bytes]] = {}
_lock = threading.Lock()


def find_errors(catalog: CatalogNames, events: Iterable[Event]) -> list[str]:
    """Return a message for each invalid event. Raise TidingsError if `catalog` cannot be loaded."""
    names = [catalog] if isinstance(catalog, str | os.PathLike) else catalog
    if not (sources := tuple(map(_read_source, names))):
        raise InvalidError("catalog: must list at least one file or preset")
    with _lock:
        results = [(event, _check_event(sources, event)) for event in events]
    return [f"{event.type}: {result}" for event, result in results if result != "ok"]


def _read_source(name: str | os.PathLike[str]) -> _Source:
    path = Path(name)
    return (str(path.resolve()), path.read_bytes()) if path.is_file() else (os.fspath(name), None)


def _check_event(sources: tuple[_Source, ...], event: Event) -> str:
    # Absent from _processes during the exchange, so that an interrupted one cannot leave a stale response.
    process = _processes.pop(sources, None) or _start_process([name for name, _ in sources])
    assert process.stdin is not None
    assert process.stdout is not None
    with suppress(BrokenPipeError):  # the process has exited, and its stderr has the cause
        process.stdin.write(f"{event.to_json()}\n".encode())
        process.stdin.flush()
    if not (line := process.stdout.readline()):
        stderr = process.communicate()[1].decode(errors="replace").strip()
        raise TidingsError(f"catalog: `tidings catalog check-events` failed: {stderr}")
    _processes[sources] = process
    return line.decode().strip()


def _start_process(names: list[str]) -> subprocess.Popen[bytes]:
    search_path = os.pathsep.join([sysconfig.get_path("scripts"), *os.get_exec_path()])
    if not (command := shutil.which("tidings", path=search_path)):
        raise TidingsError("catalog: validation needs the `tidings` command, in this environment or on PATH")
    argv = [command, "catalog", "check-events", "--", *names]
    return subprocess.Popen(argv, stdin=subprocess.PIPE, stdout=subprocess.PIPE, stderr=subprocess.PIPE)


@atexit.register
def _stop_processes() -> None:
    for process in _processes.values():
        with process:
            process.terminate()
