"""Tidings as its users run it: `tidings up`, with external Postgres and Redis URLs."""

import asyncio
import base64
import itertools
import os
import re
import secrets
import subprocess
import sys
import time
import urllib.request
from collections.abc import Iterable, Sequence
from datetime import timedelta
from pathlib import Path
from typing import Any
from urllib.parse import urlencode

import msgspec

from bench.checks import BenchError, assert_equal, wait_until
from bench.config import PAGE_SIZE
from bench.load.http import HOST, TIMEOUT, Request, Response, build_request, send_requests
from bench.load.websocket import Subscription
from bench.processes import NO_PROXY_OPENER, get_pid, iter_descendants
from bench.systems.base import InboxSystem, Notification
from bench.systems.seeding import UNREAD, RowState, seed_directory, seed_group, seed_notifications
from bench.workload import TENANTS, Event, allocate_ids, get_user_ids
from tidings.auth import mint_token
from tidings.devstack.ports import find_free_port
from tidings.domain import Recipient
from tidings.settings import Settings

PROGRAM = Path(sys.executable).with_name("tidings")
PATHS = {
    "user": "/api/notifications",
    "account": "/api/admin/notifications",
    "personal_customer": "/api/c/v1/notifications",
}
LANGUAGES = ("en-GB,en;q=0.9", "vi-VN,vi;q=0.9,en;q=0.5", "en-US,en;q=0.5", "zh-CN,zh;q=0.9")
EVENTS_PER_STATEMENT = 100_000
QUEUE = b"destination:/user/queue/notifications"
# max(id) uses the primary key index, so each poll stops at the first live row.
HAS_PENDING_WORK_SQL = """
    select (select max(id) from tidings.outbox) is not null
    or (select max(id) from tidings.chunks) is not null
    or exists (select from tidings.events where state = 'pending')"""


def build_envelope(event: Event, to: dict[str, str] | None = None) -> dict[str, Any]:
    body = {
        "event_id": f"{event.type.lower()}-{event.ref}",
        "type": event.type,
        "to": to or {"kind": "user", "id": str(event.user)},
        "args": event.args,
        "ref": {"type": event.ref_type, "id": event.ref},
    }
    return body | ({"actor": {"id": f"a{event.ref}", "name": event.actor}} if event.actor else {})


def parse_frame_body(message: bytes) -> Any:
    return msgspec.json.decode(message.partition(b"\n\n")[2].rstrip(b"\0\n"))


def _to_notification(item: dict[str, Any]) -> Notification:
    return Notification(item["refId"], item["type"], f"{item['title']} {item['body']}")


class Tidings(InboxSystem):
    name = "tidings"
    max_batch_size = 1000
    up_options: tuple[str, ...] = ("--web-workers", "2")  # as many as Django has
    statement = "select tidings.publish({event})"

    def start(self, **settings: str) -> None:
        self.url, self.db = self.cleanup.enter_context(self.environment.create_database())
        self.host_db = self.db  # where commit_events() publishes
        self._shared_inboxes: dict[tuple[str, int, RowState], int] = {}
        self.port = self.push_port = find_free_port()
        self.env = {name: value for name, value in os.environ.items() if not name.startswith("TIDINGS_")} | {
            "XDG_STATE_HOME": str(self.directory),  # hides it from the user's own commands
            "TIDINGS_DATABASE_URL": self.url,
            "TIDINGS_REDIS_URL": self.environment.allocate_redis_database(),
            "TIDINGS_RATE_LIMIT": "0",
            **{
                f"TIDINGS_{name}": secrets.token_hex(32) for name in ("API_KEY", "JWT_SECRET", "OPS_PASSWORD")
            },
            **settings,
        }
        self.settings = Settings.from_env(self.env)
        self.producer_headers = {"Authorization": f"Bearer {self.settings.api_key}"}
        command = [PROGRAM, "up", "--data-dir", "data", "--port", self.port, *self.up_options]
        self.cleanup.callback(self._copy_logs)
        self.server = self.spawn_server(command, (self.port, "/readyz"), self.env)

    def _copy_logs(self) -> None:
        for log in self.directory.glob("data/logs/*.log"):
            with (self.environment.log_directory / f"{self.name}-{log.name}").open("ab") as destination:
                destination.write(log.read_bytes())

    def query_scalar(self, query: str, *parameters: object) -> Any:
        return self.db.execute(query, parameters or None, prepare=False).fetchall()[0][0]

    def build_auth_headers(
        self, user: int, kind: str = "user", tenants: Sequence[str] = ()
    ) -> dict[str, str]:
        token = mint_token(self.settings, Recipient(kind, str(user)), timedelta(days=1), tenants)
        return {"Authorization": f"Bearer {token}", "Accept-Language": LANGUAGES[user % len(LANGUAGES)]}

    def build_publish_request(self, events: Sequence[Event]) -> Request:
        body = [build_envelope(event) for event in events] if len(events) > 1 else build_envelope(events[0])
        return build_request("POST", "/api/v1/events", self.producer_headers, body, events)

    def count_accepted(self, response: Any) -> int:
        return len(response["event_ids"])

    def build_subscription(self, user: int, since: int | None = None) -> Subscription:
        headers = "".join(f"{name}:{value}\n" for name, value in self.build_auth_headers(user).items())
        connect = f"CONNECT\naccept-version:1.2\nheart-beat:0,0\n{headers}\n\0"
        connect = connect.replace("Accept-Language", "accept-language").encode()
        since_header = b"" if since is None else b"since:%d\n" % since
        subscribe = (
            b"SUBSCRIBE\nid:0\n%s.changes\n%s\n\0" % (QUEUE, since_header),
            b"SUBSCRIBE\nid:1\n%s\n%s\n\0" % (QUEUE, since_header),
            b"SUBSCRIBE\nid:2\n%s.unread-count\nreceipt:ready\n\n\0" % QUEUE,
        )
        handshake = (((connect,), b"CONNECTED"), (subscribe, b"receipt-id:ready"))
        return Subscription("/ws", {"Sec-WebSocket-Protocol": "v12.stomp"}, handshake, QUEUE + b"\n")

    def parse_notification(self, message: bytes) -> Notification:
        return _to_notification(parse_frame_body(message))

    def has_unread_count(self, messages: Sequence[bytes], count: int) -> bool:
        counts = [message for message in messages if QUEUE + b".unread-count\n" in message]
        return bool(counts) and parse_frame_body(counts[-1])["count"] == count

    def seed_inboxes(self, users: range, inbox_size: int) -> None:
        seed_notifications(self.db, "user", users, inbox_size)

    def build_inbox_request(
        self,
        recipient_id: int,
        path: str = "",
        kind: str = "user",
        method: str = "GET",
        body: Any = None,
        tenants: Sequence[str] = (),
    ) -> Request:
        """`path` is relative to the inbox API of `kind`. The request's context is `recipient_id`."""
        headers = self.build_auth_headers(recipient_id, kind, tenants)
        return build_request(method, PATHS[kind] + path, headers, body, recipient_id)

    def build_count_request(self, user: int) -> Request:
        return self.build_inbox_request(user, "/unread-count")

    def parse_count(self, response: Any) -> int:
        return response["count"]

    def build_list_request(self, user: int) -> Request:
        return self.build_inbox_request(user)

    def parse_page(self, response: Any) -> list[Notification]:
        return [_to_notification(item) for item in response["items"]]

    def count_events(self) -> int:
        return self.query_scalar(
            "select (select count(*) from tidings.outbox) + count(*) from tidings.events"
        )

    async def wait_until_drained(self) -> None:
        await wait_until(lambda: not self.query_scalar(HAS_PENDING_WORK_SQL), "the outbox to drain", TIMEOUT)

    def assert_no_failed_events(self) -> None:
        query = "select state, reason from tidings.events where state in ('rejected', 'failed') limit 1"
        assert_equal(self.db.execute(query).fetchall(), [], "events that were not delivered")

    def commit_events(self, envelopes: Iterable[dict[str, Any]]) -> None:
        with self.host_db.transaction():
            for batch in itertools.batched(envelopes, EVENTS_PER_STATEMENT, strict=False):
                bodies = [msgspec.json.encode(body).decode() for body in batch]
                self.host_db.execute(
                    "select count(tidings.publish(body)) from unnest(%b::text[]) body", [bodies]
                )

    def fill_outbox(self, event_count: int) -> None:
        """Replace `tidings up` with only the web processes, and publish events that no worker will dispatch."""
        self.server.stop()
        self.server = self.spawn_server(
            [PROGRAM, "web", "--port", self.port], (self.port, "/healthz"), self.env
        )
        self.commit_events(
            map(build_envelope, self.workload.generate_events(event_count, get_user_ids(10_000)))
        )
        self.db.execute("vacuum analyze tidings.outbox")

    async def publish_all(self, envelopes: Iterable[dict[str, Any]]) -> float:
        """Publish in one transaction, and return the seconds from its commit until dispatch finishes."""
        self.commit_events(envelopes)
        started = time.perf_counter()
        await self.wait_until_drained()
        seconds = time.perf_counter() - started
        self.assert_no_failed_events()
        return seconds

    async def store_backlog(self, events: Sequence[Event]) -> float:
        return await self.publish_all(map(build_envelope, events))

    async def send_to_group(self, event: Event, member_count: int) -> float:
        seed_group(self.db, "topic", str(member_count), "user", get_user_ids(member_count))
        return await self.publish_all([build_envelope(event, {"kind": "topic", "id": str(member_count)})])

    def fetch_stored(self, refs: Sequence[str]) -> list[tuple[int, str]]:
        query = """select recipient_id::int, ref_id from tidings.notifications
            where ref_id in (select unnest(%b::text[]))"""
        return self.db.execute(query, [list(refs)], prepare=False).fetchall()

    def assert_stored_count(self, refs: Sequence[str], expected: int) -> None:
        assert_equal(len(self.fetch_stored(refs)), expected, "stored notifications")

    def create_inbox(self, kind: str, size: int, state: RowState = UNREAD) -> int:
        ids = allocate_ids(1)
        seed_directory(self.db, kind, ids)
        seed_notifications(self.db, kind, ids, size, state)
        return ids[0]

    def get_shared_inbox(self, kind: str, size: int, state: RowState = UNREAD) -> int:
        """Like create_inbox(), for cases that leave every notification as they found it."""
        if (key := (kind, size, state)) not in self._shared_inboxes:
            self._shared_inboxes[key] = self.create_inbox(*key)
        return self._shared_inboxes[key]

    def sample_notification_ids(self, kind: str, recipient_id: int, limit: int) -> list[int]:
        """Return up to `limit` ids, evenly spaced over one inbox."""
        query = (
            "select array_agg(id) from tidings.notifications where recipient_id = %s and recipient_kind = %s"
        )
        ids = self.query_scalar(query, str(recipient_id), kind)
        return ids[:: max(len(ids) // limit, 1)][:limit]

    async def call_api(self, method: str, path: str, body: Any = None) -> Response:
        request = build_request(method, path, self.producer_headers, body)
        return (await send_requests(self.port, [request])).responses[0]

    async def fetch_page(self, path: str, form: dict[str, str] | None = None) -> Response:
        """Unlike call_api(), this follows redirects, reads streamed responses, and signs in to the console."""
        credentials = base64.b64encode(f"ops:{self.settings.ops_password}".encode()).decode()
        request = urllib.request.Request(
            f"http://{HOST}:{self.port}{path}",
            None if form is None else urlencode(form).encode(),
            {"Authorization": f"Basic {credentials}"} if path.startswith("/ops") else self.producer_headers,
        )

        def download_page() -> Response:
            started = time.perf_counter()
            with NO_PROXY_OPENER.open(request, timeout=TIMEOUT) as stream:
                return Response(None, stream.read(), started, time.perf_counter() - started)

        return await asyncio.to_thread(download_page)

    async def call_inbox(self, *args: Any, **kwargs: Any) -> Response:
        """Send one request. The arguments are those of build_inbox_request()."""
        return (await send_requests(self.port, [self.build_inbox_request(*args, **kwargs)])).responses[0]

    async def fetch_unread_count(self, recipient_id: int, kind: str = "user") -> int:
        return (await self.call_inbox(recipient_id, "/unread-count", kind)).parse_json()["count"]

    async def fetch_middle_cursor(self, user: int, size: int) -> tuple[str, int]:
        """Return a cursor to the middle of the inbox of `user`, and the number of items before it."""
        page = size // PAGE_SIZE // 2
        return (await self.call_inbox(user, f"?page={page}")).parse_json()["nextCursor"], page * PAGE_SIZE

    async def measure_export(self, user: int, size: int) -> float:
        """Return the seconds to stream the export of a seeded user."""
        _, body, _, seconds = await self.fetch_page(f"/api/v1/recipients/user/{user}/export")
        assert_equal(len(set(re.findall(rb'"%d-\d+"' % user, body))), size, "notifications in the export")
        return seconds

    def get_pids_by_role(self) -> dict[str, int]:
        pids_by_name = msgspec.json.decode((self.directory / "data" / "pids.json").read_bytes())
        return {"supervisor": get_pid(self.server), **pids_by_name}

    def find_pids(self, name_prefix: str) -> list[int]:
        """Return the pids of the processes whose names start with `name_prefix`, and of their descendants."""
        if not (
            pids := [pid for name, pid in self.get_pids_by_role().items() if name.startswith(name_prefix)]
        ):
            raise BenchError(f"`tidings up` runs no process named {name_prefix!r}")
        return list({*pids, *(child for pid in pids for child in iter_descendants(pid))})


class TenantedTidings(Tidings):
    """Every event of a backlog has a tenant, and each user belongs to one of 100."""

    name = "tenants"

    async def store_backlog(self, events: Sequence[Event]) -> float:
        return await self.publish_all(
            build_envelope(event) | {"tenant": TENANTS[event.user % len(TENANTS)]} for event in events
        )


class ExternalOutboxTidings(Tidings):
    """Events are committed in a second database, which has only an outbox."""

    name = "outbox"

    def start(self, **settings: str) -> None:
        url, host_db = self.cleanup.enter_context(self.environment.create_database())
        subprocess.run([PROGRAM, "outbox", "install", url], check=True, stdout=subprocess.DEVNULL)
        super().start(TIDINGS_OUTBOX_URLS=url, **settings)
        self.host_db = host_db

    def has_source_events(self) -> bool:
        return self.host_db.execute("select max(id) from tidings.outbox").fetchall() != [(None,)]

    async def wait_until_drained(self) -> None:
        await wait_until(lambda: not self.has_source_events(), "the external outbox to drain", TIMEOUT)
        await super().wait_until_drained()
