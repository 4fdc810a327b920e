"""The server processes of a run, and their memory and CPU usage."""

import asyncio
import contextlib
import math
import os
import subprocess
import time
import urllib.request
from collections import defaultdict
from collections.abc import Awaitable, Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

from bench.checks import BenchError
from bench.load.http import HOST
from tidings.devstack.process import ChildProcess

MB = 2**20
NO_PROXY_OPENER = urllib.request.build_opener(urllib.request.ProxyHandler({}))


def run_command(
    command: Sequence[object], env: Mapping[str, str] | None = None, cwd: Path | None = None, stdin: str = ""
) -> str:
    """Run `command` to completion and return its stdout."""
    argv = [str(word) for word in command]
    result = subprocess.run(argv, env=env, cwd=cwd, input=stdin, capture_output=True, text=True)
    if result.returncode:
        raise BenchError(f"`{' '.join(argv):.200}` failed:\n{(result.stdout + result.stderr)[-2000:]}")
    return result.stdout


class Server(ChildProcess):
    """A process that is ready when an HTTP GET of `probe`, a (port, path) pair, succeeds."""

    def __init__(
        self, command: Sequence[object], log: Path, probe: tuple[int, str], **popen_options: Any
    ) -> None:
        super().__init__(log.stem, [str(word) for word in command], log, **popen_options)
        self.probe_url = f"http://{HOST}:{probe[0]}{probe[1]}"

    def is_ready(self) -> bool:
        with contextlib.suppress(OSError), NO_PROXY_OPENER.open(self.probe_url, timeout=10):
            return True
        return False


def get_pid(process: ChildProcess) -> int:
    if process.pid is None:
        raise BenchError(f"{process.name} is not running")
    return process.pid


def _read_stat(pid: int) -> list[str]:
    """Return the fields of /proc/PID/stat that follow the name, or zeros if the process has exited."""
    try:
        return Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()
    except OSError:
        return ["0"] * 15


def read_parent_pid(pid: int) -> int:
    return int(_read_stat(pid)[1])


def read_cpu_seconds(pid: int) -> float:
    """Return the CPU time of all threads of `pid` and of its reaped children, or 0 if it has exited."""
    try:
        own_seconds = time.clock_gettime(~pid << 3 | 2)  # Linux's clock_getcpuclockid(pid)
    except OSError:
        return 0
    return own_seconds + sum(map(int, _read_stat(pid)[13:15])) / os.sysconf("SC_CLK_TCK")


def iter_descendants(pid: int) -> Iterator[int]:
    children = defaultdict(list)
    for directory in Path("/proc").glob("[0-9]*"):
        children[read_parent_pid(int(directory.name))].append(int(directory.name))
    pending_pids = children[pid]
    while pending_pids:
        yield (child := pending_pids.pop())
        pending_pids += children[child]


def read_pss(pids: Iterable[int]) -> int:
    """Return the total proportional set size in bytes: each shared page is divided among its processes."""
    total_kb = 0
    for pid in pids:
        with contextlib.suppress(OSError, IndexError):  # the process may have exited
            total_kb += int(Path(f"/proc/{pid}/smaps_rollup").read_text().split("\nPss:")[1].split()[0])
    return total_kb * 1024


async def measure_peak_memory(pids: Sequence[int], operation: Awaitable[object]) -> float:
    """Return the peak PSS of `pids`, in MB, while `operation` runs."""
    task, peak = asyncio.ensure_future(operation), 0
    while not task.done():
        await asyncio.wait([task], timeout=0.05)
        peak = max(peak, read_pss(pids))
    task.result()
    return peak / MB


def wait_for_idle_cpu(timeout: float = 20) -> None:
    """Wait until the child processes use almost no CPU: a server responds before all its workers have loaded."""
    deadline, previous_ticks = time.monotonic() + timeout, -math.inf
    while time.monotonic() < deadline:
        ticks = sum(int(field) for pid in iter_descendants(os.getpid()) for field in _read_stat(pid)[11:13])
        if ticks - previous_ticks <= 2:
            return
        previous_ticks = ticks
        time.sleep(0.15)
