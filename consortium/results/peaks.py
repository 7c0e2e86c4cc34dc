"""A result's peak: for each task, the learning rate that did best on validation, and its score."""

from collections import defaultdict
from collections.abc import Iterable
from typing import TypedDict

from consortium.runs import evidence
from consortium.runs.models import Grading
from consortium.spec import peak
from consortium.stats import ratios
from consortium.suites.models import SuiteVersion


class Choice(TypedDict):
    rate: float
    score: float


def choose(suite: SuiteVersion, gradings: Iterable[Grading]) -> dict[str, Choice]:
    """By task name, from the gradings at every rate."""
    by_task: dict[str, dict[float, list[Grading]]] = defaultdict(lambda: defaultdict(list))
    for grading in gradings:
        run = grading.run
        by_task[run.task.name][run.protocol.spec.optimiser.learning_rate].append(grading)
    chosen = {}
    for task, by_rate in by_task.items():
        validation = {r: list(map(evidence.validation_score, its)) for r, its in by_rate.items()}
        rate = peak.choose_rate(validation, suite.protocol.spec.optimiser.learning_rate)
        score = ratios.task_score(grading.score for grading in by_rate[rate])
        chosen[task] = Choice(rate=rate, score=score)
    return chosen
