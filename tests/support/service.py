"""A running Tidings of real processes, and a client for it."""

import json
import os
import secrets
import signal
import time
from contextlib import ExitStack, nullcontext
from urllib.parse import quote

import jwt
import requests

from tests.support.commands import TIDINGS, build_environment, build_procfile_process, invoke_tidings
from tests.support.inbox import Inbox
from tests.support.ports import allocate_port
from tests.support.servers import execute_sql
from tests.support.waiting import wait_until
from tidings.devstack.data_dir import DataDir
from tidings.devstack.process import ChildProcess
from tidings.settings import Settings

ALL_PROCESSES = ("web", "relay", "scheduler", "dispatch", "expiry", "maintenance", "webhooks")


def is_ready(url):
    try:
        return requests.get(f"{url}/readyz", timeout=5).status_code == 200
    except requests.ConnectionError, requests.Timeout:
        return False


def _open_session():
    session = requests.Session()
    session.trust_env = False  # the search for proxy settings is a measurable part of a request's CPU time
    return session


class Service:
    """`postgres` and `redis` are its servers, and `processes` the Procfile processes by name.

    Each of those, and `up`, has stop(), kill(), start() and pid.
    """

    def __init__(self, directory, env, postgres=None, redis=None):
        self.directory = directory
        self.data_dir = directory / "data"
        self.postgres = postgres
        self.redis = redis
        self.port = allocate_port()
        self.url = f"http://127.0.0.1:{self.port}"
        self.ws_url = f"ws://127.0.0.1:{self.port}/ws"
        self.env = {name: str(value) for name, value in env.items() if value is not None}
        self._persistent_session = None
        self.up = None
        self.processes = {}
        self._cleanup = ExitStack()

    @property
    def settings(self):
        return Settings.from_env(self.env)

    def start_up(self, args=(), cwd=None, program=TIDINGS):
        """Run `tidings up` until it reports that it is ready. Call it again after a stop or a kill."""
        argv = [program, "up", "--data-dir", str(self.data_dir), "--port", str(self.port), *args]
        log = self.directory / "up.log"
        log.write_text("")
        self.up = ChildProcess("up", argv, log, env=build_environment(self.env), cwd=cwd or self.directory)
        self._cleanup.callback(self.up.stop)
        self.up.start()
        wait_until(lambda: "Ctrl-C" in log.read_text() or not self.up.is_running(), timeout=120)
        assert self.up.is_running(), self.read_logs()
        self.env |= DataDir(self.data_dir).read_env()

    def start_process(self, name, env=None):
        """Start another process of a Procfile line. A web process has `url` and `ws_url`, and is ready on return."""
        port = allocate_port() if self.up or "web" in self.processes else self.port
        label = f"{name}-{len(self.processes)}" if name in self.processes else name
        env = {**self.env, "HOST": "127.0.0.1", "PORT": port, "WEB_CONCURRENCY": 1, **(env or {})}
        process = self.processes[label] = build_procfile_process(name, self.directory / f"{label}.log", env)
        if name == "web":
            process.url, process.ws_url = f"http://127.0.0.1:{port}", f"ws://127.0.0.1:{port}/ws"
            process.is_ready = lambda: is_ready(process.url)
        self._cleanup.callback(process.kill)
        process.start()
        return process

    def read_pids(self):
        """The processes under `up`, by name."""
        return json.loads((self.data_dir / "pids.json").read_text())

    def kill(self, name):
        """SIGKILL a process under `up`, and wait until `up` has started another."""
        pid = self.read_pids()[name]
        os.kill(pid, signal.SIGKILL)
        wait_until(lambda: self.read_pids()[name] not in (pid, None))

    def wait_until_ready(self):
        wait_until(lambda: is_ready(self.url), timeout=60)

    def close(self):
        self._cleanup.close()

    def read_logs(self):
        return "".join(path.read_text(errors="replace") for path in self._list_log_paths())

    def _list_log_paths(self):
        return sorted([*self.directory.glob("*.log"), *self.data_dir.glob("logs/*.log")])

    def run_cli(self, *args, env=None, **kwargs):
        """Run a command in this process, with the service's settings."""
        return invoke_tidings(*args, env={**self.env, **(env or {})}, **kwargs)

    def execute_sql(self, query, params=None):
        return execute_sql(self.env["TIDINGS_DATABASE_URL"], query, params)

    def mint_token(self, kind, id, **claims):
        """A claim whose value is None is omitted."""
        claims = {"sub": id, "kind": kind, "exp": int(time.time()) + 3600, **claims}
        present = {name: value for name, value in claims.items() if value is not None}
        return jwt.encode(present, jwt.Key.load(self.env["TIDINGS_JWT_SECRET"], "HS256"), "HS256")

    def send_request(self, method, path, **kwargs):
        """With no credential. Takes the keywords of `requests`."""
        with (
            nullcontext(self._persistent_session) if self._persistent_session else _open_session() as session
        ):
            return session.request(method, self.url + path, **{"timeout": 30, **kwargs})

    def enable_keepalive(self):
        """Reuse one connection for later requests. Only for a service whose web process is never stopped."""
        self._persistent_session = self._cleanup.enter_context(_open_session())

    def call_api(self, method, path, headers=None, **kwargs):
        headers = {"Authorization": f"Bearer {self.env['TIDINGS_API_KEY']}", **(headers or {})}
        return self.send_request(method, path, headers=headers, **kwargs)

    def publish(self, events):
        """Returns the id of one event, or the ids of a list."""
        response = self.call_api("POST", "/api/v1/events", json=events)
        assert response.status_code == 202, response.text
        ids = response.json()["event_ids"]
        return ids if isinstance(events, list) else ids[0]

    def wait_for_trace(self, event_id):
        """Wait until the event is no longer pending or scheduled, and return its trace."""

        def get_final_trace():
            response = self.call_api("GET", f"/api/v1/events/{quote(event_id, safe='')}")
            trace = response.json() if response.status_code == 200 else None
            return trace if trace and trace["state"] not in ("pending", "scheduled") else None

        return wait_until(get_final_trace, message=f"event {event_id} to finish")

    def get_inbox(self, kind="user", id=None):
        """Without `id`, the inbox of a new recipient. A new account is also added to the directory."""
        inbox = Inbox(self, kind, id or secrets.token_hex(8))
        if kind == "account" and id is None:
            self.call_api("PUT", f"/api/v1/recipients/account/{inbox.id}", json={}).raise_for_status()
        return inbox
