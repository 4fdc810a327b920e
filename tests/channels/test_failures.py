"""Receivers that fail, and missing secrets."""

import logging

import pytest
from standardwebhooks import WebhookVerificationError

from tests.channels.receiver import SECRET, build_responder, generate_secret, wait_without_response
from tests.support.factories import build_message, build_user
from tidings.channels.webhook import WebhookTransport
from tidings.retention.pruning import prune_records

HOUR = 3600
MAX_CONCURRENT_CALLS = WebhookTransport.max_concurrency


def test_failed_call_backs_off_with_same_id_then_exhausts_retries_and_is_pruned(harness, receiver):
    harness.install_webhooks(receiver.build_catalog("push"), webhook_retry_delays=(HOUR, 10 * HOUR))
    receiver.responders["/push"] = build_responder(500)
    harness.send(build_message(build_user("x")))
    for attempt, minutes in ((1, 60), (2, 600)):
        harness.send_due_calls()
        [(attempts, failure, delay_minutes)] = harness.list_queued_calls()
        assert (attempts, failure) == (attempt, "HTTP 500")
        assert minutes <= delay_minutes <= minutes * 1.2
        harness.move_due_times("1 day")
    harness.send_due_calls()
    assert harness.list_queued_calls() == [(3, "HTTP 500", None)]
    assert [call.headers["webhook-id"] for call in receiver.calls] == [
        receiver.calls[0].headers["webhook-id"]
    ] * 3

    harness.execute_sql("UPDATE tidings.channel_deliveries SET created_at = now() - interval '31 days'")
    prune_records(harness.db, harness.get_catalog())
    assert len(harness.list_queued_calls()) == 1
    harness.execute_sql("UPDATE tidings.channel_deliveries SET finished_at = created_at")
    prune_records(harness.db, harness.get_catalog())
    assert harness.list_queued_calls() == []


def test_unresponsive_receiver_blocks_no_other_and_stop_requeues_its_calls(harness, receiver):
    harness.install_webhooks(
        receiver.build_catalog("a-unresponsive") + receiver.build_catalog("b-healthy"), webhook_timeout=60
    )
    receiver.responders["/a-unresponsive"] = wait_without_response
    harness.send(build_message([build_user(f"u{number}") for number in range(100)]))
    harness.run_until(
        lambda: (
            len(harness.list_queued_calls()) == 100
            and len(receiver.list_calls("/a-unresponsive")) >= MAX_CONCURRENT_CALLS
        )
    )
    assert (len(receiver.list_calls("/b-healthy")), len(receiver.list_calls("/a-unresponsive"))) == (
        100,
        MAX_CONCURRENT_CALLS,
    )
    harness.sender.stop_messages()
    assert harness.list_queued_calls() == [(0, None, 0)] * 100


@pytest.mark.parametrize(
    "secret", ["", "whsec_", "whsec_c2hvcnQ=", "not base64 at all!", f"{SECRET} é"], ids=range(5)
)
def test_calls_wait_for_a_usable_secret_and_the_log_names_its_variable(
    harness, receiver, monkeypatch, caplog, secret
):
    harness.install_webhooks(
        receiver.build_catalog("push", secret_env="OTHER_SECRET") + receiver.build_catalog("healthy"),
        webhook_retry_delays=(),
    )
    monkeypatch.setenv("OTHER_SECRET", secret)
    harness.send(build_message(build_user("x")))
    harness.run_until(lambda: len(harness.list_queued_calls()) == 1)
    assert (receiver.list_calls("/push"), harness.list_queued_calls()) == ([], [(0, None, 0)])
    log_record = next(record for record in caplog.records if record.levelno == logging.ERROR)
    assert (log_record.channel, log_record.failure.split()[0]) == ("webhook:push", "OTHER_SECRET")

    monkeypatch.setenv("OTHER_SECRET", SECRET)
    harness.send_due_calls()
    assert len(receiver.list_calls("/push")) == 1


def test_during_a_rotation_either_secret_verifies(harness, receiver, monkeypatch):
    monkeypatch.setenv("HOOK_SECRET", f"{(new := generate_secret())} {SECRET}")
    harness.install_webhooks(receiver.build_catalog("push"))
    harness.send(build_message(build_user("x")))
    harness.send_due_calls()
    [call] = receiver.calls
    assert call.verify_payload(new) == call.verify_payload(SECRET)
    with pytest.raises(WebhookVerificationError):
        call.verify_payload(generate_secret())
