"""Buffers a query's rows in bounded memory, so that processing them needs no second connection or query time."""

import pickle
from collections.abc import Iterable, Iterator
from functools import cached_property
from itertools import batched
from os import SEEK_END
from tempfile import SpooledTemporaryFile
from typing import NamedTuple

PAGE_SIZE = 1000
# Beyond this size, the rows move to an unnamed temporary file.
MAX_MEMORY_BYTES = 4 * 1024 * 1024


class BufferedRows(NamedTuple):
    row_count: int
    page_offsets: list[int]


class RowBuffer[Row]:
    @cached_property
    def _file(self) -> SpooledTemporaryFile[bytes]:
        """Created on first use, because most batches have no group."""
        return SpooledTemporaryFile(MAX_MEMORY_BYTES)

    def write_rows(self, rows: Iterable[Row]) -> BufferedRows:
        row_count, page_offsets = 0, []
        for page in batched(rows, PAGE_SIZE, strict=False):
            page_offsets.append(self._file.seek(0, SEEK_END))
            pickle.dump(page, self._file)
            row_count += len(page)
        return BufferedRows(row_count, page_offsets)

    def read_rows(self, rows: BufferedRows) -> Iterator[Row]:
        for offset in rows.page_offsets:
            self._file.seek(offset)
            yield from pickle.load(self._file)

    def close(self) -> None:
        if "_file" in vars(self):
            self._file.close()
