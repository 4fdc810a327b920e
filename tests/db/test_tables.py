"""The Core tables match the migrations, and Core statements run on our connections."""

from typing import NamedTuple

import psycopg
import pytest
from sqlalchemy import bindparam, delete, inspect, select
from sqlalchemy.dialects.postgresql import insert

from tidings.db import tables
from tidings.db.statements import match_any
from tidings.domain import EventState


class DirectoryEntry(NamedTuple):
    attributes: dict
    id: str


@pytest.fixture
def conn(db):
    with db.connect() as connection:
        yield connection


def test_each_table_has_the_migrated_columns_and_types(db):
    def describe_type(column_type):
        return column_type.compile(db.engine.dialect).replace(' COLLATE "C"', "")

    migrated = inspect(db.engine).get_multi_columns(schema="tidings")
    for table in tables.metadata.tables.values():
        expected = {
            column["name"]: describe_type(column["type"]) for column in migrated["tidings", table.name]
        }
        assert {column.name: describe_type(column.type) for column in table.c} == expected


def test_a_core_statement_binds_json_lists_and_enums_and_decodes_rows_by_name(conn):
    recipients = tables.recipients
    rows = [
        {"kind": "user", "id": id, "attributes": {"rate": "5%"}} for id in ("%s", EventState.DONE, "other")
    ]
    conn.execute_core(insert(recipients).values(rows))
    selected = recipients.c.id.in_(["%s", EventState.DONE])
    query = select(recipients.c.id, recipients.c.attributes).where(selected).order_by(recipients.c.id)
    assert conn.execute_core(query, DirectoryEntry).fetchall() == [
        ({"rate": "5%"}, "%s"),
        ({"rate": "5%"}, "done"),
    ]
    by_json = recipients.c.attributes["rate"].astext == "5%"
    deleted = conn.execute_core(delete(recipients).where(by_json, ~selected).returning(recipients.c.id))
    assert [row.id for row in deleted] == ["other"]


def test_a_constant_statement_takes_new_values_in_each_call_and_requires_all_of_them(conn):
    groups = tables.groups
    conn.execute_core(insert(groups).values([{"kind": kind, "id": kind} for kind in ("a", "b", "c")]))
    is_selected = match_any(groups.c.id, bindparam("ids"))
    query = select(groups.c.id).where(groups.c.kind.in_(["a", "b"]), is_selected)
    assert conn.execute_constant(query, {"ids": ["a", "c"]}).fetchall() == [("a",)]
    assert conn.execute_constant(query, {"ids": ["b"]}).fetchall() == [("b",)]
    with pytest.raises(psycopg.ProgrammingError, match="missing: ids"):
        conn.execute_constant(query, {})


def test_delete_batch_skips_locked_rows_and_stops_at_the_row_limit(db, conn):
    groups = tables.groups
    conn.execute_core(insert(groups).values([{"kind": "shop", "id": id} for id in "abcde"]))
    with db.transaction() as other:
        other.execute_core(select(groups).where(groups.c.id == "a").with_for_update())
        assert [conn.delete_batch(groups, 2, groups.c.id != "b") for _ in range(3)] == [2, 1, 0]
    assert sorted(conn.execute_core(select(groups.c.id))) == [("a",), ("b",)]
