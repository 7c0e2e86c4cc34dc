"""The rows of one file of task data: JSON Lines, JSON, CSV, TSV, Parquet or a workbook."""

import ast
import gzip
import io
import re
import tokenize
import zlib
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from itertools import pairwise
from pathlib import PurePath
from typing import IO, Any

from consortium.taskdata.readers import json_rows
from consortium.taskdata.readers.sheets import (
    MAX_FILE_BYTES,
    NO_HEADER,
    PIECE,
    FileError,
    Table,
    as_file_error,
    as_text,
    check_size,
    column_key,
)
from consortium.taskdata.readers.workbooks import WORKBOOK, Worksheet, open_workbook

JSON_SUFFIXES = (".jsonl", ".ndjson", ".json")
SHEET_SUFFIXES = (".csv", ".tsv", ".tab", ".txt")
SUFFIXES = (*JSON_SUFFIXES, *SHEET_SUFFIXES, ".parquet", WORKBOOK)
GZIP = ".gz"
MAX_UNPACKED_BYTES = 4 * MAX_FILE_BYTES
MAX_FILE_CHARACTERS = 500_000_000

_MISSING = object()


class RowError(FileError):
    """A fault of one row, which does not keep the next from being read."""


class RowErrors(RowError):
    """Several at once, a line for each cause."""

    def __init__(self, faults: Sequence[RowError]) -> None:
        super().__init__(faults[0].name, faults[0].cause, faults[0].place)
        alike: dict[tuple[str, str], list[RowError]] = {}
        for fault in faults:
            alike.setdefault((fault.name, fault.cause), []).append(fault)
        self.lines = [f"{first}{_likewise(rest)}" for first, *rest in alike.values()]
        self.args = ("\n".join(self.lines),)


def _likewise(faults: Sequence[RowError]) -> str:
    places = "; ".join(str(fault.place) for fault in faults[:4])
    return f" Likewise {places}{' and more' if faults[4:] else ''}." if faults else ""


@dataclass(frozen=True)
class DataRow:
    """A row's values. A dotted name such as `choices.text` reaches into nested ones.

    `section` names the sheet or the list that holds it, where a file has such.
    """

    file: str
    place: str
    values: Mapping[str, Any]
    section: str = ""

    def error(self, cause: str) -> RowError:
        return RowError(self.file, cause, self.place)

    def has(self, column: str) -> bool:
        return _find(self.values, column) is not _MISSING

    def value(self, column: str) -> Any:
        if (value := _find(self.values, column)) is _MISSING:
            raise self.lacks([column])
        return value

    def lacks(self, columns: Sequence[str]) -> RowError:
        missing, present = ", nor ".join(map(repr, columns)), ", ".join(list(self.values)[:20])
        advice = f" {NO_HEADER}" if format_of(self.file) in (*SHEET_SUFFIXES, WORKBOOK) else ""
        return self.error(f"there is no column {missing}. The columns are: {present:.400}.{advice}")

    def nested(self, column: str) -> Any:
        """The list or mapping that a cell holds, as such or as its text; or else None."""
        value = self.value(column)
        value = _nested(value) if isinstance(value, str) else value
        return value if isinstance(value, list | dict) else None

    def text(self, column: str) -> str:
        value = self.values.get(column)
        return value if isinstance(value, str) else self._text(self.value(column), column)

    def texts(self, column: str, separator: str | None = None) -> list[str]:
        """A list, which a cell may hold as JSON, as Python prints it, or with a `separator`."""
        if (value := self.nested(column)) is None and separator:
            entries = self.text(column).strip().removesuffix(separator).split(separator)
            return [entry.strip() for entry in entries]
        if not isinstance(value, list):
            raise self.error(
                f'column {column!r} must hold a list, such as ["one", "two"]. Or say what stands '
                'between its entries: `separator: ";"`.'
            )
        return [self._text(entry, column) for entry in value]

    def _text(self, value: Any, column: str) -> str:
        if isinstance(value, list | dict | tuple | bytes):
            raise self.error(f"column {column!r} must hold text, not a {type(value).__name__}.")
        if isinstance(value, bool):
            return str(value).lower()
        return "" if value is None or value != value else str(value)


def _find(values: Any, column: str) -> Any:
    if isinstance(values, str):
        values = _nested(values)
    if isinstance(values, list):
        if re.fullmatch("[0-9]{1,6}", column):
            return values[int(column)] if int(column) < len(values) else _MISSING
        found = [_find(entry, column) if isinstance(entry, dict) else _MISSING for entry in values]
        return _MISSING if _MISSING in found else found
    if not isinstance(values, Mapping):
        return _MISSING
    if column in values:
        return values[column]
    for name, value in values.items():
        if column_key(str(name)) == column_key(column):
            return value
    outer, dot, inner = column.partition(".")
    return _find(_find(values, outer), inner) if dot else _MISSING


def _nested(cell: str) -> Any:
    """The list or mapping in a cell, or None. pandas and `datasets` write them as Python does."""
    cell = cell.strip()
    if not cell.startswith(("[", "{")):
        return None
    try:
        return json_rows.DECODER.decode(cell)
    except (ValueError, RecursionError):
        pass
    try:
        return _literal(ast.parse(_with_commas(cell), mode="eval").body)
    except (ValueError, TypeError, SyntaxError, RecursionError, MemoryError, tokenize.TokenError):
        return None


def _with_commas(source: str) -> str:
    """numpy prints ['a' 'b'], which Python would read as one string."""
    tokens = list(tokenize.generate_tokens(io.StringIO(source).readline))
    kept = [token for token in tokens if token.type != tokenize.NL]
    return " ".join(
        token.string + ("," if token.type == following.type == tokenize.STRING else "")
        for token, following in pairwise(kept)
    )


def _literal(node: ast.expr | None) -> Any:
    match node:
        case ast.Call(func=ast.Name(id="array"), args=[entries]):
            return _literal(entries)
        case ast.List(elts=entries):
            return [_literal(entry) for entry in entries]
        case ast.Dict(keys=keys, values=values):
            return dict(zip(map(_literal, keys), map(_literal, values), strict=True))
        case ast.UnaryOp() | ast.Constant(value=str() | int() | float() | None):
            return ast.literal_eval(node)
    raise ValueError("not a literal")


@dataclass(frozen=True)
class Rows:
    """An open file's rows, which can be gone through again. It has `at_least` so many.

    Once they have been, the `notes` say what else the file holds.
    """

    name: str
    at_least: int
    placed: Callable[[], Iterator[tuple[str, Mapping[str, Any], str]]]
    notes: list[str] = field(default_factory=list)

    def __iter__(self) -> Iterator[DataRow]:
        return (DataRow(self.name, *placed) for placed in self.placed())


def format_of(name: str) -> str:
    """The suffix that says how a file is read: `.jsonl` for `Train.JSONL.gz`."""
    return PurePath(name.lower().removesuffix(GZIP)).suffix


@contextmanager
def open_rows(
    file: IO[bytes],
    name: str,
    columns: Collection[str],
    *,
    only: Collection[str] | None = None,
    most: int | None = None,
    header: Sequence[str] | None = None,
) -> Iterator[Rows]:
    """Rows that are read a few at a time.

    Columns other than `only` may be given as empty. A file with over `most` rows is looked at no
    further than it takes to say so. A `header` names the columns of a sheet that has none.
    """
    check_size(file.seek(0, io.SEEK_END), name)
    file.seek(0)
    if (suffix := format_of(name)) not in SUFFIXES:
        raise FileError(name, f"its name must end in one of {', '.join(SUFFIXES)}.")
    if name.lower().endswith(GZIP):
        file = unzipped(file, name)
    if suffix == ".parquet":
        from consortium.taskdata.readers.parquet_rows import Parquet

        parquet = Parquet(file, name, only)
        if most is None or parquet.length <= most:
            parquet.require_at_most(MAX_UNPACKED_BYTES, MAX_FILE_CHARACTERS)
        yield Rows(name, parquet.length, lambda: ((*row, "") for row in parquet.rows()))
        return
    expected = {*columns, *(column.partition(".")[0] for column in columns)}
    notes: list[str] = []
    if suffix == WORKBOOK:
        with open_workbook(file, name, expected, header) as sheets:
            yield Rows(name, 0, lambda: _workbook_rows(sheets, expected, notes), notes)
        return
    with as_text(file, name) as text:
        if suffix in JSON_SUFFIXES:
            lines = 0 if suffix == ".json" else json_rows.count_lines(text)
            yield Rows(name, lines, lambda: json_rows.rows(text, name, expected, notes), notes)
        else:
            table = Table(text, name, expected, most, header)
            if table.above:
                notes.append(
                    f"what stands above the header, line {table.header.line}, is not read."
                )
            yield Rows(name, table.length, lambda: _table_rows(table), notes)


def _table_rows(table: Table) -> Iterator[tuple[str, dict[str, str], str]]:
    for line, cells in table:
        yield f"line {line}", dict(zip(table.names, cells, strict=True)), ""


def _workbook_rows(
    sheets: list[Worksheet], expected: set[str], notes: list[str]
) -> Iterator[tuple[str, dict[str, str], str]]:
    """Of every sheet that has one of the columns."""
    keys = set(map(column_key, expected))
    read = [sheet for sheet in sheets if keys.intersection(map(column_key, sheet.names))] or sheets
    if len(read) > 1:
        notes.append(f"these sheets are read: {', '.join(sheet.title for sheet in read)}.")
    for sheet in sheets:
        if sheet not in read:
            notes.append(f"sheet {sheet.title} is not read, as it has none of the task's columns.")
            continue
        if sheet.above:
            notes.append(f"what stands above {sheet.place(sheet.header.line)} is not read.")
        for line, cells in sheet:
            yield sheet.place(line), dict(zip(sheet.names, cells, strict=True)), sheet.title
        used = [at for at, name in enumerate(sheet.names) if column_key(name) in keys]
        notes += [
            f"in sheet {sheet.title}, {sheet.doubts[at]}." for at in used if at in sheet.doubts
        ]


def unzipped(file: IO[bytes], name: str) -> Any:
    """It is unpacked once into nothing, which finds damage and excess before any work is done."""
    content, size = gzip.GzipFile(fileobj=file, mode="rb"), 0
    cause = "this is not a readable gzip file ({error})."
    with as_file_error(name, cause, gzip.BadGzipFile, EOFError, zlib.error):
        while piece := content.read(PIECE):
            size += len(piece)
            check_size(size, f"{name}, unpacked")
    content.seek(0)
    return content
