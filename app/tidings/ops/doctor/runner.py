"""Runs the checks in order, and skips those that depend on a failed check."""

import time
from collections.abc import Iterator, Mapping
from contextlib import closing
from dataclasses import replace

import psycopg
from redis import ReadOnlyError, Redis, RedisError

from tidings.catalog.repository import CatalogCache
from tidings.channels.interface import ChannelContext
from tidings.db.database import Database, is_outage
from tidings.db.server_state import is_connection_limit_error
from tidings.errors import SettingsError, TidingsError
from tidings.events.external_outbox import create_external_outboxes
from tidings.ops import health
from tidings.ops.doctor import checks
from tidings.ops.doctor.checks import FAIL, OK, SKIP, WARN, Result
from tidings.ops.heartbeat import HEARTBEAT_INTERVAL_SECONDS
from tidings.ops.status import ProcessStatus, read_database_status, read_process_status
from tidings.queues import QUEUES, connect_redis
from tidings.settings import Settings

_DATABASE_CHECKS = ("pooler", "migrations", "listen", "catalog", "capacity", "backlog")


def run_checks(environ: Mapping[str, str]) -> Iterator[tuple[str, Result]]:
    """Yield each result with the name of its check."""
    try:
        settings = Settings.from_env(environ)
    except SettingsError as error:
        yield "settings", Result(FAIL, str(error), "Correct it and rerun: the other checks depend on it.")
        return
    yield from (("secrets", result) for result in checks.check_secrets(settings))
    if settings.jwt_jwks_url:
        yield "key set", checks.check_key_set(settings.jwt_jwks_url)
    skipped_names = dict.fromkeys(_DATABASE_CHECKS)
    try:
        for name, result in _run_database_checks(settings, environ):
            skipped_names.pop(name, None)
            yield name, result
    except (psycopg.Error, SettingsError) as error:
        remediation = "Start Postgres, or correct TIDINGS_DATABASE_URL or TIDINGS_LISTEN_URL."
        if is_connection_limit_error(error):
            remediation = health.CONNECTION_LIMIT_REMEDIATION
        elif isinstance(error, psycopg.Error) and not is_outage(error):
            remediation = "Use a role with privileges on the tables and functions of the schema `tidings`."
        yield "database", Result(FAIL, checks.get_first_line(error), remediation)
    yield from ((name, Result(SKIP, "requires the checks above")) for name in skipped_names)
    yield from _run_redis_checks(settings)


def _run_database_checks(settings: Settings, environ: Mapping[str, str]) -> Iterator[tuple[str, Result]]:
    with closing(Database(replace(settings, pool_size=2))) as db:
        with db.connect() as conn:
            yield "database", checks.check_server(conn)
            yield "pooler", checks.check_pooler(conn)
            yield "migrations", (migrations := checks.check_migrations(conn))
        yield "listen", checks.check_listen(db)
        if migrations.status == FAIL:
            return
        try:
            catalog = (catalogs := CatalogCache(db)).get_catalog()
        except TidingsError as error:
            yield "catalog", Result(FAIL, str(error), checks.CATALOG_REMEDIATION)
            return
        yield from (("catalog", result) for result in checks.check_catalog(db, catalog, settings, environ))
        for name, channel in catalog.channels.items():
            context = ChannelContext(channel, catalog, settings, db, environ)
            yield from ((name, result) for result in checks.check_channel(context))
        outboxes = create_external_outboxes(settings, db)
        status = read_database_status(db, catalogs, outboxes)
    for outbox in outboxes:
        outbox.source.close()
    if status:
        summaries = {
            "capacity": f"connections: {status.connection_usage}",
            "backlog": f"{status.backlog.due_count:,} due, none delayed or failed",
        }
        if status.outboxes:
            summaries["outboxes"] = ", ".join(
                f"{each.name}: {each.event_count:,}" for each in status.outboxes
            )
        yield from _report_findings(health.evaluate_checks(health.DATABASE_CHECKS, status), summaries)


def _run_redis_checks(settings: Settings) -> Iterator[tuple[str, Result]]:
    try:
        with connect_redis(settings) as redis:
            redis.set("tidings:doctor", "", ex=1)  # raises ReadOnlyError on a replica
            status = _wait_for_processes(redis)
    except (RedisError, SettingsError) as error:
        message, remediation = checks.get_first_line(error), "Start Redis, or correct TIDINGS_REDIS_URL."
        if isinstance(error, ReadOnlyError):
            message = "it is read-only: the server is a replica"
            remediation = "Promote it, or point TIDINGS_REDIS_URL at the primary."
        yield "redis", Result(FAIL, message, f"{remediation} Until then, events stay in Postgres.")
        yield from ((name, Result(SKIP, "requires Redis")) for name in ("workers", *health.EFFECT_IF_MISSING))
        return
    counts = status.counts_by_type
    summaries = {
        "redis": "available and writable",
        "workers": ", ".join(f"{queue}: {counts[queue]}" for queue in QUEUES),
        **{name: f"{counts[name]} running" for name in health.EFFECT_IF_MISSING},
    }
    yield from _report_findings(health.evaluate_checks(health.PROCESS_CHECKS, status), summaries)


def _report_findings(findings: health.Findings, summaries: Mapping[str, str]) -> Iterator[tuple[str, Result]]:
    """A topic without findings is OK, with its message from `summaries`."""
    results: dict[str, list[Result]] = {topic: [] for topic in summaries}
    for _, finding in findings:
        remediation = finding.remediation + (f" See /ops/{finding.page}" if finding.page else "")
        result = Result(FAIL if finding.is_failure else WARN, finding.message, remediation)
        results.setdefault(finding.topic, []).append(result)
    for topic, topic_results in results.items():
        yield from ((topic, result) for result in topic_results or [Result(OK, summaries[topic])])


def _wait_for_processes(redis: Redis) -> ProcessStatus:
    """Allow one heartbeat interval, in case a process or Redis has just started."""
    deadline = time.monotonic() + HEARTBEAT_INTERVAL_SECONDS + 1
    while True:
        status = read_process_status(redis)
        if (all(status.counts_by_type.values()) and not status.unready_count) or time.monotonic() > deadline:
            return status
        time.sleep(0.2)
