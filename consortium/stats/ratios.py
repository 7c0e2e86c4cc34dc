"""The headline number, and the figures that stand beside it for one model.

Scores are fractions, given by task name. This module needs only the standard library.
"""

import math
import statistics
from bisect import bisect_right
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from decimal import Context
from fractions import Fraction

from consortium.spec.errors import Refusal

DEFAULT_FLOOR = 0.01

Scores = Mapping[str, float]


def task_score(seed_scores: Iterable[float]) -> float:
    """A task's score over its seeds: the median counts."""
    return statistics.median(seed_scores)


def ratio(scores: Scores, reference: Scores, floor: float = DEFAULT_FLOOR) -> float:
    """The geometric mean, over the reference's tasks, of the score over the reference's score.

    The product is exact and the root is taken in decimal arithmetic, so the result is the same to
    the last bit in any order of tasks and on any machine, and equal products tie.
    """
    if not reference:
        raise Refusal("A ratio needs at least one task.")
    if missing := sorted(set(reference) - set(scores)):
        raise Refusal(f"A ratio needs every task, and there is no score for {', '.join(missing)}.")

    def counted(score: float) -> Fraction:
        return Fraction(str(max(score, floor)))

    product = math.prod(counted(scores[task]) / counted(reference[task]) for task in reference)
    digits = Context(prec=30)
    logarithm = digits.ln(digits.divide(product.numerator, product.denominator))
    return float(digits.exp(digits.divide(logarithm, len(reference))))


def task_ratios(
    scores: Scores, reference: Scores, floor: float = DEFAULT_FLOOR
) -> dict[str, float]:
    return {task: max(scores[task], floor) / max(reference[task], floor) for task in reference}


def floored_tasks(scores: Scores, floor: float = DEFAULT_FLOOR) -> list[str]:
    """The tasks whose score is under the floor, and so counts as the floor."""
    return [task for task, score in scores.items() if score < floor]


def ceiling(reference: Scores, floor: float = DEFAULT_FLOOR) -> float:
    """The ratio of a model that answers every item rightly."""
    return ratio(dict.fromkeys(reference, 1.0), reference, floor)


@dataclass(frozen=True)
class HumanRatio:
    ratio: float
    tasks: int


def human_ratio(
    scores: Scores, humans: Mapping[str, float | None], floor: float = DEFAULT_FLOOR
) -> HumanRatio | None:
    """The ratio to humans over the tasks that have a cited figure; None where none has."""
    cited = {task: human for task in scores if (human := humans.get(task)) is not None}
    return HumanRatio(ratio(scores, cited, floor), len(cited)) if cited else None


@dataclass(frozen=True)
class WithoutOutlier:
    task: str
    ratio: float


def without_outlier(
    scores: Scores, reference: Scores, floor: float = DEFAULT_FLOOR
) -> WithoutOutlier | None:
    """The ratio without the task whose log ratio is farthest from the model's median.

    None where no task stands out: with under three tasks, or the same ratio on all of them.
    """
    logs = {task: math.log(value) for task, value in task_ratios(scores, reference, floor).items()}
    if len(logs) < 3 or len(set(logs.values())) == 1:
        return None
    middle = statistics.median(logs.values())
    outlier = max(sorted(logs), key=lambda task: abs(logs[task] - middle))
    return WithoutOutlier(outlier, ratio(scores, without(reference, outlier), floor))


def without(scores: Scores, dropped: str) -> dict[str, float]:
    return {task: score for task, score in scores.items() if task != dropped}


def ranks(ratios: Sequence[float]) -> list[int]:
    """For each ratio, 1 plus the number of strictly higher ones."""
    rising = sorted(ratios)
    return [1 + len(rising) - bisect_right(rising, value) for value in ratios]
