"""Channel preferences and outcomes through the server API, with a catalog that declares a channel."""

import pytest

from tests.support.factories import build_message
from tests.support.inbox import PATHS
from tests.support.waiting import wait_until


@pytest.fixture(scope="module")
def service(start_module_service):
    return start_module_service(["marketplace", "backoffice", "[channels.chat]\n"])


@pytest.mark.parametrize("kind", PATHS)
def test_channel_preferences_and_outcomes(service, client, kind):
    inbox = service.get_inbox(kind)
    event_id = client.publish(**build_message(inbox))

    def list_finished_channels():
        channels = [each for outcome in client.trace(event_id).recipients for each in outcome.channels]
        return [(each.channel, each.state) for each in channels if each.state != "pending"]

    assert wait_until(list_finished_channels) == [("chat", "no_address")]
    saved = client.update_preferences(inbox.to, channels={"chat": {"frequency": "daily"}})
    assert (
        saved["channels"]["chat"]["frequency"]
        == inbox.get("/preferences")["channels"]["chat"]["frequency"]
        == "daily"
    )
