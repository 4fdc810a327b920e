import pytest

from tests.channels.queue_harness import queue  # noqa: F401 - a fixture
from tests.channels.receiver import SECRET, Receiver
from tests.support.manual_dispatch import ManualDispatch
from tests.support.waiting import wait_until
from tidings.catalog.repository import install_catalog
from tidings.channels.runner import ChannelRunner
from tidings.settings import Settings

DUE_CALLS = "SELECT FROM tidings.channel_deliveries WHERE run_at < now() + '5 minutes'"


@pytest.fixture
def receiver():
    with Receiver() as server:
        yield server


class WebhookHarness(ManualDispatch):
    """A database whose dispatcher and webhook sender run only when the test calls them."""

    def __init__(self, db, url, directory):
        super().__init__(db, url)
        self.directory, self.sender = directory, None

    def install_webhooks(self, catalog, **settings):
        (path := self.directory / "hooks.toml").write_text(catalog)
        install_catalog(self.db, ["marketplace", "backoffice", str(path)])
        self.sender = ChannelRunner(self.db, Settings(**settings))

    def run_until(self, condition):
        wait_until(lambda: self.sender.send_messages(0.01) or condition())

    def send_due_calls(self):
        """Run until no call is due or in flight."""
        self.run_until(lambda: not self.execute_sql(DUE_CALLS))

    def move_due_times(self, interval):
        self.execute_sql(
            "UPDATE tidings.channel_deliveries SET run_at = run_at - %s::interval, due_at = due_at - %s::interval",
            [interval, interval],
        )

    def list_queued_calls(self):
        """Return the attempts, the failure and the minutes until `run_at` of each call."""
        return self.execute_sql(
            "SELECT attempts, CASE WHEN attempts > 0 THEN reason END, round(date_part('epoch', run_at - now()) / 60)"
            " FROM tidings.channel_deliveries WHERE state IN ('pending', 'failed')"
        )

    def apply_state_change(self, state_change, until=None):
        self.execute_sql(
            "SELECT tidings.apply_state_change(%s, array_agg(id), now() + %s::interval) FROM tidings.notifications",
            [state_change, until],
        )


@pytest.fixture
def harness(db, database_url, tmp_path, monkeypatch, receiver):
    monkeypatch.setenv("HOOK_SECRET", SECRET)
    harness = WebhookHarness(db, database_url, tmp_path)
    yield harness
    harness.sender.stop_messages()
    harness.close()
