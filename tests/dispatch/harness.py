"""Manual dispatch with the types of catalog.toml."""

from pathlib import Path

from psycopg.rows import namedtuple_row

from tests.support.factories import build_user
from tests.support.manual_dispatch import ManualDispatch
from tidings.catalog.repository import install_catalog
from tidings.dispatch.withdrawal import withdraw_event
from tidings.events.trace import trace_event
from tidings.ops.explain.explanation import build_explanation


def build_event(text, /, **fields):
    """An event for user 7 whose id and title are `text`."""
    return {"event_id": text, "type": "NOTE", "to": build_user("7"), "args": {"text": text}, **fields}


class DeliveryHarness(ManualDispatch):
    def __init__(self, db, url):
        install_catalog(db, [str(Path(__file__).with_name("catalog.toml"))])
        super().__init__(db, url)

    def list_rows(self, recipient_id="7"):
        """The user's notifications, latest activity first, after pending announcements and expiries are applied."""
        self.list_titles(recipient_id)
        query = (
            "SELECT * FROM tidings.notifications WHERE recipient_id = %s ORDER BY activity_at DESC, id DESC"
        )
        with self.db.connect() as conn:
            return conn.cursor(row_factory=namedtuple_row).execute(query, [recipient_id]).fetchall()

    def list_texts(self, recipient_id="7"):
        return [row.title for row in self.list_rows(recipient_id) if row.place != "expired"]

    def get_trace(self, event_id):
        with self.db.connect() as conn:
            return trace_event(conn, self.get_catalog(), event_id, page_size=5000)

    def get_outcomes(self, event_id):
        return {each.id: each.outcome for each in self.get_trace(event_id).recipients}

    def list_outcomes(self, *event_ids):
        """The outcome of each event for user 7."""
        return [self.get_outcomes(event_id)["7"] for event_id in event_ids]

    def describe_delivery(self, event_id):
        [report] = build_explanation(self.db, self.get_catalog(), event_id, None).reports
        return report.description

    def withdraw_event(self, event_id):
        return withdraw_event(self.db, self.get_catalog(), event_id).withdrawn
