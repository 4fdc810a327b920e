"""A node that loses power closes no connection, so Postgres needs TCP keepalives to detect it."""

from tests.db.helpers import set_database_defaults
from tidings.db.connection import open_connection

SETTINGS = "SELECT current_setting('tcp_keepalives_idle'), current_setting('tcp_keepalives_interval')"


def test_connection_sets_tcp_keepalives(postgres_server):
    with open_connection(postgres_server.get_url()) as conn:
        assert conn.execute(SETTINGS).fetchone() == ("5", "2")


def test_database_default_keepalive_is_overridden(empty_database_url):
    set_database_defaults(empty_database_url, {"tcp_keepalives_idle": 300})
    with open_connection(empty_database_url) as conn:
        assert conn.execute(SETTINGS).fetchone() == ("5", "2")


def test_keepalive_in_url_is_preserved(postgres_server):
    with open_connection(postgres_server.get_url() + "?options=-ctcp_keepalives_idle%3D77") as conn:
        assert conn.execute(SETTINGS).fetchone() == ("77", "2")
