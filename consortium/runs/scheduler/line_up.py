"""The queue as it stands, read from the database for `FairShare` to take turns on."""

from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Sequence
from datetime import timedelta
from functools import cache
from typing import NamedTuple

from django.db.models import BooleanField, Case, ExpressionWrapper, F, Q, QuerySet, Sum, Value, When
from django.utils import timezone

from consortium.runs.models import Attempt, Device, Purpose, QueueState, Run
from consortium.runs.scheduler import device_time, routing, timeouts
from consortium.runs.scheduler.fair_share import FairShare, Lane, Model, Waiting
from consortium.runs.scheduler.routing import Requirements, lane
from consortium.spec.queue import WARM_SECONDS, parts_of
from consortium.suites.models import Task

# Fair shares go by the device time of this long.
LATELY = timedelta(days=1)
FAULTS = (Attempt.Outcome.INFRASTRUCTURE, Attempt.Outcome.MEMORY, Attempt.Outcome.LOST)
INTERRUPTIONS = (*FAULTS, Attempt.Outcome.RELEASED)
_WHOSE = "run__purpose", "run__organisation__affiliate_of", "run__organisation"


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


def line_up(
    runs: QuerySet[Run], devices: Sequence[Device], everywhere: Iterable[Device]
) -> FairShare:
    """The turns of these runs on these devices, which are whole machines, free or not.

    A run may be better off waiting for some other. Only then is `everywhere`, a lazy query, read.
    """
    history, resumed_at = _History(), QueueState.read().resumed_at
    # After an outage, machines come back one by one.
    returning = resumed_at is not None and timezone.now() < resumed_at + timeouts.silence()
    has_processors, alike = not all(device.is_gpu for device in devices), routing.Alike(devices)

    @cache
    def choices(run: Preferences) -> tuple[frozenset[int], frozenset[int]]:
        may_be_slow = has_processors and run.needs.precision != "float32"
        is_choosy = run.interruptions or run.gave_up or run.hands or run.held_for or may_be_slow
        if not is_choosy and (usual := run._replace(needs=alike.to(run.needs))) != run:
            return choices(usual)
        suitable = _suitable(run, everywhere if is_choosy else devices, returning)
        last = run.interruptions[-1][0] if run.interruptions else None
        resuming = frozenset(device.pk for device in suitable if device.machine == last)
        return frozenset(device.pk for device in suitable), resuming

    repository = Case(When(routing.PRIVATE, then="model__hub_id"), default=Value(""))
    rows = routing.with_bloc(runs.prefetch_related(None)).values_list(
        *("pk", "purpose", "bloc", "held_for", "model", "secret_to", repository, "not_by"),
        *("not_by_blocs", "model__parameters", "protocol__record__precision", "outgrew_bytes"),
        "task",
    )
    tasks = Task.objects.in_bulk({row[-1] for row in rows})
    is_sealed = {pk: task.is_sealed for pk, task in tasks.items()}
    booked = {each.booked_by_id: frozenset([each.pk]) for each in devices if each.booked_by_id}
    waiting = []
    for pk, purpose, bloc, held_for, model, secret_to, private, not_by, *facts in rows:
        not_by_blocs, parameters, precision, outgrew_bytes, task = facts
        asks = is_sealed[task], tuple(not_by), secret_to is not None, private, tuple(not_by_blocs)
        needs = Requirements(parameters, precision, outgrew_bytes, *asks)
        suitable, resuming = choices(history.preferences(pk, needs, held_for))
        if suitable:
            ties = resuming, booked.get(pk, frozenset())
            waiting.append(Waiting(pk, lane(purpose, bloc), suitable, (model, secret_to), *ties))
    parts = {device.pk: device.parts for device in devices}
    return FairShare(waiting, _busy(), _used_lately(), _loaded(devices), parts)


def _suitable(run: Preferences, devices: Iterable[Device], returning: bool) -> list[Device]:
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


def _busy() -> Counter[Lane]:
    """How many GPUs each lane has, or has been offered."""
    busy = Counter[Lane]()
    offered = routing.with_bloc(Run.objects.filter(offered_to__isnull=False))
    for purpose, bloc, device in offered.values_list("purpose", "bloc", "offered_to__name"):  # type: ignore[misc]
        busy[lane(purpose, bloc)] += len(parts_of(device))
    running = routing.open_attempts().order_by().values_list(*_WHOSE).annotate(Sum("parts"))
    for purpose, head, organisation, parts in running:
        busy[lane(purpose, head or organisation)] += parts
    return busy


def _used_lately() -> dict[Lane, float]:
    now, used = timezone.now(), defaultdict[Lane, float](float)
    times = device_time.seconds_by(Attempt.objects.all(), now - LATELY, now, *_WHOSE)
    for (purpose, head, organisation), seconds in times:
        used[lane(purpose, head or organisation)] += seconds
    return used


def _loaded(devices: Sequence[Device]) -> dict[int, Model]:
    """By device, the model and secrecy of the run that it has in hand, or has just finished."""
    warm_since = timezone.now() - timedelta(seconds=WARM_SECONDS)
    parts = {device.pk: device.parts for device in devices}
    recent = Attempt.objects.filter(Q(ended_at=None) | Q(ended_at__gt=warm_since))
    rows = recent.filter(device__in=parts, process=F("device__process")).order_by("pk")
    latest = {
        part: row
        for row in rows.values_list("device", "run__model", "run__secret_to", "outcome")
        for part in parts[row[0]]
    }
    return {
        device: (model, secret_to)
        for device, model, secret_to, outcome in latest.values()
        if outcome in ("", Attempt.Outcome.DONE)
        and all(latest[part][0] == device for part in parts[device])
    }
