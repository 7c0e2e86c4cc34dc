"""Workers and their machines. A worker's token opens the worker routes and nothing else."""

from collections import defaultdict
from datetime import UTC, datetime, timedelta

from django.db import connection
from django.db.models import F, Q, QuerySet
from django.utils import timezone

from consortium.core.lock import global_lock
from consortium.members import audit_log, tokens
from consortium.members.models import Organisation
from consortium.runs.execution import checkpoints, failures, pace
from consortium.runs.models import Attempt, Device, Run, Worker
from consortium.runs.scheduler import dispatch, leases, routing, timeouts
from consortium.spec.errors import Conflict, Refusal
from consortium.spec.queue import MOST_REPOSITORIES, CheckIn, Offer, Pace

# Each device's name, and the run that is on offer to it.
Offers = list[tuple[str, int | None]]

EVER = datetime(2000, 1, 1, tzinfo=UTC)
TOKEN_PREFIX = "lmcw"
# A machine has up to as many groups on demand as it has GPUs.
MOST_DEVICES = 1024


@global_lock()
def enrol(name: str, organisation: Organisation | None = None) -> tuple[Worker, str]:
    """A new worker and its token, which is never shown again."""
    if not (0 < len(name) <= 60 and name.isprintable() and name == name.strip()):
        raise Refusal("A worker's name is 1 to 60 printable characters, with no space at an end.")
    if Worker.objects.filter(name=name).exists():
        raise Conflict(f"There is already a worker called {name!r}.")
    secret, digest = tokens.mint(TOKEN_PREFIX)
    audit_log.record(None, "worker.enrolled", name)
    worker = Worker.objects.create(name=name, token_digest=digest)
    set_owner(worker, organisation)
    return worker, secret


@global_lock()
def set_owner(worker: Worker, organisation: Organisation | None) -> None:
    """The ledger credits it with all of the worker's hours. None is the consortium itself."""
    if worker.organisation != organisation:
        worker.organisation = organisation
        worker.save(update_fields=["organisation"])
        owner = organisation.slug if organisation else None
        audit_log.record(None, "worker.assigned", worker.name, organisation=owner)


@global_lock()
def revoke(worker: Worker) -> None:
    if Worker.objects.filter(pk=worker.pk, revoked_at=None).update(revoked_at=timezone.now()):
        audit_log.record(None, "worker.revoked", worker.name)
        leases.take_back(worker.devices.all(), Run.objects.all(), "The worker's token was revoked.")
        its_work = Attempt.objects.filter(Attempt.HANDED_ON, device__worker=worker)
        begun = Run.objects.filter(pk__in=its_work.values("run")).exclude(state=Run.State.DONE)
        leases.take_back(Device.objects.all(), begun, "A worker that has been revoked began it.")
        for run in begun:
            checkpoints.void(run)
            run.save()


@global_lock()
def set_trust(worker: Worker, trusted: bool) -> None:
    """Only a trusted worker is given sealed tasks and held models. Losing trust takes them back."""
    if not Worker.objects.filter(pk=worker.pk).exclude(trusted=trusted).update(trusted=trusted):
        return
    worker.trusted = trusted
    audit_log.record(None, "worker.trusted" if trusted else "worker.distrusted", worker.name)
    if not trusted:
        leases.recall_secrets("The worker is no longer trusted.")
    dispatch.soon()


def authenticate(secret: str) -> Worker | None:
    """Every call of every worker starts here, and the ORM would take longer than the database."""
    query = "SELECT * FROM runs_worker WHERE token_digest = %s AND revoked_at IS NULL"
    return next(iter(Worker.objects.raw(query, [tokens.token_digest(secret)])), None)


def check_in(worker: Worker, message: CheckIn) -> Pace:
    """Note that a machine is there, with these devices and no others.

    A trusted one is told which private repositories are wanted, to find out if it can read them.
    One of another procedure is refused once it is noted, so that the queue shows it too.
    """
    if not (offers := _note_unchanged(worker, message, since=timezone.now() - _due())):
        _forgive_silence(worker, message)
        if offers := _note_unchanged(worker, message):
            dispatch.soon()
        else:
            _register(worker, message)
            offers = _note_unchanged(worker, message)
    if reason := routing.wrong_procedure(message.procedure, message.release):
        raise Conflict(f"This worker gets no run. {reason}")
    news = {
        "offers": tuple(Offer(run=str(run), device=name) for name, run in offers if run) or None,
        "try_to_read": _wanted_repositories() if worker.trusted else None,
    }
    return pace.for_workers().model_copy(update=news)


def _note_unchanged(worker: Worker, message: CheckIn, since: datetime = EVER) -> Offers:
    """The usual case, which needs no lock: it says what it last said. Else this gives nothing."""
    now, as_stored = timezone.now(), connection.ops.adapt_datetimefield_value
    with connection.cursor() as cursor:
        cursor.execute(
            """
            UPDATE runs_device SET seen_at = %s
            WHERE worker_id = %s AND machine = %s AND said = %s AND seen_at > %s
            RETURNING name, offer_id
            """,
            [as_stored(now), worker.pk, message.machine, _digest(message), as_stored(since)],
        )
        return cursor.fetchall()


def _forgive_silence(worker: Worker, message: CheckIn) -> None:
    """After an outage all come back at once, so only one whose lease ran out takes the lock."""
    now = timezone.now()
    silent = worker.devices.filter(machine=message.machine, seen_at__lte=now - _due())
    own = Attempt.objects.filter(device__in=silent, process=message.process, lease_until__lte=now)
    cut_off = own.filter(
        Q(ended_at=None) | Q(outcome=Attempt.Outcome.LOST, ended_at__gt=F("device__seen_at"))
    )
    if cut_off.exists():
        with global_lock():
            for attempt in cut_off.filter(excused=False):
                failures.forgive(attempt)


def _due() -> timedelta:
    return timeouts.check_in() + timeouts.beat()


def _digest(message: CheckIn) -> str:
    return message.model_copy(update={"seconds_left": None}).digest()


def _wanted_repositories() -> tuple[str, ...] | None:
    private = Run.objects.filter(routing.PRIVATE, state__in=Run.UNFINISHED)
    wanted = private.order_by("model__hub_id").values_list("model__hub_id", flat=True).distinct()
    return tuple(wanted[:MOST_REPOSITORIES]) or None


def _machine_state(message: CheckIn) -> dict[str, object]:
    return {
        "process": message.process,
        "paused": message.paused or "",
        "reads": dict(sorted((message.reads or {}).items())),
        "release": message.release,
        "procedure": message.procedure,
        "polls": bool(message.polls),
        "said": _digest(message),
    }


@global_lock()
def _register(worker: Worker, message: CheckIn) -> None:
    devices, now = worker.devices.filter(machine=message.machine), timezone.now()
    if message.devices and not devices.exists():
        _take_a_vacant_place(worker, message)
    others = routing.known_devices().filter(worker=worker).exclude(machine=message.machine)
    if others.count() + len(message.devices) > MOST_DEVICES:
        raise Refusal(f"One token serves at most {MOST_DEVICES} devices. Enrol another worker.")
    state = _machine_state(message) | _stay(devices, message, now) | {"seen_at": now}
    # A machine has one worker process at a time, so an earlier one's leases are lost, and there
    # is no need to wait for the lease to run out.
    leased = routing.open_attempts().filter(device__in=devices)
    for orphan in leased.exclude(process=message.process):
        failures.end(orphan, Attempt.Outcome.LOST, "The worker was restarted.")
    devices.update(process="", said="", offer=None)
    for spec in message.devices:
        facts = spec.model_dump() | {"unfit": spec.unfit or "", "on_demand": bool(spec.on_demand)}
        Device.objects.update_or_create(
            worker=worker, machine=message.machine, name=spec.name, defaults=facts | state
        )
    dispatch.soon()


def _stay(devices: QuerySet[Device], message: CheckIn, now: datetime) -> dict[str, object]:
    if (left := message.seconds_left) is None:
        return {"leaves_at": None, "stay_seconds": None}
    stay = devices.filter(process=message.process).values_list("stay_seconds", flat=True).first()
    return {"leaves_at": now + timedelta(seconds=left), "stay_seconds": stay or left}


def _take_a_vacant_place(worker: Worker, message: CheckIn) -> None:
    """Each batch job is a new machine. It takes over the rows of a like one that has gone, so that
    the queue knows of as many machines as have been there at once, and not of thousands.
    """
    at_work = routing.open_attempts().filter(device__worker=worker).values("device__machine")
    present = routing.present_devices().filter(worker=worker).values("machine")
    gone = worker.devices.exclude(machine__in=at_work).exclude(machine__in=present)
    machines = defaultdict(set)
    for machine, *device in gone.order_by("seen_at").values_list("machine", "name", "description"):
        machines[machine].add(tuple(device))
    own = {(spec.name, spec.description) for spec in message.devices}
    if vacant := next((machine for machine, its in machines.items() if its == own), None):
        afresh = {"missed_offers": 0, "faults_in_a_row": 0, "rests_until": None}
        worker.devices.filter(machine=vacant).update(machine=message.machine, **afresh)
