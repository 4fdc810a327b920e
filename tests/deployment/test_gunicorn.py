"""Connection balancing and shutdown, which rely on undocumented hooks of gunicorn's gevent worker."""

import json
import os
import signal
import socket
import subprocess
import sys
import time
from collections import Counter
from contextlib import ExitStack, closing
from http.client import HTTPConnection
from types import SimpleNamespace

import gevent
import pytest
from gevent.event import Event
from gevent.pool import Pool

from tests.support.commands import BIN, build_environment
from tests.support.factories import generate_id
from tests.support.ports import allocate_port
from tests.support.processes import find_descendants
from tests.support.service import is_ready
from tests.support.waiting import wait_until
from tidings.cli.serving import config
from tidings.cli.serving.balancing import MAX_BALANCED_BACKLOG, SLOT_COUNT, BalancingServer, ConnectionCounter
from tidings.devstack.process import ChildProcess

BATCH_SIZE = 20
# Longer than the default, within which a loaded machine may not schedule the other worker.
ACCEPT_DELAY_SECONDS = 0.05
CONFIG = f"""
from tidings.cli.serving import balancing
from tidings.cli.serving.config import *

balancing.ACCEPT_DELAY_SECONDS = {ACCEPT_DELAY_SECONDS}
workers = 2
graceful_timeout = 60
"""
FAILING_GREENLETS = """
import gevent
from tidings.cli.serving.worker import redirect_hub_errors
from tidings.ops.logs import configure_logging

configure_logging()
hub = gevent.get_hub()
redirect_hub_errors(hub)
gevent.spawn(int, "secret").join()
hub.loop.run_callback({}.pop, "secret")
gevent.sleep(0.01)
try:
    raise OSError("secret")
except OSError:
    hub.handle_error("context", None, None, None)
gevent.spawn(gevent.sleep, 30).kill()
gevent.spawn(exit, 3)
gevent.sleep(30)
"""


@pytest.fixture
def node(database_url, tmp_path):
    port, config_path = allocate_port(), tmp_path / "gunicorn.conf.py"
    config_path.write_text(CONFIG)
    argv = [
        BIN / "gunicorn",
        f"--config={config_path}",
        f"--bind=127.0.0.1:{port}",
        "tidings.cli.serving.wsgi:app",
    ]
    env = {"TIDINGS_DATABASE_URL": database_url, "TIDINGS_API_KEY": "k", "TIDINGS_JWT_SECRET": "s" * 32}
    node = ChildProcess("web", argv, tmp_path / "web.log", env=build_environment(env), cwd=tmp_path)
    node.port, node.is_ready = port, lambda: is_ready(f"http://127.0.0.1:{port}")
    with ExitStack() as node.cleanup:
        node.cleanup.callback(node.kill)
        node.start()
        yield node


def open_connections(node):
    """Open BATCH_SIZE keep-alive connections, and return how many each worker pid accepted."""
    request_id = generate_id()
    for _ in range(BATCH_SIZE):
        connection = node.cleanup.enter_context(closing(HTTPConnection("127.0.0.1", node.port, timeout=30)))
        connection.request("GET", "/healthz", headers={"X-Request-Id": request_id})
        response = connection.getresponse()
        assert (response.status, json.load(response)) == (200, {"status": "ok"})

    def count_by_pid():
        lines = [json.loads(line) for line in node.log_path.read_text().splitlines() if request_id in line]
        return len(lines) == BATCH_SIZE and Counter(line["pid"] for line in lines)

    return wait_until(count_by_pid)


def test_running_worker_serves_all_until_stopped_worker_catches_up(node):
    counts = Counter()
    wait_until(lambda: counts.update(open_connections(node)) or len(counts) == 2)
    stopped_pid, running_pid = sorted(counts, key=counts.get)

    def has_caught_up():
        os.kill(stopped_pid, signal.SIGSTOP)
        try:
            assert open_connections(node) == {running_pid: BATCH_SIZE}
            started_at = time.monotonic()
            assert open_connections(node) == {running_pid: BATCH_SIZE}
            # Each accept above the average was delayed. Load can only increase the elapsed time.
            assert time.monotonic() - started_at >= 0.8 * BATCH_SIZE * ACCEPT_DELAY_SECONDS
        finally:
            os.kill(stopped_pid, signal.SIGCONT)
        return open_connections(node)[stopped_pid] >= 0.8 * BATCH_SIZE

    wait_until(has_caught_up)


def test_master_replaces_killed_workers(node):
    killed_pids = set(wait_until(lambda: len(pids := list(find_descendants(node.pid))) == 2 and pids))
    for pid in killed_pids:
        os.kill(pid, signal.SIGKILL)
    wait_until(lambda: len(set(find_descendants(node.pid)) - killed_pids) == 2, 20, "two new workers")
    assert not open_connections(node).keys() & killed_pids


def test_shutdown_closes_idle_connections_before_graceful_timeout(node):
    open_connections(node)
    node.request_stop()
    wait_until(lambda: not node.is_running())


def test_uncaught_greenlet_errors_are_logged_without_their_messages():
    result = subprocess.run([sys.executable, "-c", FAILING_GREENLETS], capture_output=True, text=True)

    classes = [json.loads(line)["exception"][0]["class"] for line in result.stderr.splitlines()]
    assert classes == ["ValueError", "KeyError", "OSError"]
    assert "secret" not in result.stderr
    assert result.returncode == 3


def test_master_does_not_import_psycopg_before_patching():
    """psycopg cooperates with gevent only if it is imported after monkey-patching."""
    modules = ", ".join(f"tidings.cli.serving.{name}" for name in ("config", "logger", "worker"))
    code = f"import sys, {modules}; assert 'psycopg' not in sys.modules"
    subprocess.run([sys.executable, "-c", code], env=build_environment({}), check=True)


def test_counter_is_compared_with_average_of_live_workers():
    first, second = ConnectionCounter(1, worker_count=2), ConnectionCounter(2, worker_count=2)
    first.add_connections(3)
    second.add_connections(1)
    assert (first.is_above_average(), second.is_above_average()) == (True, False)
    second.add_connections(1)
    assert not first.is_above_average()
    second.reset_count()
    assert first.is_above_average()
    first.reset_count()


def test_large_backlog_is_accepted_without_delay_and_counted_until_closed():
    counter, release, pool_sizes = ConnectionCounter(1, worker_count=2), Event(), []
    connection_count = MAX_BALANCED_BACKLOG + 40

    def handle_connection(*_):
        pool_sizes.append(len(server.pool))
        release.wait()

    server = BalancingServer(
        counter, ("127.0.0.1", 0), handle_connection, backlog=connection_count, spawn=Pool()
    )
    server.start()
    with ExitStack() as clients, closing(server), gevent.Timeout(30):
        for _ in range(connection_count):
            clients.enter_context(socket.create_connection(server.address))
        while len(pool_sizes) < connection_count:
            gevent.sleep(0.01)
        assert counter.is_above_average()
        release.set()
        server.pool.join()
    assert pool_sizes[2:10] == list(range(3, 11))
    assert set(pool_sizes[MAX_BALANCED_BACKLOG:]) == {connection_count}
    assert not counter.is_above_average()


def test_worker_keeps_its_count_while_another_restarts():
    master = SimpleNamespace(WORKERS={}, num_workers=2)

    def simulate_worker_fork(age):
        worker = SimpleNamespace(age=age)
        config.pre_fork(master, worker)
        master.WORKERS[age] = worker
        return worker.counter

    first = simulate_worker_fork(1)
    first.add_connections(2)
    for age in range(2, 2 * SLOT_COUNT):
        assert not simulate_worker_fork(age).is_above_average()
        config.child_exit(master, master.WORKERS.pop(age))
        assert first.is_above_average()
    first.reset_count()
