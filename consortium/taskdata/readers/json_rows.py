"""Rows from JSON Lines, from an array or from an object that wraps one, a few at a time."""

import json
import re
from collections import deque
from collections.abc import Generator, Iterator
from itertools import chain
from typing import IO, Any

from consortium.taskdata.readers.sheets import (
    MAX_ROW_CHARACTERS,
    PIECE,
    FileError,
    column_key,
    row_too_long,
)


class Number(str):
    """A number as it was written, so that 1.50 is the same text in JSON as in CSV."""

    __slots__ = ()


DECODER = json.JSONDecoder(parse_int=Number, parse_float=Number, parse_constant=lambda _: None)

_SEPARATORS = re.compile(r"[\s,\ufeff]*")
_SPACE = re.compile(r"[ \t\n]*")
_TOO_LONG = object()


class _Cursor:
    """A place in a text of which only a window is in memory."""

    def __init__(self, text: IO[str], name: str) -> None:
        text.seek(0)
        self._text, self._name = text, name
        self._window, self._at = "", 0
        self._line, self._counted = 1, 0

    @property
    def line(self) -> int:
        self._line += self._window.count("\n", self._counted, self._at)
        self._counted = self._at
        return self._line

    def _widen(self) -> bool:
        if not (more := self._text.read(max(PIECE, len(self._window) - self._at))):
            return False
        self._line = self.line
        self._window, self._at, self._counted = self._window[self._at :] + more, 0, 0
        return True

    def peek(self, gap: re.Pattern[str] = _SPACE) -> str:
        """The character after a gap, or none at the end."""
        while found := gap.match(self._window, self._at):
            self._at = found.end()
            if self._at < len(self._window) or not self._widen():
                break
        return self._window[self._at : self._at + 1]

    def take(self, expected: str) -> str:
        if not (found := self.peek()) or found not in expected:
            raise self.invalid(f"Expecting {' or '.join(map(repr, expected))}", self.line)
        self._at += 1
        return found

    def value_if_short(self) -> Any:
        self.peek()
        while True:
            try:
                value, end = DECODER.raw_decode(self._window, self._at)
            except json.JSONDecodeError as error:
                # No token of JSON spans lines, so a fault before a line's end is no cut of ours.
                if self._window.find("\n", error.pos) < 0:
                    if len(self._window) - self._at > MAX_ROW_CHARACTERS:
                        return _TOO_LONG
                    if self._widen():
                        continue
                line = self.line + self._window.count("\n", self._at, error.pos)
                raise self.invalid(error.msg, line, error.colno) from error
            except RecursionError as error:
                raise self.error("the JSON nests too deeply.") from error
            # Only a number can be cut short and still be valid, as 1 is of 1e+5.
            if end + 2 < len(self._window) or not self._widen():
                self._at = end
                return value

    def value(self) -> Any:
        if (value := self.value_if_short()) is _TOO_LONG:
            raise row_too_long(self._name, f"line {self.line}")
        return value

    def within(self, brackets: str) -> Iterator[None]:
        """Stop before each entry of an array or an object, for the caller to read it."""
        self.take(brackets[0])
        if self.peek() == brackets[1]:
            self.take(brackets[1])
            return
        yield
        while self.take("," + brackets[1]) == ",":
            yield

    def error(self, cause: str) -> FileError:
        return FileError(self._name, cause, f"line {self.line}")

    def invalid(self, fault: str, line: int, column: int | None = None) -> FileError:
        # The window may have lost the start of its first line.
        known = column and (line == 1 == self._line or "\n" in self._window[: self._at])
        place = f"line {line}, column {column}" if known else f"line {line}"
        return self.error(f"this is not valid JSON ({fault}: {place}).")


def count_lines(text: IO[str]) -> int:
    """The rows of JSON Lines, or a few less."""
    text.seek(0)
    count = 1 if text.read(2) == '{"' else 0
    while piece := text.read(PIECE):
        count += piece.count('}\n{"')
    return count


def rows(
    text: IO[str], name: str, expected: set[str], notes: list[str]
) -> Iterator[tuple[str, dict[str, Any], str]]:
    """Each row with its place, and the name of the list in which an object wraps it, if any."""
    for place, row, section in _values(_Cursor(text, name), set(map(column_key, expected)), notes):
        if not isinstance(row, dict):
            raise FileError(name, 'a row must be an object, as in {"question": "…"}.', place)
        yield place, row, section


def _values(cursor: _Cursor, keys: set[str], notes: list[str]) -> Iterator[tuple[str, Any, str]]:
    while opening := cursor.peek(_SEPARATORS):
        line = cursor.line
        if opening == "[":
            yield from ((f"row {n}", row, "") for n, row in enumerate(_entries(cursor), 1))
        elif (value := cursor.value_if_short() if opening == "{" else cursor.value()) is _TOO_LONG:
            refusal = cursor.error(
                f"an object of over {MAX_ROW_CHARACTERS:,} characters must hold a list of the rows."
            )
            if not (yield from _wrapped(_long_lists(cursor, keys, refusal), keys, notes)):
                raise refusal
        elif not (yield from _wrapped(_lists(value, keys), keys, notes)):
            yield f"line {line}", value, ""


def _entries(cursor: _Cursor) -> Iterator[Any]:
    return (cursor.value() for _ in cursor.within("[]"))


def _lists(value: Any, keys: set[str]) -> Iterator[tuple[str, Iterator[Any]]]:
    """An object that has none of the columns may wrap the rows: {"version": 1, "data": [...]}."""
    if isinstance(value, dict) and keys.isdisjoint(map(column_key, value)):
        yield from ((key, iter(entry)) for key, entry in value.items() if isinstance(entry, list))


def _long_lists(
    cursor: _Cursor, keys: set[str], refusal: FileError
) -> Iterator[tuple[str, Iterator[Any]]]:
    """The same, for an object that is too long to be a row."""
    for _ in cursor.within("{}"):
        if not isinstance(key := cursor.value(), str) or column_key(key) in keys:
            raise refusal
        cursor.take(":")
        if cursor.peek() == "[":
            yield key, _entries(cursor)
        else:
            cursor.value()


def _wrapped(
    lists: Iterator[tuple[str, Iterator[Any]]], keys: set[str], notes: list[str]
) -> Generator[tuple[str, Any, str], None, bool]:
    """The rows of every list whose objects have one of the columns. Says whether there was any."""
    found = False
    for key, entries in lists:
        first = next(entries, None)
        if isinstance(first, dict) and not (keys and keys.isdisjoint(map(column_key, first))):
            where = f" of {key!r}" if found else ""
            for number, row in enumerate(chain([first], entries), 1):
                yield f"row {number}{where}", row, key
            found = True
            continue
        deque(entries, maxlen=0)
        if isinstance(first, dict):
            notes.append(f"the list {key!r} is not read, as it has none of the task's columns.")
    return found
