from pathlib import Path

import pytest

from tests.channels.receiver import SECRET, Receiver
from tests.support.inbox import PATHS
from tests.support.pages import Page
from tests.support.push_service import PushService
from tests.support.service_factory import ServiceFactory

CHANNELS = """
[channels.web_push]
types = ["message", "meeting"]
[webhooks.reviews]
url = "{url}/actions"
secret_env = "HOOK_SECRET"
on = "action"
"""


@pytest.fixture(scope="package")
def push_service(tmp_path_factory):
    with PushService(tmp_path_factory.mktemp("push")) as server:
        yield server


@pytest.fixture(scope="package")
def receiver():
    with Receiver() as server:
        yield server


@pytest.fixture(scope="package")
def service(tmp_path_factory, postgres_server, push_service, receiver):
    catalog = [
        Path(__file__).with_name("catalog.toml"),
        Page("guides/ad-hoc-messages.md").get_block("toml", "types.message"),
        'types.message.kinds = ["user", "account", "personal_customer"]\n'
        + CHANNELS.format(url=receiver.url),
    ]
    env = {
        "HOOK_SECRET": SECRET,
        "TIDINGS_WEBHOOK_RETRY_DELAYS": "0,0",
        "TIDINGS_APP_URL": "https://shop.example/",
    }
    with ServiceFactory(tmp_path_factory, postgres_server) as factory:
        yield factory.start_service(catalog, env | push_service.env)


@pytest.fixture(params=list(PATHS))
def inbox(request, service):
    """A new recipient of each kind."""
    return service.get_inbox(request.param)
