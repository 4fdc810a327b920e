"""The Procfile's processes, started individually, and their recovery from outages."""

import json
import socket
from contextlib import closing
from http.client import HTTPConnection

import pytest
from rq import Worker

from tests.support.commands import TIDINGS, build_environment, build_procfile_process, read_procfile
from tests.support.factories import build_message
from tests.support.ports import allocate_port
from tests.support.processes import find_descendants
from tests.support.service import is_ready
from tests.support.waiting import wait_until
from tidings.devstack.process import ChildProcess
from tidings.queues import QUEUES, connect_redis


@pytest.fixture(scope="module")
def deployment(start_module_service):
    assert list(read_procfile()) == ["release", "web", "worker"]
    return start_module_service(process_types=["web", "worker"], own_postgres=True)


def assert_healthy(service):
    """Events are delivered, scheduled jobs run, and every worker is listed."""
    inbox = service.get_inbox()
    wait_until(lambda: is_ready(service.url) and inbox.send_request("GET").ok)
    ((now,),) = service.execute_sql("SELECT now()")
    assert inbox.send("ACCOUNT_WELCOME")["resolution"] == "delivered"
    expiry_query = "SELECT FROM tidings.scheduled_runs WHERE name = 'expiry' AND started_at > %s"
    wait_until(lambda: service.execute_sql(expiry_query, [now]))
    with connect_redis(service.settings) as redis:
        expected_queues = {f"tidings-{queue}" for queue in QUEUES}
        wait_until(
            lambda: {name for worker in Worker.all(redis) for name in worker.queue_names()} >= expected_queues
        )


def test_processes_deliver_and_record_schedules(deployment):
    assert_healthy(deployment)
    names = "SELECT name FROM tidings.scheduled_runs ORDER BY name"
    wait_until(lambda: deployment.execute_sql(names) == [("cleanup",), ("expiry",), ("prune",)])


def test_no_event_is_lost_after_worker_kill_and_redis_flush(deployment):
    inbox = deployment.get_inbox()
    deployment.publish([build_message(inbox)] * 100)
    deployment.processes["worker"].kill()
    with connect_redis(deployment.settings) as redis:
        redis.flushall()
    deployment.processes["worker"].start()
    assert_healthy(deployment)
    assert inbox.get_unread_count() == 100


def test_processes_recover_from_postgres_and_redis_outage(deployment):
    deployment.postgres.kill()
    wait_until(lambda: "Postgres is unavailable" in deployment.processes["worker"].log_path.read_text())
    deployment.redis.kill()
    wait_until(lambda: "Redis is unavailable" in deployment.processes["worker"].log_path.read_text())
    deployment.processes["worker"].kill()
    deployment.processes["worker"].start()
    wait_until(lambda: "starting without it" in deployment.processes["worker"].log_path.read_text())
    deployment.redis.start()
    deployment.postgres.start()
    assert_healthy(deployment)
    assert [name for name, process in deployment.processes.items() if not process.is_running()] == []


def test_malformed_request_is_not_quoted_in_log(deployment):
    with socket.create_connection(("127.0.0.1", deployment.port)) as client:
        client.sendall(b"GET /?token=hunter2\r\n\r\n")
        assert b"400" in client.recv(100)
    wait_until(lambda: "Invalid request" in deployment.read_logs())
    assert "hunter2" not in deployment.read_logs()


def test_processes_stop_cleanly_without_redis_and_log_only_json(deployment):
    with closing(HTTPConnection("127.0.0.1", deployment.port)) as idle:
        idle.request("GET", "/healthz")
        assert not idle.getresponse().will_close
        deployment.redis.stop()
        for process in deployment.processes.values():
            process.request_stop()
        assert {name: process.wait_or_kill() for name, process in deployment.processes.items()} == {
            "web": 0,
            "worker": 0,
        }
    lines = [
        line
        for process in deployment.processes.values()
        for line in process.log_path.read_text().splitlines()
    ]
    messages = [json.loads(line)["message"] for line in lines]
    assert not any("graceful timeout" in message or "SIGKILL" in message for message in messages)


def test_gunicorn_reports_missing_secret_and_exits(service, tmp_path):
    env = service.env | {"TIDINGS_API_KEY": None, "HOST": "127.0.0.1", "PORT": allocate_port()}
    web = build_procfile_process("web", tmp_path / "web.log", env)
    web.start()
    assert web.wait_or_kill(60) > 0
    assert "Error: TIDINGS_API_KEY must be set" in web.log_path.read_text()
    assert "Traceback" not in web.log_path.read_text()


def test_web_command_runs_gunicorn_with_same_settings(service, tmp_path):
    port = allocate_port()
    argv = [TIDINGS, "web", "--port", str(port), "--workers", "1", "--data-dir", str(service.data_dir)]
    (tmp_path / "redis.py").write_text("raise SystemExit('a module of the host was imported')")
    web = ChildProcess("web", argv, tmp_path / "web.log", env=build_environment(), cwd=tmp_path)
    web.is_ready = lambda: is_ready(f"http://127.0.0.1:{port}")
    try:
        web.start()
        assert len(find_descendants(web.pid)) == 1
    finally:
        assert web.stop() == 0
    assert "tidings.cli.serving.worker.Worker" in web.log_path.read_text()
