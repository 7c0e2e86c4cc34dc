"""Finding the right choice from an answer given as a letter, an index, a label or the text."""

import re
from array import array
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from string import ascii_uppercase

import numpy as np
from numpy.typing import NDArray

from consortium.spec.task import TaskDefinition
from consortium.taskdata.readers.data_files import DataRow, RowError

# The position of an answer that names no choice.
STRAY = -1
STRAYS_NAMED = 5

_LETTER = re.compile(r"\(?([A-Za-z])[.)]?")
# Spreadsheets and numpy may write 3 as 3.0, 3,00 or 3.000e+00.
_INDEX = re.compile(r"([0-9]{1,6})(?:[.,]0+)?(?:[eE]\+?0+)?")

_LABELS = " If the answers have words of their own, list one for each choice: `labels: [F, T]`."
_TRUTHS = (("false", "no"), ("true", "yes"))

Positions = NDArray[np.int16]


@dataclass(frozen=True)
class Answer:
    """An answer as it was written, with the choices and their labels that it may refer to.

    Where a row says plainly which choice is right, as by scoring each, that is its `position`.
    """

    row: DataRow
    written: str
    choices: list[str]
    labels: Sequence[str] = ()
    position: int | None = None


def _among(written: str, texts: Sequence[str]) -> int | None:
    if written in texts:
        return texts.index(written)
    plain = written.strip().lower()
    loose = [i for i, text in enumerate(texts) if text.strip().lower() == plain]
    return loose[0] if loose and len({texts[i] for i in loose}) == 1 else None


def _letter(answer: Answer) -> int | None:
    found = _LETTER.fullmatch(answer.written.strip())
    return _among(found[1], list(ascii_uppercase[: len(answer.choices)])) if found else None


def _index(answer: Answer, first: int) -> int | None:
    found = _INDEX.fullmatch(answer.written.strip())
    position = int(found[1]) - first if found else -1
    return position if 0 <= position < len(answer.choices) else None


def truth_as_index(written: str, choices: Sequence[str]) -> int | None:
    """False is 0 and true is 1, unless that would make "no" of true."""
    word = written.strip().lower()
    if word not in ("false", "true") or len(choices) != 2:
        return None
    index = int(word == "true")
    return None if choices[index].strip().lower() in _TRUTHS[1 - index] else index


# Each way to read an answer: what it takes the answer to be, and how it finds the choice.
READINGS: dict[str, tuple[str, Callable[[Answer], int | None]]] = {
    "letter": ("the letter", _letter),
    "text": ("the text", lambda answer: _among(answer.written, answer.choices)),
    "label": ("the label", lambda answer: _among(answer.written, answer.labels)),
    "index_from_0": ("the index, counted from 0,", partial(_index, first=0)),
    "index_from_1": ("the index, counted from 1,", partial(_index, first=1)),
}


class Readings:
    """What each reading makes of a file's answers. One reading must fit the whole file.

    The declared reading comes first. Failing that, letters or texts are understood if no other
    reading would fit and disagree. An index is only ever read as declared.
    """

    def __init__(self, definition: TaskDefinition) -> None:
        self._declared = "label" if definition.labels else definition.answer_format
        self._positions = {name: array("h") for name in READINGS}
        self._strays: dict[str, list[RowError]] = {name: [] for name in READINGS}
        self._first: DataRow | None = None

    def add(self, answer: Answer) -> None:
        self._first = self._first or answer.row
        for name, (in_words, read) in READINGS.items():
            position = read(answer) if answer.position is None else answer.position
            self._positions[name].append(STRAY if position is None else position)
            if position is None and len(self._strays[name]) < STRAYS_NAMED:
                cause = (
                    f"the answer {answer.written[:60]!r} is not {in_words} of one of the "
                    f"{len(answer.choices)} choices."
                )
                if name != "label" and len(self._strays[name]) == len(self._positions[name]) - 1:
                    cause += _LABELS
                self._strays[name].append(answer.row.error(cause))

    def settle(self) -> tuple[Positions, list[RowError]]:
        """The position of each right choice, or STRAY; and what is wrong with the first strays."""
        readings = {name: np.array(found, np.int16) for name, found in self._positions.items()}
        if (fitting := self._fitting(readings)) is not None:
            return readings[fitting], []
        likeliest = self._likeliest(readings)
        named = readings[likeliest] != STRAY
        self._fitting({name: found[named] for name, found in readings.items()})
        return readings[likeliest], self._strays[likeliest]

    def _fitting(self, readings: dict[str, Positions]) -> str | None:
        fitting = [name for name, found in readings.items() if STRAY not in found]
        if self._declared in fitting:
            return self._declared
        if not {"letter", "text"} & set(fitting):
            return None
        if any((readings[name] != readings[fitting[0]]).any() for name in fitting):
            raise self._error(
                f"the answers could be read as {' or as '.join(fitting)}, with different results. "
                "Say which in the task's `answer_format`."
            )
        return fitting[0]

    def _likeliest(self, readings: dict[str, Positions]) -> str:
        declared = self._declared or ""
        likeliest = max(readings, key=lambda n: ((readings[n] != STRAY).sum(), n == declared))
        if not likeliest.startswith("index"):
            return likeliest
        if not declared.startswith("index"):
            raise self._error(
                "the answers are numbers, and we never guess where they start. Set the task's "
                "`answer_format` to index_from_0 or index_from_1."
            )
        return declared

    def _error(self, cause: str) -> RowError:
        assert self._first
        return self._first.error(cause)
