"""The real dispatcher, run in the test's own process, so that the test controls when it runs."""

import json
from contextlib import closing, contextmanager

from tidings.dispatch.dispatcher import Dispatcher
from tidings.settings import Settings


@contextmanager
def open_dispatcher(db, **settings):
    with closing(Dispatcher(db, Settings(**settings))) as dispatcher:
        yield dispatcher


def dispatch_until_idle(dispatcher):
    """Dispatch until no event is new or due."""
    while dispatcher.dispatch_new_events() or dispatcher.dispatch_due_work():
        pass


def execute_query(db, query, params=None):
    with db.connect() as conn:
        cursor = conn.execute(query, params)
        return cursor.fetchall() if cursor.description is not None else []


def dispatch_events(db, *events):
    """Publish by SQL, and dispatch."""
    for event in events:
        execute_query(db, "SELECT tidings.publish(%s)", [json.dumps(event)])
    with open_dispatcher(db) as dispatcher:
        dispatch_until_idle(dispatcher)


def publish_in_transaction(db, events):
    bodies = [json.dumps(event) for event in events]
    execute_query(db, "SELECT count(tidings.publish(body)) FROM unnest(%s::text[]) body", [bodies])
