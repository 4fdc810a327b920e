"""A database whose dispatcher runs only when the test calls it, so that an event can be held at any stage."""

import json

import psycopg

from tests.support.dispatching import dispatch_until_idle, execute_query
from tests.support.factories import ANN
from tidings.catalog.repository import CatalogCache
from tidings.dispatch.dispatcher import Dispatcher
from tidings.privacy.erasure import erase_subject
from tidings.privacy.export import export_subject
from tidings.settings import Settings


def find_tables_containing(url, *texts):
    """Return the schema's tables with a row that contains one of `texts`, literally or JSON-escaped."""
    patterns = [*texts, *(json.dumps(text)[1:-1].replace("\\", "\\\\") for text in texts)]
    query = "SELECT FROM tidings.{} t, unnest(%s::text[]) pattern WHERE strpos(to_jsonb(t)::text, pattern) > 0 LIMIT 1"
    with psycopg.connect(url, autocommit=True) as conn:
        tables = conn.execute("SELECT tablename FROM pg_tables WHERE schemaname = 'tidings'").fetchall()
        return {table for (table,) in tables if conn.execute(query.format(table), [patterns]).rowcount}


class ManualDispatch:
    def __init__(self, db, url):
        self.db, self.url = db, url
        self.dispatcher = Dispatcher(db, Settings())

    def close(self):
        self.dispatcher.close()

    def get_catalog(self):
        return CatalogCache(self.db).get_catalog()

    def execute_sql(self, query, params=None):
        return execute_query(self.db, query, params)

    def publish(self, *events):
        for event in events:
            self.execute_sql(
                "SELECT tidings.publish(%s::text)", [event if isinstance(event, str) else json.dumps(event)]
            )

    def send(self, *events):
        """Publish `events`, and dispatch everything that is due."""
        self.publish(*events)
        dispatch_until_idle(self.dispatcher)

    def make_due(self):
        self.execute_sql(
            "UPDATE tidings.events SET body = replace(body, '2999-', '2001-'), run_at = now() WHERE state = 'scheduled'"
        )

    def add_topic(self, name, ids):
        self.execute_sql("INSERT INTO tidings.groups VALUES ('topic', %s)", [name])
        self.execute_sql(
            "INSERT INTO tidings.group_members SELECT 'topic', %s, 'user', unnest(%s::text[])", [name, ids]
        )
        return {"kind": "topic", "id": name}

    def list_titles(self, id, kind="user"):
        """Stored title and actor count, oldest first, after pending announcements and expiries are applied."""
        self.execute_sql("SELECT tidings.open_inbox(%s, %s, NULL)", [kind, id])
        rows = "tidings.notifications WHERE recipient_kind = %s AND recipient_id = %s"
        return self.execute_sql(f"SELECT title, actor_count FROM {rows} ORDER BY id", [kind, id])

    def get_states(self):
        return dict(self.execute_sql("SELECT event_id, state FROM tidings.events"))

    def find_tables_containing(self, *texts):
        return find_tables_containing(self.url, *texts)

    def erase_recipient(self, recipient=ANN):
        return erase_subject(self.db, self.get_catalog(), recipient)

    def export_recipient(self, recipient=ANN):
        return json.loads(b"".join(export_subject(self.db, self.get_catalog(), recipient)))
