"""Recognising a row of data again, under another wording, in another file or in another task.

A row has several keys, and two rows are the same if they share any:

- the cells that make its question, which outlast new wording, new columns and a corrected answer;
- all its cells, which outlast a change in the columns that are read;
- its question as a model sees it, which outlasts whatever was done to the file;
- each cell of its question that is the row's own, with its answer, which outlast a context that is
  added to the file or dropped from it.
"""

import hashlib
import unicodedata
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import lru_cache
from typing import Any

import numpy as np
from numpy.typing import NDArray

from consortium.spec.items import Item, plain
from consortium.spec.task import LETTERED_CHOICES, Split, TaskDefinition
from consortium.spec.templates import placeholders, unfill
from consortium.taskdata.readers.data_files import DataRow, format_of
from consortium.taskdata.readers.sheets import column_key
from consortium.taskdata.rendering import Draft, choices_of

# A line for each row, and a column for each of its keys.
Keys = NDArray[np.uint64]
Mask = NDArray[np.bool_]
QUESTION, RENDERED, FIRST_CELL = 0, 2, 3
MOST_CELLS, SHORTEST_CELL = 3, 8
# Less than this is no question by itself: "dog" may ask for a plural, a kind or a translation.
TELLING_CHARACTERS = 32


def unpack(packed: bytes | bytearray | memoryview) -> Keys:
    return np.frombuffer(packed, "<u8").reshape(-1, FIRST_CELL + MOST_CELLS)


def joined(parts: Iterable[Keys]) -> Keys:
    return np.concatenate([unpack(b""), *parts])


def told_apart(rows: Keys) -> Keys:
    """Without the key of any cell that different questions share, such as a passage or a stem."""
    rows = rows.copy()
    cells, questions = rows[:, FIRST_CELL:], rows[:, [QUESTION] * MOST_CELLS]
    order = np.argsort(cells, axis=None)
    keys, asked = cells.ravel()[order], questions.ravel()[order]
    shared = keys[1:][(keys[1:] == keys[:-1]) & (asked[1:] != asked[:-1])]
    np.copyto(cells, questions, where=np.isin(cells, shared))
    return rows


def among(rows: Keys, others: Keys) -> Mask:
    """For each of the `rows`, whether it is one of the `others`."""
    # `isin` sorts all that it is given. A table of the keys' last bits rules out most beforehand.
    possible, last_bits = np.zeros(2**22, np.bool_), np.uint64(2**22 - 1)
    possible[rows & last_bits] = True
    return np.logical_or.reduce(np.isin(rows, others[possible[others & last_bits]]), axis=1)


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
            values = (row.value(name) for name in columns if row.has(name))
            return ["" if value is None else str(value) for value in values]

        listed = isinstance(self._definition.choices, str)
        choices = choices_of(self._definition, row) if listed else cells(self._offered)
        answer = draft.answers or cells(filter(None, [self._definition.answer]))
        if file := self._partly_read.get(row.file):
            whole = [file, row.place]
        else:
            whole = cells(name for name in row.values if column_key(str(name)) != "split")
        return self._keys(cells(self._asked), choices, answer, whole, draft)

    def of_item(self, item: Item) -> bytes:
        """For a row that is known only as its item, whose wording is taken off again."""
        prompt = item.prompt if item.ending is None else f"{item.prompt}_ {item.ending}"
        cells = unfill(self._definition.prompt, prompt) or {}
        choices = list(item.choices or ())
        if LETTERED_CHOICES in cells:
            choices = [line[len("A. ") :] for line in cells[LETTERED_CHOICES].splitlines()]
        answer = item.answers or choices[item.label or 0 :][:1]
        asked = [cells.get(name, "") for name in self._asked] if cells else [prompt]
        return self._keys(asked, choices * self._has_own_choices, answer, [], item)

    def _keys(
        self,
        asked: Sequence[str],
        choices: Sequence[str],
        answers: Sequence[str],
        whole: Sequence[str],
        item: Draft | Item,
    ) -> bytes:
        """A key that cannot be made repeats the first. The order of choices counts for nothing."""
        cells, answer = list(map(_plain, asked)), list(map(_plain, answers[:1]))
        offered = sorted(set(map(_plain, choices)))
        tells = offered or sum(map(len, cells)) >= TELLING_CHARACTERS
        question = self._key(*cells, *(offered if tells else answer))
        shown = sorted(set(map(_plain, item.choices or ())))
        longest = sorted(cells, key=len, reverse=True)[:MOST_CELLS]
        own = [self._key(each, *answer, *offered) for each in longest if len(each) >= SHORTEST_CELL]
        keys = [
            question,
            self._key(*map(_plain, whole)) if whole else question,
            self._key(_plain(item.prompt), _plain(item.ending or ""), *shown),
        ]
        return b"".join([*keys, *own, question * (MOST_CELLS - len(own))])

    def _key(self, *texts: str) -> bytes:
        content = "\0".join(filter(None, texts)).encode(errors="replace")
        return hashlib.blake2b(content, digest_size=8, key=self._secret).digest()


@lru_cache(maxsize=32)
def _plain(text: str) -> str:
    """Blind to case, spacing, Unicode's forms and how a blank is written."""
    return plain(unicodedata.normalize("NFKC", text).replace("_", " "))
