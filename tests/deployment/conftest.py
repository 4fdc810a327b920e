"""Tidings as docs/deployment.md sets it up: roles, PgBouncer, two of each process, and nginx."""

import secrets
from contextlib import ExitStack, closing
from dataclasses import dataclass

import pytest

from tests.deployment.proxies import run_nginx, run_pgbouncer
from tests.support.commands import ROOT
from tests.support.ports import allocate_port
from tests.support.servers import execute_sql, run_psql, start_postgres, start_redis
from tests.support.service import Service


@dataclass(frozen=True)
class Logins:
    port: int
    password: str

    def get_url(self, role, database="shop", port=None):
        return f"postgresql://{role}:{self.password}@127.0.0.1:{port or self.port}/{database}"


@pytest.fixture(scope="package")
def postgres(tmp_path_factory):
    """A separate server, because roles are server-wide."""
    server = start_postgres(tmp_path_factory.mktemp("postgres"))
    yield server
    server.stop()


@pytest.fixture(scope="package")
def logins(postgres):
    """As on a managed database, the administrator owns the database and is no superuser."""
    password = secrets.token_hex(16)
    logins = Logins(postgres.port, password)
    execute_sql(
        postgres.get_url(), f"CREATE ROLE administrator LOGIN CREATEROLE CREATEDB PASSWORD '{password}'"
    )
    execute_sql(logins.get_url("administrator", "postgres"), "CREATE DATABASE shop")
    admin = logins.get_url("administrator")
    execute_sql(admin, "ALTER DATABASE shop SET default_transaction_isolation = 'repeatable read'")
    execute_sql(admin, "ALTER DATABASE shop SET DateStyle = 'German'")
    run_psql(postgres, admin, "-f", ROOT / "deploy/roles.sql")
    execute_sql(admin, "CREATE ROLE application LOGIN; GRANT tidings_host TO application")
    for role in ("tidings_owner", "tidings_runtime", "application"):
        execute_sql(admin, f"ALTER ROLE {role} PASSWORD '{password}'")
    return logins


@pytest.fixture(scope="package")
def cluster(tmp_path_factory, postgres, logins):
    """A service whose `url` and `ws_url` are nginx's."""
    directory, pooler_port = tmp_path_factory.mktemp("cluster"), allocate_port()
    with ExitStack() as stack:
        redis = start_redis(directory)
        stack.callback(redis.stop)
        stack.enter_context(
            run_pgbouncer(directory, pooler_port, postgres.port, "tidings_runtime", logins.password)
        )
        env = {
            "TIDINGS_DATABASE_URL": logins.get_url("tidings_runtime", port=pooler_port),
            "TIDINGS_LISTEN_URL": logins.get_url("tidings_runtime"),
            "TIDINGS_REDIS_URL": redis.url,
            "TIDINGS_RATE_LIMIT": "0",
            **{
                f"TIDINGS_{name}": secrets.token_hex(32) for name in ("API_KEY", "OPS_PASSWORD", "JWT_SECRET")
            },
        }
        cluster = stack.enter_context(closing(Service(directory, env, postgres, redis)))
        result = cluster.run_cli("migrate", env={"TIDINGS_DATABASE_URL": logins.get_url("tidings_owner")})
        assert result.returncode == 0, result.stderr
        run_psql(postgres, logins.get_url("tidings_owner"), "-f", ROOT / "deploy/grants.sql")
        for name in ("worker", "worker", "web", "web"):
            cluster.start_process(name)
        cluster.webs = [process for process in cluster.processes.values() if process.name == "web"]
        port = allocate_port()
        stack.enter_context(
            run_nginx(directory, port, [web.popen_options["env"]["PORT"] for web in cluster.webs])
        )
        cluster.url, cluster.ws_url = f"http://127.0.0.1:{port}", f"ws://127.0.0.1:{port}/ws"
        yield cluster
