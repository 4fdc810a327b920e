from datetime import datetime, timedelta

import pytest

from tests.support.dispatching import dispatch_events, execute_query
from tests.support.factories import build_like, build_message, from_now
from tidings.retention.expiry import apply_due_transitions


@pytest.mark.parametrize(
    ("type_name", "requested_days", "expected_days"),
    [
        ("approval.result", None, None),
        ("approval.result", 1000, 1000),
        ("package.expiring", 1000, 1000),
        ("sync.failed", None, 30),
        ("sync.failed", 3, 3),
        ("sync.failed", 31, 30),
        ("system.notice", None, 30),
        ("system.notice", 100, 100),
        ("system.notice", 366, 365),
    ],
)
def test_a_category_applies_its_default_and_maximum_expiry(service, type_name, requested_days, expected_days):
    inbox = service.get_inbox("account")
    args_by_type = {
        "approval.result": {"subject": "x", "approved": False},
        "package.expiring": {"package_name": "x"},
    }
    inbox.send(
        type_name,
        args=args_by_type.get(type_name, {"subject": "x"}),
        expires_at=requested_days and from_now(days=requested_days),
    )
    [item] = inbox.list_items()
    start, end = (item[name] and datetime.fromisoformat(item[name]) for name in ("created_at", "expires_at"))
    assert (end and round((end - start) / timedelta(days=1))) == expected_days


def test_the_job_applies_expiries_to_unopened_inboxes_and_copies_no_announcement(db):
    recipients = [{"kind": "user", "id": number} for number in range(450)]
    dispatch_events(
        db,
        {"type": "CREDIT_LOW", "to": recipients, "expires_at": from_now(hours=1)},
        {"type": "UPGRADE_PROMPT", "to": recipients[0], "expires_at": from_now(hours=1)},
        {"type": "CREDIT_LOW", "to": {"kind": "everyone", "id": "user"}},
    )
    execute_query(db, "UPDATE tidings.notifications SET expired_at = now() WHERE type = 'CREDIT_LOW'")
    assert [apply_due_transitions(db), apply_due_transitions(db)] == [450, 0]
    assert execute_query(db, "SELECT sum(unread) FROM tidings.counters") == [(1,)]
    assert execute_query(db, "SELECT count(*) FROM tidings.notifications") == [(451,)]
    assert execute_query(db, "SELECT recipient_id FROM tidings.inboxes WHERE due_at IS NOT NULL") == [("0",)]


def test_arrived_version_equals_the_logged_version_after_due_transitions(manual_dispatch):
    """One batch applies an expiry and the end of a snooze, then inserts two rows and bumps a third."""
    manual_dispatch.send(
        *(build_like("x", "Ann", listing_id) for listing_id in ("expired", "snoozed", "bumped"))
    )
    for ref_id, column in (("expired", "expired_at"), ("snoozed", "snoozed_until")):
        manual_dispatch.execute_sql(
            f"UPDATE tidings.notifications SET {column} = now() WHERE ref_id = %s", [ref_id]
        )
    manual_dispatch.send(
        build_like("x", "Bob", "expired"), build_message("x"), build_like("x", "Bob", "bumped")
    )
    rows = manual_dispatch.execute_sql("""
        SELECT arrived_version, (SELECT max(version) FROM tidings.changes WHERE change = 'arrived' AND ids = ARRAY[id])
        FROM tidings.notifications WHERE place = 'inbox' ORDER BY arrived_version
    """)
    arrived_versions, logged_versions = zip(*rows, strict=True)
    assert arrived_versions == logged_versions
    assert len(rows) == 4
