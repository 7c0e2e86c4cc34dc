"""How well a task measures a set of models: the same figures for a pilot and for a live task."""

import math
from collections.abc import Mapping

import numpy as np
from django.db.models import QuerySet
from pydantic import BaseModel, Field

from consortium.governance.evidence.data import data_checks
from consortium.runs.models import Grading
from consortium.spec.grading import Grades
from consortium.stats.agreement import kendall_tau
from consortium.stats.arrays import Floats, log_scores
from consortium.suites.models import Task

MOST_GRADINGS = 20


class TaskMeasures(BaseModel):
    """Scores are fractions. A figure is null where there are too few models to give it."""

    models: int
    test_items: int
    best: float
    guessing: float = Field(description="The most that can be scored without reading an item.")
    human: float | None
    headroom: float = Field(description="From the best score up to the human one, or else to 1.")
    spread: float | None = Field(description="The standard deviation of the models' scores.")
    noise: float = Field(description="A score's standard error from the sampling of test items.")
    separation: float | None = Field(description="Spread over noise; about 1 if models are alike.")
    agreement: float | None = Field(description="Kendall's tau-b with the other tasks' ratio.")
    closest_task: str | None
    closest_agreement: float | None


def measure(
    task: Task,
    scores: Floats,
    others: Mapping[str, Floats],
    floor: float,
    gradings: QuerySet[Grading],
) -> TaskMeasures:
    """`others` has the same models' scores, in the same order, on each of the other tasks.

    A text task's noise does not follow from its scores, so it is taken from the `gradings`.
    """
    human, noise = task.spec.definition.human, None
    if not task.spec.definition.scoring.right_or_wrong:
        marks = gradings.filter(run__task=task).values_list("marks", flat=True)[:MOST_GRADINGS]
        errors = [Grades.decode(each).standard_error() for each in marks]
        noise = math.hypot(*errors) / math.sqrt(len(errors))
    return measure_scores(
        scores,
        others,
        test_items=task.spec.sizes.test,
        guessing=data_checks(task).guessing,
        human=human.score if human else None,
        floor=floor,
        noise=noise,
    )


def measure_scores(
    scores: Floats,
    others: Mapping[str, Floats],
    *,
    test_items: int,
    guessing: float,
    human: float | None,
    floor: float,
    noise: float | None = None,
) -> TaskMeasures:
    # Half an item either way keeps a score of 0 or 1 from looking free of noise.
    smoothed = (scores * test_items + 0.5) / (test_items + 1)
    noise = noise or math.sqrt(np.mean(smoothed * (1 - smoothed)) / test_items)
    spread = float(scores.std(ddof=1)) if len(scores) > 1 else None
    taus = {name: kendall_tau(scores, column) for name, column in others.items()}
    known = {name: tau for name, tau in taus.items() if tau is not None}
    closest = max(known, key=known.__getitem__, default=None)
    agreement = None
    if others:
        rest = log_scores(np.column_stack(list(others.values())), floor).mean(axis=1)
        agreement = kendall_tau(scores, rest)
    return TaskMeasures(
        models=len(scores),
        test_items=test_items,
        best=scores.max(),
        guessing=guessing,
        human=human,
        headroom=(human or 1) - scores.max(),
        spread=spread,
        noise=noise,
        separation=None if spread is None else spread / noise,
        agreement=agreement,
        closest_task=closest,
        closest_agreement=known[closest] if closest else None,
    )
