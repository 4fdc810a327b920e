"""Schema revision numbers. Every command checks them at startup, so this module does not import alembic."""

import pkgutil

import psycopg

from tidings.db.database import Connection
from tidings_migrations import versions
from tidings_migrations.scripts import compute_function_checksum


def get_head_revision() -> str:
    """A revision's module is named r<revision>_<subject>."""
    return max(module.name for module in pkgutil.iter_modules(versions.__path__)).partition("_")[0][1:]


def read_current_revision(conn: Connection) -> str | None:
    try:
        row = conn.execute("SELECT version_num FROM tidings.alembic_version").fetchone()
    except psycopg.errors.UndefinedTable:
        return None
    return row[0] if row else None


def is_schema_current(conn: Connection) -> bool:
    """Whether the tables and the functions are those of this release."""
    if read_current_revision(conn) != get_head_revision():
        return False
    query = "SELECT FROM tidings.function_checksum WHERE checksum = %s"
    return conn.execute(query, [compute_function_checksum()]).rowcount > 0
