"""The columns of a board's table, in the three sets that a reader can switch between."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

from consortium.boards.catalogue import Contents
from consortium.boards.index import SCORE, value_of
from consortium.boards.records import Entry
from consortium.site.templatetags.boards import change, figure, size
from consortium.site.templatetags.figures import MISSING, percent

VIEWS = {"": "Overview", "measures": "Other measures", "tasks": "Task scores"}


@dataclass(frozen=True)
class Column:
    """`name` is an entry's field, and what the column sorts by."""

    name: str
    heading: str
    show: Callable[[Any], str] = figure
    numeric: bool = True

    def text(self, entry: Entry) -> str:
        value = value_of(entry, self.name)
        return MISSING if value is None else self.show(value)


def columns(view: str, board: Contents) -> list[Column]:
    """Those for which the board has any value."""
    if view == "tasks":
        return [Column(SCORE + task, task, percent) for task in board.basis.tasks]
    offered: Sequence[Column] = (
        Column("peak_ratio", "Peak"),
        Column("parameters", "Size", size),
        Column("licence", "Licence", str, numeric=False),
        Column("organisation", "Submitted by", board.organisations.__getitem__, numeric=False),
        Column("published_at", "Published", "{:%Y-%m-%d}".format),
    )
    if view == "measures":
        offered = (
            Column("human_ratio", "Against humans"),
            Column("direct_ratio", "Direct ratio"),
            Column("gain", "Gain from training", change),
            Column("without_outlier", "Without its outlier"),
            Column("outlier", "Outlier", str, numeric=False),
            Column("pc1", "PC1"),
            Column("average", "Plain average"),
        )
    return [column for column in offered if column.name in board.filled]
