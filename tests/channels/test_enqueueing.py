"""Which deliveries dispatch finishes itself, and which it leaves to a worker."""

import pytest

from tests.channels.queue_harness import EMAIL, IMMEDIATE_EMAIL, build_current_quiet_hours
from tests.support.factories import build_message

HOST_QUERY = """
[recipients.user]
available = "SELECT id, 'x@example.com' AS email FROM (VALUES ('x')) people (id) WHERE id = ANY(:ids)"
"""


def test_delivery_without_an_address_is_finished_by_dispatch(queue):
    queue.install_channels(IMMEDIATE_EMAIL + "[channels.chat]\n[channels.web_push]", ["addressed"])
    queue.save_contact("email_only", email="ann@example.com")
    queue.send(*(build_message(each, event_id=each) for each in ("addressed", "email_only", "unlisted")))
    query = """
        SELECT event_id, array_agg(channel ORDER BY channel) FROM tidings.channel_deliveries
        WHERE state = 'no_address' AND run_at IS NULL AND finished_at IS NOT NULL GROUP BY 1
    """
    assert dict(queue.execute_sql(query)) == {
        "email_only": ["chat", "web_push"],
        "unlisted": ["chat", "email", "web_push"],
    }


@pytest.mark.parametrize(
    ("catalog", "settings"),
    [
        (EMAIL, {}),
        (IMMEDIATE_EMAIL + 'digest = "1h"', {}),
        (IMMEDIATE_EMAIL + HOST_QUERY, {}),
        (IMMEDIATE_EMAIL, {"channels": {"email": {"frequency": "daily"}}}),
        (IMMEDIATE_EMAIL, {"channels": {"email": {"muted_types": ["SYSTEM_ANNOUNCEMENT"]}}}),
        (IMMEDIATE_EMAIL, {"quiet_hours": build_current_quiet_hours()}),
    ],
    ids=["reminder", "digest", "host_query", "frequency", "mute", "quiet_hours"],
)
def test_delivery_without_an_address_stays_pending_if_the_worker_may_decide_otherwise(
    queue, catalog, settings
):
    queue.install_channels(catalog, email=None)
    queue.save_settings(**settings)
    queue.send(build_message("x"))
    assert queue.list_states() == [("pending", None)]
