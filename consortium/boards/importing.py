"""Somebody else's table of scores as a board of its own, marked as imported."""

import re
import uuid
from dataclasses import dataclass, field
from typing import Any

from consortium.boards import rankings, summaries
from consortium.boards.models import Board, Summary
from consortium.boards.records import Basis
from consortium.boards.sizes import parse_size
from consortium.core.lock import global_lock
from consortium.members import audit_log
from consortium.spec.errors import Conflict, Refusal
from consortium.stats import bootstrap
from consortium.stats.ratios import DEFAULT_FLOOR, Scores
from consortium.stats.tables import (
    ScoreTable,
    Unit,
    is_blank,
    is_summary,
    read_scores,
    rows_by_model,
)
from consortium.taskdata.readers.sheets import FileError, Sheet

# No suite version's slug holds a colon, so a table can never take the address of a later version.
PREFIX = "imported:"
MOST_TASKS = 100
_NAME = re.compile(r"[a-z0-9][a-z0-9._-]{0,39}")
_CONTROL = re.compile(r"[\x00-\x1f\x7f-\x9f\ud800-\udfff]")
_LONGEST = {"title": 120, "source": 1000, "model's name": 200}


@dataclass(frozen=True)
class Table:
    """Scores and what is known beside them. Each mapping goes by the table's names of models."""

    scores: ScoreTable
    reference: str
    floor: float = DEFAULT_FLOOR
    errors: dict[str, Scores] | None = None
    direct: dict[str, Scores] = field(default_factory=dict)
    facts: dict[str, dict[str, Any]] = field(default_factory=dict)


def read_direct(sheet: Sheet, table: ScoreTable, unit: Unit | None = None) -> dict[str, Scores]:
    """The scores before training, for any of the table's models."""
    direct = read_scores(sheet, table.tasks, unit)
    return {
        _model(sheet, table, model): dict(
            zip(table.tasks, map(row.__getitem__, direct.tasks), strict=True)
        )
        for model, row in direct.scores.items()
    }


def read_facts(sheet: Sheet, table: ScoreTable) -> dict[str, dict[str, Any]]:
    """Sizes and licences, for any of the table's models. A blank cell means unknown."""
    size = sheet.find("parameters")
    licence = next((at for at in map(sheet.find, ("licence", "license")) if at is not None), None)
    if size is None and licence is None:
        raise FileError(sheet.name, "it needs a column named 'parameters' or 'licence'.")
    facts = {}
    for name, row in rows_by_model(sheet).items():
        if is_summary(name):
            continue
        cells = ("" if at is None else row.cells[at].strip() for at in (size, licence))
        written, terms = ("" if is_blank(cell) else cell for cell in cells)
        try:
            known = {"parameters": parse_size(written) if written else None}
        except ValueError as error:
            raise sheet.error(row.line, f"{error}.") from error
        if _CONTROL.search(terms) or len(terms) > 80:
            raise sheet.error(row.line, "a licence is a plain name of at most 80 characters.")
        facts[_model(sheet, table, name)] = known | {"licence": terms or None}
    return facts


def _model(sheet: Sheet, table: ScoreTable, name: str) -> str:
    try:
        return table.model(name)
    except FileError as error:
        raise FileError(sheet.name, f"{name!r} has no scores. In {error}") from error


def import_board(
    name: str, title: str, source: str, table: Table, *, replace: bool = False
) -> Board:
    slug, title, source = _slug(name), title.strip(), source.strip()
    rows = table.scores.scores
    for what, text in (("title", title), ("source", source), *(("model's name", m) for m in rows)):
        if not 0 < len(text) <= _LONGEST[what] or _CONTROL.search(text):
            raise Refusal(
                f"A {what} is one line of 1 to {_LONGEST[what]} characters: {text[:60]!r}."
            )
    if len(table.scores.tasks) > MOST_TASKS:
        raise Refusal(f"A board can have at most {MOST_TASKS} tasks. Name the ones to import.")
    _require_free(slug, replace)

    reference = table.scores.model(table.reference)
    basis = Basis(
        tasks=table.scores.tasks,
        reference=reference,
        reference_scores=rows[reference],
        floor=table.floor,
    )
    board = Board(
        slug=slug, title=title, source=source, basis=basis.to_json(), stamp=uuid.uuid4().hex
    )
    made = [_summary(board, basis, table, model) for model in sorted(rows)]
    figures = [(summary.key, summary.figures, summary.replicates) for summary in made]
    board.standings = rankings.work_out(basis, figures).to_json()
    with global_lock():
        _require_free(slug, replace)
        Board.objects.filter(slug=slug).delete()
        board.save()
        Summary.objects.bulk_create(made, batch_size=500)
        audit_log.record(None, "board.imported", slug, source=source, models=len(rows))
    return board


def _require_free(slug: str, replace: bool) -> None:
    if not replace and Board.objects.filter(slug=slug).exists():
        raise Conflict(f"There is a board named {slug} already. Choose another name, or --replace.")


@global_lock()
def remove_board(name: str) -> None:
    if not Board.objects.filter(slug=_slug(name)).delete()[0]:
        raise Refusal(f"No imported board is named {name!r}.")
    audit_log.record(None, "board.removed", _slug(name))


def _slug(name: str) -> str:
    if not _NAME.fullmatch(name := name.removeprefix(PREFIX)):
        allowed = "up to 40 small letters, digits, dots and hyphens"
        raise Refusal(f"{name!r} cannot name a board. Use {allowed}.")
    return PREFIX + name


def _summary(board: Board, basis: Basis, table: Table, model: str) -> Summary:
    scores, replicates = table.scores.scores[model], None
    if table.errors and model in table.errors:
        replicates = bootstrap.replicates_from_errors(
            model, scores, table.errors[model], basis.reference_scores, basis.floor
        )
    facts = table.facts.get(model, {})
    direct = table.direct.get(model)
    return summaries.of_scores(board, model, scores, direct, replicates, model=model, **facts)
