"""Highly available servers on loopback: Postgres under Patroni and etcd, and Redis under Sentinel."""

import json
import os
import secrets
import shutil
import signal
import tempfile
from contextlib import ExitStack, suppress
from pathlib import Path

import requests
from redis import Redis, RedisError

from tests.support.ports import allocate_port
from tests.support.processes import find_descendants
from tests.support.waiting import wait_until
from tidings.devstack.account import ServerAccount
from tidings.devstack.binaries import find_postgres, find_redis
from tidings.devstack.ports import LOOPBACK
from tidings.devstack.process import ChildProcess
from tidings.devstack.servers import PrivateRedis

NODE_COUNT = 3
TIMEOUT_SECONDS = 120
SENTINEL_SERVICE = "tidings"


def _find_program(name: str) -> Path:
    if not (path := shutil.which(name)):
        raise SystemExit(f"{name} is not installed; run `make chaos ARGS=--failover`")
    return Path(path)


class PatroniCluster(ExitStack):
    """Three nodes with synchronous replication, so that a standby remains after the primary is killed."""

    def __init__(self, log_directory: Path) -> None:
        super().__init__()
        self._password = secrets.token_hex(16)
        self._log_directory = log_directory
        self._ports = [(allocate_port(), allocate_port()) for _ in range(NODE_COUNT)]  # Postgres, REST API
        self._nodes: list[ChildProcess] = []

    def get_url(self, database: str = "postgres") -> str:
        hosts = ",".join(f"{LOOPBACK}:{port}" for port, _ in self._ports)
        return f"postgresql://postgres:{self._password}@{hosts}/{database}?target_session_attrs=primary"

    def start(self) -> None:
        # Not in the log directory, which the servers' account may be unable to enter.
        directory = Path(self.enter_context(tempfile.TemporaryDirectory(prefix="tidings-patroni-")))
        etcd_address = self._start_etcd(directory / "etcd")
        account = ServerAccount()
        for index in range(NODE_COUNT):
            (node_directory := directory / f"node-{index}").mkdir()
            config_path = node_directory / "patroni.json"  # JSON is YAML
            config_path.write_text(json.dumps(self._build_config(index, node_directory, etcd_address)))
            argv, options = account.build_command(_find_program("patroni"), str(config_path))
            options["env"]["PATH"] = os.defpath
            log_path = self._log_directory / f"patroni-{index}.log"
            self._nodes.append(ChildProcess(f"patroni-{index}", argv, log_path, **options))
        account.take_ownership(directory)
        for node in self._nodes:
            self.callback(node.stop)
        self.restore_nodes()

    def restore_nodes(self) -> None:
        """Start the nodes that are down, and wait until a failover is possible."""
        for node in self._nodes:
            if not node.is_running():
                node.spawn()
        wait_until(
            lambda: self._list_nodes("synchronous") and len(self._list_nodes("replica")) == NODE_COUNT - 1,
            TIMEOUT_SECONDS,
            "two standbys, one of them synchronous",
        )

    def kill_primary(self) -> None:
        """Send SIGKILL to its Patroni and Postgres. Returns when another node has been promoted."""
        [primary] = self._list_nodes("primary")
        pid_path = Path(primary.argv[-1]).with_name("data") / "postmaster.pid"
        postmaster_pid = int(pid_path.read_text().split()[0])
        os.kill(postmaster_pid, signal.SIGSTOP)  # so that it forks no backend after the pids are listed
        primary.kill()
        for pid in (*find_descendants(postmaster_pid), postmaster_pid):
            with suppress(ProcessLookupError):
                os.kill(pid, signal.SIGKILL)
        wait_until(lambda: self._list_nodes("primary"), TIMEOUT_SECONDS, "a promotion")

    def _list_nodes(self, role: str) -> list[ChildProcess]:
        def has_role(api_port: int) -> bool:
            with suppress(requests.RequestException):
                return requests.get(f"http://{LOOPBACK}:{api_port}/{role}", timeout=2).ok
            return False

        return [node for node, (_, port) in zip(self._nodes, self._ports, strict=True) if has_role(port)]

    def _start_etcd(self, directory: Path) -> str:
        address, peer_url = f"{LOOPBACK}:{allocate_port()}", f"http://{LOOPBACK}:{allocate_port()}"
        argv = [
            str(_find_program("etcd")),
            f"--data-dir={directory}",
            *(f"--{name}-client-urls=http://{address}" for name in ("listen", "advertise")),
            *(f"--{name}-peer-urls={peer_url}" for name in ("listen", "initial-advertise")),
            f"--initial-cluster=default={peer_url}",
        ]
        etcd = ChildProcess("etcd", argv, self._log_directory / "etcd.log")
        self.callback(etcd.stop)
        etcd.spawn()
        return address

    def _build_config(self, index: int, directory: Path, etcd_address: str) -> dict[str, object]:
        address, api_address = (f"{LOOPBACK}:{port}" for port in self._ports[index])
        return {
            "scope": "tidings",
            "name": f"node-{index}",
            "etcd3": {"host": etcd_address},
            "restapi": {"listen": api_address, "connect_address": api_address},
            "bootstrap": {
                "initdb": ["data-checksums", {"encoding": "UTF8"}],
                "dcs": {
                    "ttl": 20,
                    "loop_wait": 2,
                    "retry_timeout": 8,
                    "synchronous_mode": True,
                    "synchronous_mode_strict": True,
                    "postgresql": {"use_pg_rewind": True, "parameters": {"wal_keep_size": "2GB"}},
                },
            },
            "postgresql": {
                "listen": address,
                "connect_address": address,
                "bin_dir": str(find_postgres()),
                "data_dir": str(directory / "data"),
                "pgpass": str(directory / "pgpass"),
                "parameters": {"unix_socket_directories": str(directory), "jit": "off"},
                "pg_hba": [f"host {name} all {LOOPBACK}/32 scram-sha-256" for name in ("all", "replication")],
                "authentication": {
                    "superuser": {"username": "postgres", "password": self._password},
                    "replication": {"username": "replicator", "password": self._password},
                },
            },
        }


class SentinelCluster(ExitStack):
    """A primary, a replica and three Sentinels."""

    def __init__(self, directory: Path) -> None:
        super().__init__()
        self._directory = directory
        self._password = secrets.token_hex(16)
        self._sentinel_ports = [allocate_port() for _ in range(NODE_COUNT)]
        self._nodes = [
            PrivateRedis(
                directory / f"{name}.conf", directory / f"{name}.log", allocate_port(), self._password
            )
            for name in ("redis-0", "redis-1")
        ]
        self._primary = self._nodes[0]
        hosts = ",".join(f"{LOOPBACK}:{port}" for port in self._sentinel_ports)
        self.url = f"redis+sentinel://:{self._password}@{hosts}/{SENTINEL_SERVICE}/0"

    def start(self) -> None:
        for node in self._nodes:
            self.callback(node.stop)
        self._primary.start()
        self._start_replica()
        for port in self._sentinel_ports:
            settings = {"monitor": f"{LOOPBACK} {self._primary.port} 2", "auth-pass": self._password}
            settings |= {"down-after-milliseconds": "1000", "failover-timeout": "5000"}
            lines = [f"sentinel {name} {SENTINEL_SERVICE} {value}" for name, value in settings.items()]
            config_path = self._directory / f"sentinel-{port}.conf"
            config_path.write_text("\n".join([f"bind {LOOPBACK}", f"port {port}", *lines, ""]))
            argv = [str(find_redis()), str(config_path), "--sentinel"]
            sentinel = ChildProcess("sentinel", argv, config_path.with_suffix(".log"))
            self.callback(sentinel.stop)
            sentinel.spawn()
        self.restore_nodes()

    def restore_nodes(self) -> None:
        """Start the node that is down, and wait until a failover is possible."""
        self._start_replica()
        wait_until(
            lambda: all(map(self._can_fail_over, self._sentinel_ports)), TIMEOUT_SECONDS, "the Sentinels"
        )

    def kill_primary(self) -> None:
        """Returns when the replica has been promoted."""
        self._primary.kill()
        [self._primary] = (node for node in self._nodes if node is not self._primary)
        with Redis.from_url(self._primary.url) as redis:
            wait_until(lambda: redis.info("replication")["role"] == "master", TIMEOUT_SECONDS, "a promotion")

    def _start_replica(self) -> None:
        for node in self._nodes:
            if not node.is_running():
                with node.stdin_path.open("a") as config:
                    config.write(f"masterauth {self._password}\nreplicaof {LOOPBACK} {self._primary.port}\n")
                    # A replica otherwise writes the primary's snapshot to its working directory.
                    config.write("repl-diskless-load swapdb\nrepl-diskless-sync-delay 0\n")
                node.start()

    def _can_fail_over(self, sentinel_port: int) -> bool:
        with suppress(RedisError), Redis(LOOPBACK, sentinel_port) as sentinel:
            primary = sentinel.sentinel_masters()[SENTINEL_SERVICE]
            replicas = sentinel.sentinel_slaves(SENTINEL_SERVICE)
            has_replica = any(
                each["master-link-status"] == "ok" and not each["is_sdown"] for each in replicas
            )
            return has_replica and primary["num-other-sentinels"] == NODE_COUNT - 1
        return False
