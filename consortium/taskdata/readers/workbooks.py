"""The sheets of an .xlsx workbook, with each cell as the text that a spreadsheet would save."""

import warnings
from collections.abc import Collection, Iterator, Sequence
from contextlib import AbstractContextManager, closing, contextmanager
from datetime import datetime, time
from itertools import islice
from typing import IO, Any

from consortium.spec.bundle import archive
from consortium.taskdata.readers.sheets import (
    SAMPLE_ROWS,
    FileError,
    Row,
    as_file_error,
    column_key,
    column_names,
    find_header,
)

WORKBOOK = ".xlsx"
MAX_WORKBOOK_BYTES = 64 * 2**20
MAX_CELLS = 20_000_000
_DOUBTFUL = {"d": "a date, which is read as", "e": "the spreadsheet's error"}


class Worksheet:
    """A table as `sheets.Table` is one. `doubts` names the first date or error in each column."""

    def __init__(
        self, sheet: Any, file: str, expect: Collection[str], names: Sequence[str] | None
    ) -> None:
        self._sheet, self._file = sheet, file
        self.title: str = sheet.title
        self.doubts: dict[int, str] = {}
        sheet.reset_dimensions()  # Some programs state too few, and the rest would be lost.
        sample = [Row(line, tuple(cells)) for line, cells in islice(self._rows(), SAMPLE_ROWS)]
        self.header = Row(0, tuple(names or ()))
        if sample and not names:
            self.header = find_header(sample, set(map(column_key, expect)))
        self.names = column_names(self.header, f"{file}, sheet {self.title}") if sample else []
        self.above = sum(row.line < self.header.line for row in sample)

    def __iter__(self) -> Iterator[tuple[int, list[str]]]:
        width = len(self.names)
        for line, cells in self._rows():
            if line <= self.header.line or [c.strip() for c in cells[:width]] == self.names:
                continue
            if "".join(cells[width:]).strip():
                cause = "the row has a cell beyond the last named column. Name that column."
                raise FileError(self._file, cause, self.place(line))
            yield line, cells[:width] + [""] * (width - len(cells))

    def place(self, line: int) -> str:
        return f"sheet {self.title}, row {line}"

    def _rows(self) -> Iterator[tuple[int, list[str]]]:
        rows, line, count = self._sheet.iter_rows(), 0, 0
        while True:
            with _explained(self._file):
                if (cells := next(rows, None)) is None:
                    return
                texts = list(map(_text, cells))
            line, count = line + 1, count + len(cells) + 1
            if count > MAX_CELLS:
                raise FileError(self._file, f"a sheet spans more than {MAX_CELLS:,} cells.")
            for column, cell in enumerate(cells):
                if doubt := _DOUBTFUL.get(cell.data_type):
                    self.doubts.setdefault(column, f"{cell.coordinate} is {doubt} {texts[column]}")
            if "".join(texts).strip():
                yield line, texts


@contextmanager
def open_workbook(
    file: IO[bytes], name: str, expect: Collection[str] = (), names: Sequence[str] | None = None
) -> Iterator[list[Worksheet]]:
    """The sheets that are not empty. A formula is read as its stored result."""
    from openpyxl import load_workbook

    with _explained(name):
        unpacked = sum(entry.file_size for entry in archive.listed(file).infolist())
    if unpacked > MAX_WORKBOOK_BYTES:
        cause = f"it unpacks to more than {MAX_WORKBOOK_BYTES // 2**20} MiB. Save it as CSV."
        raise FileError(name, cause)
    with _explained(name), warnings.catch_warnings(action="ignore"):
        book = load_workbook(file, read_only=True, data_only=True, keep_links=False)
    with closing(book):
        sheets = [Worksheet(sheet, name, expect, names) for sheet in book.worksheets]
        if not (filled := [sheet for sheet in sheets if sheet.names]):
            raise FileError(name, "it is empty.")
        yield filled


def _text(cell: Any) -> str:
    match value := cell.value:
        case None:
            return ""
        case bool():
            return str(value).upper()
        case int() | float() if "%" in cell.number_format:
            return f"{100 * value:.15g}%"
        case float():
            return f"{value:.15g}"
        case datetime() if value.time() == time():
            return str(value.date())
    # A workbook spells a carriage return so, and every other format's line ends are made plain.
    return str(value).replace("_x000D_", "\r").replace("\r\n", "\n")


def _explained(name: str) -> AbstractContextManager[None]:
    cause = "this is not a readable workbook ({error}). Save it as .xlsx, with no password."
    return as_file_error(name, cause, Exception)  # openpyxl has no error of its own for damage
