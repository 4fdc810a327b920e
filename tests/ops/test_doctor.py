"""`tidings doctor` on a healthy installation, and on each kind of misconfiguration."""

import os
import shutil
import socket
from contextlib import suppress

import pytest
from psycopg.conninfo import conninfo_to_dict

from tests.support.commands import invoke_tidings, run_tidings
from tests.support.ports import allocate_port
from tests.support.servers import create_database, execute_sql
from tests.support.waiting import wait_until
from tidings.devstack.process import ChildProcess

SECRETS = {"TIDINGS_API_KEY": "k" * 32, "TIDINGS_OPS_PASSWORD": "p" * 32, "TIDINGS_JWT_SECRET": "s" * 32}
PGBOUNCER = shutil.which("pgbouncer", path=f"{os.environ['PATH']}:/usr/sbin")
POOLER_CONFIG = """
[databases]
pooled = host={host} port={port} dbname={dbname} user={user} password={password}
[pgbouncer]
listen_addr = 127.0.0.1
listen_port = {listen_port}
unix_socket_dir =
auth_type = any
pool_mode = transaction
"""
CATALOG = """
[groups.team]
members = "SELECT id FROM staff WHERE team_id = :id"

[webhooks.mail]
url = "http://127.0.0.1:1/unused"
secret_env = "MAIL_SECRET"
"""


def run_doctor(database_url, **settings):
    env = {f"TIDINGS_{name.upper()}": value for name, value in settings.items()}
    result = invoke_tidings("doctor", env={**SECRETS, "TIDINGS_DATABASE_URL": database_url, **env})
    assert result.returncode == ("FAIL" in result.stdout), result.stderr
    assert "Traceback" not in result.stderr
    return " ".join(result.stdout.split())


@pytest.fixture
def pooled_url(database_url, tmp_path):
    port, config = allocate_port(), tmp_path / "pgbouncer.ini"
    config.write_text(POOLER_CONFIG.format(listen_port=port, **conninfo_to_dict(database_url)))
    as_user = ["--user=nobody"] if os.geteuid() == 0 else []
    pooler = ChildProcess("pgbouncer", [PGBOUNCER, *as_user, str(config)], tmp_path / "pgbouncer.log")

    def is_listening():
        with suppress(OSError), socket.create_connection(("127.0.0.1", port)):
            return True

    pooler.start()
    wait_until(is_listening)
    yield f"postgresql://tidings@127.0.0.1:{port}/pooled"
    pooler.kill()


@pytest.fixture(scope="module")
def durable_service(start_module_service):
    """Doctor warns of the shared Postgres server, which has fsync=off."""
    return start_module_service(process_types=["web", "worker"], own_postgres=True)


def test_running_installation_passes_every_check(durable_service):
    result = run_tidings("doctor", env=durable_service.env)
    assert result.returncode == 0, result.stdout
    passed = {line.split()[1] for line in result.stdout.splitlines() if line.startswith("ok")}
    assert passed >= {
        "database",
        "migrations",
        "listen",
        "redis",
        "workers",
        "scheduler",
        "secrets",
        "catalog",
    }


def test_unavailable_servers_are_reported_without_passwords():
    port = allocate_port()
    output = run_doctor(
        f"postgresql://u:hunter2@127.0.0.1:{port}/d", redis_url=f"redis://:hunter2@127.0.0.1:{port}"
    )
    for expected in (
        "FAIL database",
        "Start Postgres",
        "skip migrations",
        "FAIL redis",
        "Start Redis",
        "skip workers",
    ):
        assert expected in output
    assert "hunter2" not in output


def test_new_installation_gets_commands_to_run(empty_database_url, redis_server):
    output = run_doctor(empty_database_url, redis_url=redis_server.url)
    assert "FAIL migrations the schema is missing Run `tidings migrate`." in output
    for command in ("worker dispatch", "worker expiry", "relay", "scheduler", "web"):
        assert f"Start `tidings {command}`." in output


def test_missing_weak_and_shared_secrets_are_reported(database_url):
    output = run_doctor(database_url, api_key="tiny", ops_password="tiny", jwt_secret=None)
    assert "FAIL secrets TIDINGS_JWT_SECRET must be set" in output
    assert "warn secrets TIDINGS_API_KEY is shorter" in output
    assert "FAIL secrets TIDINGS_OPS_PASSWORD is the same as TIDINGS_API_KEY" in output
    assert "tiny" not in output
    assert "FAIL settings TIDINGS_JWT_SECRET must be 32 bytes" in run_doctor(database_url, jwt_secret="tiny")


def test_stale_or_invalid_catalog_is_reported(database_url, tmp_path):
    path = tmp_path / "shop.toml"
    path.write_text(CATALOG)
    catalog = f"backoffice,{path}"
    assert "the stored catalog differs from TIDINGS_CATALOG" in run_doctor(database_url, catalog=catalog)
    result = invoke_tidings("migrate", env={"TIDINGS_DATABASE_URL": database_url, "TIDINGS_CATALOG": catalog})
    assert result.returncode == 0, result.stderr
    path.write_text("[types")
    output = run_doctor(database_url, catalog=catalog)
    assert "FAIL catalog TIDINGS_CATALOG does not load" in output
    assert 'relation "staff" does not exist' in output
    assert "warn catalog MAIL_SECRET" in output


def test_delayed_backlog_and_asynchronous_commit_are_warnings(durable_service):
    database_url = create_database(durable_service.postgres)
    assert invoke_tidings("migrate", env={"TIDINGS_DATABASE_URL": database_url}).returncode == 0
    execute_sql(
        database_url,
        "INSERT INTO tidings.outbox (event_id, body, created_at) VALUES ('1', '{}', '2001-01-01')",
    )
    execute_sql(
        database_url, f"ALTER DATABASE {database_url.rpartition('/')[2]} SET synchronous_commit = off"
    )
    output = run_doctor(database_url)
    assert "warn backlog 1 due" in output
    assert "warn database a crash can lose committed events: synchronous_commit off" in output


def test_transaction_pooler_fails_until_listen_url_is_set(pooled_url, database_url):
    output = run_doctor(pooled_url)
    assert "FAIL listen the pooler is in transaction mode" in output
    assert "Set TIDINGS_LISTEN_URL" in output

    output = run_doctor(pooled_url, listen_url=database_url)
    for expected in ("ok listen", "ok pooler in use", "ok catalog", "ok backlog"):
        assert expected in output
