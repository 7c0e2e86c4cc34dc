"""Delimited text as people and spreadsheets save it: the one reader of CSV and TSV."""

import csv
import io
import json
import re
from collections import Counter
from collections.abc import Collection, Iterator
from dataclasses import dataclass
from itertools import islice
from pathlib import Path
from statistics import median_high
from typing import TYPE_CHECKING

from consortium.spec.errors import Refusal

if TYPE_CHECKING:
    from _csv import Reader

MAX_FILE_BYTES = 512 * 2**20
DELIMITERS = ",;\t|"
# The delimiter and the header are found among this many rows at the top.
SAMPLE_ROWS = 60


class FileError(Refusal):
    """A fault in somebody's file, with the place where they will find it."""

    def __init__(self, name: str, cause: str, place: str | None = None) -> None:
        super().__init__(f"{name}, {place}: {cause}" if place else f"{name}: {cause}")


@dataclass(frozen=True)
class Row:
    """Cells exactly as written, and the line of the file on which they start."""

    line: int
    cells: tuple[str, ...]


@dataclass(frozen=True)
class Sheet:
    """A table whose rows are all as wide as its header. A column may be nameless."""

    name: str
    delimiter: str
    header: tuple[str, ...]
    header_line: int
    rows: tuple[Row, ...]

    def find(self, column: str) -> int | None:
        """The position of a column, however its name is capitalised or spaced."""
        keys = [column_key(name) for name in self.header]
        return keys.index(column_key(column)) if column_key(column) in keys else None

    def error(self, line: int, cause: str) -> FileError:
        return FileError(self.name, cause, f"line {line}")


def column_key(name: str) -> str:
    """What two spellings of one column's name share: `Answer Key`, `answer_key`, `answerKey`."""
    return re.sub(r"[\s_-]+", "", name).casefold()


def read_file(path: Path) -> bytes:
    try:
        with path.open("rb") as file:
            content = file.read(MAX_FILE_BYTES + 1)
    except OSError as error:
        raise FileError(str(path), f"it cannot be read ({error.strerror}).") from error
    check_size(len(content), str(path))
    return content


def check_size(size: int, name: str) -> None:
    if size > MAX_FILE_BYTES:
        raise FileError(name, f"it is larger than the limit of {MAX_FILE_BYTES // 2**20} MiB.")


def decode(content: bytes, name: str) -> str:
    """UTF-8, UTF-16 or UTF-32 as text, with no byte-order mark and with plain line ends."""
    if content.startswith((b"PK\x03\x04", b"\xd0\xcf\x11\xe0", b"\x1f\x8b")):
        raise FileError(name, "this is a workbook or an archive. Save it as UTF-8 text.")
    try:
        text = content.decode(json.detect_encoding(content))
    except UnicodeDecodeError as error:
        line = content.count(b"\n", 0, error.start) + 1
        cause = 'the text is not UTF-8. Save it as UTF-8 ("CSV UTF-8" in a spreadsheet).'
        raise FileError(name, cause, f"line {line}") from error
    return re.sub(r"\r+\n|\r", "\n", text)


def open_sheet(path: Path, expect: Collection[str] = ()) -> Sheet:
    return read_sheet(read_file(path), str(path), expect)


def read_sheet(content: bytes, name: str, expect: Collection[str] = ()) -> Sheet:
    """Read a table, passing over a title, blank rows, empty columns and a repeated header.

    Names of columns that the caller will `expect` help to tell the header from a title.
    """
    text = decode(content, name)
    expected = {column_key(column) for column in expect}
    samples = {delimiter: _sample(text, delimiter) for delimiter in DELIMITERS}
    delimiter = max(DELIMITERS, key=lambda each: _fit(samples[each], expected))
    if not samples[delimiter]:
        raise FileError(name, "it is empty.")
    top = _header(samples[delimiter], expected)
    # Spaces belong to the cells, unless the header shows that one follows every delimiter.
    spaced = len(top.cells) > 1 and all(cell[:1] == " " != cell[-1:] for cell in top.cells[1:])
    header, *body = _table(text, name, delimiter, spaced, top.line)
    return _squared(name, delimiter, header, [row for row in body if row.cells != header.cells])


def _rows(reader: "Reader", first_line: int = 1) -> Iterator[Row]:
    line = first_line
    try:
        for cells in reader:
            if any(cell.strip() for cell in cells):
                yield Row(line, tuple(cells))
            line = first_line + reader.line_num
    except csv.Error as error:
        raise csv.Error(line, str(error)) from error


def _sample(text: str, delimiter: str) -> list[Row]:
    rows = []
    try:
        for row in islice(_rows(csv.reader(io.StringIO(text), delimiter=delimiter)), SAMPLE_ROWS):
            rows.append(row)
    except csv.Error:
        # Under the wrong delimiter a whole line is one cell, which may be too long to parse.
        return rows
    return rows


def _matches(row: Row, expected: set[str]) -> int:
    return len(expected.intersection(map(column_key, row.cells))) if expected else 0


def _fit(sample: list[Row], expected: set[str]) -> tuple[int, int, int, int]:
    """The right delimiter reveals the expected columns, and cuts most rows to the same width."""
    widths = Counter(len(row.cells) for row in sample if len(row.cells) > 1)
    rows, width = max(((count, width) for width, count in widths.items()), default=(0, 0))
    return max((_matches(row, expected) for row in sample), default=0), rows, width, len(sample)


def _extent(row: Row) -> int:
    return max(position for position, cell in enumerate(row.cells, 1) if cell.strip())


def _header(sample: list[Row], expected: set[str]) -> Row:
    best = max(sample, key=lambda row: _matches(row, expected))
    if _matches(best, expected):
        return best
    # A title fills at most half of the table's width.
    margin = min(next(i for i, cell in enumerate(row.cells) if cell.strip()) for row in sample)
    extents = [_extent(row) - margin for row in sample]
    width = median_high([extent for extent in extents if extent > 1] or [1])
    return next(row for row, extent in zip(sample, extents, strict=True) if 2 * extent > width)


def _table(text: str, name: str, delimiter: str, spaced: bool, first_line: int) -> list[Row]:
    table = text.split("\n", first_line - 1)[-1]
    reader = csv.reader(
        io.StringIO(table), delimiter=delimiter, skipinitialspace=spaced, strict=True
    )
    try:
        return list(_rows(reader, first_line))
    except csv.Error as error:
        line, fault = error.args
        if "limit" in fault:
            cause = f"a cell is longer than {csv.field_size_limit():,} characters."
        elif delimiter == "\t":
            # Most programs write tab-separated text unquoted, so a quotation mark is just text.
            cells = enumerate(table.split("\n"), first_line)
            return [Row(line, tuple(row.split("\t"))) for line, row in cells if row.strip()]
        else:
            cause = 'a quoted cell is not closed properly. Inside one, write " as "".'
        raise FileError(name, cause, f"line {line}") from error


def _squared(name: str, delimiter: str, header: Row, body: list[Row]) -> Sheet:
    names = [cell.strip() for cell in header.cells[: _extent(header)]]
    width = len(names)
    for key, count in Counter(map(column_key, names)).items():
        if key and count > 1:
            twice = next(column for column in names if column_key(column) == key)
            raise FileError(name, f"two columns are named {twice!r}.", f"line {header.line}")
    for row in body:
        if any(cell.strip() for cell in row.cells[width:]):
            cause = (
                f"the row has {_extent(row)} cells, but the header on line {header.line} has "
                f"{width}. Put a cell that contains {delimiter!r} in quotation marks."
            )
            raise FileError(name, cause, f"line {row.line}")
    padded = [(*row.cells[:width], *[""] * (width - len(row.cells))) for row in body]
    kept = [i for i in range(width) if names[i] or any(cells[i].strip() for cells in padded)]
    if len(kept) < width:
        padded = [tuple(cells[i] for i in kept) for cells in padded]
    rows = tuple(Row(row.line, cells) for row, cells in zip(body, padded, strict=True))
    return Sheet(name, delimiter, tuple(names[i] for i in kept), header.line, rows)
