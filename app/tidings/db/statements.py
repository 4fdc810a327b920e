"""Compiles Core statements for psycopg, and builds the clauses that several packages use."""

from collections.abc import Iterable, Mapping, Sequence
from functools import lru_cache
from typing import Any

from psycopg.types.json import Jsonb
from sqlalchemy import (
    JSON,
    BindParameter,
    ClauseElement,
    ColumnElement,
    Delete,
    Text,
    Update,
    any_,
    cast,
    func,
    literal_column,
    select,
    tuple_,
)
from sqlalchemy.dialects.postgresql import ARRAY
from sqlalchemy.dialects.postgresql.psycopg import PGDialect_psycopg
from sqlalchemy.sql.compiler import SQLCompiler

_DIALECT = PGDialect_psycopg(paramstyle="pyformat")  # type: ignore[no-untyped-call]

type CompiledStatement = tuple[str, dict[str, Any]]  # the arguments of Cursor.execute()
type ArrayValues = Sequence[Any] | BindParameter[Any]


def compile_statement(statement: ClauseElement) -> CompiledStatement:
    """A bindparam() without a value is omitted from the parameters, so that psycopg reports it as missing."""
    compiled = statement.compile(dialect=_DIALECT)
    assert isinstance(compiled, SQLCompiler)
    json_names = {name for bind, name in compiled.bind_names.items() if isinstance(bind.type, JSON)}
    unbound_names = {name for bind, name in compiled.bind_names.items() if bind.required}
    expanded = compiled.construct_expanded_state(dict.fromkeys(unbound_names))
    return expanded.statement, {
        name: Jsonb(value) if name in json_names and value is not None else value
        for name, value in expanded.parameters.items()
        if name not in unbound_names
    }


_compile_once = lru_cache(maxsize=256)(compile_statement)


def bind_statement(statement: ClauseElement, values: Mapping[str, Any]) -> CompiledStatement:
    """`statement` is a module constant, which is compiled once. psycopg adapts `values`, so JSON needs Jsonb."""
    text, params = _compile_once(statement)
    return text, {**params, **values}


def bind_array(column: ColumnElement[Any], values: ArrayValues) -> ColumnElement[Any]:
    """Return one array parameter whose elements have the type of `column`."""
    return cast(values, ARRAY(column.type))


def match_any(column: ColumnElement[Any], values: ArrayValues) -> ColumnElement[bool]:
    """`column = ANY (values)`. Unlike in_(), it has one parameter for any number of values."""
    return column == any_(bind_array(column, values))


def match_keys(columns: Iterable[ColumnElement[Any]], *arrays: ArrayValues) -> ColumnElement[bool]:
    """`(columns) IN (SELECT * FROM unnest(arrays))`, with one of `arrays` for each column."""
    key = tuple_(*columns)
    unnested = func.unnest(*map(bind_array, key.clauses, arrays, strict=True))
    return key.in_(select(literal_column("*")).select_from(unnested))


def match_recipient_keys(
    columns: Iterable[ColumnElement[Any]], values: ArrayValues, kind: object, recipient_id: object
) -> ColumnElement[bool]:
    """`(columns) IN (SELECT unnest(values), kind, recipient_id)`: one primary key lookup for each of `values`."""
    key = tuple_(*columns)
    unnested = func.unnest(bind_array(key.clauses[0], values))
    return key.in_(select(unnested, cast(kind, Text), cast(recipient_id, Text)))


def limit_to_batch(
    statement: Delete | Update, row_limit: int, *conditions: ColumnElement[bool]
) -> Delete | Update:
    """Restrict `statement` to at most `row_limit` rows that match `conditions` and are not locked."""
    ctid: ColumnElement[Any] = literal_column("ctid")
    batch = select(ctid).select_from(statement.table).where(*conditions).correlate(None)
    locked = batch.limit(row_limit).with_for_update(skip_locked=True)
    return statement.where(ctid == any_(func.array(locked.scalar_subquery())))
