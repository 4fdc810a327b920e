from contextlib import ExitStack, closing

import pytest

from tests.support.browser import browser, open_page  # noqa: F401
from tests.support.mail_servers import Mailpit, ScriptedSmtpServer
from tests.support.messages import build_channel_message, build_context
from tests.support.ntfy import ntfy  # noqa: F401
from tests.support.servers import create_database, drop_database
from tidings.channels.email.composer import EmailComposer
from tidings.channels.registry import create_transport
from tidings.db.database import Database
from tidings.settings import Settings

CHANNEL = '[channels.email]\nfrom = "Shop <no-reply@shop.example>"\n'
TIDINGS_URL = "https://notifications.shop.example"


@pytest.fixture(scope="module")
def shared_db(postgres_server, migrated_template):
    """For tests that only read the unsubscribe key."""
    url = create_database(postgres_server, migrated_template)
    with closing(Database(Settings(database_url=url))) as database:
        yield database
    drop_database(postgres_server, url)


@pytest.fixture(scope="module")
def mailpit(tmp_path_factory):
    """It rejects the recipients of other domains with 550."""
    with Mailpit(
        tmp_path_factory.mktemp("mailpit"), "--smtp-allowed-recipients", r"@example\.com$"
    ) as server:
        yield server


@pytest.fixture(params=["sequential", "pipelined"])
def smtp_server(request):
    with ScriptedSmtpServer(has_pipelining=request.param == "pipelined") as server:
        yield server


class Mailer:
    """One sender of the e-mail channel."""

    def __init__(self, db, smtp_url="smtp://127.0.0.1", catalog=CHANNEL, **settings):
        self.context = build_context(
            "email", catalog, db, **{"smtp_url": smtp_url, "url": TIDINGS_URL} | settings
        )
        self.transport = create_transport(self.context)
        self.sender, self.composer = self.transport.create_sender(), EmailComposer(self.context)

    def build_message(self, *items, address="ann@example.com", **fields):
        return build_channel_message(self.context, address, *items, **fields)

    def compose_email(self, *items, **fields):
        return self.composer.compose_email(self.build_message(*items, **fields))

    def send(self, *items, **fields):
        return self.sender.send_message(self.build_message(*items, **fields))


@pytest.fixture(scope="module")
def create_mailer(shared_db):
    def create_mailer(*args, **options):
        mailer = Mailer(shared_db, *args, **options)
        cleanup.callback(mailer.sender.close)
        return mailer

    with ExitStack() as cleanup:
        yield create_mailer
