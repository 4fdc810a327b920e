"""The operator's pages in Chromium."""

import secrets

from playwright.sync_api import expect

from tests.support.operator import publish_by_sql
from tests.support.waiting import wait_until
from tidings.queues import MAINTENANCE, connect_redis, enqueue_if_absent, open_queue

INSERT_FAILED_EVENTS = """
    INSERT INTO tidings.events (event_id, id, state, reason, body, created_at, finished_at)
    SELECT %(id)s || n, nextval('tidings.outbox_id_seq'), 'failed', 'query timeout',
           json_build_object('type', 'CREDIT_LOW', 'to', json_build_object('kind', 'user', 'id', %(id)s::text)),
           now(), clock_timestamp()
    FROM generate_series(1, %(count)s) n
"""


def test_overview_charts_deliveries_and_lists_processes(service, operator, open_ops_page):
    service.get_inbox().send("CREDIT_LOW")
    wait_until(lambda: operator.get_metric("tidings_events_total", ending="delivered"))
    wait_until(lambda: operator.get_metric("tidings_schedule_last_run_timestamp_seconds", schedule="expiry"))
    page = open_ops_page("/")
    for span in ("Day", "Week", "Hour"):
        page.get_by_role("link", name=span).click()
        expect(page.locator(".chart rect.delivered").last).to_be_visible()
        expect(page.locator(".chart rect.p99").last).to_be_visible()
    expect(page.get_by_role("region", name="Processes")).to_contain_text(f":{service.read_pids()['worker']}")
    expect(page.get_by_role("region", name="Schedules")).to_contain_text("finished in")


def test_replay_from_overview_writes_audit_record(service, open_ops_page):
    inbox = service.get_inbox()
    service.execute_sql(INSERT_FAILED_EVENTS, {"id": inbox.id, "count": 1})
    page = open_ops_page("/")
    row = page.get_by_role("row").filter(has_text=inbox.id)
    expect(row).to_contain_text("query timeout")
    row.get_by_role("button", name="Replay").click()
    expect(page.get_by_role("status")).to_have_text("Replayed 1: 1 delivered.")
    inbox.wait_for_count(1)
    page.get_by_role("link", name="Audit log").click()
    expect(page.get_by_role("row").filter(has_text=f"event:{inbox.id}1")).to_contain_text("ops replay")


def test_failed_events_are_paginated_and_replayed_in_bulk(service, open_ops_page):
    inbox = service.get_inbox()
    service.execute_sql(INSERT_FAILED_EVENTS, {"id": inbox.id, "count": 60})
    page = open_ops_page("/events")
    expect(page.get_by_role("row").filter(has_text=inbox.id)).to_have_count(50)
    page.get_by_role("link", name="Older").click()
    expect(page.get_by_role("row").filter(has_text=inbox.id)).to_have_count(10)
    page.get_by_role("button", name="Replay all").click()
    inbox.wait_for_count(60)


def test_producer_text_is_escaped_and_links_to_its_event(service, open_ops_page):
    event_id = f'"><b>{secrets.token_hex(4)}</b>/&?#{{{{7*7}}}}\n提醒'
    publish_by_sql(service, type="<i>x</i>", event_id=event_id)
    page = open_ops_page("/events?state=rejected")
    row = page.get_by_role("row").filter(has_text=event_id)
    expect(row).to_contain_text("<i>x</i>")
    row.get_by_role("button", name="Replay").click()
    expect(page.get_by_role("status")).to_have_text("Replayed 1: 1 rejected again.")
    row.get_by_role("link").click()
    expect(page.get_by_role("heading", level=1)).to_have_text(f"Event {event_id}")
    expect(page.locator("main b, main i")).to_have_count(0)


def test_recipient_page_reports_skip_reason(service, open_ops_page):
    account = service.get_inbox("account", secrets.token_hex(8))
    account.send("sync.failed", args={"subject": "Cards"})
    page = open_ops_page("/")
    page.get_by_role("searchbox").fill(account.id)
    page.keyboard.press("Enter")
    expect(page.locator(".summary").first).to_contain_text("not in the directory")
    expect(page.get_by_role("region", name="Outcomes")).to_contain_text("unavailable")


def test_catalog_page_shows_every_type_in_each_locale(open_ops_page):
    page = open_ops_page("/catalog")
    expect(page.locator("#LISTING_FAVORITED [lang=en]")).to_contain_text("‹actor› and 2 others")
    expect(page.locator("#WALLET_TOPUP_SUCCESS [lang=vi]")).to_contain_text("1.250,00")
    expect(page.get_by_text("No preview")).to_have_count(0)
    page.get_by_role("link", name="Required only").click()
    expect(page.locator("#WALLET_TOPUP_SUCCESS [lang=zh]")).to_contain_text("您充值的金额")
    expect(page.get_by_text("No preview")).to_have_count(0)


def test_cross_origin_form_is_rejected_despite_cached_password(service, operator, open_page):
    event_id = publish_by_sql(service, type="UNKNOWN")
    page = open_page(operator.url, http_credentials={"username": "ops", "password": operator.login[1]})
    page.goto(f"http://localhost:{service.port}/healthz")
    page.set_content(
        f'<form method="post" action="{operator.url}/replay?event_id={event_id}"><button>Go</form>'
    )
    page.get_by_role("button").click()
    expect(page.get_by_text("cross-origin requests may only use GET and HEAD")).to_be_visible()


def test_rq_dashboard_shows_workers_and_requeues_failed_job(service, open_ops_page):
    with connect_redis(service.settings) as redis:
        queue = open_queue(redis, MAINTENANCE)
        enqueue_if_absent(queue, "builtins.int", "seven")
        [job_id] = wait_until(queue.failed_job_registry.get_job_ids)
        page = open_ops_page("/rq/")
        expect(page.get_by_role("cell", name="tidings-maintenance")).to_be_visible()
        page.get_by_role("link", name="Workers").click()
        expect(page.get_by_role("link", name="tasks.dispatch_events()").first).to_be_visible()
        page.get_by_role("link", name="Jobs", exact=True).click()
        page.goto(page.url.replace("dispatch/queued", "maintenance/failed"))
        page.get_by_role("link", name=job_id).click()
        expect(page.locator(".exc_info")).to_contain_text("ValueError")
        page.get_by_role("button", name="Requeue").click()
        wait_until(lambda: len(queue.fetch_job(job_id).results()) == 2)
        wait_until(queue.failed_job_registry.get_job_ids)
        queue.fetch_job(job_id).delete()
    audit_query = "SELECT FROM tidings.audit_log WHERE (action, subject) = ('rq', %s)"
    wait_until(lambda: service.execute_sql(audit_query, [f"job/{job_id}/requeue"]))
