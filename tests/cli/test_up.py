"""`tidings up` with its private servers."""

import copy
import os
import re
import signal
import socket
import stat
import subprocess
from contextlib import closing

import psycopg
import pytest
import redis

from tests.support.commands import build_environment, run_tidings
from tests.support.ports import allocate_port
from tests.support.processes import find_descendants, is_alive
from tests.support.service import Service
from tests.support.waiting import wait_until
from tidings.devstack.servers import PrivatePostgres
from tidings.errors import TidingsError

SECRETS = ("TIDINGS_API_KEY", "TIDINGS_OPS_PASSWORD", "TIDINGS_JWT_SECRET")


@pytest.fixture(scope="module")
def up(tmp_path_factory):
    """Runs in a private directory with a long path that has spaces, and with host modules whose names collide."""
    directory = tmp_path_factory.mktemp("host") / ("deep " * 25).strip()
    directory.mkdir(mode=0o700)
    for name in ("app/__init__.py", "jobs.py", "wsgi.py", "gunicorn.conf.py", "redis.py"):
        (directory / name).parent.mkdir(exist_ok=True)
        (directory / name).write_text("raise SystemExit('a module of the host was imported')")
    with closing(Service(directory, {})) as service:
        service.start_up(["--demo"])
        yield service


def restart_service(service):
    service.env = {}
    service.start_up(["--web-workers", "1"])


def test_printed_commands_publish_and_list_notification(up):
    printed = (up.directory / "up.log").read_text()
    publish_command, list_command = (line for line in printed.splitlines() if "--data-dir" in line)

    def run_in_shell(line):
        environment = build_environment({"PATH": os.defpath})
        return subprocess.check_output(line, shell=True, env=environment, cwd="/", text=True)

    assert up.wait_for_trace(run_in_shell(publish_command).strip())["resolution"] == "delivered"
    assert up.get_inbox("user", "1").list_items()[0]["title"] in run_in_shell(list_command)
    assert f"{up.url}/demo/" in printed


def test_secrets_are_in_private_file_and_not_in_logs_or_argv(up):
    path = up.data_dir / "env"
    written = dict(line.split("=", 1) for line in path.read_text().splitlines())
    assert set(written) == {
        *SECRETS,
        "TIDINGS_DATABASE_URL",
        "TIDINGS_REDIS_URL",
        "TIDINGS_URL",
        "TIDINGS_VAPID_PRIVATE_KEY",
    }
    assert written["TIDINGS_URL"] == up.url
    assert stat.S_IMODE(path.stat().st_mode) == 0o600
    secrets = set(re.findall("[0-9a-f]{64}", path.read_text()))
    exposed_text = up.read_logs() + " ".join(find_descendants(up.up.pid).values())
    assert len(secrets) == 5
    secrets.add(written["TIDINGS_VAPID_PRIVATE_KEY"])
    assert [secret for secret in secrets if secret in exposed_text] == []


def test_private_servers_are_local_durable_and_require_password(up):
    expected = {"fsync": "on", "synchronous_commit": "on", "listen_addresses": "127.0.0.1"}
    assert (
        dict(up.execute_sql("SELECT name, setting FROM pg_settings WHERE name = ANY(%s)", [[*expected]]))
        == expected
    )
    with pytest.raises(psycopg.OperationalError, match="password"):
        psycopg.connect(up.settings.database_url, password="a guess")
    with (
        redis.Redis.from_url(re.sub("//.*@", "//", up.settings.redis_url)) as unauthenticated_client,
        pytest.raises(redis.AuthenticationError),
    ):
        unauthenticated_client.ping()


def test_second_up_in_same_directory_is_rejected(up):
    result = run_tidings("up", "--data-dir", up.data_dir, "--port", allocate_port())
    assert result.returncode == 1
    assert result.stderr == f"Error: `tidings up` is already running in {up.data_dir}\n"


def test_killed_processes_are_restarted(up):
    inbox = up.get_inbox()
    inbox.send("ACCOUNT_WELCOME")
    before = up.read_pids()
    for pid in before.values():
        os.kill(pid, signal.SIGKILL)
    wait_until(lambda: not set(before.values()) & set(up.read_pids().values()))
    up.wait_until_ready()
    wait_until(lambda: inbox.send_request("GET").status_code == 200)
    inbox.send("ACCOUNT_WELCOME")
    assert inbox.get_unread_count() == 2


@pytest.mark.parametrize("stop_signal", [signal.SIGINT, signal.SIGTERM])
def test_signal_stops_all_processes_and_restart_retains_data(up, stop_signal):
    inbox = up.get_inbox()
    inbox.send("ACCOUNT_WELCOME")
    settings, started = (up.data_dir / "env").read_text(), find_descendants(up.up.pid)

    os.kill(up.up.pid, stop_signal)
    assert up.up.wait_or_kill(60) == 0
    assert [command for pid, command in started.items() if is_alive(pid)] == []
    assert not (up.data_dir / "postgres/postmaster.pid").exists()

    # The second time, from a shell that has loaded the env file.
    restart_service(up) if stop_signal == signal.SIGINT else up.start_up(["--web-workers", "1"])
    assert (up.data_dir / "env").read_text() == settings
    assert inbox.get_unread_count() == 1


def test_killed_up_leaves_no_orphan_and_restarts_immediately(up):
    inbox = up.get_inbox()
    inbox.send("ACCOUNT_WELCOME")
    started = find_descendants(up.up.pid)
    up.up.kill()
    restart_service(up)
    assert inbox.get_unread_count() == 1
    wait_until(lambda: not any(map(is_alive, started)))


def test_port_in_use_is_one_line_error(tmp_path):
    with socket.create_server(("127.0.0.1", 0)) as listener:
        port = listener.getsockname()[1]
        result = run_tidings("up", "--port", port, cwd=tmp_path)
    assert result.returncode == 1
    assert result.stderr == f"Error: port {port} on 127.0.0.1 is already in use; choose another with --port\n"


def test_missing_postgres_version_is_reported(tmp_path):
    (tmp_path / "postgres").mkdir()
    (tmp_path / "postgres/PG_VERSION").write_text("99\n")
    result = run_tidings("up", "--data-dir", tmp_path, "--port", allocate_port())
    assert result.returncode == 1
    assert "Postgres 99" in result.stderr


def test_wrong_password_of_private_postgres_is_reported(postgres_server):
    server = postgres_server
    other = PrivatePostgres(server.data_directory, server.log_path, server.port, "wrong")
    with pytest.raises(TidingsError, match="password authentication failed"):
        other.ensure_database("tidings")


def test_pid_file_of_a_killed_postgres_with_the_same_pid_does_not_mean_ready(postgres_server, tmp_path):
    """A restarted container assigns the same pids again."""
    lines = (postgres_server.data_directory / "postmaster.pid").read_text().splitlines()
    server = copy.copy(postgres_server)
    server.data_directory = tmp_path
    (tmp_path / "postmaster.pid").write_text("\n".join(lines))
    assert server.is_ready()
    lines[2] = "1700000000"  # the start time
    (tmp_path / "postmaster.pid").write_text("\n".join(lines))
    assert not server.is_ready()
