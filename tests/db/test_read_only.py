"""Postgres or Redis is read-only for a period. Nothing is lost, and delivery resumes without a restart."""

import json
from contextlib import closing

import psycopg
import pytest
from redis import Redis

from chaos.proxy import Proxy
from tests.db.helpers import get_database_name, open_database, set_database_defaults, terminate_sessions
from tests.support.factories import build_message, generate_id
from tests.support.ports import allocate_port
from tests.support.servers import execute_sql, start_redis
from tests.support.service import is_ready
from tests.support.waiting import wait_until

READ_WRITE = "?options=-cdefault_transaction_read_only%3Doff"


@pytest.fixture(scope="module")
def service(start_module_service):
    """One failed attempt would end an event as `failed`."""
    return start_module_service(
        process_types=["web", "relay", "dispatch"], own_postgres=True, env={"TIDINGS_RETRY_DELAYS": "0"}
    )


def publish_by_sql(url, inbox):
    return execute_sql(
        url, "SELECT tidings.publish(%s::text)", [json.dumps(build_message(inbox, event_id=generate_id()))]
    )[0][0]


def wait_until_reported(service, text, redis_url=None):
    """Without `redis_url`, doctor skips its wait for the processes that this service lacks."""
    wait_until(lambda: text in service.send_request("GET", "/readyz").text)
    assert text.partition(" ")[2] in service.run_cli("doctor", env={"TIDINGS_REDIS_URL": redis_url}).stdout


def assert_delivery_resumes(service, inbox, event_id):
    service.wait_until_ready()
    trace = service.wait_for_trace(event_id)
    assert (trace["resolution"], trace["attempts"]) == ("delivered", 0)
    wait_until(lambda: service.call_api("POST", "/api/v1/events", json=build_message(inbox)).ok)
    inbox.wait_for_count(2)


@pytest.mark.parametrize("scope", ["DATABASE {}", "ROLE tidings", "ROLE tidings IN DATABASE {}", "SYSTEM"])
def test_default_transaction_read_only(service, scope):
    url, inbox = service.settings.database_url, service.get_inbox()
    target = scope.format(get_database_name(url))

    def apply_setting(action):
        execute_sql(url + READ_WRITE, f"ALTER {target} {action}")
        execute_sql(url + READ_WRITE, "SELECT pg_reload_conf()")

    apply_setting("SET default_transaction_read_only = on")
    try:
        wait_until_reported(service, "is read-only: default_transaction_read_only is on")
        terminate_sessions(service.postgres, url)
        event_id = publish_by_sql(url + READ_WRITE, inbox)
        wait_until(
            lambda: "read-only" in service.call_api("POST", "/api/v1/events", json=build_message(inbox)).text
        )
        assert not is_ready(service.url)
        rollbacks = "SELECT xact_rollback FROM pg_stat_database WHERE datname = current_database()"
        initial_count = execute_sql(url, rollbacks)[0][0]
        wait_until(lambda: execute_sql(url, rollbacks)[0][0] > initial_count + 4)  # the dispatcher has tried
    finally:
        apply_setting("RESET default_transaction_read_only")
    assert_delivery_resumes(service, inbox, event_id)


def test_a_standby_that_is_promoted(service):
    url, inbox, dispatcher = service.settings.database_url, service.get_inbox(), service.processes["dispatch"]
    dispatcher.stop()
    event_id = publish_by_sql(url, inbox)
    service.postgres.stop()
    (service.postgres.data_directory / "standby.signal").touch()
    service.postgres.start()
    dispatcher.start()
    try:
        wait_until_reported(service, "is read-only: the server is a standby")
        assert service.call_api("POST", "/api/v1/events", json=build_message(inbox)).status_code == 503
        assert inbox.send_request("GET").status_code in (200, 503)
        with (
            open_database(url) as db,
            pytest.raises(psycopg.errors.ReadOnlySqlTransaction),
            db.connect() as conn,
        ):
            conn.execute("SELECT FROM tidings.withdrawal_requests")  # an unlogged table
    finally:
        execute_sql(url, "SELECT pg_promote()")
    assert_delivery_resumes(service, inbox, event_id)


def test_a_poolers_read_only_sessions_are_replaced(database_url, start_pooler):
    set_database_defaults(database_url, {"default_transaction_read_only": "on"})

    def try_write(db):
        try:
            with db.connect() as conn:
                return conn.execute("SELECT tidings.publish(%s::text)", ["{}"])
        except psycopg.errors.ReadOnlySqlTransaction:
            return None

    with open_database(start_pooler(database_url)) as db:
        assert not try_write(db)
        with db.connect() as conn:
            assert conn.execute("SHOW transaction_read_only").fetchone() == ("on",)
        execute_sql(database_url + READ_WRITE, f"ALTER DATABASE {get_database_name(database_url)} RESET ALL")
        wait_until(lambda: try_write(db))


def test_a_redis_replica_that_becomes_the_primary_again(service):
    url, inbox, dispatcher = service.settings.database_url, service.get_inbox(), service.processes["dispatch"]
    with Redis.from_url(service.redis.url) as redis:
        redis.replicaof("127.0.0.1", allocate_port())
        try:
            dispatcher.kill()  # a running dispatch job does not need Redis
            dispatcher.start()
            event_id = publish_by_sql(url, inbox)
            wait_until_reported(service, "Redis is read-only", service.redis.url)
            assert is_ready(service.url)
        finally:
            redis.replicaof("NO", "ONE")
    assert_delivery_resumes(service, inbox, event_id)
    wait_until(lambda: service.send_request("GET", "/readyz").json() == {"status": "ready"})


def test_a_redis_url_that_moves_to_a_new_primary(start_service, tmp_path):
    service = start_service(process_types=["web"])
    with closing(Proxy(service.redis.port)) as proxy, Redis.from_url(service.redis.url) as old_primary:
        env = {"TIDINGS_REDIS_URL": service.redis.url.replace(f":{service.redis.port}/", f":{proxy.port}/")}
        password = old_primary.connection_pool.connection_kwargs["password"]
        new_primary = start_redis(tmp_path)
        try:
            with Redis.from_url(new_primary.url) as redis:
                redis.config_set("requirepass", password)
            old_primary.replicaof("127.0.0.1", allocate_port())
            processes = [service.start_process(name, env) for name in ("relay", "dispatch")]
            wait_until(lambda: all("ReadOnlyError" in process.log_path.read_text() for process in processes))
            proxy.target_port = new_primary.port  # open connections stay with the old primary
            assert service.get_inbox().send("ACCOUNT_WELCOME")["resolution"] == "delivered"
        finally:
            new_primary.stop()
