"""Reads a file in the selected format. A file in another format raises one TidingsError."""

from collections.abc import Iterable, Iterator
from enum import StrEnum
from io import BufferedReader
from itertools import chain
from pathlib import PurePath

from tidings.catalog.model import Catalog
from tidings.errors import InvalidError, TidingsError
from tidings.importer import lines as line_reader
from tidings.importer.csv_header import find_header
from tidings.importer.csv_rows import convert_csv
from tidings.importer.lines import MAX_LINE_LENGTH, TOO_LONG, NumberedLine, decode_line

_SAMPLE_LINE_COUNT = 50
_BINARY_SIGNATURES = {
    b"PK\x03\x04": "a spreadsheet or ZIP archive; save it as CSV",
    b"\xd0\xcf\x11\xe0": "an Excel workbook; save it as CSV",
    b"\x1f\x8b": "compressed with gzip; decompress it",
    b"PGDMP": "a pg_dump archive; restore it, and export the table as CSV",
}
_JSON_LIST = "the file is one JSON list; `jq -c '.[]'` converts it to JSON Lines"


class FileFormat(StrEnum):
    JSONL = "jsonl"
    CSV = "csv"


def detect_format(file_name: str) -> FileFormat:
    return FileFormat.CSV if PurePath(file_name).suffix.lower() in (".csv", ".tsv") else FileFormat.JSONL


def read_lines(
    file: BufferedReader,
    file_format: FileFormat,
    catalog: Catalog,
    *,
    encoding: str | None = None,
    ignored_columns: Iterable[str] = (),
) -> Iterator[NumberedLine]:
    """Yield one line of JSON for each record. Blank lines are counted and skipped."""
    for signature, description in _BINARY_SIGNATURES.items():
        if file.peek(len(signature)).startswith(signature):
            raise TidingsError(f"the file is {description}")
    lines = line_reader.read_text_lines(file, encoding)
    sample = line_reader.take_sample(lines, _SAMPLE_LINE_COUNT, len)
    first_character = "".join(sample).lstrip()[:1]
    if file_format is FileFormat.JSONL:
        _check_json_lines(sample, first_character)
        for line_number, line in enumerate(chain(sample, lines), 1):
            if len(line.removesuffix("\n")) > MAX_LINE_LENGTH:
                yield line_number, InvalidError([TOO_LONG])
            elif line.strip():
                yield line_number, line
    elif first_character == "{":
        raise TidingsError("the file is JSON, not CSV; pass --format jsonl")
    elif header := find_header(sample):
        yield from convert_csv(chain(sample[header.index + 1 :], lines), header, catalog, ignored_columns)
    elif first_character == "[":
        raise TidingsError(_JSON_LIST)
    elif first_character:
        raise TidingsError(
            "the file has no CSV header; its first row must name the columns, such as "
            "id,user_id,type,created_at, separated by commas, semicolons or tabs"
        )


def _check_json_lines(sample: list[str], first_character: str) -> None:
    if first_character == "[":
        raise TidingsError(_JSON_LIST)
    if first_character != "{" and find_header(sample[:1]):
        raise TidingsError("the file is CSV, not JSON Lines; pass --format csv")
    reasons: list[str] = []
    for line_number, line in enumerate(sample, 1):
        if line.strip() == "{" and not reasons:
            raise TidingsError("the file is indented JSON; `jq -c .` converts it to JSON Lines")
        try:
            if line.strip() and isinstance(decode_line(line), dict):
                return
        except InvalidError as error:
            reasons.append(f"line {line_number}: {error}")
    if first_character:
        hint = "for CSV, pass --format csv" if first_character != "{" else "each line must be one JSON object"
        raise TidingsError(f"the file is not JSON Lines ({'; '.join([*reasons[:1], hint])})")
