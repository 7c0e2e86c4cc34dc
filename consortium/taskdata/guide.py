"""From a look at a sheet, and a word on what each column is, to the fields of a definition."""

import re
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from itertools import islice
from typing import Any, Self

from pydantic import ValidationError

from consortium.spec.items import Item
from consortium.spec.task import LETTERED_CHOICES, TaskDefinition
from consortium.spec.templates import fill, placeholders
from consortium.taskdata.readers.data_files import DataRow, open_rows
from consortium.taskdata.readers.sheets import FileError
from consortium.taskdata.rendering import render
from consortium.taskdata.task_data import TaskData

SHOWN_ROWS, MOST_COLUMNS = 5, 40

ROLES = {
    "": "Not used",
    "question": "The question, or the text",
    "context": "A passage before the question",
    "choice": "One choice",
    "spare": "One choice, which some rows lack",
    "choices": "A list of all the choices",
    "answer": "The right answer",
}
_LIKELY = {
    "answer": r"answer(key)?s?|(right|correct|gold)\w*|label|target|solution|key",
    "question": r"question\w*|prompt|input|text|sentence|problem|query",
    "context": r"context|passage|paragraph",
    "choices": r"choices|options",
    "choice": r"[a-h]|(choice|option|answer)[a-h\d]",
}
# How a written answer is compared.
MATCHING: dict[str, dict[str, Any]] = {
    "loose": {"metric": "exact_match", "answer_filter": "unicode"},
    "exact": {"metric": "exact_match"},
    "number": {"metric": "numeric_match"},
}


@dataclass(frozen=True)
class Glance:
    """The first rows of one file. `header` names the columns where the file does not."""

    file: str
    columns: list[str]
    rows: list[list[str]]
    header: list[str] | None


def glance(data: TaskData, has_headings: bool) -> Glance:
    numbered = None if has_headings else _numbered(MOST_COLUMNS + 1)
    name, rows = _first_rows(data, (), numbered)
    columns = list(dict.fromkeys(column for row in rows for column in row.values if column))
    if numbered and columns == numbered:
        filled = [c for c in columns if any(row.values[c].strip() for row in rows)]
        numbered = columns = columns[: columns.index(filled[-1]) + 1]
    if not columns:
        raise FileError(name, "it has no rows.")
    if len(columns) > MOST_COLUMNS:
        raise FileError(name, f"it has over {MOST_COLUMNS} columns. Keep those that the task uses.")
    cells = [[str(row.values.get(column, "")) for column in columns] for row in rows]
    return Glance(name, columns, cells, numbered if columns == numbered else None)


def _numbered(count: int) -> list[str]:
    return [f"column_{n}" for n in range(1, count + 1)]


def first_items(definition: TaskDefinition, data: TaskData) -> list[Item]:
    _, rows = _first_rows(data, definition.columns(), definition.header)
    return render(definition, rows)


def _first_rows(
    data: TaskData, columns: Sequence[str], header: Sequence[str] | None
) -> tuple[str, list[DataRow]]:
    file = (data.files.get("train") or next(iter(data.files.values())))[0]
    with file.open() as content, open_rows(content, file.name, columns, header=header) as rows:
        return file.name, list(islice(rows, SHOWN_ROWS))


def likely_role(column: str) -> str:
    name = re.sub(r"[\W_]", "", column.lower())
    return next((role for role, pattern in _LIKELY.items() if re.fullmatch(pattern, name)), "")


def beside_layout(definition: TaskDefinition) -> dict[str, Any]:
    """The fields of a definition that do not say how its rows are read."""
    kept = ("name", "title", "description", "authors", "licence", "human", "sealed", "schedule")
    return {name: value for name, value in definition.to_json().items() if name in kept}


@dataclass(frozen=True)
class Layout:
    """What a member says of a sheet. `fixed` are choices that are the same for every row."""

    kind: str
    roles: Mapping[str, str]
    prompt: str = ""
    fixed: Sequence[str] = ()
    answer_format: str = ""
    separator: str = ""
    matching: str = "loose"

    @classmethod
    def of(cls, definition: TaskDefinition) -> Self | None:
        """What a member would have said, unless the definition holds more than a sheet can say."""
        choices, spare = definition.choices or (), definition.optional or ()
        templates = () if isinstance(choices, str) else choices
        asked = [name for name in placeholders(definition.prompt) if name != LETTERED_CHOICES]
        roles = dict.fromkeys(asked, "context") | dict.fromkeys(asked[-1:], "question")
        for column in (name for each in templates for name in placeholders(each)):
            roles[column] = "spare" if column in spare else "choice"
        roles |= {choices: "choices"} if isinstance(choices, str) else {}
        roles |= {definition.answer: "answer"} if definition.answer else {}
        scoring = definition.scoring.to_json()
        layout = cls(
            kind=definition.kind,
            roles=roles,
            fixed=[fill(each, str) for each in templates if not placeholders(each)],
            answer_format=(definition.answer_format or "").removeprefix("list"),
            separator=definition.separator or "",
            matching=next((m for m, its in MATCHING.items() if its.items() <= scoring.items()), ""),
        )
        if layout._prompt() != definition.prompt:
            layout = replace(layout, prompt=definition.prompt)
        header = definition.header and _numbered(len(definition.header))
        with suppress(ValidationError, LookupError):
            fields = beside_layout(definition) | layout.fields() | {"header": header}
            if TaskDefinition.model_validate(fields) == definition:
                return layout
        return None

    def _columns(self, *roles: str) -> list[str]:
        return [column for column, role in self.roles.items() if role in roles]

    def faults(self) -> Iterator[str]:
        answers, lists = self._columns("answer"), self._columns("choices")
        choices = self._columns("choice", "spare")
        ways = sum(map(bool, (choices, lists, self.fixed)))
        if not (self.prompt or self._columns("question")):
            yield "Say which column is the question, or the text."
        if self.kind == "text" and answers:
            yield f"A text is scored whole, so set {answers[0]} to “{ROLES['']}”."
        elif self.kind != "text" and len(answers) != 1:
            yield f"Exactly one column must be the right answer, and {len(answers)} are."
        if self.kind in ("text", "generation"):
            if ways:
                yield "A task of this kind has no choices. Leave them out, or choose another kind."
        elif ways > 1 or len(lists) > 1:
            yield "Give the choices in one way: a column for each, one list, or the same for all."
        elif not lists and len(choices or self.fixed) < 2:
            yield "Say which columns are the choices. There must be two or more."
        for column in self._columns(*filter(None, ROLES)):
            if re.search(r"[{}\n]", column):
                yield f"Take the braces and line breaks out of the heading {column!r}."

    def fields(self) -> dict[str, Any]:
        """Those of a definition that say how rows are read and scored."""
        fields: dict[str, Any] = {"kind": self.kind, "prompt": self.prompt or self._prompt()}
        if self.kind == "text":
            return fields | {"scoring": {"metric": "bits_per_byte"}}
        fields |= {"answer": self._columns("answer")[0], "separator": self.separator or None}
        if self.kind == "generation":
            scoring = MATCHING[self.matching] | {"stop": ["\n"]}
            return fields | {
                "scoring": scoring,
                "answer_format": (self.separator and "list") or None,
            }
        choices = [f"{{{column}}}" for column in self._columns("choice", "spare")]
        literal = [choice.replace("{", "{{").replace("}", "}}") for choice in self.fixed]
        return fields | {
            "choices": choices or literal or self._columns("choices")[0],
            "optional": self._columns("spare") or None,
            "answer_format": self.answer_format or None,
            "scoring": {"metric": "acc_norm" if self.kind == "choice" and not literal else "acc"},
        }

    def _prompt(self) -> str:
        context, question = (
            [f"{{{column}}}" for column in self._columns(role)] for role in ("context", "question")
        )
        if self.kind in ("text", "cloze"):
            return "\n".join([*context, *question])
        listing = [f"{{{LETTERED_CHOICES}}}"] if self.kind == "lettered" else []
        return "\n".join([*context, f"Question: {' '.join(question)}", *listing, "Answer:"])
