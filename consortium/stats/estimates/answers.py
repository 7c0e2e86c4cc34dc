"""Models' answers to a task's items."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from consortium.spec.errors import Refusal
from consortium.stats.arrays import Floats

Indices = NDArray[np.intp]


@dataclass(frozen=True)
class Answers:
    """`correct` is 1 or 0, by model and item.

    `probabilities`, where known, are by model, item and choice, with zeros after an item's last
    choice.
    """

    models: tuple[str, ...]
    items: tuple[str, ...]
    correct: Floats
    probabilities: Floats | None = None

    @cached_property
    def scores(self) -> Floats:
        return self.correct.mean(axis=1)

    def positions(self, items: Sequence[str]) -> Indices:
        places = {item: place for place, item in enumerate(self.items)}
        if missing := [item for item in items if item not in places]:
            raise Refusal(f"There are no answers to {some(missing)}.")
        return np.array([places[item] for item in items], dtype=np.intp)

    def on_items(self, items: Sequence[str]) -> "Answers":
        places = self.positions(items)
        probabilities = None if self.probabilities is None else self.probabilities[:, places]
        return Answers(self.models, tuple(items), self.correct[:, places], probabilities)

    def of_models(self, rows: Indices) -> "Answers":
        probabilities = None if self.probabilities is None else self.probabilities[rows]
        models = tuple(self.models[row] for row in rows)
        return Answers(models, self.items, self.correct[rows], probabilities)


def some(items: Sequence[str], most: int = 5) -> str:
    named = ", ".join(map(repr, items[:most]))
    return named if len(items) <= most else f"{named} and {len(items) - most} more"
