"""Alembic's entry point. `tidings.db.migrate` passes it a connection in an open transaction."""

from alembic import context
from alembic.operations import Operations

from tidings_migrations.scripts import install_functions

context.configure(connection=context.config.attributes["connection"], version_table_schema="tidings")
context.run_migrations()
if context.get_context().get_current_revision() == context.get_head_revision():
    with Operations.context(context.get_context()):
        install_functions()
