"""Database access for commands, with one-line error messages, and the commands `migrate` and `cleanup`."""

import logging
import shlex
from collections import Counter
from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path

import click
import psycopg
from sqlalchemy.exc import DBAPIError

from tidings.catalog.loader import DEFAULT_PRESETS, DEMO_PRESETS, is_preset, list_source_names
from tidings.catalog.model import Catalog
from tidings.catalog.repository import CatalogCache, install_catalog, read_stored_sources
from tidings.cli.installation import data_dir_option, find_settings
from tidings.db.database import Database, is_outage
from tidings.db.revision import get_head_revision, is_schema_current, read_current_revision
from tidings.errors import TidingsError, UnavailableError
from tidings.settings import Settings
lazy from tidings.db.migrate import upgrade_schema  # loads alembic
lazy from tidings.events.repository import redact_queued_events
lazy from tidings.retention.cleanup import delete_old_notifications


@contextmanager
def open_database(
    settings: Settings, *, should_check_revision: bool = True, setting_name: str = "TIDINGS_DATABASE_URL"
) -> Iterator[Database]:
    """Errors name `setting_name` as the source of `settings.database_url`."""
    try:
        with closing(Database(settings)) as db:
            if should_check_revision:
                _check_revision(db)
            yield db
    except DBAPIError as error:
        raise _translate_error(error.orig or error, setting_name) from None
    except psycopg.Error as error:
        raise _translate_error(error, setting_name) from None


def _check_revision(db: Database) -> None:
    """A later revision is accepted, because old processes run against the new schema during an upgrade."""
    with db.connect() as conn:
        if (read_current_revision(conn) or "") < get_head_revision():
            raise TidingsError(
                "the database has not been migrated for this version of Tidings; run `tidings migrate`"
            )


def _translate_error(error: BaseException, setting_name: str) -> TidingsError:
    reason = str(error).partition("\n")[0]
    if isinstance(error, psycopg.errors.ReadOnlySqlTransaction):
        return UnavailableError(f"the database of {setting_name} is read-only: {reason}")
    if is_outage(error):
        return UnavailableError(f"cannot reach the database of {setting_name}: {reason}")
    if isinstance(error, psycopg.errors.InsufficientPrivilege):
        reason += f"; check the role in {setting_name}, which must own the schema to migrate"
    return TidingsError(f"the database returned an error: {reason}")


def require_migrated_database(settings: Settings) -> None:
    """The startup check of a process. An unavailable database passes, because the process retries."""
    try:
        with open_database(settings):
            pass
    except UnavailableError:
        logging.getLogger(__name__).warning("Postgres is unavailable; starting without it")


@contextmanager
def open_installation(data_dir: Path | None) -> Iterator[tuple[Database, Catalog]]:
    with open_database(find_settings(data_dir, "database_url")) as db:
        yield db, CatalogCache(db).get_catalog()


def migrate_database(settings: Settings) -> Catalog:
    """If the schema and the catalog are current, it needs only the privileges of the runtime role."""
    with open_database(settings, should_check_revision=False) as db:
        with db.connect() as conn:
            is_current = is_schema_current(conn)
        if not is_current:
            upgrade_schema(db)
        catalog = install_catalog(db, settings.catalog, DEMO_PRESETS if settings.demo else DEFAULT_PRESETS)
        redact_queued_events(db, catalog)
        if not settings.catalog:
            _report_unread_files(db)
        return catalog


def _report_unread_files(db: Database) -> None:
    """Name the stored catalog's files, which are not read again while TIDINGS_CATALOG is unset."""
    with db.connect() as conn:
        names = list_source_names(read_stored_sources(conn))
    if file_names := [name for name in names if not is_preset(name)]:
        message = f"note: the stored copy of {', '.join(file_names)} was kept; to store changes, set"
        click.echo(f"{message} TIDINGS_CATALOG={shlex.quote(','.join(names))}", err=True)


@click.command()
@data_dir_option
def migrate_command(data_dir: Path | None) -> None:
    """Migrate the database, then store the catalog in TIDINGS_CATALOG."""
    settings = find_settings(data_dir, "database_url")
    migrate_database(settings)
    click.echo(
        "The database and its catalog are up to date." if settings.catalog else "The database is up to date."
    )


@click.command()
@data_dir_option
def cleanup_command(data_dir: Path | None) -> None:
    """Delete every notification that is past its category's retention. Safe to interrupt."""
    deleted_counts: Counter[str] = Counter()
    with open_database(find_settings(data_dir, "database_url")) as db:
        catalogs = CatalogCache(db)
        has_more = True
        while has_more:
            result = delete_old_notifications(db, catalogs.get_catalog())
            deleted_counts.update(result.deleted_counts)
            has_more = result.has_more
    by_category = ", ".join(f"{category}: {count}" for category, count in sorted((+deleted_counts).items()))
    noun = "notification" if deleted_counts.total() == 1 else "notifications"
    click.echo(f"Deleted {deleted_counts.total()} {noun}" + (f" ({by_category})." if by_category else "."))
