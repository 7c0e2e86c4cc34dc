"""Which devices there are, and which of them may take a run."""

from collections.abc import Iterable
from datetime import timedelta
from functools import cache, lru_cache
from operator import attrgetter
from typing import NamedTuple, Self

from django.db.models import F, Q, QuerySet
from django.db.models.functions import Coalesce
from django.utils import timezone

from consortium.runs.models import Attempt, Device, Purpose, Run, Worker
from consortium.runs.models.workers import Part
from consortium.runs.scheduler import timeouts
from consortium.runs.scheduler.fair_share import Lane
from consortium.spec.memory import least_memory
from consortium.spec.release import PROCEDURE

GIB = 2**30
# A device that has been seen this recently is expected back.
REMEMBERED = timedelta(days=7)
# Older GPUs emulate bfloat16, and lack the kernel for packed attention.
MODERN_CAPABILITY = 8.0
# The runs whose model only some Hub accounts can read. One that was public may have been hidden.
PRIVATE = Q(model__private=True) | Q(
    secret_to__isnull=False, model__unavailable_since__isnull=False
)
SECRET_MODEL = Q(model__private=True) | Q(secret_to__isnull=False)


def known_devices() -> QuerySet[Device]:
    recent = Device.objects.filter(seen_at__gt=timezone.now() - REMEMBERED)
    return recent.filter(worker__revoked_at=None).select_related("worker__organisation")


def present_devices() -> QuerySet[Device]:
    return (
        known_devices().filter(seen_at__gt=timezone.now() - timeouts.silence()).exclude(process="")
    )


def available_devices() -> QuerySet[Device]:
    return present_devices().filter(procedure=PROCEDURE, paused="", unfit="")


def why_unavailable(device: Device) -> str:
    """Why a present device takes no new run; blank if it does."""
    return wrong_procedure(device.procedure, device.release) or device.paused or device.unfit


def wrong_procedure(procedure: int, release: str) -> str:
    """Why the server takes no work from this software; blank if it does."""
    if procedure == PROCEDURE:
        return ""
    return (
        f"It follows procedure {procedure} (release {release}), and {PROCEDURE} is required. "
        f"Upgrade {'it' if procedure < PROCEDURE else 'the server'}."
    )


def open_attempts() -> QuerySet[Attempt]:
    return Attempt.objects.filter(ended_at=None).defer("log")


def queued_runs() -> QuerySet[Run]:
    """Oldest first, with all that a forecast reads."""
    queued = Run.objects.filter(state=Run.State.QUEUED).order_by("created_at", "pk")
    return queued.prefetch_related("model", "protocol", "task")


class Requirements(NamedTuple):
    """All that decides whether a run fits a device: its size, and what it asks of a worker."""

    parameters: int
    precision: str
    outgrew_bytes: int
    sealed: bool = False
    not_by: tuple[int, ...] = ()
    held: bool = False
    private: str = ""  # Its repository, if that opens only to some Hub accounts.
    not_by_blocs: tuple[int, ...] = ()

    @classmethod
    def of(cls, run: Run) -> Self:
        model, held = run.model, run.secret_to_id is not None
        private = model.hub_id if model.private or (held and not model.is_public) else ""
        asks = run.task.is_sealed, tuple(run.not_by), held, private, tuple(run.not_by_blocs)
        return cls(model.parameters, run.protocol.spec.precision, run.outgrew_bytes, *asks)

    @property
    def is_secret(self) -> bool:
        return self.sealed or self.held or bool(self.private)

    @property
    def memory(self) -> int:
        """The least with which it can start. A run that runs out is sent to a larger device."""
        return max(least_memory(self.parameters, self.precision), self.outgrew_bytes + 1)

    def is_held_by(self, device: Device) -> bool:
        parameters = self.parameters
        return (
            _memory_needed(parameters, self.precision, device.size) <= device.memory_bytes
            and self.outgrew_bytes < device.memory_bytes
            and parameters <= (device.most_parameters or parameters)
        )

    def admits(self, worker: Worker) -> bool:
        return (
            worker.pk not in self.not_by
            and (not self.not_by_blocs or worker.bloc not in self.not_by_blocs)
            and (not self.is_secret or worker.trusted)
        )

    def fitting(self, devices: Iterable[Device]) -> list[Device]:
        """One that has yet to try a private repository counts, or an audit would not be awaited."""
        return _smallest(
            [
                device
                for device in devices
                if self.is_held_by(device)
                and self.admits(device.worker)
                and (not self.private or device.reads.get(self.private, True))
            ]
        )

    def ready(self, devices: Iterable[Device]) -> list[Device]:
        """Those that fit, and have shown that they can read the model."""
        fitting = self.fitting(devices)
        return [device for device in fitting if not self.private or self.private in device.reads]


class Alike:
    """Hundreds of models wait for a few kinds of device. `to` gives one `Requirements` for all that
    differ only in a size which makes no difference on these, so that they are matched only once.
    """

    def __init__(self, devices: Iterable[Device]) -> None:
        kinds = {(each.memory_bytes, each.size, each.most_parameters): each for each in devices}
        self._kinds = list(kinds.values())
        self._first: dict[object, Requirements] = {}
        self.to = cache(self._to)

    def _to(self, needs: Requirements) -> Requirements:
        sizeless = needs._replace(parameters=0, outgrew_bytes=0)
        return self._first.setdefault((sizeless, *map(needs.is_held_by, self._kinds)), needs)


@lru_cache
def _memory_needed(parameters: int, precision: str, parts: int) -> int:
    return parts * least_memory(parameters, precision, parts)


def _smallest(devices: list[Device]) -> list[Device]:
    """Without any group of which a part would do. Of two that overlap, one lies in the other."""
    if all(device.size == 1 for device in devices):
        return devices
    smallest, covered = [], set[Part]()
    for device in sorted(devices, key=attrgetter("size")):
        if covered.isdisjoint(device.parts):
            smallest.append(device)
            covered |= device.parts
    return smallest


def can_be_taken(run: Run, devices: Iterable[Device]) -> bool:
    return bool(Requirements.of(run).fitting(devices))


def preference(device: Device) -> tuple[int, bool, bool, int, int, int]:
    """Sound devices first, then modern GPUs, and groups and large ones left for large models."""
    trouble = device.missed_offers + device.faults_in_a_row
    is_old = (device.capability or MODERN_CAPABILITY) < MODERN_CAPABILITY
    return trouble, not device.is_gpu, is_old, device.size, device.memory_bytes, device.pk


def lane(purpose: str, bloc: int | None) -> Lane:
    """An organisation's submissions and previews share its turns with those of its affiliates."""
    own = purpose in (Purpose.SUBMISSION, Purpose.PREVIEW)
    return f"organisation {bloc}" if own and bloc else purpose


def with_bloc(runs: QuerySet[Run]) -> QuerySet[Run]:
    return runs.annotate(bloc=Coalesce(F("organisation__affiliate_of"), F("organisation")))


def lanes(runs: QuerySet[Run]) -> dict[int, Lane]:
    rows = with_bloc(runs).values_list("pk", "purpose", "bloc")  # type: ignore[misc]
    return {pk: lane(purpose, bloc) for pk, purpose, bloc in rows}
