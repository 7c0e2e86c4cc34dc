"""A board as CSV. Each line holds all that its ratio is computed from, to the last digit."""

from collections.abc import Mapping, Sequence

from consortium.boards.catalogue import Contents
from consortium.boards.index import SCORE
from consortium.boards.records import Basis, Entry
from consortium.core import csv_text

_FIRST = ("rank", "model", "revision", "result_id", "ratio", "low", "high")
_OWN = ("own_ratio", "own_rank")
_LEFT_OUT = {"format", "key", "floored", "scores", "direct_scores", "status", *_OWN}
_LEFT_OUT |= {"exposure", "audit_state"}
# New columns go last, since people read these files by position too.
_LAST = ("peak_ratio", "expanded_from")
_COLUMNS = (
    *_FIRST,
    *(name for name in Entry.model_fields if name not in {*_FIRST, *_LEFT_OUT, *_LAST}),
)


def write(entries: Sequence[Entry], basis: Basis | None) -> str:
    """A pending board, which has no basis, is a header alone."""
    columns = (*_COLUMNS, *(_OWN if entries and entries[0].own_ratio else ()))
    tasks = basis.tasks if basis else ()
    rows = (_row(entry, basis, columns, tasks) for entry in entries if basis)
    return csv_text.write(_header(columns, tasks), rows)


def write_all(boards: Mapping[str, Contents]) -> str:
    """By slug. A line leaves blank the tasks that its version lacks."""
    tasks = sorted({task for board in boards.values() for task in board.basis.tasks})
    rows = (
        [slug, *_row(entry, board.basis, _COLUMNS, tasks)]
        for slug, board in boards.items()
        for entry in board.entries.values()
    )
    return csv_text.write(["suite", *_header(_COLUMNS, tasks)], rows)


def _header(columns: Sequence[str], tasks: Sequence[str]) -> list[str]:
    by_task = [kind + task for kind in (SCORE, "direct:", "reference:") for task in tasks]
    last = ["standing", *_LAST, "exposed_to", "without_exposed", "audit_state"]
    return [*columns, "floor", *by_task, *last]


def _row(entry: Entry, basis: Basis, columns: Sequence[str], tasks: Sequence[str]) -> list[object]:
    facts = [csv_text.inert(getattr(entry, name)) for name in columns]
    tables = (entry.scores, entry.direct_scores or {}, basis.reference_scores)
    scores = [table.get(task) for table in tables for task in tasks]
    last = [entry.status and entry.status.standing, *(getattr(entry, name) for name in _LAST)]
    seen = entry.exposure
    exposure = [" ".join(seen.tasks), seen.ratio_without] if seen else [None, None]
    return [*facts, basis.floor, *scores, *last, *exposure, entry.audit_state]
