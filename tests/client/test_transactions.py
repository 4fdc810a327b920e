"""Publishing inside the caller's transaction, on each kind of connection."""

import asyncio
import json

import psycopg
import pytest
import sqlalchemy
from asgiref.sync import async_to_sync, sync_to_async
from django.db import connections

from tests.client.hosts import HOSTS, open_async_psycopg, open_django, open_psycopg
from tests.support.servers import create_database, drop_database, execute_sql
from tidings_client import Event, InvalidError, apublish, publish, user

SPECIAL_CHARACTERS = "Trần 提醒 🎉 100% %s :name $1 'a' \"b\" \\ {c} NULL\n"


@pytest.fixture(scope="module")
def shared_url(postgres_server, migrated_template):
    url = create_database(postgres_server, migrated_template)
    execute_sql(url, "CREATE TABLE orders (id int)")
    yield url
    drop_database(postgres_server, url)


@pytest.fixture
def url(shared_url):
    execute_sql(shared_url, "TRUNCATE orders, tidings.outbox")
    return shared_url


@pytest.fixture(params=HOSTS)
def host(request, url):
    with HOSTS[request.param](url) as host:
        yield host


def list_outbox_ids(url):
    return [event_id for (event_id,) in execute_sql(url, "SELECT event_id FROM tidings.outbox ORDER BY id")]


def test_event_is_visible_only_after_commit(host, url):
    with host.begin_transaction():
        event_id = host.publish_event("SYSTEM_ANNOUNCEMENT", to=user(7), args={"message": SPECIAL_CHARACTERS})
        assert list_outbox_ids(url) == []
    assert list_outbox_ids(url) == [event_id]
    [(body,)] = execute_sql(url, "SELECT body FROM tidings.outbox")
    assert json.loads(body) == {
        "event_id": event_id,
        "type": "SYSTEM_ANNOUNCEMENT",
        "to": {"kind": "user", "id": "7"},
        "args": {"message": SPECIAL_CHARACTERS},
    }


def test_transaction_or_savepoint_rollback_stores_nothing(host, url):
    with host.begin_transaction(commit=False):
        host.publish_event("CREDIT_LOW", to=user(7))
    with host.begin_transaction():
        host.publish_event("CREDIT_LOW", to=user(7), event_id="committed")
        with host.begin_savepoint(commit=False):
            host.publish_event("CREDIT_LOW", to=user(7))
    assert list_outbox_ids(url) == ["committed"]


def test_validation_error_leaves_the_transaction_usable(host, url):
    with host.begin_transaction():
        host.execute_sql("INSERT INTO orders VALUES (1)")
        with pytest.raises(InvalidError, match=r"event_id: contains a NUL"):
            host.publish_event("CREDIT_LOW", to=user(7), event_id="a\0b")
        with pytest.raises(InvalidError, match=r"events\[1\]: must be an Event"):
            host.publish_many([Event("CREDIT_LOW", to=user(7)), {"type": "CREDIT_LOW"}])
        host.execute_sql("INSERT INTO orders VALUES (2)")
    assert (execute_sql(url, "SELECT count(*) FROM orders"), list_outbox_ids(url)) == ([(2,)], [])


def test_publish_many_preserves_order(host, url):
    with host.begin_transaction():
        assert host.publish_many([]) == []
        event_ids = host.publish_many(Event("CREDIT_LOW", to=user(number)) for number in range(1200))
    assert len(event_ids) == 1200
    assert list_outbox_ids(url) == event_ids


def test_async_django_joins_the_enclosing_transaction(url):
    with open_django(url) as host:
        for event_id, commit in (("rolled back", False), ("committed", True)):
            with host.begin_transaction(commit):
                async_to_sync(apublish)(host.conn, "CREDIT_LOW", to=user(7), event_id=event_id)
    assert list_outbox_ids(url) == ["committed"]


def test_async_django_view_publishes_on_a_named_connection(url):
    async def handle_request():
        event_id = await apublish(connections["default"], "CREDIT_LOW", to=user(7))
        await sync_to_async(connections.close_all)()
        return event_id

    with open_django(url):
        assert [asyncio.run(handle_request())] == list_outbox_ids(url)


def test_sync_async_mismatch_names_the_correct_function(url):
    with open_async_psycopg(url) as host, pytest.raises(TypeError, match="await apublish"):
        publish(host.conn, "CREDIT_LOW", to=user(7))
    with open_psycopg(url) as host, pytest.raises(TypeError, match="use `publish"):
        asyncio.run(apublish(host.conn, "CREDIT_LOW", to=user(7)))


@pytest.mark.parametrize("conn", [None, "postgresql://", sqlalchemy.create_engine("sqlite://")])
def test_unsupported_connection_is_rejected(conn):
    with pytest.raises(TypeError, match="of your transaction"):
        publish(conn, "CREDIT_LOW", to=user(7))


def test_documented_grant_is_sufficient(url):
    with psycopg.connect(url) as conn:
        conn.execute("CREATE ROLE client_host")
        conn.execute("GRANT EXECUTE ON FUNCTION tidings.publish(text) TO client_host")
        conn.execute("SET LOCAL ROLE client_host")
        event_id = publish(conn, "CREDIT_LOW", to=user(7))
    assert list_outbox_ids(url) == [event_id]
