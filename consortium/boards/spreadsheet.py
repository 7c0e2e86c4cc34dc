"""A board as CSV. Each line holds all that its ratio is computed from, to the last digit."""

import csv
import io
from collections.abc import Sequence

from consortium.boards.records import Basis, Entry
from consortium.boards.selection import SCORE

_FIRST = ("rank", "model", "revision", "result_id", "ratio", "low", "high")
_LEFT_OUT = {"format", "key", "floored", "scores", "direct_scores", "own_ratio", "own_rank"}
_COLUMNS = (*_FIRST, *(name for name in Entry.model_fields if name not in {*_FIRST, *_LEFT_OUT}))


def write(entries: Sequence[Entry], basis: Basis | None) -> str:
    """A pending board, which has no basis, is a header alone."""
    own = ("own_ratio", "own_rank") if entries and entries[0].own_ratio else ()
    columns, tasks = (*_COLUMNS, *own), basis.tasks if basis else ()
    text = io.StringIO()
    writer = csv.writer(text)
    by_task = [kind + task for kind in (SCORE, "direct:", "reference:") for task in tasks]
    writer.writerow([*columns, "floor", *by_task])
    for entry in entries:
        assert basis
        tables = (entry.scores, entry.direct_scores or {}, basis.reference_scores)
        scores = [table.get(task) for table in tables for task in tasks]
        writer.writerow([*(_inert(getattr(entry, name)) for name in columns), basis.floor, *scores])
    return text.getvalue()


def _inert(value: object) -> object:
    """A spreadsheet would run text that begins as a formula does."""
    is_formula = isinstance(value, str) and value.lstrip().startswith(("=", "+", "-", "@"))
    return f"'{value}" if is_formula else value
