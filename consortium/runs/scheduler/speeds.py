"""How long a run will take on a device, judged from the runs that such devices have finished."""

import math
from collections import defaultdict
from dataclasses import dataclass

from consortium.runs.models import Attempt, Device, Run

SAMPLES = 300
# Where nothing is measured yet, runs are planned as if each took this long.
UNMEASURED_SECONDS = 3600
# A training item goes forwards and backwards, which costs about three forward passes.
PASSES_TO_TRAIN = 3


def work(run: Run) -> float:
    """Parameters times passes over items. Items' lengths differ by task, and are left out."""
    task = run.task.spec
    tested = task.sizes.test if run.subset is None else len(run.subset)
    items = tested if run.mode == Run.Mode.DIRECT else 2 * tested
    if run.mode == Run.Mode.TRAIN:
        schedule = run.protocol.spec.schedules[task.definition.schedule]
        items += PASSES_TO_TRAIN * schedule.epochs * task.sizes.train
        items += (schedule.checkpoints + 1) * task.sizes.validation
    return float(run.model.parameters * max(1, items))


@dataclass(frozen=True)
class Sample:
    """`overhead` is the part of the time that the child did not measure: fetching and starting."""

    task: int
    work: float
    seconds: float
    overhead: float


class Speeds:
    def __init__(self) -> None:
        # A later attempt may have resumed, and would look faster than it was.
        whole = Attempt.objects.filter(outcome=Attempt.Outcome.DONE, number=1).defer("log")
        # Everyone's estimates follow from these, and would show a secret run and its model's size.
        whole = whole.filter(run__secret_to=None)
        whole = whole.select_related("run", "device").order_by("-ended_at")
        self._samples: dict[str, list[Sample]] = defaultdict(list)
        self._nearest: dict[tuple[str, int, float], Sample] = {}
        for each in whole.prefetch_related("run__task", "run__model", "run__protocol")[:SAMPLES]:
            assert each.ended_at
            total = (each.ended_at - each.started_at).total_seconds()
            seconds = min(total, each.run.seconds or total)
            sample = Sample(each.run.task_id, work(each.run), seconds, total - seconds)
            self._samples[each.device.description].append(sample)

    def seconds(self, run: Run, device: Device) -> float | None:
        """Scaled from the nearest run in size, of the same task if there is one; else unknown."""
        if not (samples := self._samples[device.description]):
            return None
        size = work(run)
        key = device.description, run.task_id, size
        if key not in self._nearest:
            self._nearest[key] = min(
                samples, key=lambda s: (s.task != run.task_id, abs(math.log(size / s.work)))
            )
        nearest = self._nearest[key]
        return nearest.overhead + nearest.seconds * size / nearest.work
