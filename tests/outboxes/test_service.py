"""A running Tidings with three application databases, one of which is down."""

import json
import re
import secrets

import psycopg
import pytest

from tests.support.commands import ROOT, invoke_tidings
from tests.support.factories import build_message, generate_id
from tests.support.ports import allocate_port
from tests.support.servers import execute_sql
from tests.support.waiting import wait_until

PUBLISH = "SELECT tidings.publish(%s::text)"
PASSWORD = secrets.token_hex(16)


@pytest.fixture(scope="module")
def source_urls(create_source):
    return [create_source(), create_source()]


@pytest.fixture(scope="module")
def deployment(start_module_service, source_urls):
    """It reads the first source as a role that has only the documented privileges."""
    role = f"runtime_{generate_id()}"
    grants = re.findall(r"GRANT .* TO tidings_runtime;", (ROOT / "docs/outboxes.md").read_text())
    statements = f"CREATE ROLE {role} LOGIN PASSWORD '{PASSWORD}';" + "".join(grants)
    execute_sql(source_urls[0], statements.replace("tidings_runtime", role))
    urls = [
        f"postgresql://{role}:{PASSWORD}@127.0.0.1:{allocate_port()}/down",
        re.sub("//.*@", f"//{role}:{PASSWORD}@", source_urls[0]),
        source_urls[1],
    ]
    return start_module_service(process_types=["web", "worker"], env={"TIDINGS_OUTBOX_URLS": ",".join(urls)})


def test_only_committed_events_are_delivered_from_each_source(deployment, source_urls):
    inbox = deployment.get_inbox()
    for index, url in enumerate(source_urls):
        with psycopg.connect(url) as conn:
            conn.execute(PUBLISH, [json.dumps(build_message(inbox, "rolled back"))])
            conn.rollback()
            conn.execute(PUBLISH, [json.dumps(build_message(inbox, f"committed {index}"))])
    inbox.wait_for_count(2)
    assert [item["body"] for item in inbox.list_items()] == ["committed 1", "committed 0"]


def test_withdrawal_and_status_see_events_that_wait_in_a_source(deployment, source_urls):
    inbox, event_id = deployment.get_inbox(), generate_id()
    deployment.processes["worker"].stop()
    execute_sql(source_urls[0], PUBLISH, [json.dumps(build_message(inbox, event_id=event_id))])
    execute_sql(source_urls[0], "UPDATE tidings.outbox SET created_at = now() - interval '5 minutes'")

    name, auth = source_urls[0].rpartition("@")[2], ("ops", deployment.env["TIDINGS_OPS_PASSWORD"])
    metrics = deployment.send_request("GET", "/ops/metrics", auth=auth).text
    assert f'tidings_outbox_events{{outbox="{name}"}} 1.0' in metrics
    assert re.search(r'tidings_outbox_up\{outbox=".*/down"\} 0.0', metrics)
    overview = deployment.send_request("GET", "/ops/", auth=auth).text
    doctor = invoke_tidings("doctor", env=deployment.env).stdout
    for text in (overview, doctor):
        assert f"{name} has 1 waiting, the oldest for 5" in text
        assert "/down cannot be read" in text
    assert PASSWORD not in metrics + overview + doctor + deployment.read_logs()

    response = deployment.call_api("DELETE", f"/api/v1/events/{event_id}")
    assert response.status_code == 503  # the source that is down may have the same event_id
    assert "/down could not be included" in response.json()["message"]
    assert name not in response.text
    deployment.processes["worker"].start()
    assert deployment.wait_for_trace(event_id)["state"] == "cancelled"
    assert inbox.list_items() == []


def test_worker_exits_while_a_source_is_unresponsive(deployment, source_urls):
    lock_waiters = "SELECT pid FROM pg_locks WHERE relation = 'tidings.outbox'::regclass AND NOT granted"
    with psycopg.connect(source_urls[1]) as blocker:
        blocker.execute("LOCK tidings.outbox")
        wait_until(lambda: blocker.execute(lock_waiters).fetchall())
        assert deployment.processes["worker"].stop() == 0
    deployment.processes["worker"].start()
