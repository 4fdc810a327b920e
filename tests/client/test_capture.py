"""Event capture, in databases without the Tidings schema."""

import asyncio
from concurrent.futures import ThreadPoolExecutor
from decimal import Decimal

import psycopg
import pytest
from asgiref.sync import async_to_sync

from tests.client.hosts import HOSTS, open_django, open_psycopg, open_sqlalchemy
from tidings_client import Actor, Client, NotFoundError, Recipient, apublish, publish, user
from tidings_client.testing import Call, capture

SQLITE_HOSTS = {
    "django on sqlite": lambda path: open_django(str(path), "sqlite"),
    "session on sqlite": lambda path: open_sqlalchemy(f"sqlite:///{path}"),
}


@pytest.fixture(params=[*HOSTS, *SQLITE_HOSTS])
def host(request, unmigrated_url, tmp_path):
    name = request.param
    with HOSTS[name](unmigrated_url) if name in HOSTS else SQLITE_HOSTS[name](tmp_path / "db") as host:
        yield host


@pytest.fixture
def offline_client():
    return Client("http://tidings.invalid", "key")


def list_event_types(published):
    return [event.type for event in published]


def test_rolled_back_events_are_excluded(host, published):
    with host.begin_transaction():
        host.publish_event("committed", to=user(7))
    with host.begin_transaction(commit=False):
        host.publish_event("rolled back", to=user(7))
        assert list_event_types(published) == ["committed", "rolled back"]
    with host.begin_transaction():
        host.publish_event("later", to=user(7))
    assert list_event_types(published) == ["committed", "later"]


def test_savepoints_are_tracked_in_an_open_transaction(host, published):
    with host.begin_transaction(commit=False):
        host.publish_event("before", to=user(7))
        with host.begin_savepoint():
            host.publish_event("released", to=user(7))
        with host.begin_savepoint(commit=False):
            host.publish_event("rolled back", to=user(7))
            with host.begin_savepoint():
                host.publish_event("rolled back with its parent", to=user(7))
        host.publish_event("after", to=user(7))
        assert list_event_types(published) == ["before", "released", "after"]
    assert list_event_types(published) == []


@pytest.mark.parametrize("name", [name for name in HOSTS if name != "django"])
def test_closing_without_commit_excludes_the_event(name, unmigrated_url, published):
    with HOSTS[name](unmigrated_url) as host:
        host.publish_event("uncommitted", to=user(7))
        if isinstance(host.conn, psycopg.Connection):
            host.conn.close()  # its `with` would commit
    published.assert_none()


@pytest.mark.parametrize("name", HOSTS)
def test_failed_commit_excludes_the_event(name, unmigrated_url, published):
    def insert_duplicate_and_publish(host):
        with host.begin_transaction():
            host.execute_sql(
                "CREATE TEMPORARY TABLE numbers (value int UNIQUE DEFERRABLE INITIALLY DEFERRED)"
            )
            host.execute_sql("INSERT INTO numbers VALUES (1), (1)")
            host.publish_event("failed", to=user(7))

    with HOSTS[name](unmigrated_url) as host:
        with host.begin_transaction():
            host.publish_event("committed", to=user(7))
        with pytest.raises(Exception, match="duplicate key"):
            insert_duplicate_and_publish(host)
        assert list_event_types(published) == ["committed"]


def test_autocommit_records_the_event(unmigrated_url, published):
    with open_psycopg(unmigrated_url, autocommit=True) as host:
        host.publish_event("psycopg", to=user(7))
    with open_sqlalchemy(unmigrated_url, isolation_level="AUTOCOMMIT") as host:
        host.publish_event("sqlalchemy", to=user(7))
    with open_django(unmigrated_url) as host:
        host.publish_event("django", to=user(7))
    assert list_event_types(published) == ["psycopg", "sqlalchemy", "django"]


def test_async_django_follows_the_enclosing_transaction(unmigrated_url, published):
    with open_django(unmigrated_url) as host:
        for name, commit in (("rolled back", False), ("committed", True)):
            with host.begin_transaction(commit):
                async_to_sync(apublish)(host.conn, name, to=user(7))
    assert list_event_types(published) == ["committed"]


def test_client_is_captured_in_all_threads_without_a_server(offline_client, published):
    with ThreadPoolExecutor() as pool:
        pool.submit(publish, offline_client, "threaded", to=user(7)).result()
    asyncio.run(apublish(offline_client, "awaited", to=user(7)))
    offline_client.put_recipients(Recipient("account", 1))
    assert offline_client.cancel("a/b").withdrawn == 0
    assert list_event_types(published) == ["threaded", "awaited"]
    assert published.calls[0].body[0]["id"] == "1"
    assert published.calls[1] == Call("DELETE", "/events/a%2Fb", None)
    with pytest.raises(NotFoundError):
        offline_client.trace("a/b")
    published.clear()
    assert (len(published), published.calls) == (0, [])


def test_pattern_matches_only_the_provided_fields(offline_client, published):
    args = {"amount": Decimal("9.50"), "currency": "EUR"}
    event_id = offline_client.publish(
        "PAID", to=[user("7"), user(8)], args=args, ref=("ORDER", 1), actor=Actor(2, "An")
    )
    offline_client.publish("PAID", to=user(9))
    pattern = {"args": {"amount": Decimal("9.50")}, "ref": ("ORDER", "1"), "actor": Actor("2", "An")}
    assert published.assert_once("PAID", to=user(7), **pattern).event_id == event_id
    assert published.assert_once(ref=None) == published[1]
    assert len(published.matching("PAID")) == 2
    published.assert_none("PAID", to=user(7), args={"currency": "USD"})
    published.assert_none("paid")


def test_pattern_matches_tenant_silent_and_exclude(offline_client, published):
    offline_client.publish("A", to=user(1), tenant=7, exclude=[user(2), user(3)])
    offline_client.publish("B", to=user(1), collapse_key="export", silent=True)
    assert published.assert_once(tenant="7", exclude=user("2")).type == "A"
    assert published.assert_once(silent=True) == published.assert_once(exclude=[]) == published[1]


def test_assertion_error_lists_the_published_events(offline_client, published):
    offline_client.publish("PAID", to=user(9))
    with pytest.raises(AssertionError, match=r'(?s)0 events match \(type=.PAID., to=.*"id":"9"'):
        published.assert_once("PAID", to=user(7))
    with pytest.raises(AssertionError, match="1 events match"):
        published.assert_none()


def test_capture_ends_with_its_block(unmigrated_url):
    with psycopg.connect(unmigrated_url, autocommit=True) as conn:
        with capture() as published:
            publish(conn, "captured", to=user(7))
        with pytest.raises(psycopg.errors.InvalidSchemaName):
            publish(conn, "real", to=user(7))
    assert list_event_types(published) == ["captured"]


def test_reads_return_the_responses_of_an_empty_server(offline_client, published):
    assert offline_client.get_unread_counts([user(1), user(2)], tenant="acme") == [0, 0]
    assert offline_client.list_notifications(user(1), is_read=False)["items"] == []
    assert offline_client.list_members(("shop", 9)) == []
    assert offline_client.update_preferences(user(1), timezone="UTC")["timezone"] == "UTC"
    assert offline_client.delete_tenant("acme")["notifications"] == 0
    with pytest.raises(NotFoundError):
        offline_client.get_recipient(user("groups"))
