"""Access checks on the host's tables, at request time."""

import pytest

from tests.recipients.example import REFUND, build_group_notice
from tests.support.events import send_events

UNAVAILABLE = {"target_type": None, "target_id": None, "target_key": None, "available": False}


def create_target_getter(host, account, ref_type, ref_id):
    send_events(host, build_group_notice(("account", account), ref={"type": ref_type, "id": ref_id}))
    inbox = host.get_inbox("account", str(account))
    path = f"/{inbox.list_items()[0]['id']}/target"
    return lambda: inbox.get(path)


@pytest.mark.parametrize(
    ("account", "ref", "target"),
    [
        (2, ("refund", REFUND), {"target_type": "refund", "target_id": REFUND}),
        (12, ("refund", REFUND), {"target_type": "refund", "target_id": REFUND}),
        (20, ("shop_fund", 2), {"target_type": "shop_fund_summary", "target_id": "2"}),
        (
            1,
            ("system_config", "billing.grace_days"),
            {"target_type": "system_config", "target_key": "billing.grace_days"},
        ),
        (1, ("count_check", "Harbour Phones"), {"target_type": "count_check", "target_id": "Harbour Phones"}),
        (1, ("exists_check", "Harbour"), {"target_type": "exists_check", "target_id": "Harbour"}),
    ],
)
def test_an_authorized_account_gets_the_target(host, account, ref, target):
    assert create_target_getter(host, account, *ref)() == {**UNAVAILABLE, **target, "available": True}


@pytest.mark.parametrize(
    ("account", "ref"),
    [
        (20, ("refund", REFUND)),
        (1, ("refund", REFUND.replace("b", "c"))),
        (1, ("refund", "42")),
        (20, ("shop_fund", 1)),
        (2, ("system_config", "billing.grace_days")),
        (1, ("device", "1")),
        (1, ("count_check", "Nowhere")),
        (1, ("exists_check", "Nowhere")),
        (1, ("sleeping", "1")),
        (1, ("writing", "1")),
    ],
)
def test_a_denied_missing_malformed_or_failing_target_is_unavailable(host, account, ref):
    assert create_target_getter(host, account, *ref)() == UNAVAILABLE


def test_each_request_runs_the_check_again(host, break_table):
    get_target = create_target_getter(host, 20, "refund", REFUND)
    host.execute_sql("INSERT INTO shop_staff VALUES (1, 20, 'bookkeeper')")
    assert get_target()["available"] is True
    restore_table = break_table("refunds")
    assert get_target() == UNAVAILABLE
    restore_table()
    assert get_target()["available"] is True
    host.execute_sql("DELETE FROM shop_staff WHERE (shop_id, account_id) = (1, 20)")
    assert get_target() == UNAVAILABLE
