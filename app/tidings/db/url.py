"""Postgres URLs, as providers and other frameworks write them, converted to libpq parameters."""

import re
from dataclasses import dataclass
from typing import Any
from urllib.parse import unquote

import psycopg
from psycopg.conninfo import conninfo_to_dict

from tidings.errors import SettingsError

_SCHEME = re.compile(r"([a-z][a-z0-9+._-]*(?::[a-z]+)?)://", re.IGNORECASE)
_POSTGRES_SCHEME = re.compile(r"(jdbc:)?(postgres|postgresql|postgis|pgsql|psql)(\+\w+)?", re.IGNORECASE)
_LIBPQ_PARAMETERS = frozenset(option.keyword.decode() for option in psycopg.pq.Conninfo.get_defaults())
# These configure another client's pool, statement cache, encoding or default schema, in lower case.
_IGNORED_PARAMETERS = frozenset(
    {
        *("connection_limit", "pool", "pool_size", "pool_timeout", "pool_max_conns", "pool_min_conns"),
        *("max_idle_connection_lifetime", "max_connection_lifetime", "conn_max_age", "socket_timeout"),
        *("statement_cache_size", "prepared_statement_cache_size", "prepared_statements", "preparethreshold"),
        *("schema", "currentschema", "encoding", "charset", "serverversion", "reconnect", "uselibpqcompat"),
        *("supa", "workaround", "applicationname"),
    }
)
_SSL_MODES = ("disable", "allow", "prefer", "require", "verify-ca", "verify-full")
_SSL_MODE_ALIASES = {
    "true": "require",
    "1": "require",
    "no-verify": "require",
    "false": "disable",
    "0": "disable",
}
_EXPECTED_FORMAT = (
    "must look like postgresql://user:password@host:5432/name, "
    "with any @ / ? % or space in the password percent-encoded"
)


@dataclass(frozen=True, slots=True, repr=False)
class DatabaseUrl:
    parameters: dict[str, Any]
    declares_pooler: bool


def parse_database_url(url: str, variable_name: str = "TIDINGS_DATABASE_URL") -> DatabaseUrl:
    """Accept a URL or libpq's `key=value` format. An error never quotes the user or the password."""
    try:
        url, declares_pooler = _normalize_url(url)
        parameters = conninfo_to_dict(url)
        _validate_parameters(parameters)
    except psycopg.ProgrammingError, UnicodeError:  # their messages quote the password
        raise SettingsError(f"{variable_name} {_EXPECTED_FORMAT}") from None
    except ValueError as error:
        raise SettingsError(f"{variable_name} {error}") from None
    if any("," in str(parameters.get(name)) for name in ("host", "hostaddr")):
        parameters.setdefault("target_session_attrs", "primary")  # libpq would settle for a standby
    return DatabaseUrl(parameters, declares_pooler)


def _normalize_url(url: str) -> tuple[str, bool]:
    if not (scheme := _SCHEME.match(url)):
        return url, False
    if not _POSTGRES_SCHEME.fullmatch(scheme[1]):
        raise ValueError(f"has the unsupported scheme '{scheme[1]}'; use postgresql://")
    # Like libpq, end the credentials at the first @ that precedes any slash.
    credentials, location, query = re.findall(r"(?s)([^@/]*@)?([^?]*)\??(.*)", url[scheme.end() :])[0]
    if "@" in location:
        raise ValueError(_EXPECTED_FORMAT)
    libpq_pairs: list[str] = []
    declares_pooler = False
    for pair in filter(None, query.split("&")):
        name, _, value = map(unquote, pair.partition("="))
        if name == "pgbouncer":
            declares_pooler = value.lower() not in ("false", "0")
        elif name in ("ssl", "sslmode"):
            # A later pair overrides an earlier one, and `sslmode` takes precedence over `ssl`.
            index = 0 if name == "ssl" else len(libpq_pairs)
            libpq_pairs.insert(index, f"sslmode={_SSL_MODE_ALIASES.get(value.lower(), value.lower())}")
        elif name in _LIBPQ_PARAMETERS or name == "requiressl":
            libpq_pairs.append(pair)
        elif name.lower() not in _IGNORED_PARAMETERS:
            # Text that precedes an @ may be part of an unencoded password.
            if "@" in query or not re.fullmatch(r"[\w.-]+=.*", pair):
                raise ValueError(_EXPECTED_FORMAT)
            raise ValueError(f"has the unsupported query parameter '{name}'")
    return f"postgresql://{credentials}{location}?{'&'.join(libpq_pairs)}", declares_pooler


def _validate_parameters(parameters: dict[str, Any]) -> None:
    """libpq reports these only when it connects, where they would be retried as an outage."""
    if not re.fullmatch(r"[0-9, ]*", parameters.get("port", "")):
        raise ValueError(f"has a port that is not a number; it {_EXPECTED_FORMAT}")
    if parameters.get("sslmode", "prefer") not in _SSL_MODES:
        raise ValueError(f"has an unsupported sslmode; use one of {', '.join(_SSL_MODES)}")
