"""Runs the catalog's queries with sample parameters, for `tidings catalog check`."""

from collections.abc import Iterator
from datetime import UTC, datetime

import psycopg

from tidings.catalog.model import Catalog, HostQuery
from tidings.db.database import Database
from tidings.errors import HostQueryError
from tidings.recipients import host_queries
from tidings.recipients.host_queries import FIRST_ROW_WRAPPER, Parameters, run_host_query

_SAMPLE_IDS = {"text": "0", "bigint": "0", "uuid": "00000000-0000-0000-0000-000000000000"}
_NO_TENANT = ("text", None)  # valid for a cast to any type
# The outer join yields a row with the column names even if the query returns none.
_COLUMN_NAMES = f"""
    SELECT jsonb_object_keys(to_jsonb(shape))
    FROM (SELECT first_row.* FROM (SELECT) AS anchor LEFT JOIN ({FIRST_ROW_WRAPPER}) AS first_row ON true) AS shape
"""
_REQUIRED_COLUMNS = ("event_id", "type", "to_kind", "to_id")
_COLUMNS = (*_REQUIRED_COLUMNS, "args", "ref_type", "ref_id", "actor", "expires_at", "deliver_at", "tenant")


def check_host_queries(db: Database, catalog: Catalog) -> list[str]:
    """Return a message for each problem in a query, including those of disabled sources."""
    problems = []
    for query, parameters, wrapper_sql in _iterate_queries(catalog):
        try:
            rows = list(run_host_query(db, query, parameters, wrapper_sql))
        except HostQueryError as error:
            cause = error.__cause__
            detail = cause.diag.message_primary if isinstance(cause, psycopg.Error) else None
            problems.append(f"{query.name}: {detail or error}")
        else:
            if wrapper_sql == _COLUMN_NAMES:
                column_names = [name for (name,) in rows]
                problems += (f"{query.name}: {problem}" for problem in _check_columns(column_names))
    return problems


def _check_columns(names: list[str]) -> Iterator[str]:
    yield from (f"has no column {name}" for name in _REQUIRED_COLUMNS if name not in names)
    for name in names:
        if name not in _COLUMNS:
            yield f"has a column {name}, but an event has only {', '.join(_COLUMNS)}"
    if ("ref_type" in names) != ("ref_id" in names):
        yield "must have both ref_type and ref_id, or neither"


def _iterate_queries(catalog: Catalog) -> Iterator[tuple[HostQuery, Parameters, str]]:
    for query in catalog.recipients.values():
        yield query, {"ids": (f"{query.id_type}[]", [_build_sample_id(query.id_type)[1]])}, FIRST_ROW_WRAPPER
    for group in catalog.groups.values():
        yield (
            group.query,
            {"id": _build_sample_id(group.query.id_type), "tenant": _NO_TENANT},
            FIRST_ROW_WRAPPER,
        )
    account_id = _build_sample_id(host_queries.get_account_id_type(catalog))
    for check in filter(None, (rule.check for rule in catalog.targets.values())):
        parameters = {"id": _build_sample_id(check.id_type), "account_id": account_id, "tenant": _NO_TENANT}
        yield check, parameters, FIRST_ROW_WRAPPER
    for source in catalog.sources.values():
        yield source.query, host_queries.build_due_parameters(datetime.now(UTC)), _COLUMN_NAMES


def _build_sample_id(id_type: str) -> tuple[str, object]:
    return id_type, host_queries.parse_host_id(_SAMPLE_IDS[id_type], id_type)
