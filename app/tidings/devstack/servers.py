"""Private Postgres and Redis servers. Both listen only on the loopback address and require a password.

The readiness checks use no client library, so that the supervisor of `tidings up` loads none.
"""

import os
import shutil
import signal
import socket
import subprocess
import time
from contextlib import suppress
from pathlib import Path

lazy import psycopg
lazy from psycopg.sql import SQL, Identifier

from tidings.devstack.account import ServerAccount
from tidings.devstack.binaries import find_postgres, find_redis
from tidings.devstack.data_dir import write_private_file
from tidings.devstack.ports import LOOPBACK
from tidings.devstack.process import ChildProcess
from tidings.errors import TidingsError

ROLE = "tidings"


def build_postgres_url(port: int, password: str, database: str = "postgres") -> str:
    return f"postgresql://{ROLE}:{password}@{LOOPBACK}:{port}/{database}"


def _build_postgres_settings() -> dict[str, object]:
    """These are appended to a new cluster's postgresql.conf, where the user can edit them."""
    memory_mb = os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE") >> 20
    return {
        "max_connections": 300,
        "shared_buffers": f"{min(max(memory_mb // 16, 128), 1024)}MB",
        "max_wal_size": "2GB",
        "random_page_cost": 1.1,
        "jit": "off",
        # The role has the schema's name, so by default a host's tables would be created in that schema.
        "search_path": "public",
        # Statements and the details of errors can quote an event's arguments.
        "log_min_error_statement": "panic",
        "log_error_verbosity": "terse",
        "log_min_messages": "log",
    }


class PrivatePostgres(ChildProcess):
    stop_signal = signal.SIGINT  # the fast shutdown, which does not wait for clients

    def __init__(
        self, data_directory: Path, log_path: Path, port: int, password: str, pass_fds: tuple[int, ...] = ()
    ) -> None:
        super().__init__("postgres", (), log_path)
        self.data_directory = data_directory
        self.port = port
        self._password = password
        self._pass_fds = pass_fds
        self._account = ServerAccount()
        self._min_start_time = 0
        version_path = data_directory / "PG_VERSION"
        self.bin = find_postgres(int(version_path.read_text()) if version_path.exists() else None)

    def get_url(self, database: str = "postgres") -> str:
        return build_postgres_url(self.port, self._password, database)

    def spawn(self) -> None:
        if not self.data_directory.exists():
            self._initialize_cluster()
        self._account.take_ownership(self.data_directory)
        # No Unix socket: its path is limited to about 100 bytes, which a deep directory would exceed.
        options = ["-h", LOOPBACK, "-p", str(self.port), "-k", ""]
        with self._account.open_directory(self.data_directory) as (path, descriptors):
            self.argv, self.popen_options = self._account.build_command(
                self.bin / "postgres", "-D", path, *options
            )
            self.popen_options["pass_fds"] = (*descriptors, *self._pass_fds)
            self._min_start_time = int(time.time()) - 1  # the margin allows for an adjustment of the clock
            super().spawn()

    def _initialize_cluster(self) -> None:
        """Run initdb in a staging directory and rename it, so that an interrupted run leaves no partial cluster."""
        staging_directory = self.data_directory.with_suffix(".new")
        shutil.rmtree(staging_directory, ignore_errors=True)
        staging_directory.mkdir(mode=0o700, parents=True)
        (staging_directory / "password").write_text(self._password)
        self._account.take_ownership(staging_directory)
        with self._account.open_directory(staging_directory) as (path, descriptors):
            argv, options = self._account.build_command(
                self.bin / "initdb",
                f"--pgdata={path}/data",
                f"--username={ROLE}",
                f"--pwfile={path}/password",
                "--auth=scram-sha-256",
                "--encoding=UTF8",
                "--locale=C",
            )
            options |= {"pass_fds": (*descriptors, *self._pass_fds), "start_new_session": True}
            result = subprocess.run(argv, capture_output=True, text=True, check=False, **options)
        if result.returncode:
            raise TidingsError(f"initdb failed: {' '.join(result.stderr.split())}")
        with (staging_directory / "data/postgresql.conf").open("a") as conf:
            conf.writelines(f"{name} = '{value}'\n" for name, value in _build_postgres_settings().items())
        (staging_directory / "data").rename(self.data_directory)
        shutil.rmtree(staging_directory)

    def is_ready(self) -> bool:
        """Reads postmaster.pid, as pg_ctl does. A killed server leaves the file, in a container with the same pid."""
        with suppress(FileNotFoundError):
            match (self.data_directory / "postmaster.pid").read_bytes().splitlines():
                case [pid, _, start_time, *_, status] if status.strip() == b"ready":
                    return int(pid) == self.pid and int(start_time) >= self._min_start_time
        return False

    def ensure_database(self, name: str, template: str = "template1") -> None:
        try:
            conn = psycopg.connect(self.get_url(), autocommit=True)
        except psycopg.OperationalError as error:
            reason = str(error).partition("\n")[0]
            raise TidingsError(f"cannot connect to the Postgres in {self.data_directory}: {reason}") from None
        with conn:
            if not conn.execute("SELECT FROM pg_database WHERE datname = %s", [name]).rowcount:
                statement = SQL("CREATE DATABASE {} TEMPLATE {}")
                conn.execute(statement.format(Identifier(name), Identifier(template)))


def build_redis_url(port: int, password: str) -> str:
    return f"redis://:{password}@{LOOPBACK}:{port}/0"


class PrivateRedis(ChildProcess):
    def __init__(
        self, config_path: Path, log_path: Path, port: int, password: str, pass_fds: tuple[int, ...] = ()
    ) -> None:
        # The configuration is passed on stdin, because argv would expose the password to other users.
        argv, options = ServerAccount().build_command(find_redis(), "-")
        super().__init__("redis", argv, log_path, pass_fds=pass_fds, **options)
        self.port = port
        self.url = build_redis_url(port, password)
        self.stdin_path = config_path
        self._password = password
        lines = [f"bind {LOOPBACK}", f"port {port}", f"requirepass {password}", 'save ""']
        # With the default dbfilename, Redis would load any dump.rdb in its working directory.
        write_private_file(config_path, "\n".join([*lines, "dbfilename tidings-unused.rdb", ""]))

    def is_ready(self) -> bool:
        with suppress(OSError), socket.create_connection((LOOPBACK, self.port), timeout=2) as conn:
            conn.sendall(f"AUTH {self._password}\r\n".encode())
            return conn.recv(64).startswith(b"+OK")
        return False
