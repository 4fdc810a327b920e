"""The first schema."""

from tidings_migrations.scripts import run_scripts

revision = "0001"
down_revision = None


def upgrade() -> None:
    run_scripts(
        revision,
        "event_tables",
        "inbox_tables",
        "directory_tables",
        "operation_tables",
        "publish",
        "bookkeeping",
        "deliver",
        "aggregate",
        "catch_up",
        "read",
        "mark",
        "withdraw",
        "ending_counts",
        "import",
        "function_settings",
    )


def downgrade() -> None:
    run_scripts(revision, "downgrade")
