"""The signs that a task no longer earns its place. A flag advises; only a vote retires a task."""

import math
from typing import Literal

from pydantic import BaseModel

from consortium.governance.evidence.measures import TaskMeasures
from consortium.stats.agreement import MIN_MODELS

# Saturated: less than this share of the way from guessing to the top is left.
LEAST_ROOM = 0.05
# Too hard: the best model is within this many standard errors of guessing, or within this gap.
GUESSING_ERRORS = 3
LEAST_GAP = 0.02
LEAST_SEPARATION = 2.0
LEAST_AGREEMENT = 0.3
MOST_AGREEMENT = 0.95
# Fewer models than this fall into the same or the opposite order too easily by chance.
MODELS_TO_JUDGE_ORDER = 8

Kind = Literal["saturated", "too hard", "not separating", "disagreeing", "redundant"]


class Flag(BaseModel):
    kind: Kind
    reason: str


def flags(measures: TaskMeasures) -> list[Flag]:
    reasons: dict[Kind, str | None] = {"saturated": _saturated(measures)}
    if measures.models >= MIN_MODELS:
        reasons |= {"too hard": _too_hard(measures), "not separating": _not_separating(measures)}
    if measures.models >= MODELS_TO_JUDGE_ORDER:
        reasons |= {"disagreeing": _disagreeing(measures), "redundant": _redundant(measures)}
    return [Flag(kind=kind, reason=reason) for kind, reason in reasons.items() if reason]


def _saturated(measures: TaskMeasures) -> str | None:
    top = measures.human or 1
    if measures.headroom >= LEAST_ROOM * (top - measures.guessing):
        return None
    against = f"humans score {top:.1%}" if measures.human else "little is left to gain"
    return f"The best model scores {measures.best:.1%}, and {against}."


def _too_hard(measures: TaskMeasures) -> str | None:
    guessing = measures.guessing
    error = math.sqrt(guessing * (1 - guessing) / measures.test_items)
    # With very few items nothing is clearly above guessing, but a high score is still not low.
    halfway = ((measures.human or 1) - guessing) / 2
    if measures.best - guessing >= min(max(GUESSING_ERRORS * error, LEAST_GAP), halfway):
        return None
    return f"The best model scores {measures.best:.1%}, and guessing scores {guessing:.1%}."


def _not_separating(measures: TaskMeasures) -> str | None:
    if measures.separation is None or measures.separation >= LEAST_SEPARATION:
        return None
    return (
        f"The scores of {measures.models} models spread only {measures.separation:.1f} times as "
        "widely as the sampling of items alone would make them."
    )


def _disagreeing(measures: TaskMeasures) -> str | None:
    if measures.agreement is None or measures.agreement >= LEAST_AGREEMENT:
        return None
    return (
        f"It orders {measures.models} models unlike the other tasks: "
        f"Kendall's tau is {measures.agreement:.2f}."
    )


def _redundant(measures: TaskMeasures) -> str | None:
    if measures.closest_agreement is None or measures.closest_agreement <= MOST_AGREEMENT:
        return None
    return (
        f"It orders {measures.models} models much as {measures.closest_task} does: "
        f"Kendall's tau is {measures.closest_agreement:.2f}."
    )
