"""Trying a proposed task or reference model before its vote, through the ordinary queue."""

from collections.abc import Iterable
from dataclasses import dataclass

from django.db.models import Case, Exists, F, OuterRef, QuerySet, Value, When
from django.utils import timezone

from consortium.core.lock import global_lock
from consortium.governance import next_version
from consortium.governance.models import Pilot, PilotPanel, Proposal
from consortium.members import audit_log, roles
from consortium.runs import prices, redaction
from consortium.runs.models import Attempt, HubModel, Purpose, Run
from consortium.runs.prices import DeviceTime
from consortium.runs.scheduler import device_time, speeds
from consortium.runs.submissions import completion, planning
from consortium.spec.errors import Forbidden
from consortium.suites.models import SuiteVersion, Task


@dataclass(frozen=True)
class PilotPlan:
    """What a motion brings in: a task, maybe in place of another, or a reference model."""

    task: Task | None = None
    replaces: Task | None = None
    reference: HubModel | None = None


@dataclass(frozen=True)
class FailedRun:
    model: str
    task: str
    cause: str
    log: str


@dataclass(frozen=True)
class PilotProgress:
    runs: int
    done: int
    failures: list[str]
    used: DeviceTime  # By the runs that it has added, and not by those that it found.
    still_needed: DeviceTime | None


def progress(pilot: Pilot) -> PilotProgress:
    failed = pilot.runs.filter(state=Run.State.FAILED).select_related("model", "task")
    proposal, unfinished = pilot.proposal, pilot.runs.filter(state__in=Run.UNFINISHED)
    added = pilot.runs.filter(purpose=Purpose.PILOT, organisation=proposal.organisation)
    attempts = Attempt.objects.filter(run__in=added)
    used = device_time.seconds_by(attempts, proposal.created_at, timezone.now(), "kind")
    left = list(unfinished.select_related("model", "task", "protocol"))
    return PilotProgress(
        used=prices.of((kind, seconds) for (kind,), seconds in used),
        still_needed=speeds.expected_time(left) if left else prices.of([]),
        runs=pilot.runs.count(),
        done=pilot.runs.filter(state=Run.State.DONE).count(),
        failures=[f"{run.model} failed on {run.task}: {run.cause}" for run in failed],
    )


def failed_runs(viewer: roles.Viewer, proposal: Proposal) -> list[FailedRun]:
    """Each with its last log. A sealed task's is for those who may read its items."""
    if not roles.is_member(viewer):
        raise Forbidden("Only members can read the logs of a pilot.")
    attempts = Attempt.objects.filter(run__pilots__proposal=proposal, run__state=Run.State.FAILED)
    last = {each.run: each for each in attempts.select_related("run__task").order_by("pk")}
    logs = redaction.logs(viewer, list(last.values()))
    return [
        FailedRun(str(run.model), run.task.name, run.cause, logs[attempt.pk])
        for run, attempt in last.items()
    ]


def panel() -> list[HubModel]:
    latest = PilotPanel.objects.order_by("pk").last()
    return list(latest.members.order_by("hub_id", "revision")) if latest else []


@global_lock()
def set_panel(models: Iterable[HubModel]) -> None:
    """Only the founding and the enactment of a vote may call this."""
    adopted = PilotPanel.objects.create()
    adopted.members.set(models)
    names = [f"{model.hub_id}@{model.revision}" for model in panel()]
    audit_log.record(None, "pilot_panel.adopted", f"panel {adopted.pk}", models=names)


@global_lock()
def start(proposal: Proposal, plan: PilotPlan) -> None:
    """Plan the pilot against the next version as it stands. Runs that exist already are reused."""
    suite, task = next_version.so_far(), plan.task
    # A protocol that has lost the task's schedule cannot run it. The motion's check says so.
    if task and task.spec.definition.schedule not in suite.protocol.spec.schedules:
        return
    present = HubModel.objects.get(hub_id=suite.reference_id, revision=suite.reference_revision)
    setting = {"protocol": suite.protocol, "floor": suite.floor, "replaces": plan.replaces}
    pilot, _ = Pilot.objects.update_or_create(
        proposal=proposal,
        defaults={"task": task, "reference": plan.reference or present, **setting},
    )
    earlier = list(pilot.runs.all())
    pilot.runs.set(
        planning.ensure_run(model, each, suite.protocol, seed, Purpose.PILOT, proposal.organisation)
        for each in filter(None, (task, *suite.ordered_tasks()))
        for model in ((plan.reference, present) if plan.reference else (present, *panel()))
        for seed in suite.protocol.spec.seeds
    )
    if set(pilot.runs.all()) != set(earlier):
        Pilot.objects.filter(pk=pilot.pk).update(told="")
    _cancel_unwanted(earlier)


def unreported() -> QuerySet[Pilot]:
    """Those whose `ending`, which is finished, failed or blank, is not the one last told."""
    runs = Run.objects.filter(pilots=OuterRef("pk"))
    ending = Case(
        When(Exists(runs.filter(state=Run.State.FAILED)), then=Value("failed")),
        When(Exists(runs.exclude(state=Run.State.DONE)), then=Value("")),
        default=Value("finished"),
    )
    live = Pilot.objects.filter(
        proposal__status=Proposal.Status.DISCUSSION, proposal__pilot_outdated=False
    )
    return live.annotate(ending=ending).exclude(told=F("ending"))


def stop(proposal: Proposal) -> None:
    """Spend no more on a proposal that has been withdrawn."""
    _cancel_unwanted(Run.objects.filter(pilots__proposal=proposal))


def _cancel_unwanted(runs: Iterable[Run]) -> None:
    """Runs of a released version go on: submissions, links and later pilots share them."""
    released = SuiteVersion.objects.released().filter(
        tasks=OuterRef("task"), protocol=OuterRef("protocol")
    )
    only_piloted = Run.objects.filter(~Exists(released), pk__in=[run.pk for run in runs])
    completion.stop_runs(only_piloted.exclude(pilots__proposal__status=Proposal.Status.DISCUSSION))
