"""Telling rounding from a false report, item by item.

Two machines never round alike, and in bfloat16 that turns the grade of an item that is nearly a
tie. A repeat measures how much its model rounds, and the original is held to that.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from consortium.spec.grading import Output, Scoring, choice_lengths, grade
from consortium.spec.items import Item, Question
from consortium.spec.report import Rounding

# No model is taken to round less than the packed path may differ from the plain one.
LEAST_ROUNDING = 1e-3
# The spread between two reports counts only within these multiples of the model's rounding, so
# noise that is added on purpose widens nothing.
SPREAD_LIMITS = (0.25, 1.5)
# In spreads: how far an item may move if its grade turns, and how far any may.
TURNED_BOUND, ANY_BOUND = 5, 8
# Rounding turns a grade either way, like a coin. This many standard deviations may go one way.
COIN_DEVIATIONS = 4


def typical(distances: Sequence[float]) -> float:
    """What nine in ten stay under."""
    return float(np.quantile(distances, 0.9)) if len(distances) else 0.0


def distance(scoring: Scoring, question: Question, one: Output, other: Output) -> float:
    """The most that one choice has moved against another, or that a whole text has moved."""
    moves = np.subtract(one.loglikelihoods or (), other.loglikelihoods or ())
    if question.whole:
        return float(abs(moves[0])) / math.sqrt(len(question.prompt))
    return float(_leads(scoring, question, moves).max())


def margin(scoring: Scoring, item: Item, output: Output) -> float:
    """The distance at which an item's grade would turn."""
    assert item.label is not None
    rivals = _leads(scoring, item, np.array(output.loglikelihoods))[:, item.label]
    return abs(float(np.delete(rivals, item.label).max(initial=-math.inf)))


def near_ties(margins: Sequence[float], spread: float) -> int:
    """A little more than the number of grades that noise of this spread is expected to turn."""
    return 1 + sum(each <= spread / 3 for each in margins)


def _leads(scoring: Scoring, question: Question, values: np.ndarray) -> np.ndarray:
    """Each choice's lead over each other. Errors add up over a text as the root of its length."""
    lengths = np.maximum(choice_lengths(scoring.metric, question), 1)
    units = np.sqrt([len(text) for _, text in question.candidates()]) / lengths
    scaled = values / lengths
    return np.subtract.outer(scaled, scaled) / np.hypot.outer(units, units)


@dataclass(frozen=True)
class Judgement:
    """`strays` are the positions of the items that rounding cannot explain.

    `chance` is how many more items rounding may turn one way than the other.
    """

    turned: int
    strays: tuple[int, ...]
    bound: float
    chance: float


def fits(rounding: Rounding, items: Sequence[Item]) -> bool:
    """Written items need a shortfall each, and the others none."""
    count = None if rounding.shortfalls is None else len(rounding.shortfalls)
    return count == (len(items) if items[0].written else None)


def judge(
    scoring: Scoring,
    items: Sequence[Item],
    original: Sequence[Output],
    repeated: Sequence[Output],
    rounding: Rounding,
) -> Judgement:
    before, after = (grade(scoring, items, each).correct for each in (original, repeated))
    turned = np.not_equal(before, after) if scoring.right_or_wrong else np.zeros(len(items), bool)
    if rounding.shortfalls is None:
        moved = [distance(scoring, *each) for each in zip(items, original, repeated, strict=True)]
    else:
        moved = [math.inf if each is None else each for each in rounding.shortfalls]
    # Spelling involves no rounding.
    alike = [one.spelling == other.spelling for one, other in zip(original, repeated, strict=True)]
    distances, own = np.where(alike, moved, math.inf), max(rounding.typical, LEAST_ROUNDING)
    # Few written texts differ at all, so a lie in some would set the spread. Every choice moves,
    # and leaving out those that turned would leave out the very ones that rounding moved most.
    telling = (distances > 0) & np.isfinite(distances) & ~(turned & scoring.written)
    spread = typical(distances[telling].tolist())
    spread = min(max(spread, SPREAD_LIMITS[0] * own), SPREAD_LIMITS[1] * own)
    bounds = np.where(turned, TURNED_BOUND * spread, ANY_BOUND * max(spread, own))

    tosses = int(turned.sum())
    if tosses and rounding.shortfalls is None:
        # Turning more items both ways buys no room: only so many are near enough to a tie.
        margins = [margin(scoring, *each) for each in zip(items, repeated, strict=True)]
        tosses = min(tosses, near_ties(margins, spread))
    return Judgement(
        turned=int(turned.sum()),
        strays=tuple(np.flatnonzero(~(distances <= bounds)).tolist()),
        bound=TURNED_BOUND * spread,
        chance=COIN_DEVIATIONS * math.sqrt(tosses),
    )
