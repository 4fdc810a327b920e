"""Shared by the tests of this directory."""

from contextlib import closing

from psycopg.conninfo import conninfo_to_dict

from tests.support.servers import execute_sql
from tidings.db.database import Database
from tidings.settings import Settings


def open_database(url, **settings):
    return closing(Database(Settings(database_url=url, **settings)))


def get_database_name(url):
    return conninfo_to_dict(url)["dbname"]


def set_database_defaults(url, settings):
    name = get_database_name(url)
    execute_sql(
        url, ";".join(f"ALTER DATABASE {name} SET {key} = '{value}'" for key, value in settings.items())
    )


def count_sessions(server, url):
    query = "SELECT count(*) FROM pg_stat_activity WHERE datname = %s AND backend_type = 'client backend'"
    return execute_sql(server.get_url(), query, [get_database_name(url)])[0][0]


def terminate_sessions(server, url):
    query = "SELECT pg_terminate_backend(pid) FROM pg_stat_activity WHERE datname = %s"
    execute_sql(server.get_url(), query, [get_database_name(url)])
