"""How long a run will take on a device, judged from such devices' runs, finished or in hand."""

import math
from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass
from functools import cache

from django.db.models import F, Q
from django.utils import timezone

from consortium.runs import prices
from consortium.runs.models import Attempt, Device, Run
from consortium.runs.scheduler import routing

SAMPLES = 300
# Where nothing is measured yet, runs are planned as if each took this long.
UNMEASURED_SECONDS = 3600
# A training item goes forwards and backwards, which costs about three forward passes.
PASSES_TO_TRAIN = 3
# Once an attempt has done this share of its run, its pace says something.
TELLING_SHARE = 0.2
# A device with a time limit must have this many times what a run seems to need.
MARGIN = 1.5


def work(run: Run) -> float:
    """Parameters times passes over items. Items' lengths differ by task, and are left out."""
    task, tested = run.task.spec, _tested(run)
    items = tested if run.mode == Run.Mode.DIRECT else 2 * tested
    if run.mode == Run.Mode.TRAIN:
        schedule = run.protocol.spec.schedules[task.definition.schedule]
        items += PASSES_TO_TRAIN * schedule.epochs * task.sizes.train
        items += (schedule.checkpoints + 1) * task.sizes.validation
    return float(run.model.parameters * max(1, items))


def _tested(run: Run) -> int:
    return run.task.spec.sizes.test if run.subset is None else len(run.subset)


def at_own_pace(attempt: Attempt) -> float | None:
    """The seconds of the whole run, if this open attempt has done enough of it to tell."""
    begun_at = 0 if attempt.number == 1 else attempt.first_fraction
    if begun_at is None or (done := attempt.fraction - begun_at) < TELLING_SHARE:
        return None
    return max(0, (timezone.now() - attempt.started_at).total_seconds()) / done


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
        whole = Q(outcome=Attempt.Outcome.DONE, number=1)
        in_hand = Q(ended_at=None, lease_until__gt=timezone.now(), fraction__gte=TELLING_SHARE)
        # Everyone's estimates follow from these, and would show a secret run and its model's size.
        public = Attempt.objects.filter(whole | in_hand, run__secret_to=None).defer("log")
        latest = public.order_by(F("ended_at").desc(nulls_first=True), "-pk")
        latest = latest.select_related("run", "device")
        self._samples: dict[str, list[Sample]] = defaultdict(list)
        self._nearest: dict[tuple[str, int, float], Sample] = {}
        for each in latest.prefetch_related("run__task", "run__model", "run__protocol")[:SAMPLES]:
            if each.ended_at:
                total = max(0, (each.heard_at - each.started_at).total_seconds())
                seconds = min(total, each.run.seconds or total)
                self._add(each, seconds, total - seconds)
            elif paced := at_own_pace(each):
                self._add(each, paced, 0)

    def _add(self, attempt: Attempt, seconds: float, overhead: float) -> None:
        sample = Sample(attempt.run.task_id, work(attempt.run), seconds, overhead)
        self._samples[attempt.device.description].append(sample)

    def has_time(self, run: Run, device: Device) -> bool:
        """Whether the device stays long enough to finish the run, or to hand on some of it."""
        if device.leaves_at is None or device.stay_seconds is None:
            return True
        left = (device.leaves_at - timezone.now()).total_seconds()
        # An estimate that kept a run from every job would never be put right.
        estimate = min(MARGIN * self._longest_piece(run, device), device.stay_seconds / 2)
        return left > max(estimate, MARGIN * run.outlasted_seconds)

    def _longest_piece(self, run: Run, device: Device) -> float:
        """Starting, and then a pass over the test items, in which there can be no checkpoint."""
        if not (sample := self._nearest_to(run, device)):
            return 0
        return sample.overhead + sample.seconds * run.model.parameters * _tested(run) / sample.work

    def seconds(self, run: Run, device: Device) -> float | None:
        """Scaled from the nearest run in size, of the same task if there is one; else unknown."""
        if not (sample := self._nearest_to(run, device)):
            return None
        return sample.overhead + sample.seconds * work(run) / sample.work

    def _nearest_to(self, run: Run, device: Device) -> Sample | None:
        if not (samples := self._samples[device.description]):
            return None
        size = work(run)
        key = device.description, run.task_id, size
        if key not in self._nearest:
            self._nearest[key] = min(
                samples, key=lambda s: (s.task != run.task_id, abs(math.log(size / s.work)))
            )
        return self._nearest[key]


def expected_time(runs: Iterable[Run]) -> prices.DeviceTime | None:
    """On the devices that they would go to. None until such have measured some run."""
    speeds, devices = Speeds(), sorted(routing.known_devices(), key=routing.preference)
    fitting = cache(lambda needs: needs.fitting(devices))
    found = []
    for run in runs:
        for device in fitting(routing.Requirements.of(run)):
            if seconds := speeds.seconds(run, device):
                found.append((device.kind, device.size * seconds))
                break
        else:
            return None
    return prices.of(found)


def fits_a_stay(run: Run, device: Device) -> bool:
    """Whether a job like this device's would take the run, once it had just started."""
    return device.stay_seconds is None or device.stay_seconds > MARGIN * run.outlasted_seconds
