import json

import pytest

from tests.support.events import get_event_path, get_field_errors, get_trace, send_events
from tests.support.factories import build_message, build_system_notice, generate_id
from tests.support.manual_dispatch import find_tables_containing


def test_a_trace_has_the_state_and_outcomes_of_an_event(service):
    inbox, event_id = service.get_inbox(), f"order/42?%2F 提醒 {generate_id()}"
    trace = inbox.send("CREDIT_LOW", event_id=event_id)
    expected = {
        "event_id": event_id,
        "event_type": "notification.user.direct.requested",
        "type": "CREDIT_LOW",
        "state": "done",
        "resolution": "delivered",
        "reason": None,
        "recipients": [inbox.to | {"outcome": "delivered"}],
        "next_cursor": None,
    }
    assert {name: trace[name] for name in expected} == expected


@pytest.mark.parametrize(("method", "action"), [("GET", ""), ("DELETE", ""), ("POST", "/replay")])
def test_an_unknown_event_is_404(service, method, action):
    get_field_errors(service.call_api(method, get_event_path(generate_id()) + action), 404)


def test_a_long_list_of_recipients_is_paginated(service):
    event_id = generate_id()
    recipients = [{"kind": "user", "id": f"{event_id}:{number:04}"} for number in range(1200)]
    for start in (0, 600):
        first = send_events(
            service, {"event_id": event_id, "type": "CREDIT_LOW", "to": recipients[start : start + 600]}
        )
    second = get_trace(service, event_id, cursor=first["next_cursor"], size=200)
    assert (len(first["recipients"]), second["next_cursor"]) == (1000, None)
    assert first["recipients"] + second["recipients"] == [
        recipient | {"outcome": "delivered"} for recipient in recipients
    ]
    for name, value in [("cursor", "nonsense"), ("size", 1001)]:
        assert list(
            get_field_errors(service.call_api("GET", get_event_path(event_id), params={name: value}))
        ) == [name]


@pytest.mark.parametrize("name", ["subject", "password"])
def test_a_secret_argument_is_not_stored_returned_or_logged(service, name):
    secret = f"hunter{generate_id()}"
    event = build_system_notice(
        service.get_inbox("account").to, args={"subject": "Login", name: f"password: {secret}"}
    )
    response = service.call_api("POST", "/api/v1/events", json=event)
    assert list(get_field_errors(response)) == [f"args.{name}"]
    [(event_id,)] = service.execute_sql("SELECT tidings.publish(%s)", [json.dumps(event)])
    assert "secret" in service.wait_for_trace(event_id)["reason"]
    assert secret not in response.text + service.read_logs()
    assert find_tables_containing(service.env["TIDINGS_DATABASE_URL"], secret) == set()


def test_the_log_names_a_rejected_event_but_not_its_arguments(service):
    inbox, text = service.get_inbox(), generate_id()
    event = build_message(inbox, text, version=2)
    [(event_id,)] = service.execute_sql("SELECT tidings.publish(%s)", [json.dumps(event)])
    service.wait_for_trace(event_id)
    log = service.read_logs()
    line = next(json.loads(line) for line in log.splitlines() if event_id in line and "rejected" in line)
    assert (line["type"], line["failure"], line["target"]) == (event["type"], "invalid", f"user:{inbox.id}")
    assert text not in log
