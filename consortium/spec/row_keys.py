"""Recognising a row of data again, under another wording, in another file or in another task.

A row has three keys, and two rows are the same if they share any:

- the cells that make its question, which outlast new wording, new columns and a corrected answer;
- all its cells, which outlast a change in the columns that are read;
- its question as a model sees it, which outlasts whatever was done to the file.
"""

import hashlib
import unicodedata
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from numpy.typing import NDArray

from consortium.spec.data_files import DataRow, format_of
from consortium.spec.items import Item, plain
from consortium.spec.rendering import Draft, choices_of
from consortium.spec.sheets import column_key
from consortium.spec.task import LETTERED_CHOICES, Split, TaskDefinition
from consortium.spec.templates import placeholders, unfill

# A line for each row, and a column for each of its keys.
Keys = NDArray[np.uint64]
Mask = NDArray[np.bool_]
RENDERED = 2
# Less than this is no question by itself: "dog" may ask for a plural, a kind or a translation.
TELLING_CHARACTERS = 32


def unpack(packed: bytes | bytearray | memoryview) -> Keys:
    return np.frombuffer(packed, "<u8").reshape(-1, 3)


def joined(parts: Iterable[Keys]) -> Keys:
    return np.concatenate([unpack(b""), *parts])


def among(rows: Keys, others: Keys) -> Mask:
    """For each of the `rows`, whether it is one of the `others`."""
    return np.logical_or.reduce(np.isin(rows, others), axis=1)


@dataclass(frozen=True)
class History:
    """What a consortium knows of rows: the secret of their keys, and the splits that they stay in.

    A row that has been in several splits stays in the first.
    """

    secret: bytes = b""
    splits: Sequence[tuple[Split, Keys]] = field(default_factory=list)

    def places(self, rows: Keys) -> Mapping[Split, Mask]:
        places, free = dict[Split, Mask](), np.ones(len(rows), np.bool_)
        for split, known in self.splits:
            found = free & among(rows, known)
            places[split], free = found | places.get(split, False), free & ~found
        return places


class RowKeys:
    """Makes the keys of one task's rows."""

    def __init__(self, definition: TaskDefinition, secret: bytes) -> None:
        self._definition, self._secret = definition, secret
        asked = set(placeholders(definition.prompt)) - {LETTERED_CHOICES}
        self._asked = sorted(asked, key=column_key)
        templates = definition.choices if isinstance(definition.choices, tuple) else ()
        self._offered = {name for each in templates for name in placeholders(each)}
        self._has_own_choices = bool(self._offered) or isinstance(definition.choices, str)
        self._partly_read: dict[str, str] = {}

    def note_file(self, name: str, content: Any) -> None:
        """Parquet's unused columns stay packed, so a row's place stands in for all its cells."""
        if format_of(name) == ".parquet":
            self._partly_read[name] = hashlib.file_digest(content, "sha256").hexdigest()

    def of_row(self, row: DataRow, draft: Draft) -> bytes:
        def cells(columns: Iterable[str]) -> list[str]:
            return [_written(row.value(name)) for name in columns if row.has(name)]

        listed = isinstance(self._definition.choices, str)
        choices = choices_of(self._definition, row) if listed else cells(self._offered)
        answer = draft.answers or cells(filter(None, [self._definition.answer]))
        if file := self._partly_read.get(row.file):
            whole = [file, row.place]
        else:
            whole = cells(name for name in row.values if column_key(str(name)) != "split")
        asked = self._question(cells(self._asked), choices, answer)
        return asked + self._key(whole) + self._rendered(draft)

    def of_item(self, item: Item) -> bytes:
        """For a row that is known only as its item, whose wording is taken off again."""
        prompt = item.prompt if item.ending is None else f"{item.prompt}_ {item.ending}"
        cells = unfill(self._definition.prompt, prompt) or {}
        choices = list(item.choices or ())
        if LETTERED_CHOICES in cells:
            choices = [line[len("A. ") :] for line in cells[LETTERED_CHOICES].splitlines()]
        answer = item.answers or choices[item.label or 0 :][:1]
        asked = [cells.get(name, "") for name in self._asked] if cells else [prompt]
        question = self._question(asked, choices * self._has_own_choices, answer)
        return question + question + self._rendered(item)

    def _question(self, asked: list[str], choices: Sequence[str], answer: Sequence[str]) -> bytes:
        if not choices and sum(map(len, asked)) < TELLING_CHARACTERS:
            asked = [*asked, *answer[:1]]
        return self._key(asked, choices)

    def _rendered(self, item: Draft | Item) -> bytes:
        return self._key([item.prompt, item.ending or ""], item.choices or ())

    def _key(self, texts: Iterable[str], choices: Iterable[str] = ()) -> bytes:
        """Blind to case, spacing, empty cells, the form of a blank and the order of the choices."""
        parts = [*map(_plain, texts), *sorted(set(map(_plain, choices)))]
        content = "\0".join(filter(None, parts)).encode(errors="replace")
        return hashlib.blake2b(content, digest_size=8, key=self._secret).digest()


def _plain(text: str) -> str:
    return plain(unicodedata.normalize("NFKC", text).replace("_", " "))


def _written(cell: Any) -> str:
    return "" if cell is None else str(cell)
