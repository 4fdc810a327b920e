import click

from tidings.cli.database import open_database
from tidings.db.url import parse_database_url
from tidings.events.external_outbox import check_is_external
from tidings.settings import Settings
from tidings_migrations.scripts import build_outbox_script
lazy from tidings.db.migrate import check_server  # loads alembic


@click.group()
def outbox_command() -> None:
    """Manage outboxes in application databases."""


@outbox_command.command("install")
@click.argument("url")
def install_outbox(url: str) -> None:
    """Create only the outbox and tidings.publish in the database at URL. Running it again keeps events and grants."""
    parse_database_url(url, "URL")
    with (
        open_database(Settings(database_url=url), should_check_revision=False, setting_name="URL") as db,
        db.transaction() as conn,
    ):
        check_server(conn)
        check_is_external(conn)
        conn.execute(build_outbox_script())
    click.echo("The outbox is installed. Add its URL to TIDINGS_OUTBOX_URLS, and restart Tidings.")
