"""Reading the files of a task's data into items, with a word on all that is not used."""

from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from functools import lru_cache
from itertools import islice
from typing import NamedTuple

import numpy as np

from consortium.spec.task import SPLITS, LeftOut, Part, Split, TaskDefinition
from consortium.taskdata.item_pool import NONE, ItemPool, Selection
from consortium.taskdata.labels import STRAY, STRAYS_NAMED
from consortium.taskdata.readers.data_files import DataRow, RowError, RowErrors, Rows, open_rows
from consortium.taskdata.readers.sheets import FileError
from consortium.taskdata.rendering import Rendering, has_answer, unfilled_columns
from consortium.taskdata.row_keys import RowKeys
from consortium.taskdata.task_data import SPLIT_WORDS, DataFile, TaskData, split_of

MAX_ROWS = 1_000_000
# With a larger share of a file's rows unusable, it is the definition that is wrong.
MOST_LEFT_OUT = 0.5
# The reading of a file that is to be refused stops at this many faults.
MOST_FAULTS = 20
ROWS_BETWEEN_REPORTS = 100


class Reading(NamedTuple):
    """How far freezing has come: `rows` of the file are read, and it has `at_least` so many.

    The last two are the least that the whole task is now known to hold.
    """

    file: str
    rows: int
    at_least: int
    all_rows: int
    all_bytes: int


Watch = Callable[[Reading], object]


class Parts:
    """The items of each part of a task's data. Faults of rows are gathered, and raised together."""

    def __init__(
        self, definition: TaskDefinition, pool: ItemPool, watch: Watch | None = None
    ) -> None:
        self.definition, self.pool, self._watch = definition, pool, watch
        self.items: dict[Part, Selection] = {}
        self.notes: list[str] = []
        self._row_keys = RowKeys(definition, pool.history.secret) if pool.history else None
        self._rows_read = self._rows_left_out = self._bytes_opened = 0
        self._faults: list[RowError] = []
        self._left_out: list[RowError] = []

    def __getitem__(self, part: Part) -> Selection:
        return self.items.get(part, NONE)

    def read(self, data: TaskData, direct: bool = False) -> None:
        """A `direct` task needs only the part that is tested."""
        self.notes += data.notes
        if lone := data.lone_part():
            whole = direct and lone in ("validation", "test")
            self._read_undivided(data.files[lone], lone if whole else "all")
        elif "all" in data.files:
            self._read_undivided(data.files["all"], "all")
        else:
            self._read_divided(data, direct)
        if self._faults:
            raise RowErrors(self._faults)
        if self._left_out:
            count = f"Training rows that make no item, and are left out: {self._rows_left_out:,}."
            self.notes += [count, *map(str, self._left_out)]
        self.notes = list(dict.fromkeys(self.notes))

    def left_out(self) -> LeftOut | None:
        first = tuple(fault.where for fault in self._left_out)
        return LeftOut(rows=self._rows_left_out, first=first) if first else None

    def _read_undivided(self, files: Iterable[DataFile], untagged: Part) -> None:
        for file in files:
            tags = _SplitTags()
            with self._open(file) as rows:
                items = self._render(map(tags.note, self._counted(rows)))
            if self._faults:
                continue
            if divided := tags.divide(items):
                for split, tagged in divided.items():
                    self._add(split, tagged)
                continue
            self._add(untagged, items)
            if untagged == "all" and (tags.are_written() or split_of(file.name)):
                self.notes.append(f"{file.name} is taken as undivided, and its splits are drawn.")

    def _read_divided(self, data: TaskData, direct: bool) -> None:
        # A member can mend an upload, but not somebody else's data set.
        theirs = data.source.kind == "hub"
        if not (tested := self._read_test(data, theirs)):
            for stray in data.strays:
                self._refuse_if_rows(stray)
        parts: list[Split] = [] if direct else ["train"]
        if not (direct and tested):
            parts.append("validation")
        for part in parts:
            for file in data.files.get(part, ()):
                with self._open(file) as rows:
                    self._read_named(rows, part, theirs)

    def _read_test(self, data: TaskData, theirs: bool) -> bool:
        with ExitStack() as opened:
            files = [opened.enter_context(self._open(f)) for f in data.files.get("test", ())]
            before = self._rows_read
            rows = (row for file in files for row in self._counted(file))
            answered = (has_answer(self.definition, row) for row in rows)
            if files and "validation" in data.files and not any(answered):
                self.notes.append(f"{files[0].name} has no answers, so validation is the test.")
                return False
            self._rows_read = before
            for file in files:
                self._read_named(file, "test", theirs)
            return bool(files)

    def _read_named(self, rows: Rows, split: Split, theirs: bool) -> None:
        tags, counted = _SplitTags(), self._counted(rows)
        items = self._render(
            counted if theirs else map(tags.note, counted), theirs and split == "train"
        )
        self._add(split, items)
        if others := [(tag, row) for tag, row in tags.first.items() if tag not in (split, None)]:
            tag, row = others[0]
            if len(tags.first.keys() - {None}) > 1:
                cause = f"the row is marked {tag}, in the {split} file. Move it, or its mark."
                self._faults.append(row.error(cause))
            self.notes.append(f"{rows.name} serves as {split}, though its rows are marked {tag}.")

    def _refuse_if_rows(self, file: DataFile) -> None:
        """Where no test file is known, one that holds the task's columns may well be it."""
        columns, holds_rows = self.definition.columns(), False
        with suppress(FileError), self._open(file) as rows:
            holds_rows = any(all(map(row.has, columns)) for row in islice(rows, 1))
        if holds_rows:
            cause = "it holds rows, but its name gives no split. Call it test, or take it away."
            raise FileError(file.name, cause)

    def _add(self, part: Part, items: Selection) -> None:
        self.items[part] = np.concatenate([self[part], items])

    @contextmanager
    def _open(self, file: DataFile) -> Iterator[Rows]:
        columns, most = self.definition.columns(), MAX_ROWS - self._rows_read
        only, header = [*columns, "split"], self.definition.header
        self._bytes_opened += file.size or 0
        self._report(file.name, 0, 0)
        with file.open() as content:
            if self._row_keys:
                self._row_keys.note_file(file.name, content)
            with open_rows(
                content, file.name, columns, only=only, most=most, header=header
            ) as rows:
                if rows.at_least > most:
                    raise self._too_many_rows(file.name)
                yield rows
                self.notes += [f"{file.name}: {note}" for note in rows.notes]

    def _counted(self, rows: Rows) -> Iterator[DataRow]:
        number = 0
        for number, row in enumerate(rows, 1):
            self._rows_read += 1
            if self._rows_read > MAX_ROWS:
                raise self._too_many_rows(rows.name)
            if number == 1:
                self.notes += unfilled_columns(self.definition, row)
            if number % ROWS_BETWEEN_REPORTS == 0:
                self._report(rows.name, number, rows.at_least)
            yield row
        if not number:
            raise FileError(rows.name, "it has no rows.")

    def _too_many_rows(self, name: str) -> FileError:
        return FileError(name, f"the task has more rows than the limit of {MAX_ROWS:,}.")

    def _report(self, name: str, rows: int, at_least: int) -> None:
        if self._watch:
            all_rows = self._rows_read + max(at_least - rows, 0)
            all_bytes = max(self._bytes_opened, self.pool.size)
            self._watch(Reading(name, rows, at_least, all_rows, all_bytes))

    def _render(self, rows: Iterable[DataRow], lenient: bool = False) -> Selection:
        rendering, faults, count = Rendering(self.definition), list[RowError](), 0
        for row in rows:
            count += 1
            try:
                draft = rendering.draft(row)
                self.pool.add(draft, self._row_keys.of_row(row, draft) if self._row_keys else b"")
            except RowError as fault:
                faults = [*faults, fault][:MOST_FAULTS]
                if len(faults) == MOST_FAULTS and not lenient:
                    break
        try:
            labels, strays = rendering.labels()
        except RowError as fault:
            raise RowErrors([*self._faults, *faults, fault]) from fault
        items = self.pool.label(labels)[labels != STRAY]
        if not lenient or count - len(items) > MOST_LEFT_OUT * count:
            self._faults += [*faults, *strays]
        else:
            self._rows_left_out += count - len(items)
            self._left_out = [*self._left_out, *faults, *strays][:STRAYS_NAMED]
        return items


class _SplitTags:
    """A row may name its split in a column called `split`, or lie in a sheet or list so named."""

    def __init__(self) -> None:
        self._tags: list[Split | None] = []
        self.first: dict[Split | None, DataRow] = {}

    def note(self, row: DataRow) -> DataRow:
        written = _written_tag(row)
        tag = SPLIT_WORDS.get(written.lower()) if written else _split_of_section(row.section)
        self._tags.append(tag)
        self.first.setdefault(tag, row)
        return row

    def are_written(self) -> bool:
        return any(map(_written_tag, self.first.values()))

    def divide(self, items: Selection) -> dict[Split, Selection]:
        if len(self.first) < 2:
            return {}
        if row := self.first.get(None):
            tag = _written_tag(row) or row.section
            raise row.error(f"the split {tag[:60]!r} is none of train, validation and test.")
        named = [split for split in SPLITS if split in self.first]
        return {split: items[[tag == split for tag in self._tags]] for split in named}


def _written_tag(row: DataRow) -> str:
    tag = row.value("split") if row.has("split") else None
    return "" if tag is None else str(tag).strip()


_split_of_section = lru_cache(split_of)
