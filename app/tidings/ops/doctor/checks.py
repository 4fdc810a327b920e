"""The checks of the configuration, as the environment of `tidings doctor` has it. See also ops/health.py."""

import time
from collections.abc import Iterator, Mapping
from contextlib import closing
from enum import StrEnum
from typing import NamedTuple

import psycopg
from sqlalchemy import select

from tidings.auth import TokenVerifier
from tidings.catalog.loader import build_catalog, read_sources
from tidings.catalog.model import Catalog
from tidings.channels.interface import ChannelContext
from tidings.channels.registry import create_transport
from tidings.channels.webhook import read_signing_keys
from tidings.db import tables
from tidings.db.connection import Connection, TransactionPoolingError, open_session
from tidings.db.database import Database
from tidings.db.listener import PROBE_TIMEOUT_SECONDS, Listener
from tidings.db.revision import get_head_revision, read_current_revision
from tidings.db.server_state import is_connection_limit_error, read_read_only_cause
from tidings.domain import MIN_POSTGRES_VERSION
from tidings.errors import SettingsError, TidingsError
from tidings.key_set import NO_USABLE_KEY, KeySet, KeySetError
from tidings.ops.health import CONNECTION_LIMIT_REMEDIATION
from tidings.recipients.query_check import check_host_queries
from tidings.settings import Settings, get_variable_name

MIN_SECRET_LENGTH = 16

CATALOG_REMEDIATION = "Fix the files until `tidings catalog check` passes, then run `tidings migrate`."
_DISABLED_DURABILITY_SETTINGS = """
    SELECT ARRAY(SELECT name FROM unnest(ARRAY['fsync', 'synchronous_commit']) name
                 WHERE current_setting(name) = 'off')
"""


class CheckStatus(StrEnum):
    OK = "ok"
    WARN = "warn"
    FAIL = "FAIL"
    SKIP = "skip"


OK, WARN, FAIL, SKIP = CheckStatus


class Result(NamedTuple):
    status: CheckStatus
    message: str
    remediation: str = ""


def get_first_line(error: BaseException) -> str:
    return str(error).partition("\n")[0]


def check_secrets(settings: Settings) -> list[Result]:
    message = "the API key, the operator's password and the token key are set, and differ"
    return list(_find_secret_errors(settings)) or [Result(OK, message)]


def _find_secret_errors(settings: Settings) -> Iterator[Result]:
    try:
        TokenVerifier(settings)
    except SettingsError as error:
        yield Result(FAIL, str(error), "Configure the web processes with the key that signs your tokens.")
    remediation = "Set it on every web process. `openssl rand -hex 32` generates a value."
    for name in ("api_key", "ops_password"):
        value, variable = getattr(settings, name), get_variable_name(name)
        if not value:
            yield Result(FAIL, f"{variable} is not set", remediation)
        elif len(value) < MIN_SECRET_LENGTH:
            yield Result(WARN, f"{variable} is shorter than {MIN_SECRET_LENGTH} characters", remediation)
    variables_by_value: dict[str, str] = {}
    for name in ("api_key", "ops_password", "jwt_secret"):
        value, variable = getattr(settings, name), get_variable_name(name)
        if value and variables_by_value.setdefault(value, variable) != variable:
            message = f"{variable} is the same as {variables_by_value[value]}"
            yield Result(FAIL, message, "Use a different value for each: `openssl rand -hex 32`.")


def check_key_set(url: str) -> Result:
    try:
        if keys := KeySet(url).fetch_keys():
            return Result(OK, f"usable signing keys: {len(keys)}")
        cause = NO_USABLE_KEY
    except (KeySetError, SettingsError) as error:
        cause = str(error)
    remediation = "Correct TIDINGS_JWT_JWKS_URL, or allow the web processes to reach it."
    return Result(FAIL, f"cannot fetch the JWKS: {cause}", remediation)


def check_server(conn: Connection) -> Result:
    major = conn.info.server_version // 10_000
    [(disabled_settings,)] = conn.execute(_DISABLED_DURABILITY_SETTINGS)
    if major < MIN_POSTGRES_VERSION:
        return Result(FAIL, f"Postgres {major} is too old", f"Upgrade to {MIN_POSTGRES_VERSION} or newer.")
    if conn.info.parameter_status("server_encoding") != "UTF8":
        return Result(FAIL, "its encoding is not UTF8", "Use a database created with ENCODING 'UTF8'.")
    if cause := read_read_only_cause(conn):
        remediation = "Make it writable, or point TIDINGS_DATABASE_URL at the primary. Delivery then resumes."
        return Result(FAIL, f"it is read-only: {cause}", remediation)
    if disabled_settings:
        message = f"a crash can lose committed events: {' and '.join(disabled_settings)} off"
        return Result(WARN, message, "Enable it in postgresql.conf, or for the role or database.")
    return Result(OK, f"Postgres {major}, writable and durable")


def check_migrations(conn: Connection) -> Result:
    current, head = read_current_revision(conn), get_head_revision()
    if current is None or current < head:
        message = f"the schema is at revision {current}, not {head}" if current else "the schema is missing"
        return Result(FAIL, message, "Run `tidings migrate`.")
    if current > head:
        message = f"the schema is at revision {current}, ahead of this Tidings ({head})"
        return Result(WARN, message, "Upgrade Tidings on this machine.")
    return Result(OK, f"at revision {head}, the latest")


def check_listen(db: Database) -> Result:
    remediation = (
        "Set TIDINGS_LISTEN_URL to the same database, reached directly or through a pooler in session mode."
    )
    try:
        with open_session(db.listen_url) as conn:
            if conn.is_standby:
                return Result(FAIL, "the server is a standby, which rejects LISTEN", remediation)
    except TransactionPoolingError as error:
        return Result(FAIL, f"{error}, so LISTEN is unavailable and sockets get no pushes", remediation)
    except psycopg.Error as error:
        remediation = CONNECTION_LIMIT_REMEDIATION if is_connection_limit_error(error) else remediation
        return Result(FAIL, f"cannot connect: {get_first_line(error)}", remediation)
    deadline = time.monotonic() + PROBE_TIMEOUT_SECONDS
    with closing(Listener(db)) as listener:
        while not listener.is_healthy and time.monotonic() < deadline:
            listener.wait_for_notify(0.2)
        if listener.is_healthy:
            return Result(OK, "LISTEN receives NOTIFY")
    message = "LISTEN receives no NOTIFY sent through TIDINGS_DATABASE_URL, so sockets get no pushes"
    return Result(FAIL, message, remediation)


def check_pooler(conn: Connection) -> Result:
    if conn.is_shared:
        return Result(OK, "in use: settings apply per transaction, and no statement is prepared")
    return Result(OK, "none detected")


def check_catalog(
    db: Database, catalog: Catalog, settings: Settings, environ: Mapping[str, str]
) -> list[Result]:
    results = list(_compare_with_files(db, settings)) if settings.catalog else []
    remediation = "Fix the query, or grant Tidings's role SELECT on its tables. Then run `tidings migrate`."
    results += (Result(FAIL, message, remediation) for message in check_host_queries(db, catalog))
    for webhook in catalog.webhooks.values():
        try:
            read_signing_keys(webhook, environ)
        except SettingsError as error:
            results.append(Result(WARN, str(error), "Only the webhook workers need it."))
    summary = f"types: {len(catalog.types)}, locales: {' '.join(catalog.locales)}"
    return results or [Result(OK, f"valid, and its queries run ({summary})")]


def check_channel(context: ChannelContext) -> Iterator[Result]:
    try:
        transport = create_transport(context)
    except SettingsError as error:
        yield Result(
            FAIL, str(error), "Set it for the workers. Until then, the channel's messages stay queued."
        )
        return
    for check in transport.check_channel():
        yield Result(FAIL if check.remediation else OK, check.message, check.remediation or "")
    # A service worker resolves a path against its own origin.
    if not context.settings.app_url and context.channel.transport != "web_push":
        yield Result(WARN, "a link that is a path cannot be made absolute", "Set TIDINGS_APP_URL.")


def _compare_with_files(db: Database, settings: Settings) -> Iterator[Result]:
    try:
        build_catalog(sources := read_sources(settings.catalog))
    except TidingsError as error:
        yield Result(FAIL, f"TIDINGS_CATALOG does not load: {error}", CATALOG_REMEDIATION)
        return
    with db.connect() as conn:
        [row] = conn.execute_core(select(tables.catalog.c.sources))
    if [source["text"] for source in row.sources] != [source.text for source in sources]:
        yield Result(WARN, "the stored catalog differs from TIDINGS_CATALOG", "Run `tidings migrate`.")
