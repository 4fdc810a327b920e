"""The CPU time of a system's processes by role, including its share of Postgres and Redis."""

import contextlib
from collections import defaultdict
from collections.abc import Iterator
from typing import NamedTuple

from bench.processes import iter_descendants, read_cpu_seconds, read_parent_pid
from bench.systems.base import InboxSystem

BACKENDS = "postgres backends"
_BACKENDS_SQL = """
    select pid, datname = current_database() and pid <> pg_backend_pid() from pg_stat_activity
    where datname is not null"""


class _Process(NamedTuple):
    role: str | None  # None if it works for another system or for the benchmark
    parent_pid: int
    cpu_seconds: float


def _read_processes(system: InboxSystem) -> dict[int, _Process]:
    postgres_pid = system.environment.postgres_pid
    roles: dict[int, str | None] = dict.fromkeys(
        (postgres_pid, *iter_descendants(postgres_pid)), "postgres background"
    )
    roles |= {pid: BACKENDS if is_own else None for pid, is_own in system.db.execute(_BACKENDS_SQL)}
    for role, pid in ({"redis": system.environment.redis_pid} | system.get_pids_by_role()).items():
        roles |= dict.fromkeys((pid, *iter_descendants(pid)), role)
    return {pid: _Process(role, read_parent_pid(pid), read_cpu_seconds(pid)) for pid, role in roles.items()}


@contextlib.contextmanager
def measure_cpu(system: InboxSystem) -> Iterator[dict[str, float]]:
    """Yield a mapping that, after the block, contains the CPU seconds of each role during it."""
    seconds_by_role: dict[str, float] = defaultdict(float)
    before = _read_processes(system)
    yield seconds_by_role
    after = _read_processes(system)
    for pid, process in after.items():
        if process.role:
            seconds_by_role[process.role] += process.cpu_seconds - (
                before[pid].cpu_seconds if pid in before else 0
            )
    # The parent of a process that exited has inherited all of its time, also that from before the block.
    for pid in before.keys() - after.keys():
        if (parent := after.get(before[pid].parent_pid)) and parent.role:
            seconds_by_role[parent.role] -= before[pid].cpu_seconds
