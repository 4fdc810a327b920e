"""The real dispatcher against a database in which one recipient's rows cannot be written."""

import json
from datetime import timedelta

import pytest

from tests.support.dispatching import dispatch_until_idle, execute_query, open_dispatcher
from tests.support.events import get_event_path, get_outcomes
from tests.support.factories import build_message

ADD_CONSTRAINT = (
    "ALTER TABLE tidings.notifications ADD CONSTRAINT injected_error CHECK (recipient_id <> 'failing')"
)
DROP_CONSTRAINT = "ALTER TABLE tidings.notifications DROP CONSTRAINT injected_error"


def test_a_failing_event_blocks_no_other_and_can_be_replayed(module_service):
    service = module_service
    healthy, failing = service.get_inbox(), service.get_inbox("user", "failing")
    service.execute_sql(ADD_CONSTRAINT)
    events = [build_message(failing if number == 4 else healthy, "private text") for number in range(9)]
    event_id = service.publish(events)[4]
    trace = service.wait_for_trace(event_id)
    assert (trace["state"], trace["attempts"], trace["type"]) == ("failed", 3, "SYSTEM_ANNOUNCEMENT")
    assert healthy.get_unread_count() == 8
    assert "CheckViolation" in trace["reason"]
    assert "private text" not in service.read_logs() + trace["reason"]

    service.execute_sql(DROP_CONSTRAINT)
    assert service.call_api("POST", f"{get_event_path(event_id)}/replay").json() == {"replayed": 1}
    trace = service.wait_for_trace(event_id)
    assert (trace["state"], trace["reason"], get_outcomes(trace)) == ("done", None, {"failing": "delivered"})
    assert service.call_api("POST", f"{get_event_path(event_id)}/replay").json() == {"replayed": 0}
    assert failing.get_unread_count() == 1


@pytest.mark.parametrize(("fixed_after_attempt", "expected_state"), [(1, "done"), (None, "failed")])
def test_retries_use_the_configured_delays(db, fixed_after_attempt, expected_state):
    execute_query(db, ADD_CONSTRAINT)
    execute_query(
        db,
        "SELECT tidings.publish(%s)",
        [json.dumps({"type": "CREDIT_LOW", "to": {"kind": "user", "id": "failing"}})],
    )
    with open_dispatcher(db, retry_delays=(3600, 7200)) as dispatcher:
        for attempt in range(2):
            dispatch_until_idle(dispatcher)
            [(state, delay)] = execute_query(db, "SELECT state, run_at - now() FROM tidings.events")
            assert (state, round(delay / timedelta(hours=1))) == ("pending", attempt + 1)
            if attempt == fixed_after_attempt:
                execute_query(db, DROP_CONSTRAINT)
            execute_query(db, "UPDATE tidings.events SET run_at = now()")
        dispatch_until_idle(dispatcher)
    assert execute_query(db, "SELECT state, run_at FROM tidings.events") == [(expected_state, None)]
