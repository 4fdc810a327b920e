"""The header of a CSV file: its position, its delimiter, and the field that each column provides."""

import csv
import re
from collections.abc import Sequence, Set
from dataclasses import dataclass

from tidings.domain import ACCOUNT, CUSTOMER, USER
from tidings.errors import TidingsError
from tidings.importer.rows import FIELDS

_DELIMITERS = ",;\t"
_MAX_REPORTED_COLUMNS = 10

# The keys of each nested field. The first two can share a cell, as in `user:7`.
NESTED_KEYS = {"to": ("kind", "id"), "ref": ("type", "id"), "actor": ("id", "name", "avatar", "kind")}
_NESTED_ALIASES = {"to": ("to", "recipient", "notifiable"), "ref": ("ref", "reference"), "actor": ("actor",)}
_ARGUMENT_PREFIX = re.compile(r"(?:arg|args|argument|arguments|template[\W_]?args)[\W_]+(.+)", re.IGNORECASE)


@dataclass(frozen=True, slots=True)
class Column:
    """`key` is a key of the nested `field`, or None if the cell provides the whole field."""

    field: str
    key: str | None = None
    implied_kind: str | None = None  # as `user_id` implies `user`
    is_negated: bool = False  # as `unread` negates `read`
    is_unprefixed_argument: bool = False

    @property
    def path(self) -> str:
        return f"{self.field}.{self.key}" if self.key else self.field


IGNORED = Column("ignored")
UNNAMED = Column("unnamed")


@dataclass(frozen=True, slots=True)
class Header:
    index: int  # in the sample of lines
    delimiter: str
    has_padding: bool  # a space follows every delimiter
    names: list[str]


def normalize_name(name: str) -> str:
    """`Recipient ID`, `recipient_id`, `recipient.id` and `recipientId` are one name."""
    return re.sub(r"[\W_]+", "", name).casefold()


def _build_known_columns() -> dict[str, Column]:
    columns = {field: Column(field) for field in FIELDS}
    for field, aliases in _NESTED_ALIASES.items():
        for alias in aliases:
            columns[alias] = Column(field)
            columns |= {f"{alias}_{key}": Column(field, key) for key in NESTED_KEYS[field]}
    columns |= {f"{alias}_type": Column("to", "kind") for alias in _NESTED_ALIASES["to"]}
    for alias, kind in (("user", USER), ("account", ACCOUNT), (CUSTOMER, CUSTOMER), ("customer", CUSTOMER)):
        columns[f"{alias}_id"] = Column("to", "id", implied_kind=kind)
    columns |= {
        "kind": Column("to", "kind"),
        "actor_avatar_url": Column("actor", "avatar"),
        "tenant_id": Column("tenant"),
        "notification_id": Column("id"),
        "notification_type": Column("type"),
        "arguments": Column("args"),
        "template_args": Column("args"),
        "is_read": Column("read"),
        "unread": Column("read", is_negated=True),
        "is_unread": Column("read", is_negated=True),
        "created": Column("created_at"),
        "timestamp": Column("created_at"),
        "expired_at": Column("expires_at"),
        "updated_at": IGNORED,
    }
    return {normalize_name(name): column for name, column in columns.items()}


_KNOWN_COLUMNS = _build_known_columns()


def find_header(sample: Sequence[str]) -> Header | None:
    """Return the first line that names two known columns. A title or a `sep=;` line may precede it."""
    for index, line in enumerate(sample):
        for delimiter in _DELIMITERS:
            # The slice keeps a cell below the csv module's field size limit.
            [names] = csv.reader([line[:65_536]], delimiter=delimiter, skipinitialspace=True)
            if sum(normalize_name(name) in _KNOWN_COLUMNS for name in names) >= 2:
                has_padding = line.count(f"{delimiter} ") == line.count(delimiter)
                return Header(index, delimiter, has_padding, [name.strip() for name in names])
    return None


def resolve_columns(names: Sequence[str], argument_names: Set[str], ignored_names: Set[str]) -> list[Column]:
    """Raise one TidingsError for all unknown, duplicate and missing columns. Both sets are normalized."""
    columns: list[Column] = []
    unknown_names, problems = [], []
    for index, name in enumerate(names):
        is_ignored = normalize_name(name) in ignored_names
        if (column := IGNORED if is_ignored else _resolve_column(name, index, argument_names)) is None:
            unknown_names.append(repr(name[:64]))
            column = IGNORED
        elif column in columns and column not in (IGNORED, UNNAMED):
            problems.append(f"columns {names[columns.index(column)]!r} and {name!r} have the same meaning")
        columns.append(column)
    if unknown_names:
        listed = ", ".join(unknown_names[:_MAX_REPORTED_COLUMNS])
        problems.append(
            f"unknown columns {listed}: rename them as in docs/import.md, or pass --ignore-column"
        )
    columns = _resolve_id_columns(columns)
    if problems := problems + _find_missing_columns(columns):
        raise TidingsError(f"invalid CSV header: {'; '.join(problems)}")
    return columns


def _resolve_column(name: str, index: int, argument_names: Set[str]) -> Column | None:
    if not (normalized := normalize_name(name)):
        # pandas and R write their row numbers in an unnamed first column.
        return IGNORED if index == 0 else UNNAMED
    if normalized in _KNOWN_COLUMNS:
        return _KNOWN_COLUMNS[normalized]
    if match := _ARGUMENT_PREFIX.fullmatch(name):
        return Column("args", match[1].strip("[]'\" "))
    return Column("args", name, is_unprefixed_argument=True) if normalized in argument_names else None


def _resolve_id_columns(columns: list[Column]) -> list[Column]:
    """With `recipient_kind`, a `recipient` column contains the id. The same applies to `ref` and `actor`."""
    paths = {column.path for column in columns}
    for field, companion in (("to", "to.kind"), ("ref", "ref.type"), ("actor", "actor.name")):
        if companion in paths and f"{field}.id" not in paths:
            columns = [Column(field, "id") if column == Column(field) else column for column in columns]
    return columns


def _find_missing_columns(columns: list[Column]) -> list[str]:
    paths = {column.path for column in columns}
    problems = [f"column {name} is required" for name in ("type", "created_at") if name not in paths]
    if not paths & {"to", "to.id"}:
        problems.append("a recipient is required: user_id, or recipient_kind with recipient_id")
    elif not paths & {"to", "to.kind"} and not any(column.implied_kind for column in columns):
        problems.append("column recipient_kind is required, unless the id column is named like user_id")
    return problems
