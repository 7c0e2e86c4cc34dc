"""Delimited text as people and spreadsheets save it: the one reader of CSV and TSV."""

import codecs
import csv
import io
import json
import re
from collections import Counter
from collections.abc import Collection, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from itertools import islice
from pathlib import Path
from statistics import median_high
from typing import IO, TYPE_CHECKING, cast

from consortium.spec.errors import Refusal

if TYPE_CHECKING:
    from _csv import Reader

MAX_FILE_BYTES = 512 * 2**20
MAX_ROW_CHARACTERS = 16_000_000
# How much of a file is held in memory at a time.
PIECE = 2**20
DELIMITERS = ",;\t|"
# The delimiter and the header are found among this many rows at the top, or fewer if they are long.
SAMPLE_ROWS = 60
NO_HEADER = "If the file has no row of headings, name its columns: `header: [question, answer]`."
_NOT_UTF8 = 'the text is not UTF-8. Save it as UTF-8 ("CSV UTF-8" in a spreadsheet).'
# No sound text decodes to half a surrogate pair, so one shows where the bytes were at fault.
_UNDECODED, _SHOW_FAULTS = "\udcff", "consortium-show-faults"
codecs.register_error(_SHOW_FAULTS, lambda error: (_UNDECODED, cast(UnicodeDecodeError, error).end))


class FileError(Refusal):
    """A fault in somebody's file, with the place where they will find it."""

    def __init__(self, name: str, cause: str, place: str | None = None) -> None:
        self.name, self.cause, self.place = name, cause, place
        self.where = f"{name}, {place}" if place else name
        # The cause may quote the file, and must itself be fit to store and to show.
        message = f"{self.where}: {cause}".encode(errors="backslashreplace").decode()
        super().__init__(message.replace("\0", "\\0"))


@contextmanager
def as_file_error(name: str, cause: str, *kinds: type[Exception]) -> Iterator[None]:
    """Raise errors of these kinds as a fault of the file, whose `cause` may quote the `{error}`."""
    try:
        yield
    except kinds as error:
        raise FileError(name, cause.format(error=error)) from error


@dataclass(frozen=True)
class Row:
    """Cells exactly as written, and the line of the file on which they start."""

    line: int
    cells: tuple[str, ...]


@dataclass(frozen=True)
class Sheet:
    """A table whose rows are all as wide as its header. A column may be nameless.

    The `notes` say what else the file held, or how the table was made from it.
    """

    name: str
    header: tuple[str, ...]
    header_line: int
    rows: tuple[Row, ...]
    notes: tuple[str, ...] = ()

    def find(self, column: str) -> int | None:
        """The position of a column, however its name is capitalised or spaced."""
        keys = [column_key(name) for name in self.header]
        return keys.index(column_key(column)) if column_key(column) in keys else None

    def error(self, line: int, cause: str) -> FileError:
        return FileError(self.name, cause, f"line {line}")


def column_key(name: str) -> str:
    """What two spellings of one column's name share: `Answer Key`, `answer_key`, `answerKey`."""
    return "".join(name.split()).replace("_", "").replace("-", "").casefold()


def open_file(path: Path) -> IO[bytes]:
    with as_file_error(str(path), "it cannot be read ({error.strerror}).", OSError):
        return path.open("rb")


def read_file(path: Path) -> bytes:
    with open_file(path) as file:
        content = file.read(MAX_FILE_BYTES + 1)
    check_size(len(content), str(path))
    return content


def check_size(size: int, name: str) -> None:
    if size > MAX_FILE_BYTES:
        raise FileError(name, f"it is larger than the limit of {MAX_FILE_BYTES // 2**20} MiB.")


@contextmanager
def as_text(file: IO[bytes], name: str) -> Iterator[io.TextIOWrapper]:
    """UTF-8, UTF-16 or UTF-32 as text, with no byte-order mark and with plain line ends."""
    start = file.read(4)
    if start.startswith((b"PK\x03\x04", b"\xd0\xcf\x11\xe0", b"\x1f\x8b")):
        raise FileError(name, "this is a workbook or an archive. Save it as UTF-8 text.")
    file.seek(0)
    with io.TextIOWrapper(file, json.detect_encoding(start), _SHOW_FAULTS) as text:
        _require_decoded(text, name)
        yield text


def _require_decoded(text: IO[str], name: str) -> None:
    line = 1
    while piece := text.read(PIECE):
        # UTF-16 with no byte-order mark can be valid UTF-8, with a NUL beside every line end.
        if line == 1 and piece.count("\0") >= max(piece.count("\n"), 2):
            raise FileError(name, _NOT_UTF8, "line 1")
        sound, fault, _ = piece.partition(_UNDECODED)
        line += sound.count("\n")
        if fault:
            raise FileError(name, _NOT_UTF8, f"line {line}")
    text.seek(0)


def _with_plain_line_ends(text: str) -> str:
    """Windows line ends that were converted twice are CR CR LF, which Python takes for two."""
    return re.sub(r"(?<!\r)\r+\n", "\n", text).replace("\r", "\n")


def decode(content: bytes, name: str) -> str:
    with as_text(io.BytesIO(content), name) as text:
        text.reconfigure(newline="")
        return _with_plain_line_ends(text.read())


def read_sheet(content: bytes, name: str, expect: Collection[str] = ()) -> Sheet:
    """A whole table, less its empty columns."""
    with as_text(io.BytesIO(content), name) as text:
        table = Table(text, name, expect)
        return whole_sheet(name, table.names, table.header.line, list(table))


def whole_sheet(name: str, names: list[str], line: int, body: list[tuple[int, list[str]]]) -> Sheet:
    kept = [i for i, named in enumerate(names) if named or any(row[i].strip() for _, row in body)]
    rows = tuple(Row(line, tuple(cells[i] for i in kept)) for line, cells in body)
    return Sheet(name, tuple(names[i] for i in kept), line, rows)


class Table:
    """A table that is read row by row, passing over a title, blank rows and a repeated header.

    Names of columns that the caller will `expect` help to tell the header from a title. `length`
    is the number of rows under the header, and counting stops once it passes `most`. A file
    with no header is given its `names`. `above` counts the rows that stand above the header.
    """

    def __init__(
        self,
        text: io.TextIOWrapper,
        name: str,
        expect: Collection[str] = (),
        most: int | None = None,
        names: Sequence[str] | None = None,
    ) -> None:
        self._text, self._name = text, name
        self._refuse_endless_lines()
        text.reconfigure(newline="")  # Line ends within a cell are made plain by `_rows`.
        expected = set() if names else {column_key(column) for column in expect}
        self._named = bool(names)
        samples = {delimiter: self._sample(delimiter) for delimiter in DELIMITERS}
        self.delimiter = max(DELIMITERS, key=lambda each: _fit(samples[each], expected))
        if not samples[self.delimiter]:
            raise FileError(name, "it is empty.")
        sample = samples[self.delimiter]
        self.header = top = Row(1, tuple(names)) if names else find_header(sample, expected)
        self.above = sum(row.line < top.line for row in sample)
        # Spaces belong to the cells, unless the header shows that one follows every delimiter.
        self._spaced = len(top.cells) > 1 and all(c[:1] == " " != c[-1:] for c in top.cells[1:])
        self._quoted = True
        self.length = self._count(most)
        if self.delimiter == "\t" and self._quoted and self._quotes_swallow_rows(self.length):
            self._quoted = False
            self.length = self._count(most)
        if not names:
            line, cells = next(self._parsed())
            self.header = Row(line, tuple(cells))
        self.names = column_names(self.header, name, NO_HEADER if expect else "")

    def __iter__(self) -> Iterator[tuple[int, list[str]]]:
        """Each row's line, and as many cells as the header has."""
        width = len(self.names)
        for line, cells in self._body():
            if len(cells) == width:
                yield line, cells
            elif not "".join(cells[width:]).strip():
                yield line, cells[:width] + [""] * (width - len(cells))
            else:
                header = "`header`" if self._named else f"the header on line {self.header.line}"
                cause = (
                    f"the row has {_extent(Row(line, tuple(cells)))} cells, but {header} has "
                    f"{width}. Put a cell that contains {self.delimiter!r} in quotation marks."
                )
                raise FileError(self._name, cause, f"line {line}")

    def _lines(self) -> Iterator[str]:
        self._text.seek(0)
        return iter(self._text)

    def _refuse_endless_lines(self) -> None:
        line, length = 1, 0
        while piece := self._text.read(PIECE):
            if length + len(piece.partition("\n")[0]) > MAX_ROW_CHARACTERS:
                raise row_too_long(self._name, f"line {line}")
            line += (ends := piece.count("\n"))
            length = len(piece.rpartition("\n")[2]) + (0 if ends else length)
        self._text.seek(0)

    def _sample(self, delimiter: str) -> list[Row]:
        rows, characters = [], 0
        # Under the wrong delimiter a whole line is one cell, which may be too long to parse.
        with suppress(csv.Error):
            reader = csv.reader(self._lines(), delimiter=delimiter)
            for line, cells in islice(_rows(reader), SAMPLE_ROWS):
                rows.append(Row(line, tuple(cells)))
                characters += len(cells) + sum(map(len, cells))
                if characters > PIECE and len(rows) > 3:
                    break
        return rows

    def _reader(self) -> "Reader":
        return csv.reader(
            islice(self._lines(), self.header.line - 1, None),
            delimiter=self.delimiter,
            skipinitialspace=self._spaced and self._quoted,
            quoting=csv.QUOTE_MINIMAL if self._quoted else csv.QUOTE_NONE,
            strict=True,
        )

    def _parsed(self) -> Iterator[tuple[int, list[str]]]:
        return _rows(self._reader(), self.header.line)

    def _body(self) -> Iterator[tuple[int, list[str]]]:
        rows = self._parsed()
        header = list(self.header.cells) if self._named else next(rows)[1]
        return (row for row in rows if row[1] != header)

    def _quotes_swallow_rows(self, most: int | None) -> bool:
        """Whether a quoted cell spans lines that are each a whole row of tab-separated text."""
        tabs = len(self.header.cells) - 1
        rows = ("\t".join(cells) for _, cells in islice(self._parsed(), most))
        spanning = (filter(None, row.split("\n")) for row in rows if row.count("\t") > tabs)
        return any({line.count("\t") for line in lines} == {tabs} for lines in spanning)

    def _count(self, most: int | None) -> int:
        stop = None if most is None else most + 1
        # No line of Python runs for a row here, which makes it several times as quick as `_body`.
        with suppress(csv.Error):
            reader = self._reader()
            texts = map(str.strip, map("".join, filter(next(reader).__ne__, reader)))
            return sum(islice(map(bool, filter(None, texts)), stop))
        try:
            return sum(1 for _ in islice(self._body(), stop))
        except csv.Error as error:
            line, fault = error.args
            if "limit" in fault:
                cause = f"a cell is longer than {csv.field_size_limit():,} characters."
            elif self.delimiter == "\t" and self._quoted:
                # Most programs write tab-separated text unquoted, so a quotation mark is just text.
                self._quoted = False
                return self._count(most)
            else:
                cause = 'a quoted cell is not closed properly. Inside one, write " as "".'
            raise FileError(self._name, cause, f"line {line}") from error


def column_names(header: Row, name: str, advice: str = "") -> list[str]:
    names = [cell.strip() for cell in header.cells[: _extent(header)]]
    for key, count in Counter(map(column_key, names)).items():
        if key and count > 1:
            twice = next(column for column in names if column_key(column) == key)
            cause = f"two columns are named {twice!r}. {advice}".strip()
            raise FileError(name, cause, f"line {header.line}")
    return names


def row_too_long(name: str, place: str) -> FileError:
    return FileError(name, f"a row is longer than {MAX_ROW_CHARACTERS:,} characters.", place)


def _rows(reader: "Reader", first_line: int = 1) -> Iterator[tuple[int, list[str]]]:
    line = first_line
    try:
        for cells in reader:
            if (whole := "".join(cells)).strip():
                yield line, list(map(_with_plain_line_ends, cells)) if "\r" in whole else cells
            line = first_line + reader.line_num
    except csv.Error as error:
        raise csv.Error(line, str(error)) from error


def _matches(row: Row, expected: set[str]) -> int:
    return len(expected.intersection(map(column_key, row.cells))) if expected else 0


def _fit(sample: list[Row], expected: set[str]) -> tuple[int, int, int, int]:
    """The right delimiter reveals the expected columns, and cuts most rows to the same width."""
    widths = Counter(len(row.cells) for row in sample if len(row.cells) > 1)
    rows, width = max(((count, width) for width, count in widths.items()), default=(0, 0))
    return max((_matches(row, expected) for row in sample), default=0), rows, width, len(sample)


def _extent(row: Row) -> int:
    return max(position for position, cell in enumerate(row.cells, 1) if cell.strip())


def find_header(sample: list[Row], expected: set[str]) -> Row:
    best = max(sample, key=lambda row: _matches(row, expected))
    if _matches(best, expected):
        return best
    # A title fills at most half of the table's width.
    margin = min(next(i for i, cell in enumerate(row.cells) if cell.strip()) for row in sample)
    extents = [_extent(row) - margin for row in sample]
    width = median_high([extent for extent in extents if extent > 1] or [1])
    return next(row for row, extent in zip(sample, extents, strict=True) if 2 * extent > width)
