"""Host queries that fail, write or time out."""

import psycopg
import pytest

from tests.recipients.example import LINH, build_group_notice
from tests.support.events import get_outcomes, get_trace, send_events
from tests.support.waiting import wait_until

LOCK_WAITERS = """
    SELECT FROM pg_locks JOIN pg_stat_activity USING (pid)
    WHERE locktype = 'advisory' AND objid = 7 AND NOT granted AND query_start < now() - interval '0.5 s'
"""


@pytest.mark.parametrize(
    ("group", "reason"),
    [
        ("writing", "groups.writing.members failed: ReadOnlySqlTransaction"),
        ("sleeping", "groups.sleeping.members exceeded timeout=50 ms"),
        ("foreign_server", "groups.foreign_server.members failed: SqlclientUnableToEstablishSqlconnection"),
    ],
)
def test_a_write_timeout_or_foreign_server_error_fails_only_its_own_event(host, group, reason):
    failing, healthy = host.publish([build_group_notice((group, 1)), build_group_notice(("shop", 2))])
    assert get_outcomes(host.wait_for_trace(healthy)) == {"20": "delivered"}
    trace = host.wait_for_trace(failing)
    assert (trace["state"], trace["recipients"]) == ("failed", [])
    assert reason in trace["reason"]
    assert host.execute_sql("SELECT * FROM written_rows") == []


@pytest.mark.parametrize(
    ("table", "query"), [("shop_staff", "groups.shop"), ("accounts", "recipients.account")]
)
def test_a_failing_query_exhausts_its_retries_and_can_be_replayed(host, break_table, table, query):
    restore_table = break_table(table)
    event_id, other = host.publish(
        [build_group_notice(("shop", 2)), {"type": "PASSWORD_CHANGED", "to": {"kind": "user", "id": LINH}}]
    )
    assert get_outcomes(host.wait_for_trace(other)) == {LINH: "delivered"}
    trace = host.wait_for_trace(event_id)
    assert (trace["state"], trace["attempts"], trace["recipients"]) == ("failed", 2, [])
    assert query in trace["reason"]
    restore_table()
    assert host.call_api("POST", f"/api/v1/events/{event_id}/replay").json() == {"replayed": 1}
    assert get_outcomes(host.wait_for_trace(event_id)) == {"20": "delivered"}


def test_a_query_that_recovers_needs_no_replay(host):
    trace = send_events(host, build_group_notice(("recovering", 1), event_id="recovers"))
    assert (trace["state"], trace["reason"], get_outcomes(trace)) == ("done", None, {"20": "delivered"})


def test_a_failing_availability_query_returns_503_for_that_kind_only(host, break_table):
    inbox = host.get_inbox("account", "1")
    restore_table = break_table("accounts")
    response = inbox.send_request("GET")
    assert (response.status_code, response.json()["code"]) == (503, 503)
    assert host.get_inbox("user", LINH).send_request("GET").status_code == 200
    restore_table()
    assert inbox.send_request("GET").status_code == 200


def test_a_slow_group_blocks_no_other_event(host):
    with psycopg.connect(host.env["TIDINGS_DATABASE_URL"]) as blocker:
        blocker.execute("SELECT pg_advisory_xact_lock(7)")
        *slow, healthy = host.publish(
            [
                build_group_notice(("blocking", 1)),
                build_group_notice(("blocking", 2)),
                build_group_notice(("shop", 2)),
            ]
        )
        assert get_outcomes(host.wait_for_trace(healthy)) == {"20": "delivered"}
        wait_until(lambda: host.execute_sql(LOCK_WAITERS))
        assert get_outcomes(send_events(host, build_group_notice(("shop", 2)))) == {"20": "delivered"}
        assert [get_trace(host, event_id)["state"] for event_id in slow] == ["pending", "pending"]
    assert [get_outcomes(host.wait_for_trace(event_id)) for event_id in slow] == [{"1": "delivered"}] * 2
