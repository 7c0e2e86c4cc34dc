"""Which devices may take a run, and the queue as it stands, read from the database."""

from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Sequence
from datetime import timedelta
from functools import cache, lru_cache
from operator import attrgetter
from typing import NamedTuple, Self

from django.db.models import Case, F, Max, Q, QuerySet, Value, When
from django.db.models.functions import Coalesce
from django.utils import timezone

from consortium.runs.models import Attempt, Device, Purpose, QueueState, Run
from consortium.runs.models.workers import Part
from consortium.runs.scheduler import timeouts
from consortium.runs.scheduler.fair_share import FairShare, Lane, Waiting
from consortium.runs.scheduler.timetable import Slot
from consortium.spec.memory import least_memory
from consortium.spec.queue import WARM_SECONDS
from consortium.spec.release import PROCEDURE
from consortium.suites.models import Task

GIB = 2**30
# A device that has been seen this recently is expected back.
REMEMBERED = timedelta(days=7)
# Older GPUs emulate bfloat16, and lack the kernel for packed attention.
MODERN_CAPABILITY = 8.0
FAULTS = (Attempt.Outcome.INFRASTRUCTURE, Attempt.Outcome.MEMORY, Attempt.Outcome.LOST)
INTERRUPTIONS = (*FAULTS, Attempt.Outcome.RELEASED)
# The runs whose model only some Hub accounts can read. One that was public may have been hidden.
PRIVATE = Q(model__private=True) | Q(
    secret_to__isnull=False, model__unavailable_since__isnull=False
)
SECRET_MODEL = Q(model__private=True) | Q(secret_to__isnull=False)


def known_devices() -> QuerySet[Device]:
    recent = Device.objects.filter(seen_at__gt=timezone.now() - REMEMBERED)
    return recent.filter(worker__revoked_at=None).select_related("worker")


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

    @classmethod
    def of(cls, run: Run) -> Self:
        model, held = run.model, run.secret_to_id is not None
        size = model.parameters, run.protocol.spec.precision, run.outgrew_bytes
        private = model.hub_id if model.private or (held and not model.is_public) else ""
        return cls(*size, run.task.is_sealed, tuple(run.not_by), held, private)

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

    def fitting(self, devices: Iterable[Device]) -> list[Device]:
        """One that has yet to try a private repository counts, or an audit would not be awaited."""
        return _smallest(
            [
                device
                for device in devices
                if self.is_held_by(device)
                and device.worker_id not in self.not_by
                and (not self.is_secret or device.worker.trusted)
                and (not self.private or device.reads.get(self.private, True))
            ]
        )

    def ready(self, devices: Iterable[Device]) -> list[Device]:
        """Those that fit, and have shown that they can read the model."""
        fitting = self.fitting(devices)
        return [device for device in fitting if not self.private or self.private in device.reads]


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


class Preferences(NamedTuple):
    """All that decides which devices a run may go to. A long queue has few different ones."""

    needs: Requirements
    gave_up: frozenset[int]  # On an audit, the workers that have tried it.
    held_for: str
    interruptions: tuple[tuple[str, bool], ...]  # Each one's machine, and whether it was at fault.


def line_up(runs: QuerySet[Run], devices: Sequence[Device], running: Iterable[Slot]) -> FairShare:
    """The turns of these runs on these devices, whether or not they are free just now."""
    history = defaultdict(list)
    gave_up: dict[int, frozenset[int]] = defaultdict(frozenset)
    earlier = Attempt.objects.filter(run__state=Run.State.QUEUED).order_by("pk")
    for run_id, purpose, worker, machine, outcome, excused in earlier.values_list(
        "run", "run__purpose", "device__worker", "device__machine", "outcome", "excused"
    ):
        if outcome in INTERRUPTIONS:
            history[run_id].append((machine, outcome in FAULTS and not excused))
        if purpose == Purpose.AUDIT and not excused:
            gave_up[run_id] |= {worker}
    # After an outage, machines come back one by one.
    resumed_at = QueueState.read().resumed_at
    returning = resumed_at is not None and timezone.now() < resumed_at + timeouts.silence()

    @cache
    def choices(preferences: Preferences) -> tuple[frozenset[int], frozenset[int]]:
        suitable = _suitable(preferences, devices, returning)
        last = preferences.interruptions[-1][0] if preferences.interruptions else None
        resuming = frozenset(device.pk for device in suitable if device.machine == last)
        return frozenset(device.pk for device in suitable), resuming

    repository = Case(When(PRIVATE, then="model__hub_id"), default=Value(""))
    rows = with_bloc(runs.prefetch_related(None)).values_list(
        *("pk", "purpose", "bloc", "held_for", "model", "secret_to", repository, "not_by"),
        *("model__parameters", "protocol__record__precision", "outgrew_bytes", "task"),
    )
    tasks, warm = Task.objects.in_bulk({row[-1] for row in rows}), _warm_devices(devices)
    booked = {each.booked_by_id: frozenset([each.pk]) for each in devices if each.booked_by_id}
    waiting = []
    is_sealed = {pk: task.is_sealed for pk, task in tasks.items()}
    for pk, purpose, bloc, held_for, model, secret_to, private, not_by, *facts in rows:
        parameters, precision, outgrew_bytes, task = facts
        asks = is_sealed[task], tuple(not_by), secret_to is not None, private
        needs = Requirements(parameters, precision, outgrew_bytes, *asks)
        preferences = Preferences(needs, gave_up[pk], held_for, tuple(history.get(pk, ())))
        ties = warm[model, secret_to], booked.get(pk, frozenset())
        waiting.append(Waiting(pk, lane(purpose, bloc), *choices(preferences), *ties))
    busy = [slot.lane for slot in running for _ in slot.device.parts]
    return FairShare(waiting, busy, _last_turns(), {each.pk: each.size for each in devices})


def _warm_devices(devices: Sequence[Device]) -> dict[tuple[int, int | None], frozenset[int]]:
    """By model and secrecy, the devices that have just finished such a run, and have it loaded."""
    recent = Attempt.objects.filter(ended_at__gt=timezone.now() - timedelta(seconds=WARM_SECONDS))
    rows = recent.order_by("ended_at").values_list(
        "device", "run__model", "run__secret_to", "outcome"
    )
    parts = {device.pk: device.parts for device in devices}
    latest = {part: row for row in rows for part in parts.get(row[0], ())}
    warm: dict[tuple[int, int | None], frozenset[int]] = defaultdict(frozenset)
    for device, model, secret_to, outcome in set(latest.values()):
        undisturbed = all(latest[part][0] == device for part in parts[device])
        if outcome == Attempt.Outcome.DONE and undisturbed:
            warm[model, secret_to] |= {device}
    return warm


def _suitable(run: Preferences, devices: Sequence[Device], returning: bool) -> list[Device]:
    """Those that fit, narrowed by each preference in turn unless that would leave none."""
    suitable = run.needs.ready(devices)
    reserved = [device for device in suitable if device.machine == run.held_for]
    if run.held_for and (reserved or returning):
        return reserved
    faults = Counter(machine for machine, at_fault in run.interruptions if at_fault)
    preferences: list[Callable[[Device], bool]] = [
        lambda device: device.worker_id not in run.gave_up,
        # Processors are slow in bfloat16: such a run is better off waiting for a GPU.
        lambda device: device.is_gpu or run.needs.precision == "float32",
        lambda device: faults[device.machine] < 2,
    ]
    for preferred in preferences:
        suitable = list(filter(preferred, suitable)) or suitable
    return suitable


def _last_turns() -> dict[Lane, float]:
    recent = with_bloc(Run.objects.filter(attempts__ended_at__gt=timezone.now() - REMEMBERED))
    running = with_bloc(Run.objects.filter(state=Run.State.RUNNING))
    last_turns: dict[Lane, float] = {}
    for runs in (recent, running):
        rows = runs.values_list("purpose", "bloc").annotate(Max("attempts__pk"))  # type: ignore[misc]
        for purpose, bloc, attempt in rows:
            key = lane(purpose, bloc)
            last_turns[key] = max(last_turns.get(key, 0), attempt or 0)
    return last_turns
