"""Tables of answers: a row per model, and a column per item that holds 1 or 0.

A column `q7:2` beside the item `q7` holds the probability given to that item's choice 2.
"""

import re
from collections.abc import Collection, Sequence
from functools import lru_cache

import numpy as np

from consortium.stats.arrays import Floats
from consortium.stats.estimates.answers import Answers, some
from consortium.stats.tables import is_summary, parse_number, rows_by_model, value_columns
from consortium.taskdata.readers.sheets import FileError, Row, Sheet, column_key

_CHOICE = re.compile(r"(.+):(\d{1,2})")
_WORDS = {"true": 1.0, "false": 0.0}
_ROUNDING = 0.05  # by which an item's probabilities may miss a sum of 1


def read_answers(sheet: Sheet, items: Sequence[str] | None = None) -> Answers:
    """Read the named items, whatever the other columns hold, or else every item."""
    columns = {name: at for name, at in value_columns(sheet).items() if not is_summary(name)}
    choices = _choice_columns(columns)
    if items is None:
        taken = {name for names in choices.values() for name in names}
        items = [name for name in columns if name not in taken]
    spellings = {column_key(name): name for name in columns}
    if missing := [item for item in items if column_key(item) not in spellings]:
        raise FileError(sheet.name, f"it lacks the selected items {some(missing)}.")
    if not items:
        raise FileError(sheet.name, "it needs a column of models and a column for each item.")
    names = [spellings[column_key(item)] for item in items]
    rows = {model: row for model, row in rows_by_model(sheet).items() if not is_summary(model)}
    if not rows:
        raise FileError(sheet.name, "it has a header but no models.")

    correct = _cells(sheet, rows, [columns[name] for name in names], whole=True)
    probabilities = None
    if any(name in choices for name in names):
        if lacking := [name for name in names if name not in choices]:
            raise FileError(sheet.name, f"it has probabilities, but none for {some(lacking)}.")
        places = {name: [columns[choice] for choice in choices[name]] for name in names}
        probabilities = _probabilities(sheet, rows, places)
    return Answers(tuple(rows), tuple(items), correct, probabilities)


def _choice_columns(columns: Collection[str]) -> dict[str, list[str]]:
    """For each item that has them, the columns of its choices in order."""
    matches = [match for match in map(_CHOICE.fullmatch, columns) if match and match[1] in columns]
    choices: dict[str, list[str]] = {}
    for match in sorted(matches, key=lambda match: int(match[2])):
        choices.setdefault(match[1], []).append(match[0])
    return choices


def _probabilities(sheet: Sheet, rows: dict[str, Row], places: dict[str, list[int]]) -> Floats:
    probabilities = np.zeros((len(rows), len(places), max(map(len, places.values()))))
    for at, (item, columns) in enumerate(places.items()):
        values = _cells(sheet, rows, columns, whole=False)
        for (model, row), total in zip(rows.items(), values.sum(axis=1), strict=True):
            if abs(total - 1) > _ROUNDING:
                cause = f"the probabilities of {model!r} for {item!r} add up to {total:g}, not 1."
                raise sheet.error(row.line, cause)
        probabilities[:, at, : len(columns)] = values
    return probabilities


def _cells(sheet: Sheet, rows: dict[str, Row], columns: list[int], whole: bool) -> Floats:
    values = np.array([[_value(row.cells[at]) for at in columns] for row in rows.values()])
    valid = (values == 0) | (values == 1) if whole else (values >= 0) & (values <= 1)
    if not valid.all():
        down, across = np.argwhere(~valid)[0]
        (model, row), at = list(rows.items())[down], columns[across]
        found = repr(row.cells[at]) if row.cells[at].strip() else "nothing"
        wanted = "1 (right) or 0 (wrong)" if whole else "a probability, from 0 to 1"
        cause = f"{model!r} has {found} for {sheet.header[at]!r}, which must be {wanted}."
        raise sheet.error(row.line, cause)
    return values


@lru_cache(maxsize=64)  # a large table is the same few cells a million times
def _value(text: str) -> float:
    if (number := parse_number(text)) is None:
        return _WORDS.get(text.strip().casefold(), np.nan)
    value, percent = number
    return float(value / 100 if percent else value)
