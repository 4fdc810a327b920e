"""CSV records as JSON Lines, so that both formats pass through the same validation."""

import csv
import json
import re
from collections.abc import Iterable, Iterator
from itertools import chain
from typing import Any

from tidings.catalog.model import Catalog
from tidings.errors import InvalidError, Problem
from tidings.events.json_codec import decode_json
from tidings.importer import csv_cells, csv_header
from tidings.importer.csv_header import IGNORED, NESTED_KEYS, UNNAMED, Column, Header, normalize_name
from tidings.importer.lines import MAX_LINE_LENGTH, TOO_LONG, NumberedLine, take_sample

_ID_PATHS = frozenset({"id", "event_id", "tenant", "to.id", "ref.id", "actor.id"})
_ID_SAMPLE_SIZE = 1000
_UNDECODED_BYTE = re.compile("[\udc80-\udcff]")
_INVALID_QUOTE = 'has an unclosed quote, or a " that is not doubled'

type Record = tuple[int, list[str] | InvalidError]


def convert_csv(
    lines: Iterator[str], header: Header, catalog: Catalog, ignored_columns: Iterable[str]
) -> Iterator[NumberedLine]:
    """`lines` starts after the header. A record has the number of its first line."""
    converter = _RecordConverter(header, catalog, ignored_columns)
    records = _read_records(lines, header)
    sample = take_sample(records, _ID_SAMPLE_SIZE, lambda record: len(str(record[1])))
    for _, cells in sample:
        if isinstance(cells, list):
            converter.detect_exact_ids(cells)
    for line_number, cells in chain(sample, records):
        try:
            yield line_number, cells if isinstance(cells, InvalidError) else converter.convert_record(cells)
        except InvalidError as error:
            yield line_number, error


def _read_records(lines: Iterator[str], header: Header) -> Iterator[Record]:
    """Limits the length of a record, so that an unclosed quote cannot load the rest of the file."""
    line_number, record_length = header.index + 1, 0

    def read_line() -> str:
        nonlocal line_number, record_length
        if line := next(lines, ""):
            line_number += 1
            record_length += len(line)
        if record_length > MAX_LINE_LENGTH:
            raise InvalidError([TOO_LONG])
        return line

    csv.field_size_limit(MAX_LINE_LENGTH)
    # Unlike a generator, iter(callable) can continue after an exception.
    source = iter(read_line, "")
    reader = csv.reader(source, delimiter=header.delimiter, skipinitialspace=header.has_padding, strict=True)
    while True:
        first_line_number, record_length = line_number + 1, 0
        try:
            cells = next(reader)
        except StopIteration:
            return
        except (csv.Error, InvalidError) as error:
            reason = _INVALID_QUOTE if type(error) is csv.Error else error
            extent = f" (the record extends to line {line_number})" if line_number > first_line_number else ""
            yield first_line_number, InvalidError.from_field("", f"{reason}{extent}")
        else:
            # Concatenated exports repeat the header.
            if any(map(str.strip, cells)) and [*map(str.strip, cells)] != header.names:
                yield first_line_number, cells


class _RecordConverter:
    def __init__(self, header: Header, catalog: Catalog, ignored_columns: Iterable[str]) -> None:
        self._arguments = {name: type_.signature.arguments for name, type_ in catalog.types.items()}
        self._argument_names = {
            type_name: {normalize_name(name): name for name in arguments}
            for type_name, arguments in self._arguments.items()
        }
        argument_names = {name for names in self._argument_names.values() for name in names}
        ignored_names = set(map(normalize_name, ignored_columns))
        self._columns = csv_header.resolve_columns(header.names, argument_names, ignored_names)
        self._type_index = self._columns.index(Column("type"))
        self._id_indexes = {index for index, column in enumerate(self._columns) if column.path in _ID_PATHS}
        self._exact_id_indexes: set[int] = set()
        # Spreadsheets in locales with a decimal comma cannot use the comma as their default delimiter.
        self._is_dot_decimal = header.delimiter == ","

    def detect_exact_ids(self, cells: list[str]) -> None:
        for index in self._id_indexes - self._exact_id_indexes:
            if index < len(cells) and csv_cells.is_exact_long_id(cells[index]):
                self._exact_id_indexes.add(index)

    def convert_record(self, cells: list[str]) -> str:
        """Return the record as JSON, or raise InvalidError. Spreadsheets omit trailing empty cells."""
        if _UNDECODED_BYTE.search("".join(cells)):
            raise InvalidError.from_field(
                "", "has bytes that are invalid in the file's encoding; check --encoding"
            )
        if any(map(str.strip, cells[len(self._columns) :])):
            message = f"has {len(cells)} cells, but the header has {len(self._columns)}"
            raise InvalidError.from_field("", f"{message}; quote a cell that contains the delimiter")
        self.detect_exact_ids(cells)
        type_name = cells[self._type_index].strip() if self._type_index < len(cells) else ""
        fields: dict[str, Any] = {}
        problems = []
        for index, (column, cell) in enumerate(zip(self._columns, cells, strict=False)):
            if not cell or cell == r"\N" or column is IGNORED:
                continue
            try:
                if column.field == "args" and column.key:
                    if argument := self._parse_argument(cell, column, type_name):
                        _merge_field(fields, "args", argument)
                elif column.field in ("title", "body"):
                    fields[column.field] = cell
                elif not csv_cells.is_null(cell):
                    _merge_field(fields, column.field, self._parse_cell(cell, column, index))
            except ValueError as error:
                path = f"column {index + 1}" if column is UNNAMED else column.path
                problems.append(Problem(path, str(error)))
            except InvalidError as error:
                problems += error.problems
        if problems:
            raise InvalidError(problems)
        # An export may select a constant reference type for all rows.
        if isinstance(fields.get("ref"), dict) and fields["ref"].keys() == {"type"}:
            del fields["ref"]
        return json.dumps(fields)

    def _parse_argument(self, cell: str, column: Column, type_name: str) -> dict[str, object]:
        arguments, name = self._arguments.get(type_name, {}), str(column.key)
        if name not in arguments:
            name = self._argument_names.get(type_name, {}).get(normalize_name(name), name)
        if name not in arguments:
            if csv_cells.is_null(cell):
                return {}
            if column.is_unprefixed_argument:
                # For example `message`, intended as the body: a title would hide its loss.
                raise ValueError("is not an argument of this row's type; rename the column")
        value = csv_cells.parse_argument(cell, arguments.get(name), is_dot_decimal=self._is_dot_decimal)
        return {} if value is None else {name: value}

    def _parse_cell(self, cell: str, column: Column, index: int) -> object:
        field, key = column.field, column.key
        if column is UNNAMED:
            raise ValueError("has a value, but no name in the header")
        value: object = cell if key == "name" else cell.strip()
        if index in self._id_indexes:
            value = csv_cells.parse_id(cell, has_exact_long_ids=index in self._exact_id_indexes)
        elif key == "kind":
            value = cell.strip().lower()
        elif field == "read":
            return csv_cells.parse_boolean(cell) != column.is_negated
        elif field == "actor_count":
            return csv_cells.parse_number(cell, is_dot_decimal=False)
        elif field in ("args", "actors") or (field in NESTED_KEYS and not key and cell.lstrip()[0] in "{["):
            return decode_json(cell, field)
        elif field in NESTED_KEYS and not key:
            return _parse_pair(cell, field)
        if column.implied_kind:
            return {"kind": column.implied_kind, "id": value}
        return {key: value} if key else value


def _parse_pair(cell: str, field: str) -> dict[str, str]:
    first_key, second_key, *_ = NESTED_KEYS[field]
    first, separator, second = cell.strip().partition(":")
    if not separator:
        raise ValueError(f"must be a JSON object, or {first_key}:{second_key}")
    pair = {first_key: first, second_key: second}
    # A spreadsheet does not round this cell, but a formula may have built it from a damaged id.
    return pair | {"id": csv_cells.parse_id(pair["id"], has_exact_long_ids=True)}


def _merge_field(fields: dict[str, Any], field: str, value: object) -> None:
    """Several columns may provide one field, but they must agree."""
    existing = fields.get(field)
    if existing is None or existing == []:
        fields[field] = value
    elif isinstance(existing, dict) and isinstance(value, dict):
        if any(str(existing[key]) != str(value[key]) for key in existing.keys() & value.keys()):
            raise ValueError("conflicts with another column")
        existing |= value
    elif value not in (existing, []):
        raise ValueError("conflicts with another column")
