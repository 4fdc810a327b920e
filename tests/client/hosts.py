"""A synchronous adapter for each kind of connection that a host application can use."""

import asyncio
import inspect
from contextlib import contextmanager

import django
import psycopg
import psycopg2
import sqlalchemy
from django.conf import settings
from django.db import connection, connections, transaction
from psycopg.rows import dict_row
from sqlalchemy import orm
from sqlalchemy.ext import asyncio as async_orm

from tidings_client import apublish, apublish_many, publish, publish_many


class RollbackError(Exception):
    pass


class Host:
    """`begin` and `begin_nested` return the library's context managers for a transaction and a savepoint."""

    def __init__(self, conn, begin, begin_nested, runner=None, statement=str):
        self.conn, self._begin, self._begin_nested, self._runner = conn, begin, begin_nested, runner
        self._statement = statement

    def publish_event(self, *args, **kwargs):
        return self._await_result((apublish if self._runner else publish)(self.conn, *args, **kwargs))

    def publish_many(self, events):
        return self._await_result((apublish_many if self._runner else publish_many)(self.conn, events))

    def execute_sql(self, sql):
        if hasattr(self.conn, "execute"):
            self._await_result(self.conn.execute(self._statement(sql)))
        else:
            with self.conn.cursor() as cursor:
                cursor.execute(sql)

    def begin_transaction(self, commit=True):
        return self._enter_block(self._begin(), commit)

    def begin_savepoint(self, commit=True):
        return self._enter_block(self._begin_nested(), commit)

    @contextmanager
    def _enter_block(self, manager, commit):
        enter, leave = ("__aenter__", "__aexit__") if self._runner else ("__enter__", "__exit__")
        self._await_result(getattr(manager, enter)())
        exc_info = (RollbackError, RollbackError(), None)
        try:
            yield
            exc_info = (None, None, None) if commit else exc_info
        finally:
            self._await_result(getattr(manager, leave)(*exc_info))

    def _await_result(self, value):
        return self._runner.get_loop().run_until_complete(value) if inspect.isawaitable(value) else value


@contextmanager
def open_psycopg(url, **options):
    with psycopg.connect(url, **options) as conn:
        yield Host(conn, conn.transaction, conn.transaction)


@contextmanager
def open_psycopg2(url):
    @contextmanager
    def begin_nested():
        host.execute_sql("SAVEPOINT s")
        try:
            yield
        except RollbackError:
            host.execute_sql("ROLLBACK TO s")
        host.execute_sql("RELEASE s")

    conn = psycopg2.connect(url)
    yield (host := Host(conn, lambda: conn, begin_nested))
    conn.close()


@contextmanager
def open_async_psycopg(url):
    with asyncio.Runner() as runner:
        conn = runner.run(psycopg.AsyncConnection.connect(url))
        yield Host(conn, conn.transaction, conn.transaction, runner)
        runner.run(conn.close())


def _build_driver_url(url, driver):
    return url.replace("postgresql:", f"postgresql+{driver}:")


@contextmanager
def open_sqlalchemy(url, connect=orm.Session, **options):
    engine = sqlalchemy.create_engine(_build_driver_url(url, "psycopg"), **options)
    conn = connect(engine)
    yield Host(conn, conn.begin, conn.begin_nested, statement=sqlalchemy.text)
    conn.close()
    engine.dispose()


@contextmanager
def open_async_sqlalchemy(url, driver="psycopg", connect=async_orm.AsyncSession):
    engine = async_orm.create_async_engine(_build_driver_url(url, driver))
    with asyncio.Runner() as runner:
        conn = connect(engine)
        if isinstance(conn, async_orm.AsyncConnection):
            runner.run(conn.start())
        yield Host(conn, conn.begin, conn.begin_nested, runner, sqlalchemy.text)
        runner.run(conn.close())
        runner.run(engine.dispose())


@contextmanager
def open_django(url, alias="default"):
    if not settings.configured:
        engines = {"default": "postgresql", "sqlite": "sqlite3"}
        settings.configure(
            DATABASES={name: {"ENGINE": f"django.db.backends.{engine}"} for name, engine in engines.items()},
            TIME_ZONE=None,  # otherwise Django sets this process's time zone
        )
        django.setup()
    connections.settings["sqlite"]["NAME"] = url
    if alias == "default":
        options = psycopg.conninfo.conninfo_to_dict(url)
        connections.settings[alias].update(NAME=options.pop("dbname"), OPTIONS=options)

    def begin_atomic():
        return transaction.atomic(using=alias)

    yield Host(connection if alias == "default" else connections[alias], begin_atomic, begin_atomic)
    connections.close_all()


def _create_scoped_session(engine):
    return orm.scoped_session(orm.sessionmaker(engine))


def _create_async_scoped_session(engine):
    return async_orm.async_scoped_session(async_orm.async_sessionmaker(engine), scopefunc=lambda: 0)


HOSTS = {
    "psycopg": open_psycopg,
    "psycopg with raw cursors and dict rows": lambda url: open_psycopg(
        url, cursor_factory=psycopg.RawCursor, row_factory=dict_row
    ),
    "async psycopg": open_async_psycopg,
    "psycopg2": open_psycopg2,
    "session": open_sqlalchemy,
    "scoped session": lambda url: open_sqlalchemy(url, _create_scoped_session),
    "sqlalchemy connection": lambda url: open_sqlalchemy(url, sqlalchemy.Engine.connect),
    "async session": open_async_sqlalchemy,
    "async session on asyncpg": lambda url: open_async_sqlalchemy(url, "asyncpg"),
    "async scoped session": lambda url: open_async_sqlalchemy(url, connect=_create_async_scoped_session),
    "async sqlalchemy connection": lambda url: open_async_sqlalchemy(
        url, connect=async_orm.AsyncEngine.connect
    ),
    "django": open_django,
}
