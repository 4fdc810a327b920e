"""`publish` and its variants, for a psycopg, SQLAlchemy or Django connection, or a Client."""

import asyncio
from collections.abc import Callable, Iterable
from enum import Enum, auto
from typing import Any, Unpack, overload

from tidings_client import recording
from tidings_client.client import Client
from tidings_client.event import Addresses, Event, EventOptions, resolve_event, validate_events

_PUBLISH_SQL = "SELECT tidings.publish(event) FROM unnest(CAST({} AS text[])) AS event"


class ConnectionKind(Enum):
    PSYCOPG = auto()
    SQLALCHEMY = auto()
    DJANGO = auto()
    ASYNC_PSYCOPG = auto()
    ASYNC_SQLALCHEMY = auto()


# Matched by class name, so that a library is imported only if the application uses it.
_KINDS_BY_CLASS_NAME = {
    "psycopg.Connection": ConnectionKind.PSYCOPG,
    "psycopg2.connection": ConnectionKind.PSYCOPG,
    "psycopg.AsyncConnection": ConnectionKind.ASYNC_PSYCOPG,
    "sqlalchemy.Connection": ConnectionKind.SQLALCHEMY,
    "sqlalchemy.Session": ConnectionKind.SQLALCHEMY,
    "sqlalchemy.scoped_session": ConnectionKind.SQLALCHEMY,
    "sqlalchemy.AsyncConnection": ConnectionKind.ASYNC_SQLALCHEMY,
    "sqlalchemy.AsyncSession": ConnectionKind.ASYNC_SQLALCHEMY,
    "sqlalchemy.async_scoped_session": ConnectionKind.ASYNC_SQLALCHEMY,
    "django.BaseDatabaseWrapper": ConnectionKind.DJANGO,
    "django.ConnectionProxy": ConnectionKind.DJANGO,
}


@overload
def publish(conn: object, type: Event) -> str: ...
@overload
def publish(conn: object, type: str, *, to: Addresses, **options: Unpack[EventOptions]) -> str: ...
def publish(
    conn: object, type: str | Event, *, to: Addresses | None = None, **options: Unpack[EventOptions]
) -> str:
    """Publish an Event, or a type with its fields, in the transaction of `conn`, and return the event's id.

    The caller commits: a commit sends the event, and a rollback sends nothing. An invalid argument
    raises InvalidError before any SQL runs, so the transaction stays usable.
    """
    return publish_many(conn, [resolve_event(type, to, options)])[0]


@overload
async def apublish(conn: object, type: Event) -> str: ...
@overload
async def apublish(conn: object, type: str, *, to: Addresses, **options: Unpack[EventOptions]) -> str: ...
async def apublish(
    conn: object, type: str | Event, *, to: Addresses | None = None, **options: Unpack[EventOptions]
) -> str:
    """The async version of `publish`."""
    return (await apublish_many(conn, [resolve_event(type, to, options)]))[0]


def publish_many(conn: object, events: Iterable[Event]) -> list[str]:
    """Publish `events` atomically, in one statement or request, and return their ids."""
    if isinstance(conn, Client):
        return conn.publish_many(events)
    if get_connection_kind(conn) in (ConnectionKind.ASYNC_PSYCOPG, ConnectionKind.ASYNC_SQLALCHEMY):
        raise TypeError(f"{type(conn).__name__} is asynchronous: use `await apublish(...)`")
    events = validate_events(events)
    _publish_on_connection(conn, events)
    return [event.event_id for event in events]


async def apublish_many(conn: Any, events: Iterable[Event]) -> list[str]:
    """The async version of `publish_many`."""
    events = validate_events(events)
    if isinstance(conn, Client):
        return await asyncio.to_thread(conn.publish_many, events)
    if (kind := get_connection_kind(conn)) in (ConnectionKind.PSYCOPG, ConnectionKind.SQLALCHEMY):
        raise TypeError(f"{type(conn).__name__} is not asynchronous: use `publish(...)`")
    if kind is not ConnectionKind.ASYNC_PSYCOPG:
        await _run_with_sync_connection(conn, lambda sync_conn: _publish_on_connection(sync_conn, events))
    elif recording.recorder is not None:
        await recording.recorder.record_events_async(conn, events)
    else:
        async with conn.cursor() as cursor:
            await cursor.execute(_build_statement(cursor), [[event.to_json() for event in events]])
    return [event.event_id for event in events]


def get_connection_kind(conn: object) -> ConnectionKind:
    for name in _get_class_names(conn):
        if name in _KINDS_BY_CLASS_NAME:
            return _KINDS_BY_CLASS_NAME[name]
    raise TypeError(
        f"cannot publish on a {type(conn).__name__}: pass the psycopg connection, SQLAlchemy session or"
        " connection, or Django connection of your transaction, or a tidings_client.Client"
    )


def _publish_on_connection(conn: Any, events: list[Event]) -> None:
    if recording.recorder is not None:
        recording.recorder.record_events(conn, events)
        return
    bodies = [event.to_json() for event in events]
    if get_connection_kind(conn) is ConnectionKind.SQLALCHEMY:
        from sqlalchemy import text

        conn.execute(text(_PUBLISH_SQL.format(":events")), {"events": bodies}).close()
        return
    with conn.cursor() as cursor:
        cursor.execute(_build_statement(cursor), [bodies])


async def _run_with_sync_connection(conn: Any, callback: Callable[[Any], None]) -> None:
    """Call `callback` with the synchronous SQLAlchemy or Django connection, without blocking the loop."""
    if get_connection_kind(conn) is ConnectionKind.ASYNC_SQLALCHEMY:
        is_scoped = "sqlalchemy.async_scoped_session" in _get_class_names(conn)
        await (conn() if is_scoped else conn).run_sync(callback)
        return
    from asgiref.sync import sync_to_async
    from django.db import connections

    # Django's connections are thread-local. sync_to_async runs in the thread that the async ORM uses.
    alias = conn.alias
    await sync_to_async(lambda: callback(connections[alias]))()


def _build_statement(cursor: object) -> str:
    is_raw = "psycopg.RawCursorMixin" in _get_class_names(cursor)
    return _PUBLISH_SQL.format("$1" if is_raw else "%s")


def _get_class_names(value: object) -> list[str]:
    return [f"{cls.__module__.partition('.')[0]}.{cls.__name__}" for cls in type(value).__mro__]
