"""Uses a separate Postgres server, in a time zone that is neither UTC nor the application's."""

from datetime import UTC, datetime, timedelta

import pytest

from tests.support.events import fill_inbox, get_field_errors, list_item_ids, send_events
from tests.support.factories import build_message
from tests.support.waiting import wait_until


@pytest.fixture(scope="module")
def service(start_module_service):
    env = {"TZ": "America/Los_Angeles", "PGTZ": "Asia/Kathmandu", "TIDINGS_RETRY_DELAYS": "0"}
    return start_module_service(process_types=["web", "relay", "dispatch"], own_postgres=True, env=env)


def test_timestamps_are_utc_in_any_time_zone(service):
    inbox = service.get_inbox()
    fill_inbox(inbox, 2)
    trace = send_events(service, build_message(inbox, expires_at="2099-01-01T07:00:00+07:00"))
    inbox.send_action("/read-all")
    page = inbox.get(size=1)
    [item] = page["items"]
    assert item["expiredAt"] == "2099-01-01T00:00:00Z"
    for timestamp in (item["createdAt"], item["readAt"], trace["published_at"]):
        assert timestamp.endswith("Z")
        assert abs(datetime.fromisoformat(timestamp) - datetime.now(UTC)) < timedelta(hours=1)
    assert list_item_ids(inbox, cursor=page["nextCursor"]) == list_item_ids(inbox)[1:]


def test_requests_get_503_during_outage_and_recover(service):
    inbox = service.get_inbox()
    [item_id] = fill_inbox(inbox, 1)
    service.postgres.stop()
    for response in (
        inbox.send_request("GET"),
        inbox.send_request("GET", "/unread-count"),
        inbox.mark_read(item_id),
        service.call_api("POST", "/api/v1/events", json=build_message(inbox)),
        service.call_api("PUT", "/api/v1/recipients/user/7"),
        service.send_request("GET", "/readyz"),
    ):
        get_field_errors(response, 503)
        assert response.headers["Retry-After"]
    assert service.send_request("GET", "/healthz").ok

    service.postgres.start()
    wait_until(lambda: inbox.send_request("GET").ok)
    trace = send_events(service, build_message(inbox))
    assert (trace["state"], trace["attempts"], inbox.get_unread_count()) == ("done", 0, 2)
