"""The rows of one file of task data: JSON Lines, JSON, CSV, TSV or Parquet."""

import ast
import io
import json
import re
import tokenize
from collections.abc import Collection, Iterator, Mapping
from dataclasses import dataclass
from itertools import pairwise
from typing import Any

from consortium.spec.sheets import (
    MAX_FILE_BYTES,
    FileError,
    check_size,
    column_key,
    decode,
    read_sheet,
)

JSON_SUFFIXES = (".jsonl", ".ndjson", ".json")
SHEET_SUFFIXES = (".csv", ".tsv", ".tab", ".txt")
SUFFIXES = (*JSON_SUFFIXES, *SHEET_SUFFIXES, ".parquet")
MAX_UNPACKED_BYTES = 4 * MAX_FILE_BYTES

_MISSING = object()
_SEPARATORS = re.compile(r"[\s,\ufeff]*")
# Numbers stay as they were written, so that 1.50 is the same text in JSON as in CSV.
_JSON = json.JSONDecoder(parse_int=str, parse_float=str, parse_constant=lambda _: None)


@dataclass(frozen=True)
class DataRow:
    """A row's values. A dotted name such as `choices.text` reaches into nested ones."""

    file: str
    place: str
    values: Mapping[str, Any]

    def error(self, cause: str) -> FileError:
        return FileError(self.file, cause, self.place)

    def has(self, column: str) -> bool:
        return _find(self.values, column) is not _MISSING

    def value(self, column: str) -> Any:
        if (value := _find(self.values, column)) is _MISSING:
            present = ", ".join(list(self.values)[:20])
            raise self.error(f"there is no column {column!r}. The columns are: {present:.400}.")
        return value

    def text(self, column: str) -> str:
        return self._text(self.value(column), column)

    def texts(self, column: str) -> list[str]:
        """A list, which a cell of a sheet may hold as JSON or as Python prints it."""
        value = self.value(column)
        if isinstance(value, str):
            value = _nested(value)
        if not isinstance(value, list):
            raise self.error(f'column {column!r} must hold a list, such as ["one", "two"].')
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
        return _JSON.decode(cell)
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


def read_rows(content: bytes, name: str, columns: Collection[str]) -> Iterator[DataRow]:
    """The rows of a file. The `columns` that will be read help to find them in it."""
    check_size(len(content), name)
    expected = {*columns, *(column.partition(".")[0] for column in columns)}
    if name.lower().endswith(".parquet"):
        return _parquet_rows(content, name)
    if name.lower().endswith(JSON_SUFFIXES):
        return _json_rows(decode(content, name), name, expected)
    if not name.lower().endswith(SHEET_SUFFIXES):
        raise FileError(name, f"its name must end in one of {', '.join(SUFFIXES)}.")
    sheet = read_sheet(content, name, expected)
    return (
        DataRow(name, f"line {row.line}", dict(zip(sheet.header, row.cells, strict=True)))
        for row in sheet.rows
    )


def _json_values(text: str, name: str) -> Iterator[tuple[int, Any]]:
    """Each top-level value with its line: one for JSON, many for JSON Lines."""
    line, counted, position = 1, 0, 0
    while (gap := _SEPARATORS.match(text, position)) and (start := gap.end()) < len(text):
        line, counted = line + text.count("\n", counted, start), start
        try:
            value, position = _JSON.raw_decode(text, start)
        except json.JSONDecodeError as error:
            cause = (
                f"this is not valid JSON ({error.msg}: line {error.lineno}, column {error.colno})."
            )
            raise FileError(name, cause, f"line {line}") from error
        except RecursionError as error:
            raise FileError(name, "the JSON nests too deeply.", f"line {line}") from error
        yield line, value


def _json_rows(text: str, name: str, expected: set[str]) -> Iterator[DataRow]:
    keys = set(map(column_key, expected))
    for line, value in _json_values(text, name):
        if isinstance(value, dict) and keys.isdisjoint(map(column_key, value)):
            # An export may wrap its rows, as in {"version": 1, "data": [...]}.
            lists = [entry for entry in value.values() if isinstance(entry, list)]
            if len(lists) == 1 and all(isinstance(row, dict) for row in lists[0]):
                value = lists[0]
        if isinstance(value, list):
            placed = [(f"row {number}", row) for number, row in enumerate(value, 1)]
        else:
            placed = [(f"line {line}", value)]
        for place, row in placed:
            if not isinstance(row, dict):
                raise FileError(name, 'a row must be an object, as in {"question": "…"}.', place)
            yield DataRow(name, place, row)


def _parquet_rows(content: bytes, name: str) -> Iterator[DataRow]:
    import pyarrow
    import pyarrow.parquet

    try:
        file = pyarrow.parquet.ParquetFile(pyarrow.BufferReader(content))
        groups = map(file.metadata.row_group, range(file.num_row_groups))
        _check_unpacked(sum(group.total_byte_size for group in groups), name)
        number = unpacked = 0
        for batch in file.iter_batches(batch_size=100, use_threads=False):
            # A repeated value is stored once, so the file's own count can be far too low.
            unpacked += batch.nbytes
            _check_unpacked(unpacked, name)
            for row in batch.to_pylist():
                number += 1
                yield DataRow(name, f"row {number}", row)
    except (pyarrow.ArrowException, OSError, ValueError, OverflowError) as error:
        raise FileError(name, f"this is not a readable Parquet file ({error}).") from error


def _check_unpacked(size: int, name: str) -> None:
    if size > MAX_UNPACKED_BYTES:
        raise FileError(name, f"it unpacks to more than {MAX_UNPACKED_BYTES // 2**20} MiB.")
