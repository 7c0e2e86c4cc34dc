"""The work that waits for a device, so that a scheduler can start machines for it."""

from collections.abc import Iterator
from functools import cache
from typing import NamedTuple

from django.db.models import Q
from django.utils import timezone

from consortium.runs.models import Device, QueueState, Run, Worker
from consortium.runs.scheduler import routing
from consortium.runs.scheduler.speeds import UNMEASURED_SECONDS, Speeds, fits_a_stay


class Need(NamedTuple):
    """Of one run. The memory is that of all its GPUs together, and None where it is a secret."""

    memory_bytes: int | None
    device_seconds: float


def waiting(worker: Worker | None = None) -> Iterator[Need]:
    """All that waits, or only what this worker would be given, on the machines that it has had.

    A run whose worker has fallen silent counts. If that was the last one, its lease stands still
    until another is started.
    """
    if QueueState.read().paused_at:
        return
    now, speeds = timezone.now(), Speeds()
    known = sorted(routing.known_devices(), key=routing.preference)
    devices = [each for each in known if worker is None or each.worker == worker]
    alike = routing.Alike(devices)
    silent = routing.open_attempts().filter(lease_until__lte=now).values("run")
    runs = Run.objects.filter(Q(state=Run.State.QUEUED) | Q(pk__in=silent))

    @cache
    def fitting(needs: routing.Requirements) -> list[Device]:
        return needs.fitting(devices)

    for run in runs.exclude(not_before__gt=now).prefetch_related("model", "protocol", "task"):
        needs = routing.Requirements.of(run)
        if not worker:  # An audit takes as long on a device that may not have it.
            needs = needs._replace(not_by=(), not_by_blocs=())
        able = (each for each in fitting(alike.to(needs)) if fits_a_stay(run, each))
        device = next(able, None)
        if worker and not (device if devices else needs.admits(worker)):
            continue
        if (needs.held or needs.private) and not worker:
            yield Need(None, UNMEASURED_SECONDS)
        elif device:
            seconds = speeds.seconds(run, device) or UNMEASURED_SECONDS
            yield Need(min(needs.memory, device.memory_bytes), device.size * seconds)
        else:
            yield Need(needs.memory, UNMEASURED_SECONDS)
