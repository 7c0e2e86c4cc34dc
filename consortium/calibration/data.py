"""The data that a link is frozen with: all that is needed to fit it again."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import lru_cache
from typing import Literal

from consortium.spec.records import Record
from consortium.stats.linking import Bridge, Scale
from consortium.stats.progress import Factor, splice
from consortium.stats.ratios import ratio


class Side(Record):
    """One of the two suite versions."""

    reference: dict[str, float]
    floor: float

    def ratio(self, scores: dict[str, float]) -> float:
        return ratio(scores, self.reference, self.floor)


class PanelScores(Record):
    model: str
    revision: str
    old: dict[str, float]
    new: dict[str, float]


class Dropped(Record):
    """A panel model that could not finish its runs."""

    model: str
    revision: str
    task: str


class LinkData(Record):
    format: Literal[1] = 1
    old: Side
    new: Side
    shared: tuple[str, ...]
    panel: tuple[PanelScores, ...]
    dropped: tuple[Dropped, ...]


@dataclass(frozen=True)
class Fit:
    backward: Bridge
    forward: Bridge
    splice: Factor


def fit(data: LinkData, method: str = "task-regression-1") -> Fit:
    return _fit(data.to_bytes(), method)


@lru_cache(maxsize=64)
def _fit(content: bytes, method: str) -> Fit:
    return METHODS[method](LinkData.model_validate_json(content))


def _by_task_regression(data: LinkData) -> Fit:
    old, new = (Scale(side.reference, side.floor) for side in (data.old, data.new))
    old_rows, new_rows = [row.old for row in data.panel], [row.new for row in data.panel]
    return Fit(
        backward=Bridge(new, old, new_rows, old_rows, data.shared),
        forward=Bridge(old, new, old_rows, new_rows, data.shared),
        splice=splice(list(map(data.old.ratio, old_rows)), list(map(data.new.ratio, new_rows))),
    )


# Every method that a link was ever frozen with. None may change, and the tests pin their values.
METHODS: dict[str, Callable[[LinkData], Fit]] = {"task-regression-1": _by_task_regression}
