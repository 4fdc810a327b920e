"""A simulated browser tab: loads its list once, applies frames, resumes after a disconnect, and sends actions."""

import json
import random
import time
from contextlib import closing, suppress
from datetime import UTC, datetime, timedelta
from typing import Any, NamedTuple

import websocket

from chaos.balancer import Balancer
from chaos.history import DeliveryKey, History
from tests.support.client_state import ClientState
from tests.support.inbox import Inbox
from tests.support.sockets import CHANGES, COUNT, ITEMS, QUEUES, Frame, format_frame
from tests.support.tenants import FULL_SCOPE, Scope
from tidings.domain import Recipient

ACTION_WEIGHTS = {"read": 60, "unread": 10, "archive": 10, "snooze": 5, "seen": 10, "read-all": 5}


def get_ref(item: dict[str, Any]) -> str:
    return item.get("refId") or item["ref_id"]


class Snapshot(NamedTuple):
    items: list[dict[str, Any]]
    count_body: dict[str, Any]


class Tab:
    def __init__(
        self,
        to: Recipient,
        balancer: Balancer,
        history: History,
        urls: list[str],
        action_interval: float = 0,
        seed: str = "",
        scope: Scope = FULL_SCOPE,
    ) -> None:
        """`action_interval` is the mean number of seconds between actions. With 0, the tab sends none."""
        self.to = to
        self.scope = scope
        self.inbox = Inbox(balancer, to.kind, to.id).with_scope(*scope)
        self.pushed_ids: set[str] = set()
        self.pushed_count_tenants: set[str] = set()
        self.state = ClientState(self.inbox)
        self.count: dict[str, Any] | None = None
        self.actions_enabled = action_interval > 0
        self.is_action_in_flight = False
        self._urls = urls
        self._action_interval = action_interval
        self._balancer = balancer
        self._history = history
        self._random = random.Random(seed)
        self._next_action_at = time.monotonic() + self._random.random()

    @property
    def version(self) -> int:
        return self.count["version"] if self.count else self.state.loaded_at

    @property
    def has_all_grants(self) -> bool:
        """Otherwise the inbox's version can rise without a frame."""
        return self.scope.claim == FULL_SCOPE.claim

    def get_snapshot(self) -> Snapshot:
        return self._build_snapshot(self.state, self.count or {})

    def fetch_rest_snapshot(self) -> Snapshot:
        return self._build_snapshot(ClientState(self.inbox), self.inbox.get("/unread-count"))

    def has_item(self, ref: str) -> bool:
        return ref in map(get_ref, list(self.state.items.values()))

    def run(self) -> None:
        while True:
            with (
                suppress(OSError, websocket.WebSocketException),
                closing(websocket.WebSocket(skip_utf8_validation=True)) as ws,
            ):
                ws.connect(random.choice(self._urls), timeout=10)
                ws.settimeout(0.5)
                self._process_frames(ws)
            self._balancer.wait_before_retry()

    def _build_snapshot(self, state: ClientState, count: dict[str, Any]) -> Snapshot:
        return Snapshot(state.list_items(), count if self.has_all_grants else count | {"version": None})

    def _process_frames(self, ws: websocket.WebSocket) -> None:
        headers = {"accept-version": "1.2", "passcode": self.inbox.token, "tenant": self.scope.selected}
        ws.send(format_frame("CONNECT", headers))
        last_versions = {ITEMS: -1, CHANGES: -1, COUNT: -1}
        while not self._balancer.stopping.is_set():
            if time.monotonic() > self._next_action_at:
                self._send_action_if_enabled()
            try:
                opcode, data = ws.recv_data()
            except websocket.WebSocketTimeoutException:
                continue
            if opcode == websocket.ABNF.OPCODE_CLOSE:
                return
            frame = Frame.from_bytes(data)
            if frame.command == "CONNECTED":
                self._history.increment_counter("connections")
                for queue in QUEUES:
                    ws.send(
                        format_frame("SUBSCRIBE", {"id": queue, "destination": queue, "since": self.version})
                    )
            elif frame.command == "MESSAGE":
                self._apply_frame(frame, last_versions)
            elif frame.headers.get("code") != "unavailable":
                self._history.unexpected_errors.append(f"the socket of {self.to} got {frame}")

    def _apply_frame(self, frame: Frame, last_versions: dict[str, int]) -> None:
        queue, version = frame.headers["destination"], int(frame.headers["inbox-version"])
        body = json.loads(frame.body)
        self._history.increment_counter("frames")
        if body.get("change") == "resync":
            self._history.increment_counter("resyncs")
        elif version <= last_versions[queue]:
            self._history.duplicate_pushes.append(
                f"{self.to} was pushed version {version} after {last_versions[queue]}"
            )
        last_versions[queue] = version
        if queue == ITEMS:
            actor = body.get("latestActor")
            self._history.pushed.add(DeliveryKey(self.to, get_ref(body), actor and actor["id"]))
            self.pushed_ids.add(body["id"])
            self.state.apply_item(version, body)
        elif queue == CHANGES:
            self.pushed_ids.update(body.get("ids", ()))
            self.state.apply_change(version, body)
        else:
            self.pushed_count_tenants.update(body.get("tenants", ()))
            self.count = body

    def _send_action_if_enabled(self) -> None:
        # Set before `actions_enabled` is read: a thread that clears that flag, then sees this one false, knows
        # that no action follows.
        self.is_action_in_flight = True
        if self.actions_enabled and self.state.items:
            [action] = self._random.choices(list(ACTION_WEIGHTS), list(ACTION_WEIGHTS.values()))
            self._send_action(action, self._random.choice(list(self.state.items.values())[-20:]))
        self.is_action_in_flight = False
        self._next_action_at = time.monotonic() + self._random.uniform(0, 2 * self._action_interval)

    def _send_action(self, action: str, item: dict[str, Any]) -> None:
        if action == "unread":
            self._history.marked_unread.add(item["id"])
        path = f"/{action}" if action in ("seen", "read-all") else f"/{item['id']}/{action}"
        body = {"until": (datetime.now(UTC) + timedelta(seconds=2)).isoformat()} if action == "snooze" else {}
        response = self.inbox.send_action(path, **body)
        self._history.increment_counter("actions")
        # A snooze delayed by a fault is rejected, because its `until` has passed.
        if not response.ok and (action, response.status_code) != ("snooze", 422):
            self._history.unexpected_errors.append(f"{path} returned {response.status_code}")
        elif action == "snooze":
            self._history.marked_unread.add(item["id"])
        elif action == "read":
            self._history.marked_read.add(item["id"])
