"""The signs that a task no longer earns its place. A flag advises; only a vote retires a task."""

import math
from collections.abc import Iterator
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
    return [Flag(kind=kind, reason=reason) for kind, reason in _signs(measures)]


def _signs(measures: TaskMeasures) -> Iterator[tuple[Kind, str]]:
    models, top, guessing = measures.models, measures.human or 1, measures.guessing
    best = f"The best model scores {measures.best:.1%}"
    if measures.headroom < LEAST_ROOM * (top - guessing):
        against = f"humans score {top:.1%}" if measures.human else "little is left to gain"
        yield "saturated", f"{best}, and {against}."

    if models < MIN_MODELS:
        return
    error = math.sqrt(guessing * (1 - guessing) / measures.test_items)
    # With very few items nothing is clearly above guessing, but a high score is still not low.
    halfway = (top - guessing) / 2
    if measures.best - guessing < min(max(GUESSING_ERRORS * error, LEAST_GAP), halfway):
        yield "too hard", f"{best}, and guessing scores {guessing:.1%}."
    if measures.separation is not None and measures.separation < LEAST_SEPARATION:
        reason = (
            f"The scores of {models} models spread only {measures.separation:.1f} times as "
            "widely as the sampling of items alone would make them."
        )
        yield "not separating", reason

    if models < MODELS_TO_JUDGE_ORDER:
        return
    if measures.agreement is not None and measures.agreement < LEAST_AGREEMENT:
        tau = f"Kendall's tau is {measures.agreement:.2f}"
        yield "disagreeing", f"It orders {models} models unlike the other tasks: {tau}."
    if measures.closest_agreement is not None and measures.closest_agreement > MOST_AGREEMENT:
        tau = f"Kendall's tau is {measures.closest_agreement:.2f}"
        yield "redundant", f"It orders {models} models much as {measures.closest_task} does: {tau}."
