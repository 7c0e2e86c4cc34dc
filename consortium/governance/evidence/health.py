"""Each task of a suite version, measured on the results that its board ranks."""

import numpy as np
from django.db.models import Avg
from pydantic import BaseModel, Field

from consortium.governance import next_version
from consortium.governance.evidence.health_flags import Flag, flags
from consortium.governance.evidence.measures import TaskMeasures, measure
from consortium.results import visibility
from consortium.runs.models import Grading, Run
from consortium.suites.models import SuiteVersion


class TaskHealth(BaseModel):
    name: str
    title: str
    digest: str
    measures: TaskMeasures | None = Field(description="Null while the board is empty.")
    seconds: float | None = Field(description="The mean device time of one run.")
    flags: list[Flag]
    voted_out: bool = Field(False, description="The next version, as it stands, is without it.")


def task_health(suite: SuiteVersion) -> list[TaskHealth]:
    tasks, results = suite.ordered_tasks(), visibility.ranked(suite)
    rows = list(results.values_list("scores", flat=True))
    columns = {task.name: np.array([row[task.name] for row in rows]) for task in tasks}
    runs = Run.objects.filter(gradings__results__in=results)
    gradings = Grading.objects.filter(results__in=results, run__protocol=suite.protocol)
    seconds = dict(runs.values_list("task").annotate(Avg("seconds")))
    staying = next_version.so_far().ordered_tasks()
    health = []
    for task in tasks:
        others = {name: column for name, column in columns.items() if name != task.name}
        scores = columns[task.name]
        measures = measure(task, scores, others, suite.floor, gradings) if rows else None
        health.append(
            TaskHealth(
                name=task.name,
                title=task.spec.definition.title,
                digest=task.digest,
                measures=measures,
                seconds=seconds.get(task.pk),
                flags=flags(measures) if measures else [],
                voted_out=task not in staying,
            )
        )
    return health
