"""What a finished pilot says about a proposed task or reference model, and about the suite."""

from collections import defaultdict
from collections.abc import Sequence
from statistics import fmean

import numpy as np
from pydantic import BaseModel, Field

from consortium.governance.evidence.health_flags import Flag, flags
from consortium.governance.evidence.measures import TaskMeasures, measure
from consortium.governance.models import Pilot
from consortium.runs import prices
from consortium.runs.models import Attempt, Grading, HubModel, Run
from consortium.runs.prices import DeviceTime
from consortium.stats import ratios
from consortium.suites.models import Task


class PilotModel(BaseModel):
    """Ratios and ranks are among the pilot's models, and null where the suite had no task."""

    model: str
    revision: str
    is_reference: bool
    score: float
    direct_score: float
    seconds: float
    ratio_before: float | None
    rank_before: int | None
    ratio_after: float
    rank_after: int


class PilotMeasures(BaseModel):
    """Times are device seconds for one model, as the mean over the pilot's models."""

    measures: TaskMeasures
    flags: list[Flag]
    models: list[PilotModel] = Field(description="In their order once the motion is enacted.")
    ranks_changed: int
    reference_is_floored: bool = Field(description="Then the floor sets this task's ratios.")
    seconds: float
    suite_seconds_before: float
    suite_seconds_after: float
    cost: DeviceTime = Field(description="Of the task for one model, on the devices that ran it.")


class ReferenceScore(BaseModel):
    task: str
    present: float
    proposed: float
    is_floored: bool = Field(description="Then the floor would set this task's ratios.")


class _Outcomes:
    """A pilot's runs by model and task. Over several seeds the median score counts."""

    def __init__(self, pilot: Pilot) -> None:
        self.runs: dict[tuple[HubModel, Task], list[Run]] = defaultdict(list)
        for run in pilot.runs.select_related("model", "task", "grading").order_by("pk"):
            self.runs[run.model, run.task].append(run)
        self.models = list(dict.fromkeys(model for model, _ in self.runs))
        self.tasks = list(dict.fromkeys(task for _, task in self.runs))

    def gradings(self, model: HubModel, task: Task) -> list[Grading]:
        return [run.grading for run in self.runs[model, task] if run.grading]

    def score(self, model: HubModel, task: Task) -> float:
        return ratios.task_score(grading.score for grading in self.gradings(model, task))

    def column(self, task: Task) -> list[float]:
        return [self.score(model, task) for model in self.models]

    def seconds(self, model: HubModel, tasks: Sequence[Task]) -> float:
        return sum(run.seconds or 0 for task in tasks for run in self.runs[model, task])

    def mean_seconds(self, tasks: Sequence[Task]) -> float:
        return fmean(self.seconds(model, tasks) for model in self.models)

    def board(self, tasks: Sequence[Task], pilot: Pilot) -> dict[HubModel, tuple[float, int]]:
        """Each model's ratio and rank on a suite of these tasks."""
        scores = {m: {task.digest: self.score(m, task) for task in tasks} for m in self.models}
        values = [ratios.ratio(s, scores[pilot.reference], pilot.floor) for s in scores.values()]
        return dict(zip(self.models, zip(values, ratios.ranks(values), strict=True), strict=True))


def reference_scores(pilot: Pilot) -> list[ReferenceScore]:
    outcomes = _Outcomes(pilot)
    present = next((each for each in outcomes.models if each != pilot.reference), pilot.reference)
    return [
        ReferenceScore(
            task=task.name,
            present=outcomes.score(present, task),
            proposed=(score := outcomes.score(pilot.reference, task)),
            is_floored=score < pilot.floor,
        )
        for task in sorted(outcomes.tasks, key=str)
    ]


def pilot_measures(pilot: Pilot) -> PilotMeasures:
    outcomes, task = _Outcomes(pilot), pilot.task
    assert task
    before = [each for each in outcomes.tasks if each != task]
    # A replaced task is left out, or its successor would be flagged for resembling it.
    kept = [each for each in before if each != pilot.replaces]
    old = outcomes.board(before, pilot) if before else {}
    new = outcomes.board([*kept, task], pilot)
    models = [
        PilotModel(
            model=model.hub_id,
            revision=model.revision,
            is_reference=model == pilot.reference,
            score=outcomes.score(model, task),
            direct_score=ratios.task_score(g.direct_score for g in outcomes.gradings(model, task)),
            seconds=outcomes.seconds(model, [task]),
            ratio_before=old[model][0] if old else None,
            rank_before=old[model][1] if old else None,
            ratio_after=new[model][0],
            rank_after=new[model][1],
        )
        for model in outcomes.models
    ]
    others = {each.name: np.array(outcomes.column(each)) for each in kept}
    gradings = Grading.objects.filter(run__pilots=pilot)
    measures = measure(task, np.array(outcomes.column(task)), others, pilot.floor, gradings)
    done = Attempt.objects.filter(run__pilots=pilot, run__task=task, outcome=Attempt.Outcome.DONE)
    times = done.values_list("kind", "parts", "run__seconds")
    return PilotMeasures(
        cost=prices.of((kind, parts * (took or 0) / len(models)) for kind, parts, took in times),
        measures=measures,
        flags=flags(measures),
        models=sorted(models, key=lambda row: (row.rank_after, row.model)),
        ranks_changed=sum(row.rank_before not in (None, row.rank_after) for row in models),
        reference_is_floored=outcomes.score(pilot.reference, task) < pilot.floor,
        seconds=outcomes.mean_seconds([task]),
        suite_seconds_before=outcomes.mean_seconds(before),
        suite_seconds_after=outcomes.mean_seconds([*kept, task]),
    )
