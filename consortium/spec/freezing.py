"""Freezing a task: its splits and caps are drawn once, and its items are named by digest."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import islice

from consortium.spec.data_files import DataRow, read_rows
from consortium.spec.errors import Refusal
from consortium.spec.items import Item, write_snapshot
from consortium.spec.protocol import Protocol
from consortium.spec.records import canonical_json, digest_of
from consortium.spec.rendering import has_answer, render
from consortium.spec.sheets import FileError
from consortium.spec.task import SPLITS, FrozenTask, Part, Sizes, Snapshots, Split, TaskDefinition
from consortium.spec.task_data import SPLIT_WORDS, DataFile, TaskData

MAX_ROWS = 1_000_000
# The share of undivided data that becomes the test split.
TEST_SHARE = 0.2


@dataclass(frozen=True)
class Frozen:
    """A frozen task, its items in the order of their files, and its snapshots by digest."""

    task: FrozenTask
    snapshots: dict[str, bytes]
    train: tuple[Item, ...]
    validation: tuple[Item, ...]
    test: tuple[Item, ...]


def freeze(
    definition: TaskDefinition,
    data: TaskData,
    protocol: Protocol,
    *,
    max_train: int | None = None,
    max_validation: int | None = None,
    max_test: int | None = None,
    direct: bool = False,
    first_test_rows: bool = False,
) -> Frozen:
    """The same rows always give the same task, whatever the format of their files.

    `max_…` replace the protocol's caps. With `first_test_rows`, `max_test` takes the first rows
    instead of a draw. A `direct` task has only a test split, and cannot be trained on.
    """
    if definition.schedule not in protocol.schedules:
        raise Refusal(
            f"Task {definition.name} names the schedule {definition.schedule!r}, but protocol "
            f"{protocol.name} has only: {', '.join(protocol.schedules)}."
        )
    if any(cap is not None and cap < 1 for cap in (max_train, max_validation, max_test)):
        raise Refusal("A cap on a split must be at least 1.")
    items, drawn_from = _splits(_Parts(definition, data), protocol.validation_share, direct)
    if first_test_rows:
        items["test"] = items["test"][:max_test]
    caps = protocol.caps
    limits = (max_train or caps.train, max_validation or caps.validation, max_test or caps.test)
    train, validation, test = (
        tuple(_draw(items.get(split, []), limit, f"cap {split}")[0])
        for split, limit in zip(SPLITS, limits, strict=True)
    )
    contents = {
        "train": write_snapshot(train),
        "validation": write_snapshot(validation),
        "test": write_snapshot(test),
        "questions": write_snapshot(item.question() for item in test),
    }
    digests = {name: digest_of(content) for name, content in contents.items()}
    task = FrozenTask(
        definition=definition,
        source=data.source,
        snapshots=Snapshots(**digests),
        sizes=Sizes(train=len(train), validation=len(validation), test=len(test)),
        drawn_from=drawn_from,
    )
    snapshots = {digests[name]: content for name, content in contents.items()}
    return Frozen(task, snapshots, train, validation, test)


def _draw(items: Sequence[Item], count: int, seed: str) -> tuple[list[Item], list[Item]]:
    """A random `count` of the items, and the rest, both in their first order.

    Items are ranked by a hash of their question. That depends on no library's generator and on
    no order of rows, and it keeps the copies of a question together.
    """
    if count >= len(items):
        return list(items), []
    ranks = [digest_of(canonical_json([seed, i.prompt, i.choices, i.ending])) for i in items]
    drawn = set(sorted(range(len(items)), key=ranks.__getitem__)[:count])
    return (
        [item for position, item in enumerate(items) if position in drawn],
        [item for position, item in enumerate(items) if position not in drawn],
    )


def _set_aside(items: list[Item], share: float, split: Split) -> tuple[list[Item], list[Item]]:
    aside, rest = _draw(items, max(round(share * len(items)), 1), f"set aside {split}")
    questions = {(item.prompt, item.choices, item.ending) for item in aside}
    rest = [item for item in rest if (item.prompt, item.choices, item.ending) not in questions]
    if not rest:
        raise Refusal(f"There are too few different rows to set a {split} split aside.")
    return aside, rest


class _Parts:
    """The items of each part of a task's data, read when they are first asked for."""

    def __init__(self, definition: TaskDefinition, data: TaskData) -> None:
        self.definition = definition
        self.data = data
        self.rows_read = 0
        self.items: dict[Part, list[Item]] = {}
        for file in data.files.get("all", ()):
            rows = self._rows(file)
            for part, item in zip(_marked_parts(rows), render(definition, rows), strict=True):
                self.items.setdefault(part, []).append(item)

    def __getitem__(self, part: Part) -> list[Item]:
        if part not in self.items and "all" not in self.data.files:
            files = [self._rows(file) for file in self.data.files.get(part, ())]
            answered = (has_answer(self.definition, row) for rows in files for row in rows)
            if part == "test" and "validation" in self.data.files and not any(answered):
                files = []
            self.items[part] = [item for rows in files for item in render(self.definition, rows)]
        return self.items.get(part, [])

    def _rows(self, file: DataFile) -> list[DataRow]:
        rows = read_rows(file.read(), file.name, self.definition.columns())
        kept = list(islice(rows, MAX_ROWS - self.rows_read + 1))
        self.rows_read += len(kept)
        if self.rows_read > MAX_ROWS:
            raise FileError(file.name, f"the task has more rows than the limit of {MAX_ROWS:,}.")
        if not kept:
            raise FileError(file.name, "it has no rows.")
        return kept


def _marked_parts(rows: list[DataRow]) -> list[Part]:
    """An undivided file may still name each row's split, in a column called `split`."""
    marks = [row.text("split").strip().lower() if row.has("split") else "" for row in rows]
    if len({SPLIT_WORDS[mark] for mark in marks if mark in SPLIT_WORDS}) < 2:
        return ["all"] * len(rows)
    for row, mark in zip(rows, marks, strict=True):
        if mark not in SPLIT_WORDS:
            raise row.error(f"the split {mark[:60]!r} is none of train, validation and test.")
    return [SPLIT_WORDS[mark] for mark in marks]


def _splits(
    parts: _Parts, validation_share: float, direct: bool
) -> tuple[dict[Split, list[Item]], dict[Split, Part]]:
    """Test first, so that no test row can serve in another split."""
    label = parts.data.label
    tested: Part
    trained: Part
    if undivided := parts["all"]:
        tested = trained = "all"
        test, rest = _set_aside(undivided, TEST_SHARE, "test")
    else:
        tested, trained = "test" if parts["test"] else "validation", "train"
        if not (test := parts[tested]):
            raise Refusal(f"{label} has nothing to test on: it needs a test or validation split.")
        rest = [] if direct else parts["train"]
    if direct:
        return {"test": test}, {"test": tested}
    if not rest:
        raise Refusal(f"{label} has no train split, so a model can only be tested directly on it.")
    validated: Part = "validation"
    if tested != "test" or not (validation := parts["validation"]):
        validated = trained
        validation, rest = _set_aside(rest, validation_share, "validation")
    return (
        {"train": rest, "validation": validation, "test": test},
        {"train": trained, "validation": validated, "test": tested},
    )
