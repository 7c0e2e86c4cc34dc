"""A task's items on disk while it is frozen, and the draws that divide them.

Items are ranked by a hash of their question. That depends on no library's generator and on no order
of rows, and it keeps the copies of a question together.
"""

import hashlib
import json
from array import array
from collections.abc import Iterator, Mapping
from functools import cached_property
from typing import IO

import numpy as np
from numpy.typing import NDArray

from consortium.spec.items import Item
from consortium.spec.records import canonical_json
from consortium.spec.task import Split
from consortium.taskdata.labels import Positions
from consortium.taskdata.rendering import Draft
from consortium.taskdata.row_keys import History, Keys, Mask, told_apart, unpack

# Items by their numbers in the pool, in the order in which they were added.
Selection = NDArray[np.int64]
NONE: Selection = np.empty(0, np.int64)

_canonical = json.JSONEncoder(separators=(",", ":"), ensure_ascii=False).encode


class ItemPool:
    """Each item takes two lines of the file: its question, then its written answers.

    With a `history`, each comes with the keys of its row, and no draw moves a row that is known.
    A `salt` seeds the draws of the test split.
    """

    def __init__(self, file: IO[bytes], history: History | None = None, salt: str = "") -> None:
        self._file, self.history, self._salt = file, history, salt
        self._keys = bytearray()
        self._starts = array("q", [0])
        self._labels = array("h")

    @property
    def size(self) -> int:
        return self._starts[-1]

    def add(self, draft: Draft, keys: bytes) -> None:
        self._keys += keys
        answers = _canonical(draft[3:]) if draft.answers else "[]"
        lines = f"{_canonical(draft[:3])}\n{answers}\n".encode()
        self._starts.append(self._starts[-1] + self._file.write(lines))

    def label(self, labels: Positions) -> Selection:
        """Finish the drafts that were added since the last call, and return them."""
        first = len(self._labels)
        self._labels.frombytes(labels.tobytes())
        return np.arange(first, len(self._labels), dtype=np.int64)

    def items(self, selection: Selection) -> Iterator[Item]:
        for number, (question, answers, _) in zip(selection, self._read(selection), strict=True):
            yield Draft(*json.loads(question), *json.loads(answers)).item(self._labels[number])

    def keys(self, selection: Selection) -> Keys:
        """Once all items have been added."""
        return self._all_keys[selection if self.history else NONE]

    @cached_property
    def _all_keys(self) -> Keys:
        return told_apart(unpack(self._keys))

    def cap(self, selection: Selection, most: int, split: Split) -> Selection:
        """At most so many. Rows that have been in the split before are the last to go."""
        if len(selection) <= most:
            return selection
        kept, seed = self._places(selection).get(split), self._seed("cap", split)
        if kept is None:
            return self._draw(selection, most, seed)[0]
        staying = self._draw(selection[kept], most, seed)[0]
        return np.union1d(staying, self._draw(selection[~kept], most - len(staying), seed)[0])

    def set_aside(
        self, selection: Selection, count: int, split: Split
    ) -> tuple[Selection, Selection]:
        """The rows of a split, and the rest. New rows are drawn to bring it up to `count`."""
        places, nowhere = self._places(selection), np.zeros(len(selection), np.bool_)
        here, placed = places.get(split, nowhere), np.any([nowhere, *places.values()], axis=0)
        if split == "validation" and not here.any():  # Any practice row can choose a checkpoint.
            placed = nowhere
        wanted = count - int(here.sum())
        drawn, rest = self._draw(selection[~placed], wanted, self._seed("set aside", split))
        return np.union1d(selection[here], drawn), np.union1d(selection[placed & ~here], rest)

    def _seed(self, draw: str, split: Split) -> str:
        return f"{draw} {split}" + (self._salt if split == "test" else "")

    def _places(self, selection: Selection) -> Mapping[Split, Mask]:
        return self.history.places(self.keys(selection)) if self.history else {}

    def _draw(self, selection: Selection, count: int, seed: str) -> tuple[Selection, Selection]:
        """A random `count` of the items, and those of the rest that ask other questions."""
        if count < 1 or not len(selection):
            return NONE, selection
        opening, hashes = canonical_json([seed])[:-1] + b",", bytearray()
        for question, _, _ in self._read(selection):
            hashes += hashlib.sha256(opening + question[1:]).digest()
        ranks = np.frombuffer(hashes, "S32")
        drawn = np.argsort(ranks, kind="stable")[:count]
        return selection[np.sort(drawn)], selection[ranks > ranks[drawn[-1]]]

    def _read(self, selection: Selection) -> Iterator[list[bytes]]:
        file, starts = self._file, self._starts
        for number in selection.tolist():
            file.seek(starts[number])
            yield file.read(starts[number + 1] - starts[number]).split(b"\n")
        file.seek(starts[-1])
