"""Tenants in scheduling, host queries, import, export, erasure and deletion."""

import json

import pytest
import sqlalchemy

from tests.support.factories import ANN, FAR_FUTURE, build_like, build_message
from tidings.catalog.repository import install_catalog
from tidings.db.migrate import downgrade_schema
from tidings.events.trace import trace_event
from tidings.importer.runner import import_lines
from tidings.ops.explain.explanation import build_explanation
from tidings.privacy.erase_tenant import erase_tenant
from tidings.privacy.subject_rows import Tenant
from tidings.recipients.query_check import check_host_queries
from tidings.recipients.targets import resolve_target

EVERYONE = {"kind": "everyone", "id": "user"}
CATALOG = """
[groups.role]
member_kind = "user"
members = "SELECT user_id FROM public.members WHERE role = :id AND organisation = CAST(:tenant AS bigint)"

[targets.issue]
target_type = "issue"
check = "SELECT FROM public.members WHERE user_id = :account_id AND organisation = CAST(:tenant AS bigint)"

[types.ALERT]
category = "SYSTEM"
title.en = "Alert"
throttle = { limit = 3, window = "1h" }

[channels.web_push]
"""


@pytest.fixture
def catalog(manual_dispatch, tmp_path):
    manual_dispatch.execute_sql("""
        CREATE TABLE public.members (organisation, user_id, role) AS
        VALUES (1, 'ann', 'admin'), (2, 'bob', 'admin'), (2, 'ann', 'guest')
    """)
    (path := tmp_path / "own.toml").write_text(CATALOG)
    return install_catalog(manual_dispatch.db, ["marketplace", str(path)])


def open_inbox(dispatch, *tenants, recipient_id=ANN.id):
    dispatch.execute_sql("SELECT tidings.open_inbox('user', %s, NULL, %s)", [recipient_id, list(tenants)])


def list_rows(dispatch, columns="tenant, recipient_id"):
    return dispatch.execute_sql(f"SELECT {columns} FROM tidings.notifications ORDER BY 1, 2")


def save_mutes(dispatch, tenant):
    dispatch.execute_sql(
        """INSERT INTO tidings.inbox_tenants (inbox_id, tenant, muted_categories, muted_types)
           SELECT id, %s, '{}', '{CREDIT_LOW}' FROM tidings.inboxes WHERE recipient_id = %s
           ON CONFLICT (inbox_id, tenant) DO UPDATE SET muted_categories = '{}', muted_types = '{CREDIT_LOW}'""",
        [tenant, ANN.id],
    )


def test_group_and_target_queries_bind_the_tenant(manual_dispatch, catalog):
    assert check_host_queries(manual_dispatch.db, catalog) == []
    manual_dispatch.send(
        *(build_message({"kind": "role", "id": "admin"}, tenant=each) for each in (1, "2", None))
    )
    assert list_rows(manual_dispatch) == [("1", "ann"), ("2", "bob")]
    targets = [
        resolve_target(manual_dispatch.db, catalog, "bob", "issue", "9", each) for each in ("1", "2", None)
    ]
    assert [target.available for target in targets] == [False, True, False]


def test_an_event_id_in_another_tenant_replaces_no_scheduled_event_or_announcement(manual_dispatch):
    for tenant, text in [("acme", "first"), ("globex", "other"), ("acme", "second")]:
        manual_dispatch.send(
            build_message(EVERYONE, text, event_id="e", tenant=tenant, deliver_at=FAR_FUTURE)
        )
    manual_dispatch.make_due()
    manual_dispatch.send()
    for tenant in ("acme", "globex"):
        open_inbox(manual_dispatch, tenant, recipient_id=tenant)
    assert list_rows(manual_dispatch, "tenant, recipient_id, body") == [
        ("acme", "acme", "second"),
        ("globex", "globex", "other"),
    ]


def test_imported_rows_have_a_tenant_and_separate_aggregates(manual_dispatch):
    like = build_like(ANN.id, "Bob", created_at="2020-01-01T00:00:00Z")
    lines = [like, like | {"tenant": 7}, like | {"tenant": 7.0}, like | {"tenant": ""}]
    [result] = import_lines(
        manual_dispatch.db, manual_dispatch.get_catalog(), enumerate(map(json.dumps, lines), 1)
    )
    assert result.errors_by_line == {4: "tenant: must not be empty"}
    manual_dispatch.send(build_like(ANN.id, "Cat", tenant="7"))
    assert list_rows(manual_dispatch, "tenant, actor_count") == [("7", 2), (None, 1)]


def test_the_trace_and_explain_name_the_tenant(manual_dispatch):
    db, catalog = manual_dispatch.db, manual_dispatch.get_catalog()
    manual_dispatch.publish(build_message(ANN.id, event_id="e", tenant="acme"))
    for _ in ("pending", "done"):
        with db.connect() as conn:
            assert trace_event(conn, catalog, "e").tenant == "acme"
        manual_dispatch.send()
    save_mutes(manual_dispatch, "globex")
    explanation = str(build_explanation(db, catalog, None, ANN))
    assert "Only a token that grants the tenant acme" in explanation
    assert "For the tenant globex, the recipient has muted CREDIT_LOW." in explanation


def test_export_and_erasure_span_all_tenants(manual_dispatch):
    manual_dispatch.send(*(build_message(ANN.id, tenant=each) for each in ("acme", "globex", None)))
    manual_dispatch.send(build_message(EVERYONE, tenant="acme"), build_message(EVERYONE, tenant="initech"))
    save_mutes(manual_dispatch, "globex")
    exported = manual_dispatch.export_recipient()
    assert [item["tenant"] for item in exported["notifications"]] == ["acme", "globex", None]
    assert {item["tenant"] for item in exported["deliveries"]} == {"acme", "globex", None}
    assert {item["event"].get("tenant") for item in exported["events"]} == {"acme", "globex", None}
    assert exported["tenant_preferences"] == [
        {"tenant": "globex", "muted_categories": [], "muted_types": ["CREDIT_LOW"]}
    ]

    assert manual_dispatch.erase_recipient().notifications == 3
    open_inbox(manual_dispatch, "acme", "globex")
    assert list_rows(manual_dispatch) == []
    assert manual_dispatch.find_tables_containing("globex") == {"events", "deliveries"}  # the idempotency key


def test_deleting_a_tenant_removes_all_of_its_rows_and_no_others(manual_dispatch, catalog):
    dispatch, topic = (
        manual_dispatch,
        manual_dispatch.add_topic("large", [str(number) for number in range(1200)]),
    )
    for tenant in ("äcme", "globex"):
        dispatch.send(
            build_like(ANN.id, "Bob", tenant=tenant),
            build_like(ANN.id, "Cat", tenant=tenant),
            build_message(ANN.id, tenant=tenant, collapse_key="export"),
            {"type": "ALERT", "to": ANN._asdict(), "tenant": tenant},
            build_message(EVERYONE, tenant=tenant),
            build_message(ANN.id, tenant=tenant, deliver_at=FAR_FUTURE),
            build_message(ANN.id, tenant=tenant, type="UNKNOWN"),
        )
        open_inbox(dispatch, tenant)
        save_mutes(dispatch, tenant)
        dispatch.execute_sql(
            "INSERT INTO tidings.muted_references SELECT id, %s, 'issue', '1' FROM tidings.inboxes", [tenant]
        )
    dispatch.execute_sql(
        "INSERT INTO tidings.push_subscriptions VALUES ('https://push.example/1', 'user', '7', '', '', '{äcme,globex}')"
    )
    dispatch.send(build_message(topic, tenant="äcme"))
    dispatch.publish(build_message(topic, tenant="äcme"))
    dispatch.dispatcher.dispatch_new_events()
    dispatch.dispatcher.dispatch_due_work()
    dispatch.publish(build_message(ANN.id, tenant="äcme"), build_message(ANN.id, "äcme?", tenant="globex"))
    tables_with_tenant = """
        SELECT table_name FROM information_schema.columns
        JOIN information_schema.tables USING (table_schema, table_name)
        WHERE table_schema = 'tidings' AND column_name = 'tenant' AND table_type = 'BASE TABLE'
    """
    assert dispatch.find_tables_containing("äcme") >= {
        name for (name,) in dispatch.execute_sql(tables_with_tenant)
    }
    assert dispatch.execute_sql("SELECT FROM tidings.chunks")
    other_tables = dispatch.find_tables_containing("globex")

    result = erase_tenant(dispatch.db, catalog, Tenant("äcme"))

    assert result.events == 10
    assert result.notifications >= 1204
    assert dispatch.find_tables_containing("globex") == other_tables
    assert dispatch.execute_sql("SELECT FROM tidings.chunks") == []
    dispatch.make_due()
    dispatch.send()
    open_inbox(dispatch, "äcme", "globex", recipient_id="new")
    assert list_rows(dispatch) == [("globex", ANN.id)] * 6 + [("globex", "new")]
    erase_tenant(dispatch.db, catalog, Tenant("globex"))
    assert dispatch.find_tables_containing("äcme", "globex", "Bob") == {"changes"}


def test_a_downgrade_is_rejected_while_a_tenant_has_rows(manual_dispatch):
    manual_dispatch.send(build_message(ANN.id, tenant="acme"))
    with pytest.raises(sqlalchemy.exc.DBAPIError, match="contains rows with a tenant"):
        downgrade_schema(manual_dispatch.db, "0002")
    erase_tenant(manual_dispatch.db, manual_dispatch.get_catalog(), Tenant("acme"))
    downgrade_schema(manual_dispatch.db, "0002")
    assert manual_dispatch.execute_sql("SELECT DISTINCT change FROM tidings.changes") == [("resync",)]
