"""Queued messages whose notification is bumped, replaced or snoozed again."""

import pytest

from tests.channels.queue_harness import EMAIL, IMMEDIATE_EMAIL, build_current_quiet_hours
from tests.support.factories import build_like, build_message, build_user
from tidings.channels.interface import SendResult
from tidings.dispatch.withdrawal import withdraw_event

CRITICAL = {"type": "PASSWORD_CHANGED", "to": build_user("x"), "collapse_key": "k"}


def snooze_notifications(queue, interval):
    queue.execute_sql(
        "SELECT tidings.apply_state_change('snooze', array_agg(id), now() + %s::interval) FROM tidings.notifications",
        [interval],
    )


@pytest.fixture
def snoozed_queue(queue):
    """Its one reminder is postponed by a week."""
    queue.install_channels(EMAIL)
    queue.send(build_message("x", "a", collapse_key="k"))
    snooze_notifications(queue, "7 days")
    queue.advance_time("10 minutes")
    assert queue.list_states() == [("pending", "snoozed")]
    return queue


def test_replacement_of_a_snoozed_notification_restarts_the_reminder(snoozed_queue):
    snoozed_queue.send(build_message("x", "b", collapse_key="k"))
    snoozed_queue.advance_time("9 minutes")
    assert snoozed_queue.list_bodies() == []
    snoozed_queue.advance_time("1 minute")
    assert snoozed_queue.list_bodies() == [["b"]]


def test_shorter_snooze_advances_the_reminder(snoozed_queue):
    snooze_notifications(snoozed_queue, "1 hour")
    snoozed_queue.send_due_messages()
    query = "SELECT round(date_part('epoch', run_at - now()) / 60) FROM tidings.channel_deliveries"
    assert snoozed_queue.execute_sql(query) == [(70,)]


def test_silent_replacement_does_not_revive_replaced_messages(queue):
    queue.install_channels(IMMEDIATE_EMAIL)
    queue.send(*(build_message("x", text, collapse_key="k", silent=text == "c") for text in "abc"))
    queue.send_due_messages()
    assert (queue.list_bodies(), queue.list_states()) == ([["c"]], [("skipped", "replaced"), ("sent", None)])


@pytest.mark.parametrize("frequency", ["immediate", "weekly"])
def test_replacement_of_an_immutable_type_ends_the_deferral(queue, frequency):
    queue.install_channels(EMAIL)
    queue.save_settings(quiet_hours=build_current_quiet_hours(), channels={"email": {"frequency": frequency}})
    queue.send(build_message("x", collapse_key="k"))
    queue.advance_time("10 minutes")
    assert queue.list_bodies() == []
    queue.send(CRITICAL)
    queue.send_due_messages()
    assert [each.notifications[0].type for each in queue.messages["email"]] == ["PASSWORD_CHANGED"]


def test_replacement_of_a_mutable_type_obeys_quiet_hours(queue):
    queue.install_channels(EMAIL)
    queue.save_settings(quiet_hours=build_current_quiet_hours())
    queue.send(CRITICAL, build_message("x", collapse_key="k"))
    queue.advance_time("10 minutes")
    assert (queue.list_bodies(), queue.list_states()) == ([], [("pending", "quiet_hours")])


def test_bumps_during_quiet_hours_result_in_one_message_per_channel(queue):
    queue.install_channels(IMMEDIATE_EMAIL + "[channels.chat]")
    queue.save_settings(quiet_hours=build_current_quiet_hours())
    queue.send(*(build_like("x", f"Actor {index}") | {"event_id": f"e{index}"} for index in range(30)))
    queue.send(build_message("x"))
    queue.send_due_messages()
    withdraw_event(queue.db, queue.get_catalog(), "e29")
    queue.save_settings(quiet_hours=None)
    queue.send_due_messages()
    for channel in ("email", "chat"):
        assert sorted(each.notifications[0].actor_count for each in queue.messages[channel]) == [0, 29]


@pytest.mark.parametrize("digest", ["", 'digest = "1m"'])
def test_replacement_during_an_attempt_gets_its_own_reminder(queue, digest):
    def replace_notification(_message):
        queue.responders.clear()
        queue.send(build_message("x", "b", collapse_key="k"))
        return SendResult()

    queue.install_channels(EMAIL + digest)
    queue.responders["email"] = replace_notification
    queue.send(build_message("x", "a", collapse_key="k"))
    queue.advance_time("11 minutes")
    queue.run_until(lambda: len(queue.list_states()) == 2)
    queue.advance_time("11 minutes")
    assert queue.list_bodies() == [["a"], ["b"]]
