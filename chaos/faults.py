"""The faults. Each function returns when its fault ends, which for a kill is when the process is respawned."""

import os
import random
import signal
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass
from functools import partial

import psycopg
from redis import Redis

from chaos.cluster import COMMIT_LOCK_ID, ROLE, Cluster
from chaos.config import Config
from tests.support.ports import allocate_port
from tests.support.processes import find_descendants, is_alive
from tests.support.service import ALL_PROCESSES
from tests.support.waiting import wait_until
from tidings.devstack.ports import LOOPBACK
from tidings.devstack.process import ChildProcess
from tidings.queues import DISPATCH

DELIVERY_WAIT_SECONDS = 1
# Added to a fault that kills nothing, so that every process reconnects or retries during it.
MIN_DEGRADED_SECONDS = 2
_SESSIONS = f"FROM pg_stat_activity WHERE usename = '{ROLE}'"
_DELAYED_COMMITS_SQL = "SELECT pid FROM pg_locks WHERE locktype = 'advisory' AND objid = %s AND NOT granted"
_DELIVERY_LOCKS_SQL = """
    SELECT FROM pg_locks WHERE relation = 'tidings.deliveries'::regclass AND mode = 'RowExclusiveLock'
"""


@dataclass(frozen=True, slots=True)
class Fault:
    name: str
    seconds: float
    targets_all: bool  # all processes of the type, or only the one at `replica_index`
    replica_index: int

    def select_targets(self, cluster: Cluster, process_type: str) -> list[ChildProcess]:
        processes = cluster.list_processes(process_type)
        return processes if self.targets_all else [processes[self.replica_index % len(processes)]]

    def inject_into(self, cluster: Cluster) -> None:
        (FAULTS | FAILOVER_FAULTS)[self.name](cluster, self)


@contextmanager
def _kill_and_restart(targets: list[ChildProcess], seconds: float) -> Iterator[None]:
    for target in targets:
        if not target.is_running():
            raise RuntimeError(f"{target.name} had exited unexpectedly; see {target.log_path}")
        target.kill()
    yield
    time.sleep(seconds)
    for target in targets:
        target.spawn()


def _kill_descendants(parent: ChildProcess) -> list[int]:
    pids = list(find_descendants(parent.pid))
    for pid in pids:
        with suppress(ProcessLookupError):
            os.kill(pid, signal.SIGKILL)
    return pids


def _wait_for_open_delivery(cluster: Cluster) -> None:
    """Wait up to DELIVERY_WAIT_SECONDS for a dispatcher to have uncommitted writes to `deliveries`."""
    deadline = time.monotonic() + DELIVERY_WAIT_SECONDS
    with psycopg.connect(cluster.admin_url, autocommit=True) as conn:
        while not conn.execute(_DELIVERY_LOCKS_SQL).rowcount and time.monotonic() < deadline:
            time.sleep(0.001)


def _kill_process(process_type: str, cluster: Cluster, fault: Fault) -> None:
    if process_type == DISPATCH:
        _wait_for_open_delivery(cluster)
    with _kill_and_restart(fault.select_targets(cluster, process_type), fault.seconds):
        pass


def _kill_web_worker(cluster: Cluster, fault: Fault) -> None:
    """The gunicorn master respawns the worker."""
    for web in fault.select_targets(cluster, "web"):
        _kill_descendants(web)


def _kill_between_outbox_commits(cluster: Cluster, fault: Fault) -> None:
    """The batch is committed in Tidings' database, and its delete in the application's is rolled back."""
    with psycopg.connect(cluster.admin_outbox_url, autocommit=True) as conn:
        conn.execute("SELECT pg_advisory_lock(%s)", [COMMIT_LOCK_ID])
        [(backend_pid,)] = wait_until(lambda: conn.execute(_DELAYED_COMMITS_SQL, [COMMIT_LOCK_ID]).fetchall())
        with _kill_and_restart(cluster.list_processes(DISPATCH), fault.seconds):
            conn.execute("SELECT pg_terminate_backend(%s, 5000)", [backend_pid])
            conn.execute("SELECT pg_advisory_unlock_all()")


def _kill_primary(server_name: str, cluster: Cluster, _fault: Fault) -> None:
    """Returns at the promotion, from which the recovery time is counted."""
    servers = getattr(cluster.service, server_name)
    servers.restore_nodes()
    _wait_for_open_delivery(cluster)
    # A running dispatch job does not need Redis, so the workers are restarted too.
    with _kill_and_restart(cluster.list_processes("worker") if server_name == "redis" else [], 0):
        pass
    servers.kill_primary()


def _crash_postgres(cluster: Cluster, fault: Fault) -> None:
    postgres = cluster.service.postgres
    _wait_for_open_delivery(cluster)
    # SIGSTOP first, so that the postmaster forks no backend after the pids are listed.
    os.kill(postgres.pid, signal.SIGSTOP)
    backends = _kill_descendants(postgres)
    with _kill_and_restart([postgres], fault.seconds):
        wait_until(lambda: not any(map(is_alive, backends)))


def _stop_redis(cluster: Cluster, fault: Fault) -> None:
    """Redis restarts empty."""
    with _kill_and_restart([cluster.service.redis], fault.seconds):
        pass


def _flush_redis(cluster: Cluster, _fault: Fault) -> None:
    with Redis.from_url(cluster.service.redis.url) as redis:
        redis.flushall()


def _stop_redis_and_dispatch(cluster: Cluster, fault: Fault) -> None:
    """A running dispatch job does not need Redis, so only this fault verifies that jobs are enqueued again."""
    with _kill_and_restart([cluster.service.redis, *cluster.list_processes("dispatch")], fault.seconds):
        pass


def _drop_listener_traffic(cluster: Cluster, _fault: Fault) -> None:
    """Returns immediately, so the detection time counts as recovery time."""
    wait_until(cluster.listen_proxy.drop_traffic, message="an open LISTEN connection")


def _make_postgres_read_only(cluster: Cluster, fault: Fault) -> None:
    """For the role, whose sessions keep the setting afterwards, or for the whole server."""
    target = f"ROLE {ROLE}" if fault.targets_all else "SYSTEM"
    url = f"{cluster.admin_url}?options=-cdefault_transaction_read_only%3Doff"
    _wait_for_open_delivery(cluster)
    with psycopg.connect(url, autocommit=True) as conn:
        conn.execute(f"ALTER {target} SET default_transaction_read_only = on")
        conn.execute("SELECT pg_reload_conf()")
        if fault.targets_all:
            conn.execute(f"SELECT pg_terminate_backend(pid) {_SESSIONS}")
        time.sleep(MIN_DEGRADED_SECONDS + fault.seconds)
        conn.execute(f"ALTER {target} RESET default_transaction_read_only")
        conn.execute("SELECT pg_reload_conf()")


def _make_redis_a_replica(cluster: Cluster, fault: Fault) -> None:
    """The dispatchers are restarted too, because a running dispatch job does not need Redis."""
    with Redis.from_url(cluster.service.redis.url) as redis:
        redis.replicaof(LOOPBACK, allocate_port())
        with _kill_and_restart(cluster.list_processes("dispatch"), 0):
            pass
        time.sleep(MIN_DEGRADED_SECONDS + fault.seconds)
        redis.replicaof("NO", "ONE")


def _fill_connection_slots(cluster: Cluster, fault: Fault) -> None:
    """Terminate all or half of the role's sessions, and let another client occupy every slot that remains."""
    with psycopg.connect(cluster.admin_url, autocommit=True) as conn, ExitStack() as other_client:
        backend_pids = [pid for (pid,) in conn.execute(f"SELECT pid {_SESSIONS}")]
        terminated_pids = backend_pids if fault.targets_all else backend_pids[fault.replica_index :: 2]
        conn.execute(f"ALTER ROLE {ROLE} CONNECTION LIMIT {len(backend_pids) - len(terminated_pids) + 2}")
        conn.execute("SELECT pg_terminate_backend(pid) FROM unnest(%s::integer[]) AS pid", [terminated_pids])
        deadline = time.monotonic() + MIN_DEGRADED_SECONDS + fault.seconds
        while time.monotonic() < deadline:
            with suppress(psycopg.OperationalError):
                other_client.enter_context(psycopg.connect(cluster.service.env["TIDINGS_DATABASE_URL"]))
            time.sleep(0.1)
        conn.execute(f"ALTER ROLE {ROLE} CONNECTION LIMIT -1")


FAULTS: dict[str, Callable[[Cluster, Fault], None]] = {
    **{f"kill {process_type}": partial(_kill_process, process_type) for process_type in ALL_PROCESSES},
    "kill web worker": _kill_web_worker,
    "kill between commits": _kill_between_outbox_commits,
    "crash Postgres": _crash_postgres,
    "stop Redis": _stop_redis,
    "flush Redis": _flush_redis,
    "stop Redis and dispatch": _stop_redis_and_dispatch,
    "blackhole listeners": _drop_listener_traffic,
    "read-only Postgres": _make_postgres_read_only,
    "Redis as a replica": _make_redis_a_replica,
    "exhaust connections": _fill_connection_slots,
}
FAILOVER_FAULTS = {
    "kill Postgres primary": partial(_kill_primary, "postgres"),
    "kill Redis primary": partial(_kill_primary, "redis"),
}


def build_schedule(config: Config) -> list[Fault]:
    """Repeat all faults in shuffled cycles. Every second cycle targets all processes of a type."""
    generator = random.Random(f"faults {config.seed}")
    names = list(FAILOVER_FAULTS if config.is_failover else FAULTS)
    faults: list[Fault] = []
    while len(faults) < config.fault_count:
        targets_all = len(faults) // len(names) % 2 == 0
        for name in generator.sample(names, len(names)):
            faults.append(
                Fault(
                    name,
                    generator.uniform(0.1, config.max_fault_seconds),
                    targets_all,
                    generator.randrange(2),
                )
            )
    return faults[: config.fault_count]
