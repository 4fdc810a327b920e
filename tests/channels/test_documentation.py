"""The examples of docs/webhooks.md and docs/channels.md."""

import json
import re

from tests.channels.receiver import SECRET, build_responder
from tests.support.commands import ROOT
from tests.support.factories import build_user

EXAMPLES = dict(re.findall(r"```(\w+)\n(.*?)```", (ROOT / "docs" / "webhooks.md").read_text(), re.DOTALL))
PAID = {"event_id": "order-42-paid", "type": "PAYMENT_SUCCESS", "ref": {"type": "PAYMENT_ORDER", "id": 42}}


def test_example_webhook_sends_example_payload(harness, receiver, monkeypatch):
    monkeypatch.setenv("EMAIL_WEBHOOK_SECRET", SECRET)
    harness.install_webhooks(
        EXAMPLES["toml"].replace("https://shop.example", receiver.url), app_url="https://shop.example"
    )
    harness.send(PAID | {"to": build_user(7)})
    harness.move_due_times("15 minutes")
    harness.send_due_calls()
    [call] = receiver.list_calls("/hooks/tidings")
    actual, expected = call.verify_payload(), json.loads(EXAMPLES["json"])
    for each in (actual, expected):
        del each["timestamp"], each["data"]["notification"]["id"], each["data"]["notification"]["created_at"]
    assert actual == expected


def test_example_sql_requeues_call_with_exhausted_retries(harness, receiver):
    harness.install_webhooks(receiver.build_catalog("push"), webhook_retry_delays=())
    receiver.responders["/push"] = build_responder(500)
    harness.send(PAID | {"to": build_user(7)})
    harness.send_due_calls()
    receiver.responders.clear()
    harness.execute_sql(EXAMPLES["sql"])
    harness.send_due_calls()
    assert (len(receiver.calls), harness.list_queued_calls()) == (2, [])


def test_example_channels_send_one_email_digest_of_what_is_unread(queue):
    queue.install_channels(
        re.search(r"```toml\n(.*?)```", (ROOT / "docs/channels.md").read_text(), re.DOTALL)[1], ["7"]
    )
    queue.send(*(PAID | {"event_id": event_id, "to": build_user(7)} for event_id in "ab"))
    queue.advance_time("39 minutes")
    assert {name: len(messages) for name, messages in queue.messages.items()} == {"web_push": 2}
    queue.advance_time("1 minute")
    assert [len(message.notifications) for message in queue.messages["email"]] == [2]
