"""Webhooks from real RQ workers."""

import pytest

from tests.channels.receiver import SECRET, Receiver, build_responder, wait_without_response
from tests.support.waiting import wait_until

CALLS = "SELECT attempts, run_at > now() FROM tidings.channel_deliveries WHERE state <> 'sent'"


@pytest.fixture(scope="module")
def receiver():
    with Receiver() as server:
        yield server


@pytest.fixture(scope="module")
def deployment(start_module_service, receiver):
    webhook_catalog = (
        receiver.build_catalog("flaky", 'types = ["CREDIT_LOW"]')
        + receiver.build_catalog("mail", 'types = ["ACCOUNT_WELCOME"]\non = "unread"\nafter = "1s"')
        + receiver.build_catalog("slow", 'types = ["UPGRADE_PROMPT"]')
        + receiver.build_catalog("many", 'types = ["DAILY_DIGEST"]')
    )
    env = {"HOOK_SECRET": SECRET, "TIDINGS_WEBHOOK_RETRY_DELAYS": "0,0", "TIDINGS_WEBHOOK_TIMEOUT": 60}
    return start_module_service(
        ["marketplace", webhook_catalog], env, process_types=["web", "relay", "dispatch", "webhooks"]
    )


def test_call_is_retried_until_success_and_logs_omit_url_and_secret(deployment, receiver):
    receiver.responders["/flaky"] = lambda handler: build_responder(
        503 if len(receiver.list_calls("/flaky")) < 3 else 200
    )(handler)
    event_id = deployment.get_inbox().send("CREDIT_LOW")["event_id"]
    assert [call.data["event_id"] for call in receiver.wait_for_calls("/flaky", 3)] == [event_id] * 3
    wait_until(lambda: not deployment.execute_sql(CALLS))
    log_text = deployment.processes["webhooks"].log_path.read_text()
    assert log_text.count("HTTP 503") == 2
    assert [text for text in ("/flaky", "127.0.0.1", SECRET[6:]) if text in log_text] == []


def test_reminder_is_sent_after_its_delay(deployment, receiver):
    inbox = deployment.get_inbox()
    inbox.send("ACCOUNT_WELCOME")
    [call] = receiver.wait_for_calls("/mail")
    assert call.data["notification"]["id"] == inbox.list_items()[0]["id"]


@pytest.mark.parametrize(("stop_method", "is_leased"), [("kill", True), ("stop", False)])
def test_call_is_resent_after_worker_exits(deployment, receiver, stop_method, is_leased):
    receiver.calls.clear()
    receiver.responders["/slow"] = wait_without_response
    deployment.get_inbox().send("UPGRADE_PROMPT")
    receiver.wait_for_calls("/slow")
    getattr(deployment.processes["webhooks"], stop_method)()
    assert deployment.execute_sql(CALLS) == [(0, is_leased)]
    del receiver.responders["/slow"]
    deployment.execute_sql("UPDATE tidings.channel_deliveries SET run_at = run_at - interval '90 s'")
    deployment.processes["webhooks"].start()
    first, second = receiver.wait_for_calls("/slow", 2)
    assert first.headers["webhook-id"] == second.headers["webhook-id"]
    wait_until(lambda: not deployment.execute_sql(CALLS))


def test_two_workers_send_each_call_once(deployment, receiver):
    deployment.start_process("webhooks")
    for _ in range(2):
        deployment.publish({"type": "DAILY_DIGEST", "to": [{"kind": "user", "id": id} for id in range(1000)]})
    receiver.wait_for_calls("/many", 2000)
    wait_until(lambda: not deployment.execute_sql(CALLS))
    ids = [call.headers["webhook-id"] for call in receiver.list_calls("/many")]
    assert len(ids) == len(set(ids)) == 2000
