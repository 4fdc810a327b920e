"""Queries about the Postgres server: its connection limits, and whether it accepts writes."""

import re
from dataclasses import dataclass

import psycopg
from psycopg.rows import class_row

from tidings.db.connection import Connection

MAX_RESERVED_SLOTS = 10

# libpq provides no SQLSTATE for a rejected connection. The last two messages are PgBouncer's.
_LIMIT_MESSAGE = re.compile(
    "too many connections|too many clients|remaining connection slots|no more connections|max_client_conn"
)

# pg_stat_activity shows every session's role and database to any role. Superusers are exempt from
# CONNECTION LIMIT.
_LIMITS = """
    WITH sessions AS (SELECT datid, usesysid FROM pg_stat_activity WHERE datid IS NOT NULL AND usesysid IS NOT NULL),
         login AS (SELECT oid, rolname, rolconnlimit, rolsuper FROM pg_roles WHERE rolname = session_user)
    SELECT 'max_connections' AS name,
           current_setting('max_connections')::integer - current_setting('superuser_reserved_connections')::integer
               - coalesce(current_setting('reserved_connections', true)::integer, 0) AS slot_count,
           (SELECT count(*) FROM sessions) AS used_count
    UNION ALL
    SELECT 'the CONNECTION LIMIT of role ' || rolname, rolconnlimit,
           (SELECT count(*) FROM sessions WHERE usesysid = login.oid)
    FROM login WHERE rolconnlimit >= 0 AND NOT rolsuper
    UNION ALL
    SELECT 'the CONNECTION LIMIT of database ' || datname, datconnlimit,
           (SELECT count(*) FROM sessions WHERE datid = d.oid)
    FROM pg_database d, login WHERE datname = current_database() AND datconnlimit >= 0 AND NOT rolsuper
"""
# ALTER ROLE and ALTER DATABASE affect only new sessions, so their setting is read from the catalog.
_READ_ONLY_STATE = """
    SELECT pg_is_in_recovery(), current_setting('transaction_read_only')::boolean OR coalesce((
        SELECT split_part(setting, '=', 2)::boolean FROM pg_db_role_setting, unnest(setconfig) AS setting
        WHERE setdatabase IN (0, (SELECT oid FROM pg_database WHERE datname = current_database()))
          AND setrole IN (0, (SELECT oid FROM pg_roles WHERE rolname = session_user))
          AND starts_with(setting, 'default_transaction_read_only=') AND NOT %s
        ORDER BY setrole = 0, setdatabase = 0 LIMIT 1), false)
"""


@dataclass(frozen=True, slots=True)
class ConnectionLimit:
    name: str
    slot_count: int
    used_count: int

    @property
    def reserved_count(self) -> int:
        """The slots that pools leave free for the host, and for Tidings processes that have no connection."""
        return min(self.slot_count // 4, MAX_RESERVED_SLOTS)

    @property
    def spare_count(self) -> int:
        """Negative if reserved slots are in use."""
        return self.slot_count - self.reserved_count - self.used_count


def read_connection_limit(conn: Connection) -> ConnectionLimit:
    """The limit with the fewest spare slots, among those of the server, the role and the database."""
    limits = conn.cursor(row_factory=class_row(ConnectionLimit)).execute(_LIMITS, prepare=False)
    return min(limits, key=lambda limit: limit.spare_count)


def is_connection_limit_error(error: BaseException) -> bool:
    return isinstance(error, psycopg.OperationalError) and bool(_LIMIT_MESSAGE.search(str(error)))


def read_read_only_cause(conn: Connection) -> str | None:
    """None if the server accepts writes."""
    is_set_by_url = "default_transaction_read_only" in conn.info.options
    [(is_standby, is_read_only)] = conn.execute(_READ_ONLY_STATE, [is_set_by_url])
    if is_standby:
        return "the server is a standby"
    return "default_transaction_read_only is on" if is_read_only else None
