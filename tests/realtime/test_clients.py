"""Unmodified clients, connected to a web process other than the one that handles the writes."""

import json
import queue
import subprocess
from pathlib import Path
from urllib.parse import urlsplit

import pytest
import stomp
from stomp.adapter.ws import WSStompConnection

from tests.support.factories import build_message
from tests.support.sockets import COUNT, ITEMS
from tidings.domain import KINDS

TEXT = "Trần 提醒 🎉 £9"


@pytest.fixture(scope="module")
def web_process(service):
    process = service.start_process("web")
    yield process
    process.stop()


class RecordingListener(stomp.ConnectionListener):
    def __init__(self):
        self._events = queue.Queue()

    def on_message(self, frame):
        self._events.put((frame.headers["destination"], json.loads(frame.body)))

    def on_heartbeat(self):
        self._events.put(("heartbeat", None))

    def on_disconnected(self):
        self._events.put(("disconnected", None))

    def wait_for_event(self, expected_name):
        while (event := self._events.get(timeout=30))[0] != expected_name:
            pass
        return event[1]


@pytest.mark.parametrize("kind", KINDS)
def test_stomp_py_receives_items_counts_and_heartbeats(service, web_process, kind):
    inbox, listener = service.get_inbox(kind), RecordingListener()
    client = WSStompConnection(
        [("127.0.0.1", urlsplit(web_process.url).port)], ws_path="/ws", heartbeats=(0, 2000)
    )
    client.set_listener("listener", listener)
    client.connect(wait=True, headers={"Authorization": f"Bearer {inbox.token}"})
    client.subscribe(ITEMS, "items")
    client.subscribe(COUNT, "count")
    assert listener.wait_for_event(COUNT)["count"] == 0

    service.publish(build_message(inbox, TEXT))

    assert [listener.wait_for_event(ITEMS)] == inbox.list_items()
    assert listener.wait_for_event(COUNT) == inbox.get("/unread-count")
    listener.wait_for_event("heartbeat")
    client.disconnect()
    listener.wait_for_event("disconnected")


@pytest.mark.parametrize("kind", KINDS)
def test_stompjs_receives_items_changes_counts_and_close_reason(service, web_process, kind):
    inbox = service.get_inbox(kind)
    script = Path(__file__).with_name("stompjs_client.mjs")
    with subprocess.Popen(
        ["node", script, web_process.ws_url, inbox.token], stdout=subprocess.PIPE
    ) as client:
        events = map(json.loads, client.stdout)
        try:
            assert next(events) == ["notifications.unread-count", inbox.get("/unread-count")]

            inbox.service.publish(build_message(inbox, TEXT))
            name, item = next(events)
            assert (name, [item]) == ("notifications", inbox.list_items())
            assert TEXT in item["title"] + item["body"]
            assert next(events)[1]["count"] == 1

            inbox.mark_read(item["id"])
            assert next(events) == ["notifications.changes", {"change": "read", "ids": [item["id"]]}]
            assert next(events)[1]["count"] == 0

            service.call_api("DELETE", f"/api/v1/recipients/{kind}/{inbox.id}").raise_for_status()
            assert list(events) == [["error", "forbidden"], ["close", 1008]]
        finally:
            client.kill()
