"""Rows from Parquet, where a file of a few kilobytes can stand for gigabytes.

Only the columns that are wanted are unpacked, in batches that stay small however a value repeats.
"""

from collections.abc import Collection, Iterator
from contextlib import AbstractContextManager
from typing import IO, Any

import pyarrow
import pyarrow.compute
import pyarrow.parquet

from consortium.taskdata.readers.sheets import (
    MAX_ROW_CHARACTERS,
    PIECE,
    FileError,
    as_file_error,
    column_key,
    row_too_long,
)

BATCH_BYTES = 32 * 2**20
BATCH_ROWS = 500
# A page is unpacked whole, and Arrow holds up to three copies of it.
MAX_PAGE_BYTES = 112 * 2**20


class Parquet:
    def __init__(self, file: IO[bytes], name: str, only: Collection[str] | None) -> None:
        self._content, self._name = file, name
        with self._explained():
            self._file = pyarrow.parquet.ParquetFile(file, buffer_size=PIECE, pre_buffer=False)
            paths = [column.path for column in self._file.schema]
            wanted = paths if only is None else [p for c in only for p in _holding(c, paths)]
            # With none of them there, any column will do to get the row that is refused.
            self._leaves = {i: p for i, p in enumerate(paths) if p in (wanted or paths[:1])}
            self._groups = range(self._file.num_row_groups)
            self._batch_rows = [self._safe_batch(group) for group in self._groups]
        self.length: int = self._file.metadata.num_rows

    def require_at_most(self, size: int, characters: int) -> None:
        """A repeated value is stored once, so the file's own count can be far too low."""
        unpacked = written = 0
        stated = (chunk.total_uncompressed_size for g in self._groups for chunk in self._chunks(g))
        too_large = FileError(self._name, f"it unpacks to more than {size // 2**20} MiB.")
        if sum(stated) > size:
            raise too_large
        for batch in self._batches():
            unpacked += batch.nbytes
            written += sum(map(_characters, batch.columns))
            if unpacked > size:
                raise too_large
            if written > characters:
                raise FileError(self._name, f"it unpacks to more than {characters:,} characters.")

    def rows(self) -> Iterator[tuple[str, dict[str, Any]]]:
        empty, number = dict.fromkeys(self._file.schema_arrow.names), 0
        for batch in self._batches():
            with self._explained():
                rows = batch.to_pylist()
            for row in rows:
                number += 1
                yield f"row {number}", empty | row

    def _batches(self) -> Iterator[Any]:
        columns, number = list(self._leaves.values()), 1
        with self._explained():
            for group, rows in enumerate(self._batch_rows):
                for batch in self._file.iter_batches(rows, [group], columns, use_threads=False):
                    if batch.nbytes > min(batch.num_rows, 4) * MAX_ROW_CHARACTERS:
                        raise row_too_long(self._name, f"from row {number}")
                    number += batch.num_rows
                    yield batch

    def _chunks(self, group: int) -> list[Any]:
        return list(map(self._file.metadata.row_group(group).column, self._leaves))

    def _safe_batch(self, group: int) -> int:
        """No value that a column repeats can be longer than its first page, its dictionary."""
        rows = max(self._file.metadata.row_group(group).num_rows, 1)
        pages = longest = 0
        for chunk in self._chunks(group):
            page = self._first_page_bytes(chunk)
            values = -(-chunk.num_values // rows)
            pages += page
            longest = max(longest, page * values, chunk.total_uncompressed_size // rows)
        if pages > MAX_PAGE_BYTES or longest > 4 * MAX_PAGE_BYTES:
            cause = (
                f"it unpacks to more than {MAX_PAGE_BYTES // 2**20} MiB at a time. "
                "Shorten its longest texts, or write it with smaller row groups."
            )
            raise FileError(self._name, cause)
        return max(1, min(BATCH_ROWS, BATCH_BYTES // (longest or 1)))

    def _first_page_bytes(self, chunk: Any) -> int:
        """Arrow does not tell. It is the second field of the page's header, a zigzag varint."""
        self._content.seek(chunk.dictionary_page_offset or chunk.data_page_offset)
        size = 0
        for place, byte in enumerate(self._content.read(8)[3:]):
            size |= (byte & 0x7F) << 7 * place
            if byte < 0x80:
                break
        return min(size >> 1, chunk.total_uncompressed_size)

    def _explained(self) -> AbstractContextManager[None]:
        kinds = (pyarrow.ArrowException, OSError, ValueError, OverflowError)
        return as_file_error(self._name, "this is not a readable Parquet file ({error}).", *kinds)


def _holding(column: str, paths: list[str]) -> list[str]:
    """The leaves that `choices.text` may lie in, such as `choices.list.element.text`."""
    outer, *inner = [column_key(step) for step in column.split(".")]
    steps = {path: [column_key(step) for step in path.split(".")] for path in paths}
    under = [path for path in paths if steps[path][0] == outer]
    named = {step for step in inner if not step.isdecimal()}
    return [path for path in under if named <= set(steps[path])] or under


def _characters(column: Any) -> int:
    if column.type not in (pyarrow.string(), pyarrow.large_string()):
        return 0
    return pyarrow.compute.sum(pyarrow.compute.utf8_length(column)).as_py() or 0
