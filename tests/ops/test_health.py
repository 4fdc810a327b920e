"""Faults, as the overview in Chromium, `tidings doctor`, the metrics and the alert rules report them."""

import json
import re
import subprocess
import time

import pytest
from playwright.sync_api import expect
from prometheus_client.parser import text_string_to_metric_families

from tests.channels.receiver import SECRET, Receiver, build_responder
from tests.support.commands import ROOT, invoke_tidings
from tests.support.factories import FAR_FUTURE, build_message
from tests.support.operator import Operator, publish_by_sql
from tests.support.waiting import wait_until
from tidings.ops.health import DATABASE_CHECKS, PROCESS_CHECKS, evaluate_health
from tidings.queues import connect_redis

ALERTS = ROOT / "deploy/alerts.yml"
OUTAGE_CHECKS = {name for name, _ in evaluate_health(None, None)}
RESET = """
    DELETE FROM tidings.outbox; DELETE FROM tidings.events; DELETE FROM tidings.ending_counts;
    DELETE FROM tidings.channel_deliveries; DELETE FROM tidings.channel_suspensions;
    DELETE FROM tidings.scheduled_runs WHERE name = 'broken'
"""
INSERT_FAULTS = """
    INSERT INTO tidings.outbox (event_id, body, created_at) VALUES ('late', '{}', now() - interval '3 hours');
    INSERT INTO tidings.events (event_id, id, state, created_at, run_at, finished_at) VALUES
        ('slow', 1, 'done', now() - interval '1 minute', NULL, now()), ('failed', 2, 'failed', now(), NULL, now()),
        ('rejected', 3, 'rejected', now(), NULL, now()), ('retrying', 4, 'pending', now(), '2999-01-01', NULL);
    INSERT INTO tidings.channel_deliveries (channel, trigger, inbox_id, state, attempts, reason, run_at, finished_at)
    VALUES ('webhook:crm', 'delivered', 0, 'pending', 1, 'status 500', now() - interval '3 hours', NULL),
           ('webhook:crm', 'delivered', 0, 'failed', 9, 'status 500', NULL, now());
    INSERT INTO tidings.scheduled_runs (name, due_at, next_run_at, result)
    VALUES ('broken', now(), now() - interval '3 hours', '{"error": "ValueError"}')
"""
INSERT_OUTBOX_ROWS = """
    INSERT INTO tidings.outbox (event_id, body, created_at)
    SELECT 'queued-' || n, %s, now() - make_interval(secs => %s) FROM generate_series(1, %s) n
"""


@pytest.fixture(scope="module")
def receiver():
    with Receiver() as server:
        yield server


@pytest.fixture(scope="module")
def deployment(start_module_service, receiver):
    catalog = ["marketplace", receiver.build_catalog("crm", 'types = ["CREDIT_LOW"]')]
    env = {"HOOK_SECRET": SECRET, "TIDINGS_WEBHOOK_RETRY_DELAYS": "3600"}
    return start_module_service(catalog=catalog, env=env, process_types=["web", "worker"], own_postgres=True)


@pytest.fixture
def operator(deployment):
    yield Operator(deployment)
    deployment.execute_sql(RESET)


@pytest.fixture
def worker(deployment):
    if not (process := deployment.processes["worker"]).is_running():
        process.start()
    return process


@pytest.fixture
def stopped_worker(deployment):
    deployment.processes["worker"].stop()


def read_overview_findings(page):
    page.reload()
    return sorted(page.locator(".finding b").all_text_contents())


def read_doctor_findings(deployment):
    output = invoke_tidings("doctor", env=deployment.env).stdout
    return sorted(map(": ".join, re.findall(r"^(?:warn|FAIL) +(\w+) +(.*)", output, re.MULTILINE)))


def assert_alerts_fire(metrics_text, expected_checks, directory):
    """Evaluate the rules on a constant scrape of two nodes."""
    samples = [each for family in text_string_to_metric_families(metrics_text) for each in family.samples]
    series = [{"series": 'up{job="tidings"}', "values": "1x20"}]
    for sample in samples:
        for instance in "ab":
            labels = ",".join(f"{name}={json.dumps(text)}" for name, text in sample.labels.items())
            series.append(
                {"series": f'{sample.name}{{instance="{instance}",{labels}}}', "values": f"{sample.value}x20"}
            )
    expected = [{"labels": f'{{alertname="Tidings{name}"}}', "value": 1} for name in expected_checks]
    expression = 'group by (alertname) (ALERTS{alertstate="firing"})'
    test = {
        "interval": "1m",
        "input_series": series,
        "promql_expr_test": [{"expr": expression, "eval_time": "15m", "exp_samples": expected}],
    }
    (path := directory / "rules.json").write_text(json.dumps({"rule_files": [str(ALERTS)], "tests": [test]}))
    subprocess.run(["promtool", "test", "rules", path], check=True)


def test_each_check_has_one_alert_rule_and_is_documented():
    rules = re.findall(r"- alert: Tidings(\w+)\n +expr: (.*)", ALERTS.read_text())
    conditions = {name: expression for name, expression in rules if name != "Unreachable"}
    assert len(conditions) == len(rules) - 1
    assert conditions.keys() == {*DATABASE_CHECKS, *PROCESS_CHECKS, *OUTAGE_CHECKS}
    for name, expression in conditions.items():
        assert expression.endswith(f'(tidings_problem{{check="{name}"}}) == 1')
        assert f"`{name}`" in (ROOT / "docs/operating.md").read_text()


@pytest.mark.usefixtures("worker")
def test_healthy_installation_has_no_finding_anywhere(deployment, operator, open_ops_page, tmp_path):
    page = open_ops_page("/")
    wait_until(lambda: not read_overview_findings(page))
    expect(page.get_by_role("region", name="Status")).to_contain_text("All health checks pass")
    assert read_doctor_findings(deployment) == []
    assert_alerts_fire(operator.get_text("/metrics"), [], tmp_path)


@pytest.mark.usefixtures("worker")
def test_failing_webhook_is_reported_at_once_and_retried_from_the_page(
    deployment, operator, receiver, open_ops_page
):
    receiver.responders["/crm"] = build_responder(500)
    inbox = deployment.get_inbox()
    event_id = inbox.send("CREDIT_LOW")["event_id"]
    publish_by_sql(deployment, type="UNKNOWN")
    wait_until(lambda: operator.get_metric("tidings_channel_failing_deliveries", channel="webhook:crm"))
    page = open_ops_page("/")
    rejection, failure = findings = read_overview_findings(page)
    assert "rejected events: 1" in rejection
    assert re.search("webhook:crm is failing .*500", failure)
    assert read_doctor_findings(deployment) == findings
    assert re.search(
        r"webhook:crm failed \(.*500\), and is retried", operator.get_text("/explain", event_id=event_id)
    )

    recipient_page = open_ops_page(f"/recipient?id={inbox.id}")
    expect(recipient_page.locator("#channels .badge")).to_have_text("failing")

    page.locator(".finding", has_text="is failing").get_by_role("link").click()
    page.get_by_role("button", name="Retry now").click()
    expect(page.get_by_role("status")).to_contain_text("Queued for an immediate attempt: 1.")
    wait_until(lambda: operator.get_metric("tidings_problem", check="ChannelFailed"))

    receiver.responders.clear()
    page.reload()
    page.get_by_role("button", name="Retry all failed").click()
    wait_until(lambda: "was sent at" in operator.get_text("/recipient", **inbox.to))
    assert len(receiver.list_calls("/crm")) == 3
    assert operator.get_metric("tidings_problem", subject="webhook:crm") is None
    page.get_by_role("link", name="Audit log").click()
    expect(page.get_by_role("row").filter(has_text="ops retry webhook:crm")).to_have_count(2)
    page.get_by_role("link", name="Statistics").click()
    expect(page.get_by_role("row").filter(has_text="webhook:crm").get_by_role("cell")).to_have_text(
        ["1", "0", "0", "0", "1", "0%"]
    )


@pytest.mark.parametrize(("late_seconds", "unit", "unit_seconds"), [(65, "s", 1), (3 * 3600, "h", 3600)])
@pytest.mark.usefixtures("worker")
def test_percentiles_match_the_delay(deployment, operator, open_ops_page, late_seconds, unit, unit_seconds):
    deployment.execute_sql(INSERT_OUTBOX_ROWS, [json.dumps(build_message("late")), late_seconds, 20])
    wait_until(lambda: operator.get_metric("tidings_dispatch_delay_seconds_count") == 20)
    [(max_delay,)] = deployment.execute_sql("SELECT max(finished_at - created_at) FROM tidings.events")
    page = open_ops_page("/")
    values = [operator.get_metric("tidings_recent_delay_seconds", percentile="99")]
    for name in ("p50", "p99"):
        values.append(
            float(page.locator(f".legend .{name} b").inner_text().removesuffix(unit)) * unit_seconds
        )
    assert all(
        0.9 * max_delay.total_seconds() <= value <= max_delay.total_seconds() + 1e-6 for value in values
    )


@pytest.mark.usefixtures("worker")
def test_scheduled_events_and_next_runs_are_listed(deployment, open_ops_page):
    event_id = deployment.publish(build_message("7", deliver_at=FAR_FUTURE))
    wait_until(lambda: deployment.execute_sql("SELECT FROM tidings.events WHERE state = 'scheduled'"))
    wait_until(
        lambda: deployment.execute_sql(
            "SELECT FROM tidings.scheduled_runs WHERE name = 'prune' AND next_run_at > now()"
        )
    )
    page = open_ops_page("/")
    page.get_by_role("link", name="Scheduled").click()
    expect(page.get_by_role("row").filter(has_text=event_id)).to_contain_text("2999-01-01 00:00:00 UTC")
    expect(page.get_by_role("row").filter(has_text="prune")).to_contain_text("03:45:00 UTC in ")


@pytest.mark.usefixtures("stopped_worker")
def test_pending_list_pages_through_the_outbox(deployment, open_ops_page):
    deployment.execute_sql(INSERT_OUTBOX_ROWS, [json.dumps(build_message("7")), 0, 600])
    page = open_ops_page("/events?state=pending")
    expect(page.get_by_role("row").nth(1)).to_contain_text("queued-600 SYSTEM_ANNOUNCEMENT")
    page.get_by_role("link", name="Older").click()
    expect(page.locator("td > a.id")).to_have_text([f"queued-{number}" for number in range(550, 500, -1)])
    [(before_id,)] = deployment.execute_sql("SELECT id FROM tidings.outbox WHERE event_id = 'queued-51'")
    page.goto(f"{deployment.url}/ops/events?state=pending&before={before_id}")
    expect(page.get_by_role("row").last).to_contain_text("queued-1 ")
    expect(page.get_by_role("link", name="Older")).to_have_count(0)


@pytest.mark.usefixtures("stopped_worker")
def test_backlog_is_exact_without_planner_statistics(deployment, operator, open_ops_page):
    deployment.execute_sql(INSERT_OUTBOX_ROWS, ["{}", 0, 150_000])
    assert operator.get_metric("tidings_backlog_events") == 150_000
    expect(open_ops_page("/").locator(".tile", has_text="Backlog")).to_contain_text("150,000")


@pytest.mark.usefixtures("stopped_worker")
def test_claimed_delivery_is_not_retried_twice(deployment, operator):
    deployment.execute_sql("""
        INSERT INTO tidings.channel_deliveries (channel, trigger, inbox_id, attempts, run_at)
        VALUES ('webhook:crm', 'delivered', 0, 1, now() + interval '1 minute')
    """)
    response = operator.send_request("POST", "/channels/retry?channel=webhook:crm&state=failing")
    assert "No delivery to retry" in response.text


@pytest.mark.usefixtures("stopped_worker")
def test_overview_doctor_and_alerts_agree_on_every_fault(
    deployment, operator, receiver, open_ops_page, tmp_path
):
    deployment.execute_sql(INSERT_FAULTS)
    deployment.execute_sql(
        "INSERT INTO tidings.channel_suspensions VALUES ('webhook:crm', sha256(%s), 'status 429', '2999-01-01')",
        [f"{receiver.url}/crm".encode()],
    )
    with connect_redis(deployment.settings) as redis:
        redis.zadd("tidings:installations", dict.fromkeys("ab", time.time() + 600))
        redis.hset(f"tidings:requests:{int(time.time() // 60)}", "5", 1000)

    def mask_request_count(findings):
        return [re.sub(r"of [\d,]+ requests", "", text) for text in findings]

    doctor_findings = mask_request_count(read_doctor_findings(deployment))
    assert mask_request_count(read_overview_findings(open_ops_page("/"))) == doctor_findings
    assert operator.get_metric("tidings_problem") == len(doctor_findings)
    # These three need other settings or another server.
    expected = {*DATABASE_CHECKS, *PROCESS_CHECKS} - {"ConnectionLimit", "OutboxBehind", "CannotPush"}
    assert_alerts_fire(operator.get_text("/metrics"), expected, tmp_path)
