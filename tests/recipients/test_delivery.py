"""Recipients and groups that exist only in the host's tables."""

from datetime import UTC, datetime, timedelta

import pytest

from tests.recipients.example import LINH, VICTOR, build_group_notice
from tests.support.events import get_outcomes, send_events
from tests.support.sockets import Socket


def create_account(host):
    [(account_id,)] = host.execute_sql(
        "INSERT INTO accounts (name, account_type) VALUES ('New', 'agent') RETURNING id"
    )
    return host.get_inbox("account", str(account_id))


def test_an_account_is_reached_without_a_directory_entry(host):
    inbox = create_account(host)
    assert get_outcomes(send_events(host, build_group_notice(("account", int(inbox.id))))) == {
        inbox.id: "delivered"
    }
    assert [item["type"] for item in inbox.list_items()] == ["system.notice"]
    assert host.execute_sql("SELECT count(*) FROM tidings.recipients") == [(0,)]


@pytest.mark.parametrize(
    ("to", "expected"),
    [
        ([("platform_role", "finance")], {"1": "delivered", "2": "delivered", "3": "unavailable"}),
        ([("shop", 1)], {"10": "delivered", "11": "delivered", "13": "unavailable"}),
        ([("shop", 2), ("account", 20), ("account", 999)], {"20": "delivered", "999": "unavailable"}),
    ],
)
def test_a_group_reaches_its_members_once_and_the_trace_lists_the_unavailable(host, to, expected):
    trace = send_events(host, build_group_notice(*to))
    assert (trace["resolution"], get_outcomes(trace)) == ("delivered", expected)
    assert len(trace["recipients"]) == len(expected)


@pytest.mark.parametrize(
    "to",
    [("platform_role", "audit"), ("platform_role", "x' OR true --"), ("shop", 999), ("shop", "1 OR true")],
)
def test_a_disabled_unknown_or_malformed_group_has_no_recipient(host, to):
    trace = send_events(host, build_group_notice(to))
    assert (trace["state"], trace["resolution"], trace["recipients"]) == ("done", "no_recipient", [])


def test_a_malformed_id_is_skipped_without_affecting_other_recipients(host):
    malformed = ["abc", "01", "1.0", " 1", "١", str(2**63)]
    trace = send_events(
        host, build_group_notice(*(("account", recipient_id) for recipient_id in [*malformed, "1"]))
    )
    assert get_outcomes(trace) == {**dict.fromkeys(malformed, "unavailable"), "1": "delivered"}


def test_users_are_found_by_uuid_and_customers_by_integer_id(host):
    users = [{"kind": "user", "id": recipient_id} for recipient_id in (LINH, VICTOR, "7")]
    trace = send_events(host, {"type": "PASSWORD_CHANGED", "to": users})
    assert get_outcomes(trace) == {LINH: "delivered", VICTOR: "unavailable", "7": "unavailable"}
    event = {
        "type": "package.expiring",
        "to": [{"kind": "personal_customer", "id": recipient_id} for recipient_id in (1, 2)],
        "args": {"package_name": "Data 10 GB"},
        "expires_at": (datetime.now(UTC) + timedelta(days=1)).isoformat(),
    }
    assert get_outcomes(send_events(host, event)) == {"1": "delivered", "2": "unavailable"}
    assert host.get_inbox("personal_customer", "1").get_unread_count() == 1


def test_a_large_shop_is_delivered_in_chunks_except_to_disabled_accounts(host):
    host.execute_sql("""
        INSERT INTO shops VALUES (3, 'Chain');
        INSERT INTO accounts (id, name, account_type, enabled)
        SELECT n, 'Clerk', 'agent', n % 100 <> 0 FROM generate_series(100001, 102500) n;
        INSERT INTO shop_staff SELECT 3, n, 'salesperson' FROM generate_series(100001, 102500) n
    """)
    trace = send_events(host, build_group_notice(("shop", 3)))
    query = "SELECT outcome, count(*) FROM tidings.deliveries WHERE event_id = %s GROUP BY 1"
    assert dict(host.execute_sql(query, [trace["event_id"]])) == {"delivered": 2475, "unavailable": 25}


def test_an_account_disabled_in_the_host_table_has_no_access_until_it_is_enabled(host):
    inbox = create_account(host)
    event = build_group_notice(("account", inbox.id), event_id="while-disabled")
    with Socket(inbox) as socket:
        host.execute_sql("UPDATE accounts SET enabled = false WHERE id = %s", [inbox.id])
        assert inbox.send_request("GET").status_code == inbox.send_action("/read-all").status_code == 403
        assert get_outcomes(send_events(host, event)) == {inbox.id: "unavailable"}
        assert socket.wait_closed() == "forbidden"
    host.execute_sql("UPDATE accounts SET enabled = true WHERE id = %s", [inbox.id])
    assert get_outcomes(send_events(host, event)) == {inbox.id: "delivered"}
    assert inbox.get_unread_count() == 1


@pytest.mark.parametrize(
    ("kind", "id"),
    [("account", "13"), ("account", "999"), ("account", "abc"), ("user", VICTOR), ("personal_customer", "2")],
)
def test_a_recipient_that_the_available_query_omits_gets_403(host, kind, id):
    assert host.get_inbox(kind, id).send_request("GET", "/unread-count").status_code == 403
