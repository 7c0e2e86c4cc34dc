"""Tables of scores as people save them: one row per model, one column per task."""

import re
import unicodedata
from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass, field
from decimal import Decimal
from difflib import get_close_matches
from typing import Literal

from consortium.stats.ratios import Scores
from consortium.taskdata.readers.sheets import FileError, Row, Sheet, column_key

Unit = Literal["fraction", "percent"]

MODEL_COLUMNS = ("model", "model name", "model id", "system", "name")
_SUMMARIES = {"average", "avg", "mean", "median", "overall", "rank", "ranking", "sum", "total"}
_SIZES = {"param", "params", "parameter", "parameters", "size"}
# Words that a summary's or a size's name may also hold, as in "Mean win rate" and "Model size, B".
_FILLERS = {
    *("acc", "accuracy", "all", "geo", "geometric", "harmonic", "macro", "micro", "normalised"),
    *("normalized", "of", "rate", "score", "scores", "task", "tasks", "weighted", "win", "winrate"),
    *("active", "b", "billion", "billions", "count", "in", "m", "million", "millions", "model"),
    *("n", "no", "num", "number"),
}
_BLANKS = {"", "-", "--", "–", "—", "na", "n/a", "#n/a", "nan", "none", "null"}
_NUMBER = re.compile(r"([+-]?(?:\d+[.,]?\d*|[.,]\d+)(?:e[+-]?\d{1,3})?) ?(%?)")
_PLUS_MINUS = re.compile(r"±|\+/-|\+-|\\pm")
_EMPHASIS = re.compile(r"(\*{1,3}|_{1,3}|`)(?=[^\s*_])([^*]*[^\s*_])\1")
_LINK = re.compile(r"\[([^\]]+)\]\([^)]*\)")
_BRACKETED = re.compile(r"\([^()]*\)|\[[^\[\]]*\]")
_SIGNS = str.maketrans("−．，％", "-.,%")
_PERCENT_HEADING = re.compile(r"\s*(\(%\)|\[%\]|%)$")


@dataclass(frozen=True)
class ScoreTable:
    """Scores as fractions, by model and task. `notes` says what was passed over.

    `errors` are of the models that have one beside every score, and `gaps` are the tasks that each
    unranked model lacks.
    """

    name: str
    tasks: tuple[str, ...]
    scores: dict[str, dict[str, float]]
    unit: Unit
    notes: tuple[str, ...]
    errors: dict[str, Scores] = field(default_factory=dict)
    gaps: dict[str, list[str]] = field(default_factory=dict)

    def model(self, name: str) -> str:
        """The table's own spelling of a model's name."""
        known = {_model_key(model): model for model in self.scores}
        if _model_key(name) in map(_model_key, self.gaps):
            raise FileError(self.name, f"{name!r} is needed, so it must have every score.")
        if _model_key(name) not in known:
            raise FileError(self.name, f"no model is named {name!r}.{_hint(name, self.scores)}")
        return known[_model_key(name)]


@dataclass(frozen=True)
class _Cell:
    model: str
    task: str
    line: int
    value: Decimal
    percent: bool
    error: Decimal | None

    def __str__(self) -> str:
        return f"{self.value} ({self.model!r} on {self.task!r})"


def read_scores(
    sheet: Sheet,
    tasks: Sequence[str] | None = None,
    unit: Unit | None = None,
    optional: Collection[str] = (),
    *,
    skip_incomplete: bool = False,
) -> ScoreTable:
    """Read the named tasks, or every column but the models'. Other columns may hold anything.

    A row may leave all of the `optional` tasks blank, but not just some of them.
    """
    notes: list[str] = []
    if tasks is None:
        tasks, notes = _all_tasks(sheet)
    if not (names := find_tasks(sheet, tasks)):
        raise FileError(sheet.name, "it needs a column of models and a column for each task.")
    rows = rows_by_model(sheet)
    notes += [f"The row {name!r} is a summary, not a model." for name in rows if is_summary(name)]
    rows = {name: row for name, row in rows.items() if not is_summary(name)}
    if not rows:
        raise FileError(sheet.name, "it has a header but no models.")

    may_lack = set(find_tasks(sheet, optional))
    columns = {name: position for name, position in value_columns(sheet).items() if name in names}
    by_model = {model: _cells(sheet, model, row, columns) for model, row in rows.items()}
    gaps = _gaps(by_model, names, may_lack)
    if gaps and not (skip_incomplete and len(gaps) < len(rows)):
        raise _incomplete(sheet, rows, gaps)
    notes += [f"The row {model!r} has no score for {_quoted(gaps[model])}." for model in gaps]
    by_model = {model: cells for model, cells in by_model.items() if model not in gaps}
    cells = [cell for cells in by_model.values() for cell in cells]
    unit = unit or _infer_unit(sheet, cells, rows)
    scores = {
        model: {cell.task: _fraction(sheet, cell, unit) for cell in cells}
        for model, cells in by_model.items()
    }
    errors: dict[str, Scores] = {
        model: {cell.task: _error(sheet, cell, unit) for cell in cells}
        for model, cells in by_model.items()
        if all(cell.error is not None for cell in cells)
    }
    written = "percent" if all(cell.percent for cell in cells) else unit
    return ScoreTable(sheet.name, tuple(names), scores, written, tuple(notes), errors, gaps)


def _gaps(
    by_model: dict[str, list[_Cell]], tasks: Sequence[str], may_lack: set[str]
) -> dict[str, list[str]]:
    gaps = {}
    for model, cells in by_model.items():
        blank = set(tasks) - {cell.task for cell in cells}
        if blank and blank != may_lack:
            gaps[model] = sorted(blank - may_lack or blank)
    return gaps


def _incomplete(sheet: Sheet, rows: dict[str, Row], gaps: dict[str, list[str]]) -> FileError:
    first, *rest = gaps
    causes = [f"{first!r} is missing a score for {_quoted(gaps[first])}."]
    causes += [f"On line {rows[m].line}, {m!r} lacks {_quoted(gaps[m])}." for m in rest]
    advice = "Fill the gaps in, or leave such rows unranked with --skip-incomplete."
    return sheet.error(rows[first].line, " ".join([*causes, advice]))


def _quoted(names: Iterable[str]) -> str:
    return ", ".join(map(repr, names))


def read_errors(sheet: Sheet, table: ScoreTable) -> dict[str, Scores]:
    """The standard errors of a table's scores, from a second table in the same unit."""
    errors = read_scores(sheet, table.tasks, table.unit)
    rows = {_model_key(model): row for model, row in errors.scores.items()}
    found: dict[str, Scores] = {}
    for model in table.scores:
        if (row := rows.get(_model_key(model))) is None:
            raise FileError(sheet.name, f"it has no standard errors for {model!r}.")
        found[model] = {
            ours: row[theirs] for ours, theirs in zip(table.tasks, errors.tasks, strict=True)
        }
        if not all(0 <= error <= 0.5 for error in row.values()):
            cause = f"{model!r} has a standard error that is negative or over half of the scale."
            raise FileError(sheet.name, cause)
    return found


def find_tasks(sheet: Sheet, tasks: Iterable[str]) -> list[str]:
    """The table's own spelling of each task's name."""
    columns = value_columns(sheet)
    known = {column_key(name): name for name in columns}
    found = []
    for task in tasks:
        if (name := known.get(column_key(_PERCENT_HEADING.sub("", task)))) is None:
            raise FileError(sheet.name, f"no task is named {task!r}.{_hint(task, columns)}")
        if name in found:
            raise FileError(sheet.name, f"the task {name!r} is asked for twice.")
        found.append(name)
    return found


def _model_column(sheet: Sheet) -> int:
    return next((at for name in MODEL_COLUMNS if (at := sheet.find(name)) is not None), 0)


def value_columns(sheet: Sheet) -> dict[str, int]:
    models = _model_column(sheet)
    columns: dict[str, int] = {}
    for position, heading in enumerate(sheet.header):
        name = _PERCENT_HEADING.sub("", _tidy(heading))
        # pandas and R number the rows in a nameless first column.
        if position == models or (position == 0 and name in ("", "#", "Unnamed: 0")):
            continue
        if not _is_plain(name) or name in columns:
            cause = f"column {position + 1} needs a plain name of its own, and has {heading!r}."
            raise sheet.error(sheet.header_line, cause)
        columns[name] = position
    return columns


def _all_tasks(sheet: Sheet) -> tuple[list[str], list[str]]:
    """Every column that can be a task, and a note on each that cannot."""
    tasks, notes = [], []
    for name, position in value_columns(sheet).items():
        filled = [_tidy(text) for row in sheet.rows if not is_blank(text := row.cells[position])]
        if is_summary(name) or name == "#":
            notes.append(f"The column {name!r} is a summary, not a task.")
        elif _is_made_of(name, _SIZES, also=_SUMMARIES):
            notes.append(f"The column {name!r} is a size, not a task.")
        elif filled and all(text[0].isalpha() for text in filled):
            notes.append(f"The column {name!r} holds words, not scores.")
        else:
            tasks.append(name)
    return tasks, notes


def rows_by_model(sheet: Sheet) -> dict[str, Row]:
    column = _model_column(sheet)
    rows: dict[str, Row] = {}
    lines: dict[str, int] = {}
    for row in sheet.rows:
        name = _tidy(row.cells[column])
        if not _is_plain(name):
            raise sheet.error(row.line, f"the model needs a plain name, and has {name!r}.")
        if (key := _model_key(name)) in lines:
            cause = f"the model {name!r} is repeated from line {lines[key]}. Keep one of its rows."
            raise sheet.error(row.line, cause)
        rows[name], lines[key] = row, row.line
    return rows


def _cells(sheet: Sheet, model: str, row: Row, columns: dict[str, int]) -> list[_Cell]:
    cells = []
    for task, position in columns.items():
        if is_blank(text := row.cells[position]):
            continue
        numbers = [parse_number(part) for part in _PLUS_MINUS.split(_tidy(text), maxsplit=1)]
        if None in numbers:
            cause = f"{model!r} has {text!r} for {task!r}, which is not a number."
            raise sheet.error(row.line, f"{cause} If that column is no task, name the tasks.")
        (value, *error), signs = zip(*filter(None, numbers), strict=True)
        percent = any(signs) or bool(_PERCENT_HEADING.search(sheet.header[position]))
        cells.append(_Cell(model, task, row.line, value, percent, error[0] if error else None))
    return cells


def parse_number(text: str) -> tuple[Decimal, bool] | None:
    """A number and whether it has a percent sign. No score is so large as to group its digits."""
    match = _NUMBER.fullmatch(_tidy(text).casefold().translate(_SIGNS))
    return (Decimal(match[1].replace(",", ".")), bool(match[2])) if match else None


def _infer_unit(sheet: Sheet, cells: Sequence[_Cell], rows: dict[str, Row]) -> Unit:
    """Bare numbers are percentages if any is over 1, unless a whole column or row disagrees."""
    bare = [cell for cell in cells if not cell.percent]
    large = [cell for cell in bare if cell.value > 1]
    if not large:
        return "fraction"
    largest = max(large, key=lambda cell: cell.value)
    _fraction(sheet, largest, "percent")

    tasks, models = {cell.task for cell in large}, {cell.model for cell in large}
    for cell in bare:
        if cell.value <= 0:
            continue
        if cell.task not in tasks:
            odd = f"the column {cell.task!r}"
        elif cell.model not in models and _all_fractions(rows[cell.model]):
            odd = f"the row {cell.model!r}"
        else:
            continue
        raise sheet.error(
            largest.line,
            f"{largest} looks like a percentage, but {odd} looks like fractions. Use one unit "
            "throughout, or state the unit (--unit percent) if all are percentages.",
        )
    return "percent"


def _all_fractions(row: Row) -> bool:
    # A weak model may well score under 1% on a hard task or two.
    values = [number[0] for number in map(parse_number, row.cells) if number]
    return len(values) > 2 and max(values) <= 1


def _fraction(sheet: Sheet, cell: _Cell, unit: Unit) -> float:
    top = 100 if cell.percent or unit == "percent" else 1
    # Correlations, such as CoLA's, can be negative.
    if abs(cell.value) > top:
        cause = f"{cell} is out of range: a score is at most {top}."
        raise sheet.error(cell.line, f"{cause} If that column is no task, name the tasks.")
    return float(cell.value / top)


def _error(sheet: Sheet, cell: _Cell, unit: Unit) -> float:
    error = float((cell.error or 0) / (100 if cell.percent or unit == "percent" else 1))
    if not 0 <= error <= 0.5:
        raise sheet.error(cell.line, f"the error of {cell} is negative or over half of the scale.")
    return error


def _is_plain(name: str) -> bool:
    """Not empty, and with no control character that a terminal would obey."""
    return bool(name) and all(unicodedata.category(letter) != "Cc" for letter in name)


def is_blank(text: str) -> bool:
    return _tidy(text).casefold() in _BLANKS


def is_summary(name: str) -> bool:
    return _is_made_of(name, _SUMMARIES)


def _is_made_of(name: str, telling: set[str], also: Collection[str] = ()) -> bool:
    """Whatever signs, pictures and remarks in brackets decorate it."""
    words = set(re.findall(r"[^\W_]+", _BRACKETED.sub(" ", name).casefold()))
    return bool(words & telling) and words <= {*telling, *also, *_FILLERS}


def _tidy(text: str) -> str:
    """With plain spacing, and without Markdown's emphasis or link around the whole of it."""
    text = " ".join(unicodedata.normalize("NFC", text).replace("\u200b", "").split())
    while marked := _EMPHASIS.fullmatch(text) or _LINK.fullmatch(text):
        text = marked[marked.lastindex or 0]
    return text


def _model_key(name: str) -> str:
    return _tidy(name).casefold()


def _hint(name: str, known: Collection[str]) -> str:
    close = [each for each in known if name.casefold() in each.casefold()] or get_close_matches(
        name, known
    )
    if close:
        return f" Did you mean {' or '.join(map(repr, close[:3]))}?"
    return f" It has {', '.join(map(repr, list(known)[:30]))}{', ...' if len(known) > 30 else '.'}"
