"""URLs as providers and other frameworks write them."""

import pytest

from tidings.db.connection import open_connection
from tidings.db.url import parse_database_url
from tidings.errors import SettingsError
from tidings.queues import connect_redis
from tidings.settings import Settings


@pytest.mark.parametrize(
    ("scheme", "query"),
    [
        ("postgres", ""),
        ("postgresql+psycopg", ""),
        ("postgresql+psycopg2", "?sslmode=disable"),
        ("postgresql+asyncpg", "?ssl=prefer&prepared_statement_cache_size=0"),
        ("postgis", "?pool=5&encoding=unicode&reconnect=true"),
        ("jdbc:postgresql", "?ssl=false&currentSchema=shop&prepareThreshold=0"),
        ("PostgreSQL", "?serverVersion=16&charset=utf8"),
        ("postgresql", "?pgbouncer=true&connection_limit=1&schema=public&pool_timeout=20"),
        ("postgres", "?supa=base-pooler.x&workaround=supabase-pooler.vercel&"),
    ],
)
def test_a_database_url_connects(postgres_server, scheme, query):
    with open_connection(postgres_server.get_url().replace("postgresql", scheme, 1) + query) as conn:
        assert conn.is_shared == ("pgbouncer" in query)


@pytest.mark.parametrize(
    ("url", "expected"),
    [
        ("postgres://u:a%40b+c?d#e@h/db", {"password": "a@b+c?d#e", "host": "h"}),
        ("postgres://u@h/db?options=endpoint%3Dep-1&channel_binding=require", {"options": "endpoint=ep-1"}),
        ("postgres://h/db?user=u@server&password=a+b", {"user": "u@server", "password": "a+b"}),
        ("postgres://h/db?ssl=true", {"sslmode": "require"}),
        ("postgres://h/db?sslmode=no-verify", {"sslmode": "require"}),
        ("postgres://h/db?sslmode=verify-full&ssl=true", {"sslmode": "verify-full"}),
        ("postgres:///db?host=/cloudsql/p:r:i", {"host": "/cloudsql/p:r:i"}),
        ("postgres://a:1,[::1]:2/db", {"host": "a,::1", "port": "1,2"}),
        ("host=h password='a b://'", {"password": "a b://"}),
    ],
)
def test_libpq_parameters_are_preserved(url, expected):
    assert expected.items() <= parse_database_url(url).parameters.items()


@pytest.mark.parametrize(
    ("url", "expected"),
    [
        ("mysql://u:hunter2@h/db", "scheme 'mysql'"),
        ("prisma+postgres://h/?api_key=hunter2", "scheme 'prisma+postgres'"),
        ("postgres://u:hunter2@h/db?sslaccept=strict", "query parameter 'sslaccept'"),
        ("postgres://u:hunter2@h/db?sslmode=always", "unsupported sslmode"),
        ("postgres://u:hunter2@h:port/db", "port that is not a number"),
        ("postgres://u:a@hunter2@h/db", "percent-encoded"),
        ("postgres://u:1/hunter2@h/db", "percent-encoded"),
        ("postgres://u:1/?hunter2=@h/db", "percent-encoded"),
        ("postgres://u:hunter2%@h/db", "percent-encoded"),
        ("'postgres://u:hunter2@h/db'", "must look like"),
        ("Host=h;Password=hunter2", "must look like"),
    ],
)
def test_an_unsupported_database_url_is_explained_without_its_password(url, expected):
    with pytest.raises(SettingsError) as raised:
        parse_database_url(url, "TIDINGS_LISTEN_URL")
    assert str(raised.value).startswith("TIDINGS_LISTEN_URL ")
    assert expected in str(raised.value)
    assert "hunter2" not in str(raised.value)


@pytest.mark.parametrize(
    ("scheme", "query"), [("valkey", ""), ("REDIS", "?family=0&ssl=false&socket_timeout=9")]
)
def test_a_redis_url_connects(redis_server, scheme, query):
    with connect_redis(Settings(redis_url=redis_server.url.replace("redis", scheme, 1) + query)) as redis:
        assert redis.ping()


@pytest.mark.parametrize(
    "url", ["valkeys://h", "redis://h/1?ssl=true", "rediss://h?ssl_cert_reqs=CERT_REQUIRED"]
)
def test_a_redis_url_selects_tls(url):
    assert connect_redis(Settings(redis_url=url)).connection_pool.connection_class.__name__ == "SSLConnection"


@pytest.mark.parametrize(
    ("url", "expected"),
    [
        ("redis+cluster://:hunter2@h", "scheme 'redis+cluster'"),
        ("redis+sentinel://:hunter2@h", "lacks the Sentinel service"),
        ("redis+sentinel://:hunter2@h:port/primary", "must look like"),
        ("https://:hunter2@h", "scheme 'https'"),
        ("redis://:hunter2@h?pool_size=5", "query parameter 'pool_size'"),
        ("redis://:hunter2@h?socket_timeout=soon", "query parameter 'socket_timeout'"),
        ("redis://:hunter2@h/jobs", "not a database number"),
        ("redis://:hunter2/a@h", "percent-encoded"),
        ("redis://:1?hunter2=a@h", "percent-encoded"),
        ("hunter2:6380,ssl=True", "must look like"),
    ],
)
def test_an_unsupported_redis_url_is_explained_without_its_password(url, expected):
    with pytest.raises(SettingsError) as raised:
        connect_redis(Settings(redis_url=url))
    assert expected in str(raised.value)
    assert "hunter2" not in str(raised.value)


def test_a_sentinel_url_configures_the_sentinels_and_the_primary():
    url = "rediss+sentinel://:a%40b@one:1,[::1]/jobs/3?sentinel_password=c&ssl_ca_certs=/ca.pem"
    pool = connect_redis(Settings(redis_url=url)).connection_pool
    assert (pool.service_name, pool.connection_class.__name__) == ("jobs", "SentinelManagedSSLConnection")
    assert pool.connection_kwargs.items() >= {"password": "a@b", "db": 3, "ssl_ca_certs": "/ca.pem"}.items()
    sentinels = [each.connection_pool.connection_kwargs for each in pool.sentinel_manager.sentinels]
    assert [(each["host"], each["port"], each["password"], each["ssl_ca_certs"]) for each in sentinels] == [
        ("one", 1, "c", "/ca.pem"),
        ("::1", 26379, "c", "/ca.pem"),
    ]
