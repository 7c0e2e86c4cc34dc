"""From the gradings of runs to a score for each task."""

from collections import defaultdict
from collections.abc import Iterable
from typing import TypedDict

from consortium.runs import evidence
from consortium.runs.models import Grading
from consortium.spec import peak
from consortium.stats import ratios


class Choice(TypedDict):
    rate: float
    score: float


def task_scores(gradings: Iterable[Grading], field: str = "score") -> dict[str, float]:
    by_task = defaultdict(list)
    for grading in gradings:
        by_task[grading.run.task.name].append(getattr(grading, field))
    return {name: ratios.task_score(scores) for name, scores in by_task.items()}


def best_rates(gradings: Iterable[Grading], base: float) -> dict[str, Choice]:
    """By task name, the rate that did best on validation, and its score."""
    by_task: dict[str, dict[float, list[Grading]]] = defaultdict(lambda: defaultdict(list))
    for grading in gradings:
        run = grading.run
        by_task[run.task.name][run.protocol.spec.optimiser.learning_rate].append(grading)
    chosen = {}
    for task, by_rate in by_task.items():
        validation = {r: list(map(evidence.validation_score, its)) for r, its in by_rate.items()}
        rate = peak.choose_rate(validation, base)
        chosen[task] = Choice(rate=rate, score=task_scores(by_rate[rate])[task])
    return chosen
