"""410, 429 and Retry-After, as the Standard Webhooks specification describes them."""

import time
from email.utils import formatdate

import pytest

from tests.channels.receiver import SECRET, build_responder, wait_without_response
from tests.support.factories import build_message, build_user
from tests.support.operator import Operator
from tests.support.waiting import wait_until
from tidings.channels.limits import resume_channel
from tidings.retention.pruning import prune_records

SUSPENSIONS = """
    SELECT failure, date_part('epoch', ends_at) - date_part('epoch', now()) FROM tidings.channel_suspensions
"""


def send_until_suspended(harness):
    harness.send(build_message(build_user("first")))
    harness.run_until(lambda: harness.execute_sql(SUSPENSIONS))


def resume_suspended_webhook(harness, name):
    with harness.db.connect() as conn:
        assert resume_channel(conn, f"webhook:{name}")


@pytest.mark.parametrize(
    "response",
    [build_responder(410), *(build_responder(code, Retry_After=600) for code in (429, 502, 503, 504))],
    ids=["410", "429", "502", "503", "504"],
)
def test_suspension_holds_calls_of_one_webhook_in_every_worker_until_resumed(harness, receiver, response):
    catalog = receiver.build_catalog("a-suspended") + receiver.build_catalog("b-healthy")
    harness.install_webhooks(catalog, webhook_retry_delays=(0,))
    receiver.responders["/a-suspended"] = response
    send_until_suspended(harness)
    harness.run_until(lambda: len(harness.list_queued_calls()) == 1)
    harness.sender.stop_messages()
    harness.install_webhooks(catalog)

    harness.send(build_message(build_user("second")))
    harness.run_until(lambda: len(receiver.list_calls("/b-healthy")) == len(harness.list_queued_calls()) == 2)
    assert len(receiver.list_calls("/a-suspended")) == 1

    receiver.responders.clear()
    resume_suspended_webhook(harness, "a-suspended")
    harness.move_due_times("1 hour")
    harness.send_due_calls()
    recipient_ids = sorted(call.data["recipient"]["id"] for call in receiver.list_calls("/a-suspended"))
    assert recipient_ids == ["first", "first", "second"]


@pytest.mark.parametrize("retry_delays", [(), (3600,)], ids=["no retries left", "long delay"])
def test_call_that_got_410_is_retried_on_resume(harness, receiver, retry_delays):
    harness.install_webhooks(receiver.build_catalog("push"), webhook_retry_delays=retry_delays)
    receiver.responders["/push"] = build_responder(410)
    send_until_suspended(harness)

    receiver.responders.clear()
    resume_suspended_webhook(harness, "push")
    harness.send_due_calls()

    assert len(receiver.list_calls("/push")) == 2
    assert not harness.list_queued_calls()


def test_new_url_ends_suspension(harness, receiver):
    harness.install_webhooks(receiver.build_catalog("push"), webhook_retry_delays=(0,))
    receiver.responders["/push"] = build_responder(410)
    send_until_suspended(harness)
    harness.sender.stop_messages()

    harness.install_webhooks(receiver.build_catalog("push").replace("/push", "/moved"))
    harness.send_due_calls()

    assert len(receiver.list_calls("/moved")) == 1


def test_retry_after_date_delays_call_and_webhook(harness, receiver):
    harness.install_webhooks(receiver.build_catalog("push"))
    receiver.responders["/push"] = build_responder(
        429, Retry_After=formatdate(time.time() + 1800, usegmt=True)
    )
    send_until_suspended(harness)

    [(_, _, delay_minutes)], [(failure, pause_seconds)] = (
        harness.list_queued_calls(),
        harness.execute_sql(SUSPENSIONS),
    )
    assert 29 <= delay_minutes <= 36
    assert (failure, round(pause_seconds / 300)) == ("HTTP 429", 6)


def test_rate_limit_never_exhausts_retries(harness, receiver):
    harness.install_webhooks(receiver.build_catalog("push"), webhook_retry_delays=())
    receiver.responders["/push"] = build_responder(429)
    send_until_suspended(harness)
    receiver.responders.clear()

    harness.run_until(lambda: not harness.list_queued_calls())

    assert len(receiver.calls) == 2


def test_calls_restart_one_at_a_time_after_pause(harness, receiver):
    harness.install_webhooks(receiver.build_catalog("push"), webhook_timeout=60)
    receiver.responders["/push"] = build_responder(429)
    send_until_suspended(harness)
    receiver.responders["/push"] = wait_without_response

    harness.send(build_message([build_user(str(index)) for index in range(20)]))
    harness.run_until(lambda: len(receiver.calls) > 1)

    assert (
        len(harness.execute_sql("SELECT FROM tidings.channel_deliveries WHERE run_at > now() + '30 s'")) == 1
    )


def test_queued_call_is_pruned_only_after_its_notification_is_deleted(harness, receiver):
    harness.install_webhooks(receiver.build_catalog("push"))
    harness.send(build_message([build_user("retained"), build_user("deleted")]))
    harness.execute_sql("DELETE FROM tidings.notifications WHERE recipient_id = 'deleted'")
    harness.execute_sql("UPDATE tidings.channel_deliveries SET created_at = now() - interval '90 days'")
    harness.move_due_times("90 days")

    prune_records(harness.db, harness.get_catalog())

    assert len(harness.list_queued_calls()) == 1
    harness.send_due_calls()
    assert [call.data["recipient"]["id"] for call in receiver.calls] == ["retained"]


def test_operator_resumes_disabled_webhook_after_restart_without_secret(start_service, receiver):
    env = {"HOOK_SECRET": SECRET, "TIDINGS_WEBHOOK_RETRY_DELAYS": "0"}
    service = start_service(["marketplace", receiver.build_catalog("push")], env)
    operator = Operator(service)
    receiver.responders["/push"] = build_responder(410)
    event_id = service.get_inbox().send("CREDIT_LOW")["event_id"]
    wait_until(lambda: operator.get_metric("tidings_webhook_disabled", webhook="push"))
    assert "push is disabled" in operator.get_text("/")
    assert "/ops/channels/resume?channel=webhook:push" in operator.get_text("/webhooks")
    report = service.run_cli("doctor").stdout
    assert "push is disabled" in report
    assert "requires the checks above" not in report

    service.up.stop()
    del service.env["HOOK_SECRET"]
    receiver.responders.clear()
    service.start_up(["--web-workers", "1"])
    assert operator.send_request("POST", "/webhooks/resume?name=unknown").status_code == 404
    assert operator.send_request("POST", "/webhooks/resume?name=push").status_code == 200

    assert [call.data["event_id"] for call in receiver.wait_for_calls("/push", 2)] == [event_id] * 2
    assert operator.get_metric("tidings_webhook_disabled", webhook="push") == 0
    assert service.execute_sql("SELECT action FROM tidings.audit_log WHERE subject = 'webhook:push'") == [
        ("resume",)
    ]
