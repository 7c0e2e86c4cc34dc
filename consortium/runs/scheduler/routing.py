"""Which devices may take a run, and the queue as it stands, read from the database."""

from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Sequence
from datetime import timedelta
from functools import cache, lru_cache
from operator import attrgetter
from typing import NamedTuple, Self

from django.db.models import BooleanField, Case, ExpressionWrapper, F, Q, QuerySet, Value, When
from django.db.models.functions import Coalesce
from django.utils import timezone

from consortium.runs.models import Attempt, Device, Purpose, QueueState, Run, Worker
from consortium.runs.models.workers import Part
from consortium.runs.scheduler import device_time, timeouts
from consortium.runs.scheduler.fair_share import FairShare, Lane, Model, Waiting
from consortium.runs.scheduler.timetable import Slot
from consortium.spec.memory import least_memory
from consortium.spec.queue import WARM_SECONDS
from consortium.spec.release import PROCEDURE
from consortium.suites.models import Task

GIB = 2**30
# A device that has been seen this recently is expected back.
REMEMBERED = timedelta(days=7)
# Fair shares go by the device time of this long.
LATELY = timedelta(days=1)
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
    hands: frozenset[int]  # On any other run, those that have handed it on.
    held_for: str
    interruptions: tuple[tuple[str, bool], ...]  # Each one's machine, and whether it was at fault.


class _History:
    """What earlier attempts say about where each waiting run should go."""

    def __init__(self) -> None:
        self._interruptions: dict[int, list[tuple[str, bool]]] = defaultdict(list)
        self._gave_up: dict[int, set[int]] = defaultdict(set)
        self._hands: dict[int, set[int]] = defaultdict(set)
        earlier = Attempt.objects.filter(run__state=Run.State.QUEUED).order_by("pk")
        for run, purpose, worker, machine, outcome, excused, handed_on in earlier.values_list(
            *("run", "run__purpose", "device__worker", "device__machine", "outcome", "excused"),
            ExpressionWrapper(Attempt.HANDED_ON, BooleanField()),
        ):
            if outcome in INTERRUPTIONS:
                self._interruptions[run].append((machine, outcome in FAULTS and not excused))
            if handed_on and purpose != Purpose.AUDIT:
                self._hands[run].add(worker)
            if purpose == Purpose.AUDIT and not excused:
                self._gave_up[run].add(worker)

    def preferences(self, run: int, needs: Requirements, held_for: str) -> Preferences:
        workers = frozenset(self._gave_up.get(run, ())), frozenset(self._hands.get(run, ()))
        return Preferences(needs, *workers, held_for, tuple(self._interruptions.get(run, ())))


def line_up(runs: QuerySet[Run], devices: Sequence[Device], running: Iterable[Slot]) -> FairShare:
    """The turns of these runs on these devices, whether or not they are free just now."""
    history = _History()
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
        *("not_by_blocs", "model__parameters", "protocol__record__precision", "outgrew_bytes"),
        "task",
    )
    tasks = Task.objects.in_bulk({row[-1] for row in rows})
    booked = {each.booked_by_id: frozenset([each.pk]) for each in devices if each.booked_by_id}
    waiting = []
    is_sealed = {pk: task.is_sealed for pk, task in tasks.items()}
    for pk, purpose, bloc, held_for, model, secret_to, private, not_by, *facts in rows:
        not_by_blocs, parameters, precision, outgrew_bytes, task = facts
        asks = is_sealed[task], tuple(not_by), secret_to is not None, private, tuple(not_by_blocs)
        needs = Requirements(parameters, precision, outgrew_bytes, *asks)
        suitable, resuming = choices(history.preferences(pk, needs, held_for))
        ties = resuming, booked.get(pk, frozenset())
        waiting.append(Waiting(pk, lane(purpose, bloc), suitable, (model, secret_to), *ties))
    busy = [slot.lane for slot in running for _ in slot.device.parts]
    parts = {device.pk: device.parts for device in devices}
    return FairShare(waiting, busy, _used_lately(), _loaded(devices), parts)


def _loaded(devices: Sequence[Device]) -> dict[int, Model]:
    """By device, the model and secrecy of the run that it has in hand, or has just finished."""
    warm_since = timezone.now() - timedelta(seconds=WARM_SECONDS)
    recent = Attempt.objects.filter(Q(ended_at=None) | Q(ended_at__gt=warm_since))
    rows = recent.filter(process=F("device__process")).order_by("pk")
    parts = {device.pk: device.parts for device in devices}
    latest = {
        part: row
        for row in rows.values_list("device", "run__model", "run__secret_to", "outcome")
        for part in parts.get(row[0], ())
    }
    return {
        device: (model, secret_to)
        for device, model, secret_to, outcome in latest.values()
        if outcome in ("", Attempt.Outcome.DONE)
        and all(latest[part][0] == device for part in parts[device])
    }


def _suitable(run: Preferences, devices: Sequence[Device], returning: bool) -> list[Device]:
    """Those that fit, narrowed by each preference in turn unless that would leave none."""
    suitable = run.needs.ready(devices)
    reserved = [device for device in suitable if device.machine == run.held_for]
    if run.held_for and (reserved or returning):
        return reserved
    faults = Counter(machine for machine, at_fault in run.interruptions if at_fault)
    outsiders = {device.worker_id for device in suitable} - run.hands
    preferences: list[Callable[[Device], bool]] = [
        lambda device: device.worker_id not in run.gave_up,
        # Processors are slow in bfloat16: such a run is better off waiting for a GPU.
        lambda device: device.is_gpu or run.needs.precision == "float32",
        lambda device: faults[device.machine] < 2,
        # The last worker that has had no hand in it is needed for its audits.
        lambda device: device.worker_id in run.hands or len(outsiders) > 1,
    ]
    for preferred in preferences:
        suitable = list(filter(preferred, suitable)) or suitable
    return suitable


def _used_lately() -> dict[Lane, float]:
    now, used = timezone.now(), defaultdict[Lane, float](float)
    whose = "run__purpose", "run__organisation__affiliate_of", "run__organisation"
    times = device_time.seconds_by(Attempt.objects.all(), now - LATELY, now, *whose)
    for (purpose, head, organisation), seconds in times:
        used[lane(purpose, head or organisation)] += seconds
    return used
