"""Which devices may take a run, and the queue as it stands, read from the database."""

from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Sequence
from datetime import timedelta

from django.db.models import F, Max, QuerySet
from django.db.models.functions import Coalesce
from django.utils import timezone

from consortium.runs import pace
from consortium.runs.models import Attempt, Device, Purpose, Run
from consortium.runs.turns import Lane, Turns, Waiting

GIB = 2**30
BYTES_A_PARAMETER = {"bfloat16": 2, "float32": 4}
# A device that has been seen this recently is expected back.
REMEMBERED = timedelta(days=7)
FAULTS = (Attempt.Outcome.INFRASTRUCTURE, Attempt.Outcome.MEMORY, Attempt.Outcome.LOST)
INTERRUPTIONS = (*FAULTS, Attempt.Outcome.RELEASED)


def known_devices() -> QuerySet[Device]:
    recent = Device.objects.filter(seen_at__gt=timezone.now() - REMEMBERED)
    return recent.filter(worker__revoked_at=None).select_related("worker")


def present_devices() -> QuerySet[Device]:
    return known_devices().filter(seen_at__gt=timezone.now() - pace.silence()).exclude(process="")


def available_devices() -> QuerySet[Device]:
    return present_devices().filter(paused="")


def open_attempts() -> QuerySet[Attempt]:
    return Attempt.objects.filter(ended_at=None).defer("log")


def queued_runs() -> QuerySet[Run]:
    """Oldest first, with all that routing reads."""
    queued = Run.objects.filter(state=Run.State.QUEUED).order_by("created_at", "pk")
    return queued.prefetch_related("model", "protocol", "task", "original")


def memory_needed(run: Run) -> int:
    """The least with which the run can start. One that runs out is sent to a larger device."""
    weights = run.model.parameters * BYTES_A_PARAMETER[run.protocol.spec.precision]
    return max(int(1.1 * weights) + GIB, run.outgrew_bytes + 1)


def fits(run: Run, device: Device) -> bool:
    small_enough = run.model.parameters <= (device.most_parameters or run.model.parameters)
    return small_enough and memory_needed(run) <= device.memory_bytes


def preference(device: Device) -> tuple[int, bool, int, int]:
    """Sound devices first, GPUs before processors, and large ones left for large models."""
    trouble = device.missed_offers + device.faults_in_a_row
    return trouble, not device.is_gpu, device.memory_bytes, device.pk


def lane(purpose: str, bloc: int | None) -> Lane:
    """An organisation's submissions and previews share its turns with those of its affiliates."""
    own = purpose in (Purpose.SUBMISSION, Purpose.PREVIEW)
    return f"organisation {bloc}" if own and bloc else purpose


def with_bloc(runs: QuerySet[Run]) -> QuerySet[Run]:
    return runs.annotate(bloc=Coalesce(F("organisation__affiliate_of"), F("organisation")))


def lanes(runs: QuerySet[Run]) -> dict[int, Lane]:
    rows = with_bloc(runs).values_list("pk", "purpose", "bloc")  # type: ignore[misc]
    return {pk: lane(purpose, bloc) for pk, purpose, bloc in rows}


def line_up(runs: QuerySet[Run], devices: Sequence[Device], holding: Iterable[Lane]) -> Turns:
    """The turns of these runs on these devices, whether or not they are free just now."""
    history = defaultdict(list)
    earlier = Attempt.objects.filter(run__state=Run.State.QUEUED, outcome__in=INTERRUPTIONS)
    for run_id, machine, outcome in earlier.order_by("pk").values_list(
        "run", "device__machine", "outcome"
    ):
        history[run_id].append((machine, outcome))
    lane_of = lanes(runs)
    waiting = []
    for run in runs:
        if run.pk not in lane_of:  # It was queued between the two queries.
            continue
        faults = Counter(machine for machine, outcome in history[run.pk] if outcome in FAULTS)
        suitable = _suitable(run, devices, faults)
        last = history[run.pk][-1][0] if history[run.pk] else None
        resuming = frozenset(device.pk for device in suitable if device.machine == last)
        everywhere = frozenset(device.pk for device in suitable)
        waiting.append(Waiting(run.pk, lane_of[run.pk], everywhere, resuming))
    return Turns(waiting, holding, _last_turns())


def _suitable(run: Run, devices: Sequence[Device], faults: Counter[str]) -> list[Device]:
    """Those that fit, narrowed by each wish in turn unless that would leave none."""
    wishes: list[Callable[[Device], bool]] = [
        # Processors are slow in bfloat16: such a run is better off waiting for a GPU.
        lambda device: device.is_gpu or run.protocol.spec.precision == "float32",
        lambda device: not run.original or device.worker_id != run.original.worker_id,
        lambda device: faults[device.machine] < 2,
    ]
    suitable = [device for device in devices if fits(run, device)]
    for wish in wishes:
        suitable = list(filter(wish, suitable)) or suitable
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
