"""The environment of a run: a temporary directory, a private Postgres with durability on, and a Redis."""

import contextlib
import itertools
import secrets
import tempfile
from collections.abc import Iterator
from dataclasses import dataclass
from datetime import UTC, datetime
from pathlib import Path
from typing import Any, Self
from urllib.parse import urlsplit

import psycopg
import redis

from bench.checks import assert_equal
from bench.processes import get_pid
from tidings.devstack.ports import find_free_port
from tidings.devstack.servers import PrivatePostgres, PrivateRedis

ROOT = Path(__file__).resolve().parent.parent
BENCH_DIRECTORY = ROOT / ".tools" / "bench"
DURABILITY_SETTINGS = ("fsync", "synchronous_commit", "full_page_writes")
WAL_SEGMENT_COUNT = 64

_redis_databases = itertools.cycle(range(16))


def _allocate_wal_segments(url: str) -> None:
    """A running server recycles WAL segments. A new one would zero-fill them during the first scenario."""
    with psycopg.connect(url, autocommit=True) as conn:
        conn.execute(f"alter system set min_wal_size = '{WAL_SEGMENT_COUNT * 16}MB'")
        conn.execute("select pg_reload_conf()")
        for _ in range(WAL_SEGMENT_COUNT):
            conn.execute("select pg_logical_emit_message(true, '', ''), pg_switch_wal()")
        conn.execute("checkpoint")


@dataclass(frozen=True)
class Environment:
    directory: Path
    log_directory: Path
    postgres_url: str
    redis_url: str
    pgbench: Path
    postgres_pid: int
    redis_pid: int

    @classmethod
    @contextlib.contextmanager
    def create_temporary(cls) -> Iterator[Self]:
        with contextlib.ExitStack() as stack:
            BENCH_DIRECTORY.mkdir(parents=True, exist_ok=True)
            # Not the system's temporary directory, which may be a tmpfs, where fsync costs nothing.
            directory = Path(
                stack.enter_context(tempfile.TemporaryDirectory(prefix="run-", dir=BENCH_DIRECTORY))
            )
            log_directory = BENCH_DIRECTORY / "logs" / f"{datetime.now(UTC):%Y%m%d-%H%M%S}"
            log_directory.mkdir(parents=True, exist_ok=True)
            password = secrets.token_hex(16)
            postgres = PrivatePostgres(
                directory / "postgres", log_directory / "postgres.log", find_free_port(), password
            )
            redis_server = PrivateRedis(
                directory / "redis.conf", log_directory / "redis.log", find_free_port(), password
            )
            for server in (postgres, redis_server):
                stack.callback(server.stop)
                server.start()
            _allocate_wal_segments(postgres.get_url())
            yield cls(
                directory,
                log_directory,
                postgres.get_url(),
                redis_server.url,
                postgres.bin / "pgbench",
                get_pid(postgres),
                get_pid(redis_server),
            )

    def allocate_redis_database(self) -> str:
        """Flush a Redis database that no running system uses, and return its URL."""
        url = urlsplit(self.redis_url)._replace(path=f"/{next(_redis_databases)}").geturl()
        with redis.Redis.from_url(url) as client:
            client.flushdb()
        return url

    @contextlib.contextmanager
    def create_database(self) -> Iterator[tuple[str, psycopg.Connection[Any]]]:
        """Yield the URL of an empty database and an autocommit connection to it, then drop it."""
        name = f"bench_{secrets.token_hex(4)}"
        url = urlsplit(self.postgres_url)._replace(path=f"/{name}").geturl()
        with psycopg.connect(self.postgres_url, autocommit=True) as admin:
            admin.execute(f"create database {name}")
            try:
                with psycopg.connect(url, autocommit=True) as conn:
                    for setting in DURABILITY_SETTINGS:
                        assert_equal(conn.execute(f"show {setting}").fetchall(), [("on",)], setting)
                    yield url, conn
            finally:
                admin.execute(f"drop database {name} with (force)")
