"""Errors and lock conflicts that must not block a dispatcher."""

from concurrent.futures import ThreadPoolExecutor

from tests.support.dispatching import (
    dispatch_events,
    dispatch_until_idle,
    execute_query,
    open_dispatcher,
    publish_in_transaction,
)
from tests.support.waiting import wait_until
from tidings.catalog.repository import install_catalog
from tidings.events import record
from tidings.events.validation import validate_event
from tidings.inbox.commands import lock_inboxes

STATES = "SELECT state, attempts FROM tidings.events ORDER BY id"
LOCK_WAITERS = "SELECT FROM pg_stat_activity WHERE wait_event_type = 'Lock' AND datname = current_database()"


def build_low_credit(user_id):
    return {"type": "CREDIT_LOW", "to": {"kind": "user", "id": user_id}}


def test_an_event_that_raises_in_validation_fails_alone(db, monkeypatch):
    def validate_or_raise(value, catalog):
        if value["to"]["id"] == "failing":
            raise OverflowError
        return validate_event(value, catalog)

    monkeypatch.setattr(record, "validate_event", validate_or_raise)
    publish_in_transaction(db, map(build_low_credit, ["1", "failing", "2"]))
    with open_dispatcher(db, retry_delays=()) as dispatcher:
        dispatch_until_idle(dispatcher)
    assert execute_query(db, STATES) == [("done", 0), ("failed", 1), ("done", 0)]


def test_installing_a_catalog_that_hides_a_type_does_not_deadlock_with_an_announcement(db, tmp_path):
    dispatch_events(db, build_low_credit("1"))
    (path := tmp_path / "own.toml").write_text('types.CREDIT_LOW.kinds = ["account"]')
    with ThreadPoolExecutor(1) as thread, db.transaction() as conn:
        lock_inboxes(conn, [("user", "1")])
        installation = thread.submit(install_catalog, db, ["marketplace", "backoffice", str(path)])
        wait_until(lambda: installation.done() or execute_query(db, LOCK_WAITERS))
        conn.execute("SELECT tidings.store_announcement('user', %s)", ['{"event_id": "news"}'])
    installation.result()
    assert execute_query(db, "SELECT change FROM tidings.changes ORDER BY version") == [
        ("arrived",),
        ("resync",),
    ]
