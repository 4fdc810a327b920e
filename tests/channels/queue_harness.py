"""The delivery queue on a real database, with transports that record their messages."""

import threading
from collections import defaultdict
from contextlib import closing
from datetime import UTC, datetime, timedelta

import pytest

from tests.support.manual_dispatch import ManualDispatch
from tests.support.waiting import wait_until
from tidings.catalog.repository import install_catalog
from tidings.channels import runner
from tidings.channels.interface import SendResult
from tidings.domain import Recipient
from tidings.inbox.channel_preferences import QuietHours, save_channel_settings
from tidings.recipients.directory import RecipientEntry, upsert_recipients
from tidings.settings import Settings

EMAIL = '[channels.email]\nfrom = "no-reply@shop.example"\n'
IMMEDIATE_EMAIL = EMAIL + 'on = "delivered"\n'
_DUE_OR_LEASED = """
    SELECT FROM tidings.channel_deliveries
    WHERE run_at <= now() OR (message_id IS NOT NULL AND NOT is_deferred AND run_at < now() + '1 minute')
"""
_INSERT_PUSH_SUBSCRIPTION = """
    INSERT INTO tidings.push_subscriptions
    VALUES (%(id)s::text, 'user', %(id)s::text, '', '', '{}') ON CONFLICT DO NOTHING
"""


def build_current_quiet_hours():
    """A window in UTC that ends in two hours."""
    now = datetime.now(UTC).replace(second=0, microsecond=0)
    return QuietHours((now - timedelta(hours=1)).time(), (now + timedelta(hours=2)).time())


class RecordingTransport:
    """It is its own sender. Every channel uses the field `email` as the address."""

    max_concurrency = 4
    timeout_seconds = 1

    def __init__(self, harness, name):
        self._harness, self._name = harness, name

    def find_addresses(self, _conn, contacts):
        return {recipient: contact.email for recipient, contact in contacts.items() if contact.email}

    def create_sender(self):
        return RecordingTransport(self._harness, self._name)

    def send_message(self, message):
        self._harness.messages[self._name].append(message)
        return self._harness.responders.get(self._name, lambda _: SendResult())(message)

    def abort_message(self):
        self._harness.released.set()

    def close(self):
        pass


class QueueHarness(ManualDispatch):
    def __init__(self, db, url, directory):
        super().__init__(db, url)
        self._directory = directory
        self.messages, self.responders, self.released = defaultdict(list), {}, threading.Event()
        self.runner = runner.ChannelRunner(db, Settings(webhook_retry_delays=(3600,)))

    def close(self):
        self.released.set()
        self.runner.stop_messages()
        super().close()

    def install_channels(self, catalog, recipient_ids=("x",), **contact):
        (path := self._directory / "channels.toml").write_text(catalog)
        install_catalog(self.db, ["marketplace", "backoffice", str(path)])
        for recipient_id in recipient_ids:
            addresses = {"email": f"{recipient_id}@example.com", "chat_url": "ntfy://127.0.0.1/topic"}
            self.save_contact(recipient_id, **addresses | contact)
            self.execute_sql(_INSERT_PUSH_SUBSCRIPTION, {"id": recipient_id})

    def save_contact(self, recipient_id, **fields):
        with self.db.connect() as conn:
            upsert_recipients(conn, [RecipientEntry("user", recipient_id, **fields)])

    def save_settings(self, recipient_id="x", tenant=None, **changes):
        with self.db.transaction() as conn:
            save_channel_settings(conn, Recipient("user", recipient_id), changes, tenant)

    def run_until(self, condition):
        wait_until(lambda: self.runner.send_messages(0.01) or condition())

    def send_due_messages(self):
        self.run_until(lambda: not self.execute_sql(_DUE_OR_LEASED))

    def advance_time(self, interval):
        """Make the queue older by `interval`, and process what is then due."""
        self.execute_sql(
            "UPDATE tidings.channel_deliveries"
            " SET run_at = run_at - %(by)s::interval, due_at = due_at - %(by)s::interval",
            {"by": interval},
        )
        self.send_due_messages()

    def list_states(self):
        query = "SELECT state, reason FROM tidings.channel_deliveries WHERE trigger <> 'digest' ORDER BY id"
        return self.execute_sql(query)

    def list_bodies(self, channel="email"):
        """The bodies of each message's notifications, with the messages in sorted order."""
        return sorted([record.body for record in message.notifications] for message in self.messages[channel])

    def mark_read(self, body):
        query = "SELECT tidings.apply_state_change('read', array_agg(id)) FROM tidings.notifications WHERE body = %s"
        assert self.execute_sql(query, [body]) == [(1,)]


@pytest.fixture
def queue(db, database_url, tmp_path, monkeypatch):
    with closing(QueueHarness(db, database_url, tmp_path)) as harness:
        monkeypatch.setattr(
            runner, "create_transport", lambda context: RecordingTransport(harness, context.channel.name)
        )
        yield harness
