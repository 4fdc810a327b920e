"""Metrics from two web nodes, while processes and servers stop and start."""

import re
import subprocess

import pytest
import requests

from tests.support.commands import ROOT
from tests.support.factories import build_message
from tests.support.operator import Operator, publish_by_sql
from tests.support.sockets import Socket
from tests.support.waiting import wait_until

ALERTS = ROOT / "deploy/alerts.yml"
CATALOG = """
[webhooks.mail]
url = "http://127.0.0.1:1/unused"
secret_env = "MAIL_SECRET"
on = "unread"
after = "1d"
"""


@pytest.fixture(scope="module")
def deployment(start_module_service):
    process_types = ["web", "relay", "dispatch"]
    return start_module_service(
        catalog=["marketplace", CATALOG], process_types=process_types, own_postgres=True
    )


@pytest.fixture
def operator(deployment):
    return Operator(deployment)


def test_events_are_counted_by_outcome(deployment, operator):
    for _ in range(3):
        deployment.get_inbox().send("CREDIT_LOW")
    publish_by_sql(deployment, type="UNKNOWN")
    wait_until(lambda: operator.get_metric("tidings_events_total") == 4)
    assert operator.get_metric("tidings_events_total", ending="delivered") == 3
    assert operator.get_metric("tidings_dispatch_delay_seconds_count") == 3
    assert operator.get_metric("tidings_parked_events", state="rejected") == 1


def test_every_node_reports_totals_and_killed_node_loses_only_sockets(deployment, operator):
    def get_request_count(node):
        return node.get_metric(
            "tidings_http_requests_total", route="/api/notifications/unread-count", status="401"
        )

    other = deployment.start_process("web")
    for url in [deployment.url] * 2 + [other.url] * 5:
        requests.get(f"{url}/api/notifications/unread-count", timeout=30)
    inbox = deployment.get_inbox()
    with Socket(inbox), Socket(inbox, url=other.ws_url), Socket(inbox, url=other.ws_url):
        for node in (operator, Operator(deployment, other.url)):
            wait_until(
                lambda node=node: (node.get_metric("tidings_sockets"), get_request_count(node)) == (3, 7)
            )
        other.kill()
        deployment.processes["dispatch"].kill()
        deployment.publish([build_message(inbox)] * 4)
        wait_until(lambda: operator.get_metric("tidings_sockets") == 1)
        wait_until(lambda: operator.get_metric("tidings_processes", part="dispatch") == 0)
        assert (operator.get_metric("tidings_processes", part="web"), get_request_count(operator)) == (1, 7)
        assert operator.get_metric("tidings_backlog_events") == 4
        assert operator.get_metric("tidings_backlog_oldest_seconds") > 0
        assert "no worker serves the dispatch queue" in operator.get_text("/")
    assert operator.get_metric("tidings_http_requests_total", route="/ws", status="101") == 3
    deployment.processes["dispatch"].start()
    wait_until(lambda: operator.get_metric("tidings_backlog_events") == 0)


def test_stopped_process_is_unregistered_immediately(deployment, operator):
    wait_until(lambda: operator.get_metric("tidings_processes", part="relay") == 1)
    deployment.processes["relay"].stop()
    assert operator.get_metric("tidings_processes", part="relay") == 0
    deployment.processes["relay"].start()


def test_failed_call_is_counted_listed_and_explained(deployment, operator):
    event_id = deployment.get_inbox().send("CREDIT_LOW")["event_id"]
    exhaust_retries = """
        UPDATE tidings.channel_deliveries SET run_at = NULL, state = 'failed', reason = 'status 500' WHERE event_id = %s
    """
    deployment.execute_sql(exhaust_retries, [event_id])
    assert operator.get_metric("tidings_webhook_given_up_calls", webhook="mail") == 1
    assert re.search(f"{event_id}.*status 500", operator.get_text("/webhooks"), re.DOTALL)
    assert "webhook:mail failed permanently or exhausted its retries (status 500)" in operator.get_text(
        "/explain", event_id=event_id
    )


def test_alerts_and_docs_reference_existing_metrics(operator):
    metric_names = set(re.findall(r"# TYPE (\w+)", operator.get_text("/metrics")))
    assert set(re.findall(r"\b(tidings_\w+?)(?:_bucket)?\b", ALERTS.read_text())) <= metric_names
    assert set(re.findall(r"\| `(tidings_\w+)`", (ROOT / "docs/operating.md").read_text())) == metric_names


def test_promtool_accepts_metrics(operator):
    subprocess.run(["promtool", "check", "metrics"], input=operator.get_text("/metrics").encode(), check=True)


def test_redis_outage_omits_its_metrics_and_defers_request_counts(deployment, operator):
    deployment.redis.stop()
    deployment.send_request("GET", "/openapi.json")
    assert operator.get_metric("tidings_redis_up") == 0
    assert operator.get_metric("tidings_sockets") is None
    assert operator.get_metric("tidings_backlog_events") is not None
    assert "Redis is unavailable" in operator.get_text("/")
    assert operator.send_request("GET", "/rq/0/data/queues.json").status_code == 503
    deployment.redis.start()
    wait_until(lambda: operator.get_metric("tidings_http_requests_total", route="/openapi.json") == 1)


def test_postgres_outage_omits_its_metrics(deployment, operator):
    deployment.postgres.stop()
    assert operator.get_metric("tidings_postgres_up") == 0
    assert operator.get_metric("tidings_backlog_events") is None
    wait_until(lambda: operator.get_metric("tidings_unready_web_processes") == 1)
    assert "Postgres is unavailable" in operator.get_text("/")
    assert operator.send_request("GET", "/events").status_code == 503
    deployment.postgres.start()
    wait_until(lambda: operator.get_metric("tidings_postgres_up") == 1)
