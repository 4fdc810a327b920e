import sys
from collections import Counter
from datetime import tzinfo
from io import BufferedReader
from os import fstat
from pathlib import Path

import click

from tidings.cli.database import open_installation
from tidings.cli.installation import data_dir_option
from tidings.cli.terminal import escape_unprintable
from tidings.importer.reader import FileFormat, detect_format, read_lines
from tidings.importer.runner import import_lines
from tidings.timestamps import parse_time_zone

MAX_PRINTED_ERRORS = 20
_DETAIL_LABELS = {
    "merged": "merged into aggregates",
    "expired": "already expired",
    "with_literal_text": "with their own text",
}
_COUNTERS = ("imported", "duplicates", "marked_read", *_DETAIL_LABELS)


def _validate_encoding(encoding: str) -> str:
    try:
        "".encode(encoding or "utf-8")
    except LookupError:
        raise ValueError(f"{encoding} is not a text encoding; an example is windows-1252") from None
    return encoding


@click.command()
@click.argument("file", type=click.File("rb"))
@click.option(
    "--format",
    "file_format",
    type=click.Choice(FileFormat, case_sensitive=False),
    help="Default: csv for a .csv or .tsv file, otherwise jsonl.",
)
@click.option("--timezone", type=parse_time_zone, metavar="ZONE", help="For timestamps without an offset.")
@click.option("--encoding", type=_validate_encoding, metavar="NAME", help="Default: UTF-8 or UTF-16.")
@click.option("--ignore-column", multiple=True, metavar="NAME", help="A CSV column to skip; may be repeated.")
@click.option("--check", is_flag=True, help="Report the invalid rows, and store nothing.")
@data_dir_option
def import_command(
    file: BufferedReader,
    file_format: FileFormat | None,
    timezone: tzinfo | None,
    encoding: str | None,
    ignore_column: tuple[str, ...],
    check: bool,
    data_dir: Path | None,
) -> None:
    """Import old notifications from a CSV or JSON Lines FILE, or - for standard input. Sends no notifications.

    An invalid row is reported by its line number, and the other rows are imported. A second run adds new
    rows and copies read state.
    """
    totals: Counter[str] = Counter()
    is_terminal = sys.stderr.isatty()
    erase_bar = "\r\x1b[K" if is_terminal else ""
    # A pipe has no size, so its progress bar is indeterminate.
    size = fstat(file.fileno()).st_size if file.seekable() else None
    with open_installation(data_dir) as (db, catalog):
        file_format = file_format or detect_format(file.name)
        lines = read_lines(file, file_format, catalog, encoding=encoding, ignored_columns=ignore_column)
        batches = import_lines(db, catalog, lines, check_only=check, default_zone=timezone)
        with click.progressbar(
            batches,
            length=size,
            label="Checking" if check else "Importing",
            item_show_func=lambda _: f"{totals['lines']:,} lines",
            update_min_steps=0,
            hidden=not is_terminal,
            file=sys.stderr,
        ) as bar:
            for batch in batches:
                errors = sorted(batch.errors_by_line.items())
                for line_number, reason in errors[: max(MAX_PRINTED_ERRORS - totals["rejected"], 0)]:
                    click.echo(f"{erase_bar}line {line_number}: {escape_unprintable(reason)}", err=True)
                totals.update({name: getattr(batch, name) for name in _COUNTERS})
                totals.update(rejected=len(errors), lines=batch.imported + batch.duplicates + len(errors))
                bar.update(file.tell() - bar.pos if size else 1)
    if not totals["lines"]:
        raise click.ClickException(f"{file.name} has no rows")
    if totals["rejected"] > MAX_PRINTED_ERRORS:
        click.echo(
            f"Only the first {MAX_PRINTED_ERRORS} of {totals['rejected']:,} errors are shown.", err=True
        )
    click.echo(_format_summary(totals, check))
    if totals["rejected"]:
        raise click.exceptions.Exit(1)


def _format_summary(totals: Counter[str], check: bool) -> str:
    details = ", ".join(f"{totals[name]:,} {label}" for name, label in _DETAIL_LABELS.items() if totals[name])
    label = "Valid:" if check else "Imported"
    clauses = [f"{label} {totals['imported']:,}" + (f" ({details})" if details else "")]
    if totals["duplicates"]:
        marked_read = f" ({totals['marked_read']:,} marked read)" if totals["marked_read"] else ""
        clauses.append(f"{totals['duplicates']:,} already imported{marked_read}")
    if totals["rejected"]:
        clauses.append(f"{totals['rejected']:,} rejected")
    return "; ".join(clauses) + "."
