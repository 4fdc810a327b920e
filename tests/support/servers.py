"""Real Postgres and Redis servers, the same that `tidings up` runs."""

import hashlib
import hmac
import secrets
import subprocess
from base64 import b64encode

import psycopg

from tests.support.ports import allocate_port
from tidings.devstack.servers import ROLE, PrivatePostgres, PrivateRedis

_NONDURABLE_SETTINGS = {
    "fsync": "off",
    "full_page_writes": "off",
    "shared_buffers": "'128MB'",  # DROP DATABASE and each checkpoint scan all buffers
}


def start_postgres(directory):
    server = PrivatePostgres(
        directory / "postgres", directory / "postgres.log", allocate_port(), secrets.token_hex(16)
    )
    server.start()
    return server


def start_nondurable_postgres(directory):
    """A server on which databases and connections cost less CPU time. `tidings doctor` warns of its fsync=off."""
    server = start_postgres(directory)
    with psycopg.connect(server.get_url(), autocommit=True) as conn:
        conn.execute(f"ALTER ROLE {ROLE} PASSWORD '{_build_scram_verifier(conn.info.password)}'")
        for name, value in _NONDURABLE_SETTINGS.items():
            conn.execute(f"ALTER SYSTEM SET {name} = {value}")
    server.stop()
    server.start()
    return server


def _build_scram_verifier(password):
    """With 1 iteration instead of 4,096, which take a third of a connection's CPU time.

    The setting scram_iterations requires Postgres 16.
    """
    salt = secrets.token_bytes(16)
    salted_password = hashlib.pbkdf2_hmac("sha256", password.encode(), salt, 1)
    stored_key = hashlib.sha256(hmac.digest(salted_password, b"Client Key", "sha256")).digest()
    server_key = hmac.digest(salted_password, b"Server Key", "sha256")
    return (b"SCRAM-SHA-256$1:%s$%s:%s" % tuple(map(b64encode, (salt, stored_key, server_key)))).decode()


def start_redis(directory):
    server = PrivateRedis(
        directory / "redis.conf", directory / "redis.log", allocate_port(), secrets.token_hex(16)
    )
    server.start()
    return server


def create_database(server, template="template1"):
    """Create a database and return its URL."""
    name = f"test_{secrets.token_hex(6)}"
    with psycopg.connect(server.get_url(), autocommit=True) as conn:
        # FILE_COPY takes half the CPU time, but its checkpoint calls fsync for each of about 400 files.
        strategy = "FILE_COPY" if conn.execute("SHOW fsync").fetchone() == ("off",) else "WAL_LOG"
        conn.execute(f"CREATE DATABASE {name} TEMPLATE {template} STRATEGY {strategy}")
    return server.get_url(name)


def drop_database(server, url):
    execute_sql(server.get_url(), f"DROP DATABASE {url.rpartition('/')[2]} WITH (FORCE)")


def execute_sql(url, query, params=None):
    """Run one statement and commit it. Returns its rows as tuples."""
    with psycopg.connect(url, autocommit=True) as conn:
        cursor = conn.execute(query, params)
        return cursor.fetchall() if cursor.description is not None else []


def run_psql(server, url, *args, check=True):
    """Run the server's own psql, without the developer's psqlrc. Returns the CompletedProcess."""
    argv = [server.bin / "psql", "--no-psqlrc", url, *args]
    result = subprocess.run(argv, capture_output=True, text=True, check=False)
    assert not (check and (result.returncode or result.stderr)), result.stderr
    return result
