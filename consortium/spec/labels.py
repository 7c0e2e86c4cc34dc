"""Finding the right choice from an answer given as a letter, an index, a label or the text."""

import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from string import ascii_uppercase

from consortium.spec.data_files import DataRow
from consortium.spec.task import TaskDefinition


@dataclass(frozen=True)
class Answer:
    """An answer as it was written, with the choices and their labels that it may refer to."""

    row: DataRow
    written: str
    choices: Sequence[str]
    labels: Sequence[str] = ()


def _among(written: str, texts: Sequence[str]) -> int | None:
    if written in texts:
        return texts.index(written)
    loose = [i for i, text in enumerate(texts) if text.strip().lower() == written.strip().lower()]
    return loose[0] if len({texts[i] for i in loose}) == 1 else None


def _letter(answer: Answer) -> int | None:
    found = re.fullmatch(r"\(?([A-Za-z])[.)]?", answer.written.strip())
    return _among(found[1], list(ascii_uppercase[: len(answer.choices)])) if found else None


def _index(answer: Answer, first: int) -> int | None:
    # Spreadsheets and numpy may write 3 as 3.0, 3,00 or 3.000e+00.
    found = re.fullmatch(r"([0-9]{1,6})(?:[.,]0+)?(?:[eE]\+?0+)?", answer.written.strip())
    position = int(found[1]) - first if found else -1
    return position if 0 <= position < len(answer.choices) else None


READINGS: dict[str, Callable[[Answer], int | None]] = {
    "letter": _letter,
    "text": lambda answer: _among(answer.written, answer.choices),
    "label": lambda answer: _among(answer.written, answer.labels),
    "index_from_0": partial(_index, first=0),
    "index_from_1": partial(_index, first=1),
}
_IN_WORDS = {
    "letter": "the letter of one",
    "text": "the text of one",
    "label": "the label of one",
    "index_from_0": "the index, counted from 0, of one",
    "index_from_1": "the index, counted from 1, of one",
}


def right_choices(definition: TaskDefinition, answers: Sequence[Answer]) -> list[int]:
    """The position of each right choice. One reading must fit the whole file.

    The declared reading comes first. Failing that, letters or texts are understood if no other
    reading would fit and disagree. An index is only ever read as declared.
    """
    declared = "label" if definition.labels else definition.answer_format

    def read(name: str) -> list[int]:
        return [found for answer in answers if (found := READINGS[name](answer)) is not None]

    if declared and len(positions := read(declared)) == len(answers):
        return positions
    readings = {name: read(name) for name in READINGS}
    fitting = {name: found for name, found in readings.items() if len(found) == len(answers)}
    if fitting.keys() & {"letter", "text"}:
        if len(set(map(tuple, fitting.values()))) == 1:
            return next(iter(fitting.values()))
        raise answers[0].row.error(
            f"the answers could be read as {' or as '.join(fitting)}, with different results. "
            "Say which in the task's `answer_format`."
        )
    likeliest = max(readings, key=lambda name: (len(readings[name]), name == declared))
    if likeliest.startswith("index") and declared != "index_from_0" and declared != "index_from_1":
        raise answers[0].row.error(
            "the answers are numbers, and we never guess where they start. Set the task's "
            "`answer_format` to index_from_0 or index_from_1."
        )
    reading = declared if declared and likeliest.startswith("index") else likeliest
    stray = next(answer for answer in answers if READINGS[reading](answer) is None)
    raise stray.row.error(
        f"the answer {stray.written[:60]!r} is not {_IN_WORDS[reading]} of the "
        f"{len(stray.choices)} choices."
    )
