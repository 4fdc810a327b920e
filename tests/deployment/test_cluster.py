"""The deployment of docs/deployment.md: backup and restore, two nodes, database roles and rolling restarts.

These tests are in one module so that pytest-xdist starts the cluster's 14 processes once.
"""

import json
import secrets
import subprocess
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing
from datetime import UTC, datetime, timedelta

import psycopg
import pytest

from tests.support.commands import ROOT
from tests.support.inbox import Inbox
from tests.support.servers import execute_sql, run_psql, start_redis
from tests.support.service import Service
from tests.support.sockets import Socket
from tests.support.waiting import wait_until

GOING_AWAY = 1001


def test_restored_dump_has_inboxes_idempotency_keys_and_queued_events(cluster, postgres, logins, tmp_path):
    inbox, dump = cluster.get_inbox(), tmp_path / "tidings.dump"
    first = inbox.send("ACCOUNT_WELCOME")["event_id"]
    inbox.send("PASSWORD_CHANGED")
    inbox.mark_read(inbox.list_items()[0]["id"])
    listed = inbox.list_items()
    dispatchers = [process for process in cluster.processes.values() if process.name == "worker"]
    try:
        for process in dispatchers:
            process.stop()
        cluster.publish({"type": "CREDIT_LOW", "to": inbox.to})
        options = ["--schema=tidings", "--format=custom", f"--file={dump}"]
        subprocess.run([postgres.bin / "pg_dump", *options, logins.get_url("tidings_owner")], check=True)
    finally:
        for process in dispatchers:
            process.start()
    inbox.wait_for_count(2)
    version_after_dump = inbox.get()["version"]

    execute_sql(logins.get_url("administrator"), "CREATE DATABASE restored")
    admin_url = logins.get_url("administrator", "restored")
    run_psql(postgres, admin_url, "-f", ROOT / "deploy/roles.sql", "-c", "DROP SCHEMA tidings")
    options = ["--single-transaction", f"--dbname={admin_url}"]
    subprocess.run([postgres.bin / "pg_restore", *options, dump], check=True)

    redis = start_redis(tmp_path)
    url = logins.get_url("tidings_runtime", "restored")
    env = {"TIDINGS_DATABASE_URL": url, "TIDINGS_LISTEN_URL": url, "TIDINGS_REDIS_URL": redis.url}
    try:
        with closing(Service(tmp_path, cluster.env | env)) as restored:
            restored.start_process("web")
            restored_inbox = Inbox(restored, "user", inbox.id)
            assert restored_inbox.list_items() == listed
            for event in ({"event_id": first, "type": "ACCOUNT_WELCOME"}, {"type": "NEW_DEVICE_LOGIN"}):
                text = json.dumps(event | {"to": inbox.to})
                execute_sql(
                    logins.get_url("application", "restored"), "SELECT tidings.publish(%s::text)", [text]
                )
            restored.start_process("worker")
            restored_inbox.wait_for_count(3)
            types = ["NEW_DEVICE_LOGIN", "CREDIT_LOW", "PASSWORD_CHANGED", "ACCOUNT_WELCOME"]
            assert [item["type"] for item in restored_inbox.list_items()] == types
            with Socket(restored_inbox, since=version_after_dump) as client:
                resync = {"change": "resync"}
                assert client.changes in (
                    [resync],
                    [resync, resync],
                )  # at most one for each queue with `since`
    finally:
        redis.stop()


def test_event_and_read_reach_sockets_on_both_nodes(cluster, logins):
    inbox = cluster.get_inbox()
    with ExitStack() as stack:
        urls = [cluster.ws_url, *(web.ws_url for web in cluster.webs)]
        clients = [stack.enter_context(Socket(inbox, url=url)) for url in urls]
        event = json.dumps({"type": "ACCOUNT_WELCOME", "to": inbox.to})
        execute_sql(logins.get_url("application"), "SELECT tidings.publish(%s::text)", [event])
        [item] = {client.wait_for_items(1)[0]["id"] for client in clients}
        assert inbox.mark_read(item).status_code == 204
        for client in clients:
            assert client.wait_for_change("read")["ids"] == [item]
            client.assert_mirrors_rest()


def test_concurrent_duplicates_count_once_under_repeatable_read_default(cluster):
    inbox = cluster.get_inbox()
    like = {"type": "LISTING_FAVORITED", "to": inbox.to, "ref": {"type": "LISTING", "id": "1"}}
    likes = [
        like | {"event_id": f"{inbox.id}-{index}", "actor": {"id": index, "name": "A fan"}}
        for index in range(60)
    ]

    def publish_like_and_read_all(event):
        cluster.publish(event)
        assert inbox.send_action("/read-all").status_code == 200

    with ThreadPoolExecutor(8) as pool:
        list(pool.map(publish_like_and_read_all, [event for event in likes for _ in range(2)]))
    assert {cluster.wait_for_trace(event["event_id"])["state"] for event in likes} == {"done"}
    assert [item["actorCount"] for item in inbox.list_items()] == [60]
    assert cluster.execute_sql("SELECT count(*) FROM tidings.events WHERE attempts > 0") == [(0,)]


def test_expiry_is_pushed_and_large_group_is_delivered(cluster):
    inbox = cluster.get_inbox("account")
    accounts = [inbox.to, *({"kind": "account", "id": f"member-{index}"} for index in range(1100))]
    assert cluster.call_api("PUT", "/api/v1/recipients", json=accounts).ok
    members = [account | {"role": "primary"} for account in accounts]
    assert cluster.call_api("PUT", "/api/v1/groups/shop/large", json={"members": members}).ok
    notice = {"type": "system.notice", "to": {"kind": "shop", "id": "large"}, "args": {"subject": "Hours"}}
    with Socket(inbox) as client:
        assert cluster.wait_for_trace(cluster.publish(notice))["resolution"] == "delivered"
        [item] = client.wait_for_items(1)
        expiry = datetime.now(UTC) + timedelta(seconds=1)
        cluster.execute_sql(
            "UPDATE tidings.notifications SET expired_at = %s WHERE id = %s", [expiry, item["id"]]
        )
        assert client.wait_for_change("removed")["ids"] == [item["id"]]
    assert cluster.execute_sql("SELECT count(*) FROM tidings.notifications WHERE type = 'system.notice'") == [
        (1101,)
    ]


def test_nginx_preserves_encoded_slashes_and_forwards_large_bodies(cluster):
    inbox = cluster.get_inbox()
    assert inbox.send("ACCOUNT_WELCOME", event_id="orders//42/../paid")["event_id"] == "orders//42/../paid"
    large = [{"type": "SYSTEM_ANNOUNCEMENT", "to": inbox.to, "args": {"message": "x" * 2000}}] * 1000
    assert len(cluster.publish(large)) == 1000
    rejected = cluster.call_api("POST", "/api/v1/events", json="x" * (4 * 1024 * 1024))
    assert (rejected.status_code, rejected.json()["code"]) == (413, 413)
    inbox.wait_for_count(1001)


def test_runtime_role_has_sufficient_privileges(cluster):
    inbox = cluster.get_inbox()
    withdrawn = inbox.send("ACCOUNT_WELCOME")["event_id"]
    inbox.send("PASSWORD_CHANGED")
    assert cluster.call_api("DELETE", f"/api/v1/events/{withdrawn}").json()["withdrawn"] == 1
    assert inbox.send_request("PUT", "/preferences", json={"mutedCategories": ["MARKETING"]}).ok
    assert cluster.call_api("GET", f"/api/v1/recipients/user/{inbox.id}/export").ok
    assert cluster.call_api("POST", f"/api/v1/recipients/user/{inbox.id}/erase").ok
    for path in ("/ops/", "/ops/metrics", "/ops/rq/"):
        assert cluster.send_request("GET", path, auth=("ops", cluster.env["TIDINGS_OPS_PASSWORD"])).ok, path
    for command in ("cleanup", "doctor"):
        result = cluster.run_cli(command)
        assert result.returncode == 0, result.stdout + result.stderr


def test_missed_schedules_run_through_pooler(cluster):
    daily = "name IN ('cleanup', 'prune')"
    wait_until(lambda: len(cluster.execute_sql(f"SELECT FROM tidings.scheduled_runs WHERE {daily}")) == 2)
    [(now,)] = cluster.execute_sql("SELECT to_json(now())")  # ISO 8601 under any DateStyle
    cluster.execute_sql(
        f"UPDATE tidings.scheduled_runs SET due_at = due_at - interval '2 days' WHERE {daily}"
    )
    finished = f"SELECT FROM tidings.scheduled_runs WHERE {daily} AND started_at > %s AND finished_at > %s"
    wait_until(lambda: len(cluster.execute_sql(finished, [now, now])) == 2)
    assert '"level":"error"' not in cluster.read_logs().replace(" ", "").lower()


def test_doctor_detects_listener_behind_pooler(cluster):
    result = cluster.run_cli("doctor", env={"TIDINGS_LISTEN_URL": None})
    assert result.returncode == 1
    assert "TIDINGS_LISTEN_URL" in result.stdout


@pytest.mark.parametrize(
    ("role", "statement"),
    [
        ("application", "SELECT FROM tidings.notifications"),
        ("application", "SELECT FROM tidings.outbox"),
        ("application", "INSERT INTO tidings.outbox (event_id, body) VALUES ('1', '{}')"),
        ("application", "SELECT tidings.get_due_work()"),
        ("tidings_runtime", "CREATE TABLE tidings.mine ()"),
        ("tidings_runtime", "DROP TABLE tidings.changes"),
        ("tidings_runtime", "TRUNCATE tidings.notifications"),
        ("tidings_runtime", "ALTER TABLE tidings.notifications DISABLE TRIGGER track_notification_inserts"),
        ("tidings_runtime", "UPDATE tidings.catalog SET revision = 0"),
        ("tidings_runtime", "DELETE FROM tidings.alembic_version"),
        ("tidings_runtime", "UPDATE tidings.function_checksum SET checksum = ''"),
        ("tidings_owner", "CREATE SCHEMA another"),
    ],
)
def test_role_lacks_unneeded_privilege(cluster, logins, role, statement):
    with pytest.raises(psycopg.errors.InsufficientPrivilege):
        execute_sql(logins.get_url(role), statement)


def test_runtime_role_vacuums_outbox_or_gets_warning(cluster, logins):
    with psycopg.connect(logins.get_url("tidings_runtime"), autocommit=True) as conn:
        warnings = []
        conn.add_notice_handler(lambda notice: warnings.append(notice.message_primary))
        conn.execute("VACUUM tidings.outbox")
        assert bool(warnings) == (conn.info.server_version < 170_000)


def test_owner_migrates_while_processes_run(cluster, logins):
    result = cluster.run_cli("migrate", env={"TIDINGS_DATABASE_URL": logins.get_url("tidings_owner")})
    assert result.returncode == 0, result.stderr
    assert cluster.get_inbox().send("ACCOUNT_WELCOME")["resolution"] == "delivered"


def test_migration_as_runtime_role_names_required_role(cluster, logins):
    env = {"TIDINGS_DATABASE_URL": logins.get_url("tidings_runtime"), "TIDINGS_CATALOG": "marketplace"}
    result = cluster.run_cli("migrate", env=env)
    assert result.returncode == 1
    assert "must own the schema" in result.stderr


def test_up_runs_as_runtime_role(cluster, logins, tmp_path):
    env = cluster.env | {"TIDINGS_DATABASE_URL": logins.get_url("tidings_runtime")}
    with closing(Service(tmp_path, env)) as service:
        service.start_up(["--web-workers", "1"])
        assert service.get_inbox().send("ACCOUNT_WELCOME")["resolution"] == "delivered"


@pytest.mark.parametrize("script", ["roles.sql", "grants.sql", "after-restore.sql"])
def test_script_stops_at_first_error_and_rolls_back(postgres_server, empty_database_url, script):
    execute_sql(empty_database_url, "CREATE SCHEMA tidings")
    count_roles = "SELECT count(*) FROM pg_roles"
    role_count = execute_sql(empty_database_url, count_roles)
    result = run_psql(postgres_server, empty_database_url, "-f", ROOT / "deploy" / script, check=False)
    assert (result.returncode, result.stderr.count("ERROR:")) == (3, 1)
    assert execute_sql(empty_database_url, count_roles) == role_count


def publish_until_stopped(cluster, inbox, stop):
    """Return the published reference ids. Every count request must succeed."""
    sent = []
    while not stop.wait(0.05):
        ref = {"type": "SYSTEM", "id": secrets.token_hex(8)}
        event = {"event_id": ref["id"], "type": "SYSTEM_ANNOUNCEMENT", "to": inbox.to, "ref": ref}
        # nginx does not retry a POST on a connection that a stopping node closed, so the caller does.
        if (status := cluster.call_api("POST", "/api/v1/events", json=event).status_code) != 202:
            assert status == 502
            cluster.publish(event)
        sent.append(ref["id"])
        inbox.get_unread_count()
    return sent


def test_rolling_restart_closes_sockets_cleanly_and_loses_no_event(cluster):
    inbox, stop = cluster.get_inbox(), threading.Event()
    with ThreadPoolExecutor(1) as pool, ExitStack() as stack:
        stack.callback(stop.set)
        # One through nginx, and one on each node. All reconnect through nginx.
        clients = [
            stack.enter_context(Socket(inbox, url=url))
            for url in (cluster.ws_url, *(web.ws_url for web in cluster.webs))
        ]
        publisher = pool.submit(publish_until_stopped, cluster, inbox, stop)
        clients[0].wait_for_items(1)
        for web in cluster.webs:
            assert web.stop() == 0
            wait_until(lambda: not all(client.is_open for client in clients))
            for number, client in enumerate(clients):
                if not client.is_open:
                    assert client.close_code == GOING_AWAY
                    client.apply_frames()
                    clients[number] = stack.enter_context(
                        Socket(inbox, since=client.version, client_state=client.client_state)
                    )
            web.start()
        others = [process for process in cluster.processes.values() if process.name != "web"]
        for process_batch in (others[::2], others[1::2]):
            for process in process_batch:
                process.request_stop()
            assert [process.wait_or_kill() for process in process_batch] == [0] * len(process_batch)
            for process in process_batch:
                process.start()
        stop.set()
        sent = publisher.result()
        inbox.wait_for_count(len(sent))
        for client in clients:
            client.assert_mirrors_rest()
            assert sorted(item["refId"] for item in client.client_state.list_items()) == sorted(sent)
            assert {"change": "resync"} not in client.changes
