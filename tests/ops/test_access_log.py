"""Request ids, and the log lines of requests and jobs."""

import re
import secrets

import pytest

from tests.support.operator import find_log_lines, publish_by_sql
from tests.support.waiting import wait_until


def test_request_logs_one_line_with_route_and_response_id(service):
    response = service.get_inbox().mark_read(123456789)
    [line] = find_log_lines(service, request_id=response.headers["X-Request-Id"])
    assert (line["logger"], line["method"], line["status"]) == ("tidings.access", "POST", 204)
    assert re.fullmatch(r"/api/notifications/<[\w:]+>/read", line["route"])
    assert " ".join(line) == "time level logger pid message request_id method route status ms"


def test_provided_id_is_in_response_log_and_audit_record(service):
    provided_id = f"edge-{secrets.token_hex(8)}"
    response = service.call_api(
        "PUT", f"/api/v1/recipients/user/{provided_id}", json={}, headers={"X-Request-Id": provided_id}
    )
    assert response.headers["X-Request-Id"] == provided_id
    assert len(find_log_lines(service, request_id=provided_id)) == 1
    assert service.execute_sql(
        "SELECT principal FROM tidings.audit_log WHERE request_id = %s", [provided_id]
    ) == [("producer",)]


@pytest.mark.parametrize("provided_id", ["", "a b", '"},{"', "x" * 65, "caf\xe9"])
def test_invalid_id_is_replaced(service, provided_id):
    response = service.send_request("GET", "/healthz", headers={"X-Request-Id": provided_id})
    assert re.fullmatch("[0-9a-f]{24}", response.headers["X-Request-Id"])


def test_unknown_route_and_method_add_no_metric_labels(service, operator):
    response = service.send_request("PROPFIND", "/no/such/page")
    [line] = find_log_lines(service, request_id=response.headers["X-Request-Id"])
    assert (line["method"], line["route"], line["status"]) == ("OTHER", "unmatched", 404)
    assert operator.get_metric("tidings_http_requests_total", method="OTHER", route="unmatched") >= 1


def test_job_is_logged_and_its_records_have_its_id(service):
    event_id = publish_by_sql(service, type="UNKNOWN")
    [line] = find_log_lines(service, event_id=event_id)
    assert re.fullmatch("[0-9a-f-]{36}", line["request_id"])
    finished = wait_until(lambda: find_log_lines(service, message="job finished", queue="tidings-expiry"))[0]
    assert finished["job"] == "tidings_jobs.tasks.apply_expiry()"
    assert finished.keys() >= {"request_id", "ms"}
