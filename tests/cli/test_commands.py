"""The short commands, and the error messages for missing prerequisites."""

import socket
import subprocess
import sys
import time

import jwt
import pytest

from tests.support.commands import invoke_tidings, run_tidings
from tests.support.ports import allocate_port
from tests.support.servers import execute_sql
from tidings.cli.main import COMMANDS

SECRETS = {f"TIDINGS_{name}": name * 8 for name in ("API_KEY", "OPS_PASSWORD", "JWT_SECRET")}
CATALOG = """
[categories.news]
retention = "1d"
[types.HELLO]
category = "news"
title.en = "Hello"
"""


def get_error_line(result):
    assert result.returncode == 1, result.stderr
    (line,) = result.stderr.splitlines()
    return line


def test_help_lists_every_command_without_importing_any():
    code = "import sys; from tidings.cli.main import main; main(['--help'], standalone_mode=False); print(*sys.modules)"
    words = set(subprocess.check_output([sys.executable, "-P", "-c", code], text=True).split())
    assert words >= set(COMMANDS)
    assert not words & {"flask", "psycopg", "sqlalchemy", "redis"}


def test_only_migrating_commands_load_alembic():
    modules = ", ".join(f"tidings.cli.{COMMANDS[name][0]}" for name in COMMANDS)
    # These two are imported lazily, by `web` and `worker`.
    code = f"import sys, {modules}, tidings.web.app, tidings_jobs.process; print(*sys.modules)"
    assert "alembic" not in subprocess.check_output([sys.executable, "-P", "-c", code], text=True).split()


def test_the_supervisor_of_up_loads_no_client_library():
    code = "import sys, tidings.cli.up; print(*sys.modules)"
    modules = subprocess.check_output([sys.executable, "-P", "-c", code], text=True).split()
    assert "tidings.devstack.servers" in modules
    assert not {"psycopg", "redis", "sqlalchemy"} & set(modules)


def test_relay_and_scheduler_load_no_database_or_web_library():
    code = "import sys, tidings.cli.processes, tidings.dispatch.relay, tidings_jobs.schedules; print(*sys.modules)"
    modules = set(subprocess.check_output([sys.executable, "-P", "-c", code], text=True).split())
    assert not modules & {"flask", "psycopg", "sqlalchemy"}


def test_token_authorizes_inbox_for_ttl(service):
    before = time.time()
    options = ["--kind", "user", "--id", "Trần 7", "--ttl", "2h"]
    token = run_tidings("token", *options, env=service.env).stdout.strip()
    claims = jwt.decode(token, jwt.Key.load(service.settings.jwt_secret, "HS256"), ["HS256"])
    assert (claims["sub"], claims["kind"]) == ("Trần 7", "user")
    assert before - 1 <= claims["exp"] - 7200 <= time.time()
    assert service.send_request("GET", "/api/notifications", headers={"Authorization": f"Bearer {token}"}).ok


@pytest.mark.parametrize(("option", "value"), [("--kind", "admin"), ("--id", "x" * 129), ("--ttl", "soon")])
def test_invalid_token_option_is_reported(option, value):
    result = invoke_tidings("token", "--kind", "user", "--id", "7", option, value, env=SECRETS)
    assert result.returncode == 2
    assert f"Invalid value for '{option}'" in result.stderr


def test_migrate_stores_catalog_and_retains_it(empty_database_url, tmp_path):
    (tmp_path / "own.toml").write_text(CATALOG)
    env = {"TIDINGS_DATABASE_URL": empty_database_url}
    assert invoke_tidings("migrate", env=env | {"TIDINGS_CATALOG": "own.toml"}, cwd=tmp_path).returncode == 0
    result = invoke_tidings("migrate", env=env)
    assert (result.returncode, result.stdout) == (0, "The database is up to date.\n")
    assert "copy of own.toml was kept; to store changes, set TIDINGS_CATALOG=own.toml" in result.stderr
    assert "types: 1, categories: 1" in invoke_tidings("catalog", "check", env=env).stdout


def test_catalog_check_needs_no_database_and_reports_file_type_and_key(tmp_path):
    env = {"XDG_STATE_HOME": tmp_path}
    (tmp_path / "good.toml").write_text(CATALOG)
    (tmp_path / "bad.toml").write_text(CATALOG + 'priority = "SOON"')
    valid_result = invoke_tidings("catalog", "check", "marketplace", "good.toml", env=env, cwd=tmp_path)
    assert valid_result.returncode == 0
    assert "not run" in valid_result.stdout
    line = get_error_line(invoke_tidings("catalog", "check", "bad.toml", env=env, cwd=tmp_path))
    assert all(word in line for word in ("bad.toml", "HELLO", "priority"))


def test_catalog_check_runs_queries(database_url, tmp_path):
    path = tmp_path / "own.toml"
    path.write_text(CATALOG + '[sources.due]\ncron = "0 8 * * *"\nquery = "SELECT * FROM loans"')
    env = {"TIDINGS_DATABASE_URL": database_url}
    assert "Its queries run" in invoke_tidings("catalog", "check", env=env).stdout
    assert "loans" in get_error_line(invoke_tidings("catalog", "check", path, env=env))


@pytest.mark.parametrize(
    ("run_command", "command"),
    [
        (invoke_tidings, ["cleanup"]),
        (invoke_tidings, ["publish", "{}"]),
        (run_tidings, ["worker", "dispatch"]),
        (run_tidings, ["web"]),
    ],
)
def test_unmigrated_database_is_one_line_error(run_command, command, empty_database_url, redis_server):
    env = SECRETS | {"TIDINGS_DATABASE_URL": empty_database_url, "TIDINGS_REDIS_URL": redis_server.url}
    assert "run `tidings migrate`" in get_error_line(run_command(*command, env=env))
    assert execute_sql(empty_database_url, "SELECT to_regnamespace('tidings')") == [(None,)]


@pytest.mark.parametrize("command", [["migrate"], ["cleanup"]])
def test_unreachable_database_is_one_line_error_without_password(command):
    with socket.socket() as unlistening_socket:
        unlistening_socket.bind(("127.0.0.1", 0))
        url = f"postgresql://me:hunter2@127.0.0.1:{unlistening_socket.getsockname()[1]}/none"
        line = get_error_line(invoke_tidings(*command, env={"TIDINGS_DATABASE_URL": url}))
    assert "cannot reach the database" in line
    assert "hunter2" not in line


def test_missing_secret_is_one_line_error(database_url):
    env = SECRETS | {"TIDINGS_DATABASE_URL": database_url, "TIDINGS_API_KEY": None}
    assert "TIDINGS_API_KEY" in get_error_line(run_tidings("web", "--port", allocate_port(), env=env))


@pytest.mark.parametrize(("name", "value"), [("TIDINGS_TIMEZONE", "Mars"), ("TIDINGS_REDIS_URL", "6379")])
def test_malformed_setting_is_one_line_error(name, value, redis_server):
    assert name in get_error_line(
        run_tidings("relay", env={"TIDINGS_REDIS_URL": redis_server.url, name: value})
    )
