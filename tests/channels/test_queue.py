"""The check before sending, contacts, failures and limits, for any channel."""

import logging

import pytest

from tests.channels.queue_harness import EMAIL, IMMEDIATE_EMAIL
from tests.support.factories import build_message, build_user
from tidings.channels.interface import SendResult, SendStatus
from tidings.channels.repository import retry_failed_deliveries
from tidings.channels.runner import ChannelRunner
from tidings.domain import Recipient
from tidings.events.trace import trace_event
from tidings.ops.explain.explanation import build_explanation
from tidings.settings import Settings

MUTE = {"muted_types": ["SYSTEM_ANNOUNCEMENT"]}
HOST_QUERY = """
[recipients.user]
available = "SELECT id, email, timezone, locale FROM people WHERE id = ANY(:ids)"
"""


def retry_failed(queue):
    with queue.db.connect() as conn:
        return retry_failed_deliveries(conn, "email")


@pytest.mark.parametrize(
    ("apply_change", "expected"),
    [
        (lambda queue: queue.save_settings(channels={"chat": MUTE}), ("sent", None)),
        (lambda queue: queue.save_settings(tenant="globex", channels={"email": MUTE}), ("sent", None)),
        (lambda queue: queue.save_settings(tenant="acme", channels={"email": MUTE}), ("skipped", "muted")),
        (lambda queue: queue.save_settings(channels={"email": MUTE}), ("skipped", "muted")),
        (lambda queue: queue.save_settings(channels={"email": {"frequency": "off"}}), ("skipped", "muted")),
        (
            lambda queue: queue.execute_sql("UPDATE tidings.inboxes SET muted_categories = '{SYSTEM}'"),
            ("skipped", "muted"),
        ),
        (lambda queue: queue.mark_read("a"), ("skipped", "read")),
        (lambda queue: queue.execute_sql("DELETE FROM tidings.notifications"), ("skipped", "deleted")),
        (lambda queue: queue.save_contact("x"), ("no_address", None)),
    ],
)
def test_state_at_sending_time_decides_and_is_traced(queue, apply_change, expected):
    queue.install_channels(EMAIL)
    queue.send(build_message("x", "a", event_id="e", tenant="acme"))
    queue.advance_time("9 minutes")
    apply_change(queue)
    queue.advance_time("1 minute")
    with queue.db.connect() as conn:
        [recipient] = trace_event(conn, queue.get_catalog(), "e").recipients
    assert [(each.channel, each.state, each.reason) for each in recipient.channels] == [("email", *expected)]
    assert len(queue.messages["email"]) == (expected[0] == "sent")


def test_explain_gives_a_cause_for_each_channel(queue):
    queue.install_channels(EMAIL + '[channels.web_push]\n[channels.chat]\ntypes = ["CREDIT_LOW"]')
    queue.send(build_message("x", "a", event_id="e"))
    queue.send_due_messages()
    queue.mark_read("a")
    queue.advance_time("10 minutes")
    text = "\n".join(build_explanation(queue.db, queue.get_catalog(), "e", Recipient("user", "x")).summary)
    assert "by email was not sent: the notification was read first" in text
    assert "by web_push was sent at" in text
    assert "queued for chat: its `types` or `categories` exclude this type" in text


def test_only_the_latest_replacement_is_sent_and_a_silent_one_or_an_announcement_never(queue):
    queue.install_channels(IMMEDIATE_EMAIL)
    queue.send(build_message("x", "a", collapse_key="k"), build_message("x", "b", collapse_key="k"))
    queue.send_due_messages()
    queue.send(
        build_message("x", "c", collapse_key="k", silent=True),
        build_message({"kind": "everyone", "id": "user"}),
    )
    assert len(queue.list_titles("x")) == 2
    assert (queue.list_bodies(), queue.list_states()) == ([["b"]], [("skipped", "replaced"), ("sent", None)])


def test_invalid_host_value_affects_only_its_recipient(queue, caplog):
    queue.execute_sql("CREATE TABLE people (id text, email text, timezone text, locale text)")
    queue.execute_sql(
        "INSERT INTO people VALUES ('a', 'a@example.com', 'asia/tokyo', 'vi'), ('b', %s, NULL, NULL),"
        " ('c', 'c@example.com', 'Mars/Olympus', NULL), ('d', NULL, NULL, NULL)",
        ["b@example.com\r\nBcc: eve@example.com"],
    )
    queue.install_channels(IMMEDIATE_EMAIL + HOST_QUERY, ["d"])
    queue.send(*map(build_message, "abcd"))
    queue.send_due_messages()
    assert queue.list_states() == [
        ("sent", None),
        ("no_address", "invalid email"),
        ("sent", None),
        ("no_address", None),
    ]
    assert sorted((each.address, each.locale, str(each.timezone)) for each in queue.messages["email"]) == [
        ("a@example.com", "vi", "Asia/Tokyo"),
        ("c@example.com", "en", "None"),
    ]
    warnings = [
        (record.recipient, record.fields) for record in caplog.records if record.levelno == logging.WARNING
    ]
    assert sorted(warnings) == [("user:b", ("email",)), ("user:c", ("timezone",))]


def test_rejected_address_is_suppressed_until_it_changes(queue):
    queue.install_channels(IMMEDIATE_EMAIL, ["x", "y"])
    queue.responders["email"] = lambda _: SendResult(SendStatus.SUPPRESS, "SMTP 550")
    queue.send(build_message("x"))
    queue.send_due_messages()
    queue.responders.clear()
    queue.save_contact("x", email="x@example.com", locale="vi")
    queue.send(build_message("x"), build_message("y"))
    queue.send_due_messages()
    queue.save_contact("x", email="new@example.com")
    queue.send(build_message("x"))
    queue.send_due_messages()
    assert queue.list_states() == [
        ("failed", "SMTP 550"),
        ("skipped", "suppressed"),
        ("sent", None),
        ("sent", None),
    ]


@pytest.mark.parametrize("status", [SendStatus.RETRY, SendStatus.FAILED, SendStatus.SUPPRESS])
def test_operator_retries_a_failed_delivery_with_the_same_id(queue, status):
    queue.install_channels(EMAIL)
    queue.responders["email"] = lambda _: SendResult(status, "SMTP error")
    queue.send(build_message("x"))
    queue.advance_time("10 minutes")
    queue.advance_time("2 hours")
    assert queue.list_states() == [("failed", "SMTP error")]
    queue.responders.clear()
    assert (retry_failed(queue), retry_failed(queue)) == (1, 0)
    queue.send_due_messages()
    ids = [message.id for message in queue.messages["email"]]
    assert (queue.list_states(), ids) == (
        [("sent", None)],
        [ids[0]] * (3 if status == SendStatus.RETRY else 2),
    )


def test_exception_of_a_sender_is_retried_and_only_its_class_is_logged(queue, caplog):
    queue.install_channels(IMMEDIATE_EMAIL)
    queue.responders["email"] = lambda message: {}[message.address]
    queue.send(build_message("x"))
    queue.send_due_messages()
    assert queue.list_states() == [("pending", "KeyError")]
    assert "x@example.com" not in str([vars(record) for record in caplog.records])


def test_rate_limit_is_shared_by_workers(queue):
    queue.install_channels(IMMEDIATE_EMAIL + 'rate_limit = { limit = 6, window = "1h" }')
    queue.send(*(build_message("x") for _ in range(20)))
    for expected_count in (6, 12):
        workers = [ChannelRunner(queue.db, Settings()) for _ in range(2)]
        for worker in workers * 4:
            worker.send_messages(0.03)
        for worker in workers:
            worker.stop_messages()
        assert len(queue.messages["email"]) == expected_count
        queue.execute_sql("UPDATE tidings.channel_usage SET expires_at = expires_at - interval '61 minutes'")


def test_hanging_channel_delays_no_other(queue):
    queue.install_channels(IMMEDIATE_EMAIL + "[channels.chat]", ids := [f"u{index}" for index in range(50)])
    queue.responders["email"] = lambda _: queue.released.wait(60) and SendResult()
    queue.send(build_message([build_user(each) for each in ids]))
    queue.run_until(lambda: len(queue.messages["chat"]) == 50)
    assert len(queue.messages["email"]) == 4


def test_new_notification_precedes_a_backlog_of_digests(queue):
    queue.install_channels(IMMEDIATE_EMAIL, ids := [f"u{index}" for index in range(30)])
    for each in ids[1:]:
        queue.save_settings(each, channels={"email": {"frequency": "daily"}})
    queue.send(build_message([build_user(each) for each in ids[1:]]))
    queue.send_due_messages()
    queue.execute_sql(
        "UPDATE tidings.channel_deliveries SET run_at = run_at - interval '2 d', due_at = due_at - interval '2 d'"
    )
    queue.send(build_message("u0"))
    queue.send_due_messages()
    assert len(queue.messages["email"]) == 30
    assert queue.execute_sql(
        "SELECT count(*) < 4 FROM tidings.channel_deliveries"
        " WHERE finished_at < (SELECT finished_at FROM tidings.channel_deliveries WHERE reason IS NULL)"
    ) == [(True,)]


def test_throttling_obeys_retry_after_and_stops_counting_as_attempts(queue):
    queue.install_channels(IMMEDIATE_EMAIL)
    queue.responders["email"] = lambda _: SendResult(SendStatus.THROTTLED, "HTTP 429", retry_after=7200)
    queue.send(build_message("x"))
    for expected_count in range(1, 5):
        queue.advance_time("35 minutes")  # with the previous 110, more than Retry-After and its jitter
        queue.advance_time("110 minutes")
        assert len(queue.messages["email"]) == expected_count
    assert queue.execute_sql("SELECT state, attempts FROM tidings.channel_deliveries") == [("pending", 2)]
