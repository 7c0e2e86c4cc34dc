"""Workers and their machines. A worker's token opens the worker routes and nothing else."""

from django.db.models import Q
from django.utils import timezone

from consortium.core.lock import global_lock
from consortium.members import audit_log, tokens
from consortium.runs.execution import failures
from consortium.runs.models import Attempt, Device, Run, Worker
from consortium.runs.scheduler import dispatch, leases, routing, timeouts
from consortium.spec.errors import Conflict, Refusal
from consortium.spec.queue import MOST_REPOSITORIES, CheckIn, Pace

# A machine has up to as many groups on demand as it has GPUs.
MOST_DEVICES = 1024


@global_lock()
def enrol(name: str) -> tuple[Worker, str]:
    """A new worker and its token, which is never shown again."""
    if not (0 < len(name) <= 60 and name.isprintable() and name == name.strip()):
        raise Refusal("A worker's name is 1 to 60 printable characters, with no space at an end.")
    if Worker.objects.filter(name=name).exists():
        raise Conflict(f"There is already a worker called {name!r}.")
    secret, digest = tokens.mint("lmcw")
    audit_log.record(None, "worker.enrolled", name)
    return Worker.objects.create(name=name, token_digest=digest), secret


@global_lock()
def revoke(worker: Worker) -> None:
    if Worker.objects.filter(pk=worker.pk, revoked_at=None).update(revoked_at=timezone.now()):
        audit_log.record(None, "worker.revoked", worker.name)
        leases.take_back(worker.devices.all(), Run.objects.all(), "The worker's token was revoked.")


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
    devices = worker.devices.filter(machine=message.machine)
    # In the usual case nothing has changed, and no lock is needed.
    as_described = (Q(name=spec.name, unfit=spec.unfit or "") for spec in message.devices)
    same = devices.filter(Q(*as_described, _connector=Q.OR), **_machine_state(message))
    if not message.devices or same.update(seen_at=timezone.now()) != len(message.devices):
        _register(worker, message)
    if reason := routing.wrong_procedure(message.procedure, message.release):
        raise Conflict(f"This worker gets no run. {reason}")
    if not worker.trusted:
        return timeouts.pace()
    private = Run.objects.filter(routing.PRIVATE, state__in=Run.UNFINISHED)
    wanted = private.order_by("model__hub_id").values_list("model__hub_id", flat=True).distinct()
    return timeouts.pace(try_to_read=tuple(wanted[:MOST_REPOSITORIES]) or None)


def _machine_state(message: CheckIn) -> dict[str, object]:
    return {
        "process": message.process,
        "paused": message.paused or "",
        "reads": dict(sorted((message.reads or {}).items())),
        "release": message.release,
        "procedure": message.procedure,
    }


@global_lock()
def _register(worker: Worker, message: CheckIn) -> None:
    others = routing.known_devices().filter(worker=worker).exclude(machine=message.machine)
    if others.count() + len(message.devices) > MOST_DEVICES:
        raise Refusal(f"One token serves at most {MOST_DEVICES} devices. Enrol another worker.")
    devices = worker.devices.filter(machine=message.machine)
    # A machine has one worker process at a time, so an earlier one's leases are lost, and there
    # is no need to wait for the lease to run out.
    leased = routing.open_attempts().filter(device__in=devices)
    for orphan in leased.exclude(process=message.process):
        failures.end(orphan, Attempt.Outcome.LOST, "The worker was restarted.")
    devices.update(process="", offer=None)
    for spec in message.devices:
        state = _machine_state(message) | {"seen_at": timezone.now()}
        facts = spec.model_dump() | {"unfit": spec.unfit or "", "on_demand": bool(spec.on_demand)}
        Device.objects.update_or_create(
            worker=worker, machine=message.machine, name=spec.name, defaults=facts | state
        )
    dispatch.soon()
