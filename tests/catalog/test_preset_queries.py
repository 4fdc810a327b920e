from datetime import UTC, datetime

import pytest
from sqlalchemy import text

from tests.support.catalogs import load_presets

DIRECTORY = """
INSERT INTO tidings.recipients (kind, id, attributes) VALUES
  ('account', '1', '{"account_type": "super_admin"}'), ('account', '2', '{"account_type": "platform"}'),
  ('account', '3', '{}'), ('account', '4', '{}'), ('account', '5', '{}'),
  ('user', '5', '{"account_type": "super_admin"}');
INSERT INTO tidings.groups (kind, id, enabled) VALUES
  ('shop', '9', true), ('shop', '8', true), ('platform_role', '9', true), ('platform_role', 'off', false);
INSERT INTO tidings.group_members (group_kind, group_id, member_kind, member_id, role) VALUES
  ('shop', '9', 'account', '3', 'primary'), ('shop', '9', 'account', '4', 'viewer'),
  ('shop', '9', 'user', '5', 'primary'), ('shop', '8', 'account', '5', 'salesperson'),
  ('platform_role', '9', 'account', '2', NULL), ('platform_role', '9', 'account', '5', 'primary'),
  ('platform_role', 'off', 'account', '1', NULL);
INSERT INTO tidings.resources (type, id, group_kind, group_id)
SELECT unnest(ARRAY['refund', 'iot_card', 'device', 'agent_recharge', 'wecom_approval', 'integration',
                    'system_config']), '9', 'shop', '9';
"""


@pytest.fixture
def conn(db):
    with db.engine.connect() as connection:
        connection.exec_driver_sql(DIRECTORY)
        yield connection


def test_group_queries_return_only_eligible_members(conn):
    def list_members(kind, group_id):
        return conn.scalars(text(load_presets().groups[kind].query.sql), {"id": group_id}).all()

    assert (list_members("shop", "9"), list_members("shop", "8"), list_members("shop", "missing")) == (
        ["3"],
        ["5"],
        [],
    )
    assert (list_members("platform_role", "9"), list_members("platform_role", "off")) == (["2"], [])


@pytest.mark.parametrize("id_type", [str, int])
def test_targets_authorize_the_same_accounts_for_any_id_type(conn, id_type):
    def list_authorized_accounts(rule, ref_id):
        check = text(rule.check.sql)
        return "".join(
            account_id
            for account_id in "12345"
            if conn.scalar(check, {"id": ref_id, "account_id": id_type(account_id)})
        )

    owned = ("refund", "iot_card", "device", "agent_recharge", "wecom_approval")
    assert {
        name: (
            rule.target_type,
            rule.id_in,
            list_authorized_accounts(rule, "9"),
            list_authorized_accounts(rule, "missing"),
        )
        for name, rule in load_presets().targets.items()
    } == {
        **{name: (name, "target_id", "1234", "") for name in owned},
        "shop_fund": ("shop_fund_summary", "target_id", "1234", ""),
        **dict.fromkeys(("package", "asset"), ("expiring_assets", "none", "12345", "12345")),
        **dict.fromkeys(("integration", "card_sync"), ("integration", "target_key", "12", "")),
        "system_config": ("system_config", "target_key", "1", ""),
    }


def test_digest_counts_unread_visible_notifications_of_the_last_day(conn):
    conn.exec_driver_sql("""
        INSERT INTO tidings.notifications
          (recipient_kind, recipient_id, type, category, title, activity_at, read_at, archived_at, expired_at)
        SELECT kind, id, type, 'c', 't', now() - hours * interval '1 hour', read, archived, expired
        FROM (VALUES ('user', 'a', 'X', 1, NULL, NULL, NULL), ('user', 'a', 'X', 23, NULL, NULL, NULL),
                     ('user', 'a', 'X', 25, NULL, NULL, NULL), ('user', 'a', 'X', 1, now(), NULL, NULL),
                     ('user', 'a', 'X', 1, NULL, now(), NULL), ('user', 'a', 'X', 1, NULL, NULL, now()),
                     ('user', 'b', 'DAILY_DIGEST', 1, NULL, NULL, NULL),
                     ('account', 'a', 'X', 1, NULL, NULL, NULL)
        ) AS samples (kind, id, type, hours, read, archived, expired)
    """)
    due_at = datetime.now(UTC)
    query = text(load_presets().sources["daily_digest"].query.sql)
    assert conn.execute(query, {"due_at": due_at, "due_date": due_at.date()}).mappings().all() == [
        {
            "event_id": f"daily-digest-{due_at.date()}",
            "type": "DAILY_DIGEST",
            "to_kind": "user",
            "to_id": "a",
            "args": {"count": 2},
        }
    ]
