"""Which deliveries lead to a call, and its payload."""

import pytest

from tests.support.catalogs import load_presets
from tests.support.factories import ANN_ACTOR, BOB_ACTOR, build_like, build_message, build_user
from tidings.dispatch.withdrawal import withdraw_event
from tidings.importer.runner import import_lines

REMINDER = 'on = "unread"\nafter = "1h"'
HOST = """
[recipients.user]
available = "SELECT id, language FROM people WHERE id = ANY(:ids) AND active"
"""


@pytest.mark.parametrize(("stored", "locale"), [("vi", "vi"), ("zh-CN", "zh"), ("tlh", "en"), (None, "en")])
def test_delivery_is_sent_once_in_recipient_locale(harness, receiver, stored, locale):
    harness.install_webhooks(receiver.build_catalog("push"))
    harness.execute_sql(
        "INSERT INTO tidings.recipients (kind, id, locale) VALUES ('user', 'x', %s)", [stored]
    )
    event = build_like("x", BOB_ACTOR, event_id="e", args={"listing_title": "Xe đạp"})
    harness.send(event, event, build_like("x", BOB_ACTOR))
    harness.send_due_calls()
    [call] = receiver.calls
    notification, data = call.data["notification"], call.data
    assert call.verify_payload()["type"] == "notification.delivered"
    assert (data["webhook"], data["event_id"], data["recipient"], data["locale"]) == (
        "push",
        "e",
        build_user("x"),
        locale,
    )
    assert (notification["title"], notification["body"]) == load_presets().types[event["type"]].render_text(
        locale, event["args"], "Bob", 1
    )
    assert (notification["link"], notification["latest_actor"]["name"]) == ("/account/listings/9", "Bob")
    assert harness.list_queued_calls() == []


def test_host_query_provides_locale_and_its_failure_uses_no_retry(harness, receiver):
    harness.install_webhooks(receiver.build_catalog("push") + HOST, webhook_retry_delays=())
    harness.execute_sql(
        "CREATE TABLE people AS SELECT id, 'vi' AS language, true AS active FROM unnest(ARRAY['x', 'y']) id"
    )
    harness.send(build_message([build_user("x"), build_user("y")]))
    harness.execute_sql("UPDATE people SET active = false WHERE id = 'y'")
    harness.execute_sql("ALTER TABLE people RENAME TO people_renamed")
    harness.run_until(
        lambda: harness.execute_sql(
            "SELECT FROM tidings.channel_deliveries WHERE run_at BETWEEN now() AND now() + '6 s'"
        )
    )
    assert harness.list_queued_calls() == [(0, None, 0)] * 2
    harness.execute_sql("ALTER TABLE people_renamed RENAME TO people")
    harness.move_due_times("1 minute")
    harness.send_due_calls()
    assert [(call.data["recipient"], call.data["locale"]) for call in receiver.calls] == [
        (build_user("x"), "vi")
    ]


def test_announcements_imports_muted_and_filtered_events_queue_no_call(harness, receiver):
    harness.install_webhooks(
        receiver.build_catalog("push", 'categories = ["SYSTEM"]')
        + receiver.build_catalog("staff", 'kinds = ["account"]')
    )
    harness.execute_sql(
        "INSERT INTO tidings.inboxes (recipient_kind, recipient_id, muted_categories) VALUES ('user', 'y', '{SYSTEM}')"
    )
    harness.send(
        build_message({"kind": "everyone", "id": "user"}),
        build_like("x", BOB_ACTOR),
        build_message(build_user("y")),
    )
    line = '{"to": {"kind": "user", "id": "x"}, "type": "DAILY_DIGEST", "created_at": "2020-01-01T00:00:00Z"}'
    list(import_lines(harness.db, harness.get_catalog(), [(1, line)]))
    assert len(harness.list_titles("x")) == 3
    assert harness.list_queued_calls() == []


def test_reminder_is_delayed_and_contains_current_aggregate(harness, receiver):
    harness.install_webhooks(receiver.build_catalog("mail", REMINDER))
    harness.send(build_like("x", ANN_ACTOR))
    harness.move_due_times("40 minutes")
    harness.send(build_like("x", BOB_ACTOR))
    harness.apply_state_change("seen")
    harness.send_due_calls()
    assert (receiver.calls, harness.list_queued_calls()) == ([], [(0, None, 20)])
    harness.move_due_times("20 minutes")
    harness.send_due_calls()
    [call] = receiver.calls
    assert call.verify_payload()["type"] == "notification.unread"
    assert call.data["notification"]["title"] == "Bob and 1 other liked your listing"


def test_bump_after_read_restarts_reminder_delay(harness, receiver):
    harness.install_webhooks(receiver.build_catalog("mail", REMINDER))
    harness.send(build_like("x", ANN_ACTOR))
    harness.move_due_times("59 minutes")
    harness.apply_state_change("read")
    harness.send(build_like("x", BOB_ACTOR))
    assert harness.list_queued_calls() == [(0, None, 60)]


@pytest.mark.parametrize(
    ("apply_change", "expected_paths"),
    [
        (lambda harness: None, ["/mail", "/push"]),
        (lambda harness: harness.apply_state_change("read"), ["/push"]),
        (lambda harness: harness.apply_state_change("archive"), ["/push"]),
        (lambda harness: withdraw_event(harness.db, load_presets(), "e"), []),
        (
            lambda harness: harness.execute_sql("UPDATE tidings.notifications SET expired_at = now()"),
            [],
        ),
        (
            lambda harness: harness.execute_sql(
                "INSERT INTO tidings.recipients VALUES ('user', 'ann-7', false)"
            ),
            [],
        ),
        (lambda harness: harness.erase_recipient(), []),
    ],
    ids=["unread", "read", "archived", "withdrawn", "expired", "disabled", "erased"],
)
def test_notification_state_at_claim_decides_whether_call_is_sent(
    harness, receiver, apply_change, expected_paths
):
    harness.install_webhooks(receiver.build_catalog("push") + receiver.build_catalog("mail", REMINDER))
    harness.send(build_message(build_user("ann-7"), event_id="e"))
    apply_change(harness)
    harness.move_due_times("1 hour")
    harness.send_due_calls()
    assert (sorted(call.path for call in receiver.calls), harness.list_queued_calls()) == (expected_paths, [])


def test_event_withdrawn_from_aggregate_is_not_sent(harness, receiver):
    harness.install_webhooks(receiver.build_catalog("push"))
    harness.send(
        build_like("x", ANN_ACTOR, event_id="retained"), build_like("x", BOB_ACTOR, event_id="withdrawn")
    )
    withdraw_event(harness.db, load_presets(), "withdrawn")
    harness.send_due_calls()
    assert [call.data["event_id"] for call in receiver.calls] == ["retained"]


def test_a_known_actors_event_calls_the_webhook_unless_the_type_is_once_per_actor(harness, receiver):
    harness.install_webhooks(receiver.build_catalog("push"))
    inquiry = {"type": "INQUIRY_RECEIVED", "ref": {"type": "INQUIRY", "id": "9"}}
    for number in (1, 2):
        harness.send(
            build_like("x", BOB_ACTOR, event_id=f"like-{number}"),
            build_like("x", BOB_ACTOR, event_id=f"inquiry-{number}", **inquiry),
        )
    harness.send_due_calls()
    assert sorted(call.data["event_id"] for call in receiver.calls) == ["inquiry-1", "inquiry-2", "like-1"]


@pytest.mark.parametrize(("later_actors", "expected_count"), [([], 0), ([{"id": "cy", "name": "Cy"}], 1)])
def test_a_withdrawn_events_reminder_stays_only_for_a_later_bump(
    harness, receiver, later_actors, expected_count
):
    harness.install_webhooks(receiver.build_catalog("mail", REMINDER))
    harness.send(build_like("x", ANN_ACTOR))
    harness.move_due_times("1 hour")
    harness.send_due_calls()
    harness.send(
        build_like("x", BOB_ACTOR, event_id="withdrawn"), *(build_like("x", actor) for actor in later_actors)
    )
    withdraw_event(harness.db, load_presets(), "withdrawn")
    assert len(harness.list_queued_calls()) == expected_count


def test_a_reminder_is_deleted_with_the_last_bump_that_it_serves(harness, receiver):
    harness.install_webhooks(receiver.build_catalog("mail", REMINDER))
    harness.send(build_like("x", ANN_ACTOR))
    harness.move_due_times("1 hour")
    harness.send_due_calls()
    harness.send(
        build_like("x", BOB_ACTOR, event_id="first"), build_like("x", {"id": "cy"}, event_id="second")
    )
    for event_id, expected_count in (("first", 1), ("second", 0)):
        withdraw_event(harness.db, load_presets(), event_id)
        assert len(harness.list_queued_calls()) == expected_count


def test_unsnoozing_releases_a_postponed_reminder_unless_its_reference_is_muted(harness, receiver):
    harness.install_webhooks(receiver.build_catalog("mail", REMINDER))
    harness.send(*(build_message(build_user("x"), ref={"type": "LISTING", "id": each}) for each in "12"))
    harness.apply_state_change("snooze", "3 hours")
    harness.move_due_times("1 hour")
    harness.send_due_calls()
    harness.execute_sql("UPDATE tidings.inboxes SET has_muted_references = true")
    harness.execute_sql(
        "INSERT INTO tidings.muted_references SELECT id, '', 'LISTING', '2' FROM tidings.inboxes"
    )
    harness.apply_state_change("unsnooze")
    harness.send_due_calls()
    assert (len(receiver.calls), harness.list_queued_calls()) == (1, [])


def test_snooze_end_restarts_reminder_delay(harness, receiver):
    harness.install_webhooks(receiver.build_catalog("mail", REMINDER))
    harness.send(build_message(build_user("x")))
    harness.apply_state_change("snooze", "3 hours")
    harness.move_due_times("1 hour")
    harness.send_due_calls()
    assert harness.list_queued_calls() == [(0, None, 240)]

    harness.apply_state_change("snooze", "0 s")
    harness.list_titles("x")
    harness.move_due_times("4 hours")
    harness.send_due_calls()
    assert (receiver.calls, harness.list_queued_calls()) == ([], [(0, None, 60)])

    harness.execute_sql(
        "UPDATE tidings.notifications SET activity_at = activity_at - interval '1 h',"
        " created_at = created_at - interval '1 h'"
    )
    harness.move_due_times("1 hour")
    harness.send_due_calls()
    assert len(receiver.calls) == 1


def test_digest_call_has_notifications_tenant_and_contact_fields_but_no_chat_url(harness, receiver):
    harness.install_webhooks(receiver.build_catalog("push", 'digest = "1h"'), app_url="https://shop.example/")
    harness.execute_sql(
        "INSERT INTO tidings.recipients (kind, id, email, timezone, chat_url)"
        " VALUES ('user', 'x', 'x@example.com', 'Asia/Tokyo', 'slack://t0ken')"
    )
    harness.send(*(build_like("x", BOB_ACTOR, str(index), tenant="acme") for index in range(22)))
    harness.move_due_times("1 hour")
    harness.send_due_calls()
    [call] = receiver.calls
    urls = [item["url"] for item in call.data["notifications"]]
    assert urls == [f"https://shop.example/account/listings/{index}" for index in range(21, 1, -1)]
    expected = {"tenant": "acme", "email": "x@example.com", "timezone": "Asia/Tokyo", "remaining_count": 2}
    assert expected.items() <= call.data.items()
    assert b"t0ken" not in call.body
