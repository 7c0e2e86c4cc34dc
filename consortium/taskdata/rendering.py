"""Turning rows of data into items, as a task's definition says."""

import re
from collections.abc import Sequence
from contextlib import suppress
from string import ascii_uppercase
from typing import Any, NamedTuple

import numpy as np

from consortium.spec.items import Item
from consortium.spec.task import LETTERED_CHOICES, TaskDefinition
from consortium.spec.templates import fill, placeholders
from consortium.taskdata.labels import Answer, Positions, Readings, truth_as_index
from consortium.taskdata.readers.data_files import MAX_FILE_CHARACTERS, DataRow, RowError
from consortium.taskdata.readers.sheets import FileError

MAX_ITEM_CHARACTERS = 100_000
MAX_CHOICES = 200

# WikiHow marks its steps as [title], [step] and so on. An unclosed [ matches too, and is kept,
# so that a line full of them is passed in one step.
_BRACKETED = re.compile(r"\[[^\]\n]*(\])?")
_BLANK = re.compile("_+")
_WITHIN_A_NAME = re.compile("[A-Za-z0-9]_[A-Za-z0-9]")
_DOUBLED = re.compile(r"\{\{\s*([^{}\s|]+)[^{}]*\}\}")
_UNSTORABLE = re.compile("[\0\ud800-\udfff]")


class Draft(NamedTuple):
    """An item without its label, which cannot be known before the whole file has been read."""

    prompt: str
    choices: Sequence[str] | None = None
    ending: str | None = None
    answers: Sequence[str] | None = None
    target: str | None = None

    def item(self, label: int) -> Item:
        if self.choices:
            return Item.model_validate(self._asdict() | {"label": label})
        return Item.model_validate(self._asdict() | {"whole": None if self.answers else True})


class Rendering:
    """One file's rows, taken in their order. A row that is refused leaves no trace."""

    def __init__(self, definition: TaskDefinition) -> None:
        self._definition = definition
        self._readings = Readings(definition)
        self._drafts = self._characters = 0

    def draft(self, row: DataRow) -> Draft:
        definition = self._definition
        if not self._drafts:
            needed = [c for c in definition.columns() if c not in (definition.optional or ())]
            if missing := [column for column in needed if not row.has(column)]:
                raise row.lacks(missing)
        if definition.kind == "text":
            draft = Draft(_filled(definition, row, definition.prompt))
            self._check_text(row, [draft.prompt])
        elif definition.kind == "generation":
            draft = _generation_item(definition, row)
            self._check_text(row, [draft.prompt, *(draft.answers or ()), draft.target or ""])
        else:
            if not self._drafts:
                _check_fixed_choices(definition, row)
            answer = _answer(definition, row)
            prompt = _filled(definition, row, definition.prompt, answer.choices)
            self._check_text(row, [prompt, *answer.choices])
            draft = _question(definition, row, prompt, answer.choices)
            self._readings.add(answer)
        self._drafts += 1
        return draft

    def labels(self) -> tuple[Positions, list[RowError]]:
        """Each draft's label, and the faults of the first whose answers name no choice."""
        if self._definition.choices is None:
            return np.zeros(self._drafts, np.int16), []
        return self._readings.settle()

    def _check_text(self, row: DataRow, texts: Sequence[str]) -> None:
        """Of this item, and the sum of all: a long template makes much of a small file."""
        whole = "".join(texts)
        if len(whole) > MAX_ITEM_CHARACTERS:
            raise row.error(
                f"the item has {len(whole):,} characters, and the limit is {MAX_ITEM_CHARACTERS:,}."
            )
        self._characters += len(whole)
        if self._characters > MAX_FILE_CHARACTERS:
            cause = f"the items pass the limit of {MAX_FILE_CHARACTERS:,} characters."
            raise FileError(row.file, cause, row.place)
        if ("\0" in whole or not whole.isascii()) and (found := _UNSTORABLE.search(whole)):
            raise row.error(f"the text holds U+{ord(found[0]):04X}, which cannot be stored.")


def render(definition: TaskDefinition, rows: Sequence[DataRow]) -> list[Item]:
    """The items of one file's rows, in their order."""
    rendering = Rendering(definition)
    drafts = [rendering.draft(row) for row in rows]
    labels, strays = rendering.labels()
    if strays:
        raise strays[0]
    return list(map(Draft.item, drafts, labels.tolist()))


def has_answer(definition: TaskDefinition, row: DataRow) -> bool:
    """Published test splits withhold their answers by leaving them empty or at -1."""
    if definition.answer is None:
        return True
    withheld: tuple[object, ...] = (None, "", [])
    if definition.kind != "generation":
        withheld += (-1, "-1")
    return row.value(definition.answer_column) not in withheld


def unfilled_columns(definition: TaskDefinition, row: DataRow) -> list[str]:
    """A note on each column that is named in Jinja's way, which here is plain text."""
    choices = definition.choices if isinstance(definition.choices, tuple) else ()
    templates = "\n".join([definition.prompt, definition.target or "", *choices])
    return [
        f"Models will see {found[0]} as it stands. For the column's text, write {{{found[1]}}}."
        for found in _DOUBLED.finditer(templates)
        if row.has(found[1]) and found[1] not in definition.columns()
    ]


def _cell(definition: TaskDefinition, row: DataRow, column: str) -> str:
    optional = column in (definition.optional or ())
    text = row.text(column) if not optional or row.has(column) else ""
    if not optional and not text.strip():
        advice = "" if column == definition.answer else " If it may be, list it under `optional`."
        raise row.error(f"column {column!r} is empty.{advice}")
    return _transformed(definition, column, text) if definition.transform else text


def _transformed(definition: TaskDefinition, column: str, text: str) -> str:
    match (definition.transform or {}).get(column):
        case "strip":
            return text.strip()
        case "capitalise":
            return text.capitalize()
    return text


def _filled(
    definition: TaskDefinition, row: DataRow, template: str, choices: Sequence[str] = ()
) -> str:
    def lookup(name: str) -> str:
        if name != LETTERED_CHOICES:
            return _cell(definition, row, name)
        return "\n".join(f"{ascii_uppercase[at]}. {text}" for at, text in enumerate(choices))

    return _cleaned(definition, fill(template, lookup))


def _cleaned(definition: TaskDefinition, text: str) -> str:
    if definition.cleaning is None:
        return text
    titled = text.strip().replace(" [title]", ". ")
    unmarked = _BRACKETED.sub(lambda found: "" if found[1] else found[0], titled)
    return unmarked.replace("  ", " ")


def _check_fixed_choices(definition: TaskDefinition, row: DataRow) -> None:
    if isinstance(definition.choices, tuple):
        used = definition.columns()
        if all(row.has(choice) and choice not in used for choice in definition.choices):
            first = definition.choices[0]
            raise row.error(f"the choices are names of columns. To read one, write {{{first}}}.")


def choices_of(definition: TaskDefinition, row: DataRow) -> list[str]:
    if isinstance(column := definition.choices, str):
        scored = row.nested(column) if column == definition.answer else None
        texts = _scored(scored)[0] if isinstance(scored, dict) else _list(definition, row, column)
        choices = [_cleaned(definition, _transformed(definition, column, text)) for text in texts]
    else:
        texts = [_filled(definition, row, template) for template in column or ()]
        while texts and not texts[-1].strip():
            texts.pop()
        choices = texts
    if empty := [number for number, text in enumerate(texts, 1) if not text.strip()]:
        raise row.error(f"choice {empty[0]} is empty.")
    most = len(ascii_uppercase) if definition.kind == "lettered" else MAX_CHOICES
    if not 2 <= len(choices) <= most:
        raise row.error(f"an item needs 2 to {most} choices, and this one has {len(choices)}.")
    return choices


def _answer(definition: TaskDefinition, row: DataRow) -> Answer:
    choices = choices_of(definition, row)
    labels = definition.labels or ()
    if isinstance(labels, str):
        labels = tuple(_list(definition, row, labels))
    if definition.labels and len(labels) != len(choices):
        raise row.error(f"there are {len(labels)} labels for {len(choices)} choices.")
    value = row.value(definition.answer_column)
    if definition.answer == definition.choices or isinstance(value, list):
        return Answer(row, "", choices, position=_best_scored(definition, row, len(choices)))
    written = _cell(definition, row, definition.answer_column)
    counted = definition.answer_format == "index_from_0"
    position = truth_as_index(written, choices) if counted else None
    return Answer(row, written, choices, labels, position)


def _list(definition: TaskDefinition, row: DataRow, column: str) -> list[str]:
    return row.texts(column, definition.separator)


def _scored(scores: dict[Any, Any]) -> tuple[list[str], list[Any]]:
    """Parquet gives each row the keys of all, with nothing under those that it lacks."""
    given = {str(choice): score for choice, score in scores.items() if score is not None}
    return list(given), list(given.values())


def _best_scored(definition: TaskDefinition, row: DataRow, count: int) -> int:
    """From BIG-bench's {"Lima": 1, "Cusco": 0}, or from [1, 0] beside a list of the choices."""
    cell, scores = row.nested(definition.answer_column), []
    with suppress(TypeError, ValueError):
        scores = list(map(float, _scored(cell)[1] if isinstance(cell, dict) else cell))
    if len(scores) != count or min(scores) != 0 or sum(score > 0 for score in scores) != 1:
        raise row.error(
            f"column {definition.answer!r} must give one of the {count} choices a score above 0, "
            "and 0 to each of the others."
        )
    return scores.index(max(scores))


def _question(definition: TaskDefinition, row: DataRow, prompt: str, choices: list[str]) -> Draft:
    if definition.kind == "lettered":
        return Draft(prompt=prompt, choices=tuple(ascii_uppercase[: len(choices)]))
    if definition.kind == "choice":
        return Draft(prompt=prompt, choices=tuple(choices))
    before, *after = _BLANK.split(prompt)
    if not after:
        raise row.error(f"{placeholders(definition.prompt)[0]!r} has no blank. Mark it with _.")
    if len(after) > 1 or _WITHIN_A_NAME.search(prompt):
        raise row.error(
            "it is in doubt which underscore is the blank. Mark one blank with ___, and keep no "
            "other underscore in the text."
        )
    if not after[0].strip():
        raise row.error(
            "nothing follows the blank, and a cloze task scores only what follows. For text that "
            "ends in its answer, take the blank away and use `kind: choice`."
        )
    return Draft(prompt=before, choices=tuple(choices), ending=after[0].strip())


def _generation_item(definition: TaskDefinition, row: DataRow) -> Draft:
    written = row.value(definition.answer_column)
    listed = definition.answer_format == "list" and (
        definition.separator or re.search(r"^\s*\[|[;|]", str(written))
    )
    if listed or isinstance(written, list):
        answers = _list(definition, row, definition.answer_column)
        may_be_blank = definition.answer in (definition.optional or ())
        if not answers or not (may_be_blank or all(map(str.strip, answers))):
            raise row.error(f"column {definition.answer!r} holds no answer, or an empty one.")
    else:
        answers = [_cell(definition, row, definition.answer_column)]
    prompt = _filled(definition, row, definition.prompt)
    target = _filled(definition, row, definition.target) if definition.target else None
    return Draft(prompt=prompt, answers=tuple(answers), target=target)
