"""Workers and their machines. A worker's token opens the worker routes and nothing else."""

from collections import defaultdict
from datetime import datetime, timedelta

from django.core.cache import cache
from django.db.models import QuerySet
from django.utils import timezone

from consortium.core.lock import global_lock
from consortium.members import audit_log, tokens
from consortium.members.models import Organisation
from consortium.runs.execution import checkpoints, failures
from consortium.runs.models import Attempt, Device, Run, Worker
from consortium.runs.scheduler import dispatch, leases, outages, routing, timeouts
from consortium.spec.errors import Conflict, Refusal
from consortium.spec.queue import MOST_REPOSITORIES, CheckIn, Offer, Pace

TOKEN_PREFIX = "lmcw"
# Idle machines ask for work every second, or less often where together they would pass this.
POLLS_A_SECOND = 100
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
    return Worker.objects.filter(token_digest=tokens.token_digest(secret), revoked_at=None).first()


def check_in(worker: Worker, message: CheckIn) -> Pace:
    """Note that a machine is there, with these devices and no others.

    A trusted one is told which private repositories are wanted, to find out if it can read them.
    One of another procedure is refused once it is noted, so that the queue shows it too.
    """
    now, state = timezone.now(), _machine_state(message)
    devices = Device.objects.filter(worker=worker, machine=message.machine, process=message.process)
    known = list(devices.values("name", "unfit", "seen_at", "offer", *state))
    seen_at = max((row["seen_at"] for row in known), default=now)
    if now - seen_at > outages.MISSED_BEATS * timeouts.beat():
        with global_lock():
            own = Attempt.objects.filter(device__in=devices, process=message.process)
            failures.forgive(own, seen_at)
            devices.update(seen_at=now)
    # In the usual case nothing has changed, and no lock is needed.
    described = {spec.name: state | {"unfit": spec.unfit or ""} for spec in message.devices}
    same = {row["name"]: {key: row[key] for key in (*state, "unfit")} for row in known} == described
    if known and same:
        devices.update(seen_at=now)
    else:
        _register(worker, message)
        known = list(devices.values("name", "offer"))
    if reason := routing.wrong_procedure(message.procedure, message.release):
        raise Conflict(f"This worker gets no run. {reason}")
    offers = [Offer(run=str(row["offer"]), device=row["name"]) for row in known if row["offer"]]
    news = {
        "offers": tuple(offers) or None,
        "poll_seconds": _poll_seconds() if message.polls else None,
        "try_to_read": _wanted_repositories() if worker.trusted else None,
    }
    return timeouts.pace().model_copy(update=news)


def _poll_seconds() -> float:
    def count() -> int:
        return routing.present_devices().filter(polls=True, on_demand=False).count()

    polling = cache.get_or_set("polling-devices", count, 10) or 0
    return min(max(1, polling / POLLS_A_SECOND), timeouts.beat().total_seconds())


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
    devices.update(process="", offer=None)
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
