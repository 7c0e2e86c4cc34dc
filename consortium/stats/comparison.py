"""Two or more models side by side: who wins, and how much that depends on the choice of tasks."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Literal

import numpy as np
from numpy.typing import ArrayLike

from consortium.spec.errors import Refusal
from consortium.stats.ratios import DEFAULT_FLOOR, Scores, ratio, without


@dataclass(frozen=True)
class Comparison:
    """Winners are lists, as models can tie.

    The decision is unanimous when one model has the highest ratio and no rival beats it on any
    task. `reversals` names each task without which the winner loses, and who then wins.
    """

    ratios: dict[str, float]
    winners: list[str]
    task_winners: dict[str, list[str]]
    decision: Literal["unanimous", "split", "tie"]
    reversals: dict[str, list[str]]


def compare(
    models: Mapping[str, Scores], reference: Scores, floor: float = DEFAULT_FLOOR
) -> Comparison:
    if len(models) < 2:
        raise Refusal("A comparison needs at least two models.")

    def ratios_over(tasks: Scores) -> dict[str, float]:
        return {model: ratio(scores, tasks, floor) for model, scores in models.items()}

    ratios = ratios_over(reference)
    winners = _highest(ratios)
    task_winners = {task: _highest(ratios_over({task: reference[task]})) for task in reference}
    if len(winners) > 1:
        return Comparison(ratios, winners, task_winners, "tie", {})
    if all(winners[0] in best for best in task_winners.values()):
        return Comparison(ratios, winners, task_winners, "unanimous", {})
    dropped = {task: _highest(ratios_over(without(reference, task))) for task in reference}
    reversals = {task: best for task, best in dropped.items() if winners[0] not in best}
    return Comparison(ratios, winners, task_winners, "split", reversals)


def differing_items(correct: Mapping[str, ArrayLike]) -> dict[int, list[str]]:
    """The items of one task that only some models get right: each position, and those models.

    A model's grades have a row per seed. An item is right for it if most of its seeds got it right.
    """
    names = list(correct)
    right = np.array([np.atleast_2d(correct[name]).mean(axis=0) > 0.5 for name in names])
    return {
        item: [names[model] for model in np.flatnonzero(right[:, item])]
        for item in np.flatnonzero(right.any(axis=0) & ~right.all(axis=0)).tolist()
    }


def _highest(values: Mapping[str, float]) -> list[str]:
    top = max(values.values())
    return [name for name, value in values.items() if value == top]
