"""Turning rows of data into items, as a task's definition says."""

import re
from collections.abc import Sequence
from string import ascii_uppercase

from consortium.spec.data_files import DataRow
from consortium.spec.items import Item, Question
from consortium.spec.labels import Answer, right_choices
from consortium.spec.task import LETTERED_CHOICES, TaskDefinition
from consortium.spec.templates import fill, placeholders

MAX_ITEM_CHARACTERS = 100_000
MAX_FILE_CHARACTERS = 500_000_000
MAX_CHOICES = 200

# WikiHow marks its steps as [title], [step] and so on. An unclosed [ matches too, and is kept,
# so that a line full of them is passed in one step.
_BRACKETED = re.compile(r"\[[^\]\n]*(\])?")
_UNSTORABLE = re.compile("[\0\ud800-\udfff]")


class _Budget:
    """Checks each item's text, and their sum: a long template makes much of a small file."""

    def __init__(self) -> None:
        self.spent = 0

    def spend(self, row: DataRow, texts: Sequence[str]) -> None:
        whole = "".join(texts)
        self.spent += len(whole)
        if len(whole) > MAX_ITEM_CHARACTERS:
            raise row.error(
                f"the item has {len(whole):,} characters, and the limit is {MAX_ITEM_CHARACTERS:,}."
            )
        if self.spent > MAX_FILE_CHARACTERS:
            raise row.error(f"the items pass the limit of {MAX_FILE_CHARACTERS:,} characters.")
        if found := _UNSTORABLE.search(whole):
            raise row.error(f"the text holds U+{ord(found[0]):04X}, which cannot be stored.")


def render(definition: TaskDefinition, rows: Sequence[DataRow]) -> list[Item]:
    """The items of one file's rows, in their order."""
    budget = _Budget()
    if definition.kind == "generation":
        return [_generation_item(definition, row, budget) for row in rows]
    if rows:
        _check_fixed_choices(definition, rows[0])
    answers, questions = [], []
    for row in rows:
        answers.append(_answer(definition, row))
        questions.append(_question(definition, row, answers[-1].choices, budget))
    return [
        Item(prompt=question.prompt, choices=question.choices, ending=question.ending, label=label)
        for question, label in zip(questions, right_choices(definition, answers), strict=True)
    ]


def has_answer(definition: TaskDefinition, row: DataRow) -> bool:
    """Published test splits withhold their answers by leaving them empty or at -1."""
    withheld: tuple[object, ...] = (None, "", [])
    if definition.kind != "generation":
        withheld += (-1, "-1")
    return row.value(definition.answer) not in withheld


def _cell(definition: TaskDefinition, row: DataRow, column: str) -> str:
    optional = column in (definition.optional or ())
    text = row.text(column) if not optional or row.has(column) else ""
    if not optional and not text.strip():
        advice = "" if column == definition.answer else " If it may be, list it under `optional`."
        raise row.error(f"column {column!r} is empty.{advice}")
    return _transformed(definition, column, text)


def _transformed(definition: TaskDefinition, column: str, text: str) -> str:
    match (definition.transform or {}).get(column):
        case "strip":
            return text.strip()
        case "capitalise":
            return text.capitalize()
    return text


def _filled(definition: TaskDefinition, row: DataRow, template: str, listing: str = "") -> str:
    def lookup(name: str) -> str:
        return listing if name == LETTERED_CHOICES else _cell(definition, row, name)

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


def _choices(definition: TaskDefinition, row: DataRow) -> list[str]:
    if isinstance(column := definition.choices, str):
        texts = row.texts(column)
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
    choices = _choices(definition, row)
    labels = row.texts(definition.labels) if definition.labels else []
    if definition.labels and len(labels) != len(choices):
        raise row.error(f"there are {len(labels)} labels for {len(choices)} choices.")
    return Answer(row, _cell(definition, row, definition.answer), choices, labels)


def _question(
    definition: TaskDefinition, row: DataRow, choices: Sequence[str], budget: _Budget
) -> Question:
    letters = tuple(ascii_uppercase[: len(choices)])
    listing = "\n".join(f"{letter}. {text}" for letter, text in zip(letters, choices, strict=False))
    prompt = _filled(definition, row, definition.prompt, listing)
    budget.spend(row, [prompt, *choices])
    if definition.kind == "lettered":
        return Question(prompt=prompt, choices=letters)
    if definition.kind == "choice":
        return Question(prompt=prompt, choices=tuple(choices))
    before, *after = re.split("_+", prompt, maxsplit=1)
    if not after:
        raise row.error(f"{placeholders(definition.prompt)[0]!r} has no blank. Mark it with _.")
    return Question(prompt=before, choices=tuple(choices), ending=after[0].strip())


def _generation_item(definition: TaskDefinition, row: DataRow, budget: _Budget) -> Item:
    written = row.value(definition.answer)
    listed = definition.answer_format == "list" and str(written).lstrip().startswith("[")
    if listed or isinstance(written, list):
        answers = row.texts(definition.answer)
        may_be_blank = definition.answer in (definition.optional or ())
        if not answers or not (may_be_blank or all(map(str.strip, answers))):
            raise row.error(f"column {definition.answer!r} holds no answer, or an empty one.")
    else:
        answers = [_cell(definition, row, definition.answer)]
    prompt = _filled(definition, row, definition.prompt)
    target = _filled(definition, row, definition.target) if definition.target else None
    budget.spend(row, [prompt, *answers, target or ""])
    return Item(prompt=prompt, answers=tuple(answers), target=target)
