"""Tables for the current delivery rules. From this revision on, functions are installed from functions/."""

import re

import sqlalchemy
from alembic import op

from tidings_migrations.scripts import execute_script, lock_tables, read_scripts, run_scripts

revision = "0002"
down_revision = "0001"

_REPLACEABLE_FUNCTIONS = sqlalchemy.text("""
    SELECT CAST(oid AS regprocedure) FROM pg_proc
    WHERE pronamespace = to_regnamespace('tidings') AND proname NOT IN ('publish', 'wake_dispatcher')
""")


def upgrade() -> None:
    lock_tables()
    run_scripts(
        revision,
        "function_installation",
        "authentication",
        "webhooks",
        "aggregates",
        "references",
        "rescheduling",
        "announcements",
        "redaction",
        "version_mismatch",
        "dispatch_queues",
        "uuid_ids",
        "types",
    )


def downgrade() -> None:
    lock_tables()
    for (signature,) in op.get_bind().execute(_REPLACEABLE_FUNCTIONS).all():
        execute_script(f"DROP FUNCTION {signature} CASCADE")
    run_scripts(revision, "downgrade")
    released_sql = "\n".join(read_scripts("sql", down_revision).values())

    def find_definitions(pattern: str) -> list[str]:
        return re.findall(f"^CREATE ({pattern})$", released_sql, re.DOTALL | re.MULTILINE)

    execute_script("SET LOCAL check_function_bodies = off")
    for definition in find_definitions(r"TYPE .*?^\);|VIEW .*?;"):
        execute_script(f"CREATE {definition}")
    for definition in find_definitions(r"FUNCTION .*?\$\$;") + find_definitions(r"TRIGGER .*?;"):
        execute_script(f"CREATE OR REPLACE {definition}")
    run_scripts(down_revision, "function_settings")
