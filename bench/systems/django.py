"""The Django peer: gunicorn for reads and uvicorn for sockets, two workers each.

The publish view runs under uvicorn, where it is faster: under gunicorn each `group_send` reconnects.
"""

import os
import secrets
import shutil
import sys
from collections.abc import Sequence
from typing import Any

import msgspec

from bench.config import PAGE_SIZE
from bench.environment import BENCH_DIRECTORY, ROOT
from bench.load.http import HOST, Request, build_request
from bench.load.websocket import Subscription
from bench.processes import get_pid, run_command
from bench.systems.base import InboxSystem, Notification
from bench.workload import Event
from tidings.devstack.ports import find_free_port

VENV = BENCH_DIRECTORY / "django"
REQUIREMENTS = ROOT / "bench" / "django_peer" / "requirements.txt"
PYTHON = VENV / "bin" / "python"
WORKERS = 2

SEED_SQL = """
insert into notifications_notification (recipient_id, level, unread, actor_content_type_id, actor_object_id,
    verb, description, timestamp, public, deleted, emailed, data)
select u, 'info', true, (select id from django_content_type where model = 'user'), (1 + n %% 7)::text,
    'LISTING_APPROVED', 'Your listing number ' || n || ' is now live.', now() - n * interval '1 second',
    true, false, false, jsonb_build_object('ref', u || '-' || n)
from generate_series(%(inbox_size)s::int, 1, -1) n, generate_series(%(first)s::int, %(last)s::int) u
"""


def _build_payload(event: Event) -> dict[str, Any]:
    return {"user": event.user, "verb": event.type, "description": event.peer_text, "ref": event.ref}


def _to_notification(item: dict[str, Any]) -> Notification:
    return Notification(item["data"]["ref"], item["verb"], item["description"])


class Django(InboxSystem):
    name = "django"

    @classmethod
    def ensure_installed(cls) -> None:
        installed_requirements = VENV / REQUIREMENTS.name
        if (
            not installed_requirements.exists()
            or installed_requirements.read_bytes() != REQUIREMENTS.read_bytes()
        ):
            run_command([sys.executable, "-m", "venv", VENV])
            run_command([PYTHON, "-m", "pip", "install", "-r", REQUIREMENTS])
            shutil.copy(REQUIREMENTS, installed_requirements)

    def start(self) -> None:
        url, self.db = self.cleanup.enter_context(self.environment.create_database())
        self.port, self.push_port, self.sessions = find_free_port(), find_free_port(), []
        self.env = {
            **os.environ,
            "DJANGO_SETTINGS_MODULE": "bench.django_peer.settings",
            "PYTHONPATH": str(ROOT),
            "PEER_DATABASE_URL": url,
            "PEER_REDIS_URL": self.environment.allocate_redis_database(),
            "PEER_SECRET": secrets.token_hex(32),
        }
        self._run_task("run_migrations")
        rest_command = (
            f"gunicorn bench.django_peer.wsgi -b {HOST}:{self.port} -w {WORKERS} --no-control-socket"
        )
        socket_command = (
            f"uvicorn bench.django_peer.asgi:application --host {HOST} --port {self.push_port} "
            f"--workers {WORKERS} --ws-per-message-deflate false --lifespan off --log-level warning "
            "--timeout-graceful-shutdown 1"
        )
        self.servers = {
            argv[0]: self.spawn_server([PYTHON, "-m", *argv], (port, "/inbox/api/unread_count/"), self.env)
            for argv, port in ((rest_command.split(), self.port), (socket_command.split(), self.push_port))
        }

    def get_pids_by_role(self) -> dict[str, int]:
        return {name: get_pid(server) for name, server in self.servers.items()}

    def _run_task(self, name: str, *arguments: object) -> Any:
        arguments_path = self.directory / "task.json"
        arguments_path.write_bytes(msgspec.json.encode(arguments))
        return msgspec.json.decode(
            run_command([PYTHON, "-m", "bench.django_peer.tasks", name, arguments_path], self.env)
        )

    def create_users(self, user_count: int) -> None:
        self.sessions = self._run_task("create_users", user_count)
        self.db.execute("vacuum analyze")

    def _build_auth_headers(self, user: int) -> dict[str, str]:
        return {"Cookie": f"sessionid={self.sessions[user - 1]}"}

    def build_publish_request(self, events: Sequence[Event]) -> Request:
        (event,) = events
        headers = {"Authorization": f"Bearer {self.env['PEER_SECRET']}"}
        return build_request("POST", "/publish", headers, _build_payload(event), events)

    def count_accepted(self, response: Any) -> int:
        return len(response["ids"])

    def build_subscription(self, user: int) -> Subscription:
        return Subscription("/ws", self._build_auth_headers(user), (), b'"verb"')

    def parse_notification(self, message: bytes) -> Notification:
        return _to_notification(msgspec.json.decode(message))

    def seed_inboxes(self, users: range, inbox_size: int) -> None:
        self.db.execute(SEED_SQL, {"first": users[0], "last": users[-1], "inbox_size": inbox_size})
        self.db.execute("vacuum analyze")

    def build_count_request(self, user: int) -> Request:
        return build_request("GET", "/inbox/api/unread_count/", self._build_auth_headers(user), context=user)

    def parse_count(self, response: Any) -> int:
        return response["unread_count"]

    def build_list_request(self, user: int) -> Request:
        return build_request(
            "GET", f"/inbox/api/all_list/?max={PAGE_SIZE}", self._build_auth_headers(user), context=user
        )

    def parse_page(self, response: Any) -> list[Notification]:
        return [_to_notification(item) for item in response["all_list"]]

    async def store_backlog(self, events: Sequence[Event]) -> float:
        return self._run_task("send_events", [_build_payload(event) for event in events])

    async def send_to_group(self, event: Event, member_count: int) -> float:
        return self._run_task("send_to_group", _build_payload(event), member_count)

    def send_emails(self, port: int, html_template: str, events: Sequence[Event]) -> float:
        """Call `send_mail` for each event, and return the elapsed seconds."""
        return self._run_task(
            "send_emails", HOST, port, html_template, [_build_payload(event) for event in events]
        )

    def fetch_stored(self, refs: Sequence[str]) -> list[tuple[int, str]]:
        query = (
            "select recipient_id, data->>'ref' from notifications_notification where data->>'ref' = any(%s)"
        )
        return self.db.execute(query, [list(refs)], prepare=False).fetchall()
