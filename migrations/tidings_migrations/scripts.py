"""Runs SQL files on the migration's connection: those of a revision, and the current functions."""

import re
from hashlib import sha256
from importlib.resources import files

import sqlalchemy
lazy from alembic import op  # not needed to check whether the functions are current

# CREATE SCHEMA IF NOT EXISTS requires the CREATE privilege, which the schema's owner may lack.
CREATE_SCHEMA = "DO $$ BEGIN IF to_regnamespace('tidings') IS NULL THEN CREATE SCHEMA tidings; END IF; END $$"
_REVOKE_EXECUTE = "REVOKE EXECUTE ON ALL FUNCTIONS IN SCHEMA tidings FROM PUBLIC;"
_STORE_CHECKSUM = sqlalchemy.text("""
    INSERT INTO tidings.function_checksum AS stored (checksum) VALUES (:checksum)
    ON CONFLICT (only_row) DO UPDATE SET checksum = excluded.checksum WHERE stored.checksum <> excluded.checksum
""")

# Hosts call the first two during a migration, and indexes depend on the others.
_REPLACEABLE_FUNCTIONS = sqlalchemy.text("""
    SELECT CAST(oid AS regprocedure) FROM pg_proc
    WHERE pronamespace = to_regnamespace('tidings')
      AND proname NOT IN ('publish', 'wake_dispatcher', 'extract_reference_id', 'extract_participant_ids')
""")


def read_scripts(*directory_names: str) -> dict[str, str]:
    """Return the text of each .sql file in a directory of this package, by name without the suffix."""
    return {
        path.name.removesuffix(".sql"): path.read_text(encoding="utf-8")
        for path in files("tidings_migrations").joinpath(*directory_names).iterdir()
        if path.name.endswith(".sql")
    }


def execute_script(script: str) -> None:
    op.get_bind().exec_driver_sql(script, execution_options={"no_parameters": True})


def run_scripts(revision: str, *names: str) -> None:
    scripts = read_scripts("sql", revision)
    for name in names:
        execute_script(scripts[name])


def lock_tables() -> None:
    """Wait for running processes, in their own lock order. The outbox stays unlocked, so hosts can publish."""
    execute_script("LOCK tidings.events, tidings.inboxes")


def drop_functions() -> None:
    """Drop what functions/ installed, with its triggers, so that signatures and row types can change."""
    for (signature,) in op.get_bind().execute(_REPLACEABLE_FUNCTIONS).all():
        execute_script(f"DROP FUNCTION {signature} CASCADE")
    execute_script("DROP VIEW IF EXISTS tidings.notification_records; DELETE FROM tidings.function_checksum")


def build_outbox_script() -> str:
    """Return idempotent SQL that creates the outbox and tidings.publish alone, from their current definitions."""
    definitions = re.findall(
        r"^CREATE (TABLE|SEQUENCE) (tidings\.(?:outbox|idle_dispatcher) .*?;)$",
        read_scripts()["schema"],
        re.DOTALL | re.MULTILINE,
    )
    return "\n".join(
        [
            CREATE_SCHEMA + ";",
            *(f"CREATE {object_type} IF NOT EXISTS {definition}" for object_type, definition in definitions),
            read_scripts("functions")["publish"],
            "GRANT USAGE ON SCHEMA tidings TO PUBLIC;",
            _REVOKE_EXECUTE,
        ]
    )


def build_function_script() -> str:
    """Join the files of functions/. Views come first, because functions return their row types."""
    scripts = read_scripts("functions")
    return "\n".join(
        [
            "SET LOCAL check_function_bodies = off;",  # a body may call a function of a later file
            scripts.pop("views"),
            *(scripts[name] for name in sorted(scripts)),
            _REVOKE_EXECUTE,
        ]
    )


def compute_function_checksum() -> str:
    return sha256(build_function_script().encode()).hexdigest()


def install_functions() -> None:
    """Install functions/ if it changed. CREATE OR REPLACE keeps each function's grants."""
    if op.get_bind().execute(_STORE_CHECKSUM, {"checksum": compute_function_checksum()}).rowcount:
        lock_tables()
        execute_script(build_function_script())
