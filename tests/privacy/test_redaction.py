"""Secrets in events that are rejected, failed or cancelled."""

import json
import logging
from contextlib import closing

import pytest

from tests.support.factories import ANN, build_message, build_user
from tidings.catalog.content_filter import is_secret_key
from tidings.dispatch.dispatcher import Dispatcher
from tidings.dispatch.withdrawal import withdraw_event
from tidings.errors import InvalidError
from tidings.events.repository import replay_event_records
from tidings.events.validation import validate_event
from tidings.settings import Settings

SECRET = "hunter2xyz"
LABELLED = f"password: {SECRET}"
TO = build_user(ANN.id)
CARD_NUMBER = 4111111111111111
INVALID_EVENTS = [
    build_message(TO, LABELLED, type="SYSTEM_ANOUNCEMENT"),
    build_message(TO, LABELLED, version=2),
    build_message(TO, type=LABELLED),
    build_message(TO, type={"password": SECRET}),
    build_message(TO, args=json.dumps({"message": LABELLED})),
    build_message(TO, args=json.dumps({"password": SECRET})),
    build_message(TO, args=f"user=ann&password%3D{SECRET}"),
    build_message(TO, args=[LABELLED]),
    build_message(TO, args=["password", SECRET]),
    build_message(TO, args=[{"name": "password", "value": SECRET}]),
    build_message(TO, args={"message": {"login": [{"newPassword": SECRET}]}}),
    build_message(TO, args={"payload": json.dumps({"密码": SECRET})}),
    build_message(TO, args={"card": CARD_NUMBER}),
    build_message(TO, args={LABELLED: 1}),
    *(
        build_message(TO, args={key: SECRET})
        for key in ("password", "password_confirmation", "X-Api-Key", "pass")
    ),
    build_message(TO, password=SECRET),
    build_message(TO, body=LABELLED),
    build_message(TO, deliver_at=LABELLED),
    build_message(TO, **{LABELLED: 1}),
    build_message(TO, headers={"Authorization": SECRET}),
    build_message(TO, actor={"id": LABELLED, "name": "Ann", "token": SECRET}),
    build_message(TO, ref={"type": "USER", "id": 1, f"secret={SECRET}": 1}),
    build_message([TO | {"password": SECRET}, LABELLED, {"kind": LABELLED, "id": 1}]),
    [build_message(TO, LABELLED)],
    json.dumps(build_message(TO, args={"password": SECRET})),
]
INVALID_BODIES = [
    *map(json.dumps, INVALID_EVENTS),
    LABELLED,
    f"<password>{SECRET}</password>",
    json.dumps(build_message(TO, args={"password": SECRET}))[:-2],
    json.dumps(build_message(TO, "x" * 70_000, password=SECRET)),
    f'{{"args": {{"password": "{SECRET}"}}, "args": {{}}}}',
    f'{{"to": {json.dumps(TO)}, "args": ' + "[" * 20_000 + json.dumps(LABELLED) + "]" * 20_000 + "}",
]


def test_a_rejected_event_leaves_no_secret_in_a_table_or_the_log(manual_dispatch, caplog):
    caplog.set_level(logging.INFO)
    manual_dispatch.send(*INVALID_BODIES)
    assert list(manual_dispatch.get_states().values()) == ["rejected"] * len(INVALID_BODIES)
    assert (
        manual_dispatch.execute_sql(
            "SELECT * FROM tidings.events e WHERE e::text ~ %s", [f"{SECRET}|{CARD_NUMBER}"]
        )
        == []
    )
    assert len(caplog.records) == len(INVALID_BODIES)
    assert SECRET not in str([vars(record) for record in caplog.records])


def test_no_validation_error_quotes_a_secret(manual_dispatch):
    for event in INVALID_EVENTS:
        with pytest.raises(InvalidError) as raised:
            validate_event(event, manual_dispatch.get_catalog())
        assert SECRET not in str(raised.value)


def test_the_export_of_an_undispatched_event_has_no_secret(manual_dispatch):
    manual_dispatch.publish(*INVALID_BODIES)
    exported_events = manual_dispatch.export_recipient()["events"]
    assert len(exported_events) > len(INVALID_EVENTS)
    assert SECRET not in json.dumps(exported_events)


def test_an_event_cancelled_in_the_outbox_leaves_no_secret(manual_dispatch):
    manual_dispatch.publish(*INVALID_BODIES)
    for (event_id,) in manual_dispatch.execute_sql("SELECT event_id FROM tidings.outbox"):
        withdraw_event(manual_dispatch.db, manual_dispatch.get_catalog(), event_id)
    assert set(manual_dispatch.get_states().values()) == {"cancelled"}
    assert manual_dispatch.find_tables_containing(SECRET) == set()


@pytest.mark.parametrize("recipient_count", [1, 2500])
def test_the_replay_of_a_failed_event_keeps_values_that_resemble_secrets(manual_dispatch, recipient_count):
    topic = manual_dispatch.add_topic("token:gold", [f"u{index}" for index in range(recipient_count)])
    manual_dispatch.execute_sql("ALTER TABLE tidings.notifications ADD CONSTRAINT reject_all CHECK (false)")
    args = {"listing_title": "The Secret: Daily Teachings"}
    ref = {"type": "LISTING", "id": "1"}
    manual_dispatch.publish(
        {"event_id": "e", "type": "LISTING_APPROVED", "to": topic, "args": args, "ref": ref}
    )
    with closing(Dispatcher(manual_dispatch.db, Settings(retry_delays=()))) as dispatcher:
        while dispatcher.dispatch_new_events() or dispatcher.dispatch_due_work():
            pass
    assert manual_dispatch.get_states() == {"e": "failed"}

    manual_dispatch.execute_sql("ALTER TABLE tidings.notifications DROP CONSTRAINT reject_all")
    with manual_dispatch.db.connect() as conn:
        replay_event_records(conn, "e")
    manual_dispatch.send()
    assert (
        manual_dispatch.execute_sql("SELECT template_args FROM tidings.notifications")
        == [(args,)] * recipient_count
    )


def test_an_event_without_secrets_is_stored_complete(manual_dispatch):
    random_id = "aZ3kQ9xB7mW2pL5vN8cR4tY6uH1jD0sF"
    args = {"message": "Your password was changed", "password_changed_at": "today", "order_id": random_id}
    actor = {"id": CARD_NUMBER, "name": "Ánn \ud83d", "avatar": f"https://cdn.example/{random_id}.png"}
    event = build_message(
        build_user(random_id), type="PASSWORD_RESET", args=args | {"has_token": True}, actor=actor
    )
    manual_dispatch.send(event)
    [(body, stored_type, reason)] = manual_dispatch.execute_sql(
        "SELECT body, type, reason FROM tidings.events"
    )
    assert (json.loads(body), stored_type) == (event, "PASSWORD_RESET")
    assert "secret" not in reason


@pytest.mark.parametrize(
    "key", ["password", "newPassword", "password2", "client_secret", "userPin", "mật_khẩu"]
)
def test_a_secret_key_is_recognized(key):
    assert is_secret_key(key)


@pytest.mark.parametrize(
    "key", ["token_count", "password_changed_at", "author", "spin", "boarding_pass", "key"]
)
def test_an_ordinary_key_is_not_a_secret_key(key):
    assert not is_secret_key(key)
