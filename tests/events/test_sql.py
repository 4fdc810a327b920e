import json

import psycopg
import pytest
from psycopg.types.json import Jsonb

from tests.support.dispatching import dispatch_events, execute_query
from tests.support.events import get_event_path, get_field_errors, get_outcomes
from tests.support.factories import build_message, generate_id
from tests.support.servers import start_postgres
from tidings.db.database import Database
from tidings.db.migrate import upgrade_schema
from tidings.settings import Settings

EVENT = {"type": "CREDIT_LOW", "to": {"kind": "user", "id": "7"}}


@pytest.fixture
def host(service):
    with psycopg.connect(service.env["TIDINGS_DATABASE_URL"]) as conn:
        yield conn


def publish_event(conn, event):
    return conn.execute("SELECT tidings.publish(%s)", [json.dumps(event)]).fetchone()[0]


def test_a_commit_publishes_and_a_rollback_does_not(service, host):
    inbox = service.get_inbox()
    rolled_back = publish_event(host, build_message(inbox, "no"))
    host.rollback()
    as_text = publish_event(host, build_message(inbox, "text", event_id=int(generate_id(), 16)))
    [(as_jsonb,)] = host.execute("SELECT tidings.publish(%s)", [Jsonb(build_message(inbox, "jsonb"))])
    get_field_errors(service.call_api("GET", get_event_path(as_text)), 404)
    host.commit()
    assert [service.wait_for_trace(event_id)["resolution"] for event_id in (as_text, as_jsonb)] == [
        "delivered"
    ] * 2
    assert [item["body"] for item in inbox.list_items()] == ["jsonb", "text"]
    get_field_errors(service.call_api("GET", get_event_path(rolled_back)), 404)


def test_an_event_that_commits_after_a_later_one_was_dispatched_still_arrives(service, host):
    inbox = service.get_inbox()
    publish_event(host, build_message(inbox))
    inbox.send("CREDIT_LOW")
    host.commit()
    inbox.wait_for_count(2)
    assert [item["type"] for item in inbox.list_items()] == ["CREDIT_LOW", "SYSTEM_ANNOUNCEMENT"]


@pytest.mark.parametrize(
    ("text", "expected_reason"),
    [
        (None, "must be a JSON object"),
        ("", "is not JSON"),
        ("{'type': 1}", "is not JSON"),
        ("[]", "must be a JSON object"),
        (json.dumps(json.dumps(EVENT)), "encoded again"),
        ("[" * 60_000, "nested too deeply"),
        ("x" * 5_000_000, "64 KiB"),
        (json.dumps(EVENT | {"args": {"x": "提" * 30_000}}, ensure_ascii=False), "64 KiB"),
        (json.dumps(EVENT | {"event_id": "x" * 10_000}), "event_id"),
        (json.dumps(EVENT | {"event_id": {"a": 1}}), "event_id"),
        (json.dumps(EVENT | {"event_id": "a\0"}), "event_id"),
        (json.dumps(EVENT | {"type": "\ud83c", "\0": 1}), "type"),
        ('{"event_id": 1e999999, "type": "CREDIT_LOW"}', "event_id"),
        (json.dumps(EVENT | {"type": "CREDIT_LO"}), "did you mean CREDIT_LOW"),
    ],
    ids=lambda value: ascii(value)[:20],
)
def test_invalid_input_never_fails_the_host_transaction_and_is_rejected(service, host, text, expected_reason):
    [(event_id,)] = host.execute("SELECT tidings.publish(%s::text)", [text])
    host.commit()
    trace = service.wait_for_trace(event_id)
    assert trace["state"] == "rejected"
    assert expected_reason in trace["reason"]


def test_a_byte_order_mark_is_accepted(service, host):
    event = build_message(inbox := service.get_inbox(), event_id=generate_id())
    [(event_id,)] = host.execute("SELECT tidings.publish(%s)", [f"\ufeff{json.dumps(event)}\r\n"])
    host.commit()
    assert event_id == event["event_id"]
    assert get_outcomes(service.wait_for_trace(event_id)) == {inbox.id: "delivered"}


def test_invalid_text_is_rejected_under_its_own_id_and_blocks_no_other_event(service, host):
    inbox = service.get_inbox()
    texts = ("good", "a\0", "\ud83c", "\\u0000")
    events = [
        build_message(inbox, event_id=generate_id(), ref={"type": "USER", "id": text}) for text in texts
    ]
    assert [publish_event(host, event) for event in events] == [event["event_id"] for event in events]
    host.commit()
    traces = [service.wait_for_trace(event["event_id"]) for event in events]
    assert [trace["state"] for trace in traces] == ["done", "rejected", "rejected", "done"]
    assert "NUL" in traces[1]["reason"]
    assert "unpaired surrogate" in traces[2]["reason"]
    assert inbox.get_unread_count() == 2


@pytest.mark.parametrize("level", ["REPEATABLE READ", "SERIALIZABLE"])
def test_open_transactions_that_publish_one_id_neither_wait_nor_fail(service, host, level):
    inbox = service.get_inbox()
    event = build_message(inbox, event_id=generate_id())
    with psycopg.connect(service.env["TIDINGS_DATABASE_URL"]) as other:
        for conn in (host, other):
            conn.execute(f"SET TRANSACTION ISOLATION LEVEL {level}; SET LOCAL lock_timeout = '1ms'")
            publish_event(conn, event)
    inbox.wait_for_count(1)
    publish_event(host, event)
    host.commit()
    assert get_outcomes(service.wait_for_trace(event["event_id"])) == {inbox.id: "delivered"}
    assert inbox.get_unread_count() == 1


def test_a_host_role_requires_only_execute_and_gains_no_other_privilege(db, database_url):
    role = f"host_{generate_id()}"
    execute_query(db, f"CREATE ROLE {role}")
    with psycopg.connect(database_url, autocommit=True) as conn:
        conn.execute(f"SET ROLE {role}")
        with pytest.raises(psycopg.errors.InsufficientPrivilege):
            publish_event(conn, EVENT)
        execute_query(
            db, f"GRANT EXECUTE ON FUNCTION tidings.publish(text), tidings.publish(jsonb) TO {role}"
        )
        publish_event(conn, EVENT)
        conn.execute("SELECT tidings.publish(%s)", [Jsonb(EVENT)])
    allowed = """
        SELECT proname FROM pg_proc
        WHERE pronamespace = 'tidings'::regnamespace AND has_function_privilege(%(role)s, oid, 'EXECUTE')
        UNION SELECT table_name FROM information_schema.table_privileges
        WHERE table_schema = 'tidings' AND grantee IN (%(role)s, 'PUBLIC')
    """
    assert execute_query(db, allowed, {"role": role}) == [("publish",)]
    dispatch_events(db)
    assert execute_query(db, "SELECT count(*) FROM tidings.notifications") == [(2,)]


def test_an_avatar_of_nan_keeps_the_idempotency_key(manual_dispatch):
    event = EVENT | {"event_id": "order-1", "actor": {"id": "ann", "avatar": float("nan")}}
    manual_dispatch.send(event, event)
    assert manual_dispatch.execute_sql("SELECT event_id, outcome FROM tidings.deliveries") == [
        ("order-1", "delivered")
    ]


def test_the_event_id_is_read_with_an_escaped_key_and_any_collation(db):
    execute_query(
        db, "CREATE COLLATION folded (provider = icu, locale = 'und-u-ks-level2', deterministic = false)"
    )
    query = "SELECT tidings.publish(%s::text COLLATE folded)"
    assert execute_query(db, query, [r'{"event\u005fid": "escaped"}']) == [("escaped",)]


def test_a_two_phase_commit_works_without_a_setting(tmp_path):
    server = start_postgres(tmp_path)
    db = Database(Settings(database_url=server.get_url()))
    try:
        upgrade_schema(db)
        execute_query(db, "ALTER SYSTEM SET max_prepared_transactions = 1")
        db.close()
        server.stop()
        server.start()
        # Register a waiting dispatcher, to which publish() would send NOTIFY.
        execute_query(db, "SELECT setval('tidings.idle_dispatcher', 9e15::bigint)")
        with psycopg.connect(server.get_url()) as conn:
            conn.tpc_begin("order-42")
            event_id = publish_event(conn, EVENT)
            conn.tpc_prepare()
            conn.tpc_commit()
        assert execute_query(db, "SELECT event_id FROM tidings.outbox") == [(event_id,)]
    finally:
        db.close()
        server.stop()
