import json

import pytest

from tests.support.dispatching import publish_in_transaction
from tests.support.factories import FAR_FUTURE, build_message, build_user
from tidings.events import claims


@pytest.mark.parametrize("state", ["new", "scheduled", "pending"])
def test_a_claim_ends_with_the_event_that_reaches_the_byte_limit(manual_dispatch, state):
    event = build_message([build_user(f"{index:036}") for index in range(1000)], deliver_at=FAR_FUTURE)
    publish_in_transaction(manual_dispatch.db, [event] * 12)
    query = claims.build_outbox_query(0)
    if state != "new":
        manual_dispatch.send()
        manual_dispatch.execute_sql("UPDATE tidings.events SET state = %s, run_at = now()", [state])
        is_scheduled = state == "scheduled"
        query = (
            claims.build_scheduled_query()
            if is_scheduled
            else claims.build_pending_query(claims.DEFAULT_QUEUE)
        )
    with claims.open_claim(manual_dispatch.db, query) as claim:
        expected_count = claims.MAX_CLAIM_BYTES // len(json.dumps(event)) + 1
        assert [row[0] for row in claim.rows] == list(range(1, expected_count + 1))
        assert expected_count < 12
