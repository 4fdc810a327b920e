"""Tenants, richer notifications, channels and their statistics."""

from tidings_migrations.scripts import drop_functions, lock_tables, run_scripts

revision = "0003"
down_revision = "0002"

_SCRIPT_NAMES = (
    "tenants",
    "collapse",
    "inbox",
    "actions",
    "actors",
    "channels",
    "email",
    "web_push",
    "statistics",
    "outboxes",
    "failover",
    "server_api",
    "watermark",
    "outbox_summaries",
    "participants",
)


def upgrade() -> None:
    lock_tables()
    drop_functions()
    run_scripts(revision, *_SCRIPT_NAMES)


def downgrade() -> None:
    lock_tables()
    drop_functions()
    run_scripts(revision, *(f"{name}_downgrade" for name in reversed(_SCRIPT_NAMES)))
