"""From the gradings of runs to a score for each task."""

from collections import defaultdict
from collections.abc import Iterable

from consortium.runs.models import Grading
from consortium.stats import ratios


def task_scores(gradings: Iterable[Grading], field: str = "score") -> dict[str, float]:
    by_task = defaultdict(list)
    for grading in gradings:
        by_task[grading.run.task.name].append(getattr(grading, field))
    return {name: ratios.task_score(scores) for name, scores in by_task.items()}
