"""A submission as people see it. Its model is named only to those who may know of it."""

from collections import defaultdict
from collections.abc import Iterable
from datetime import datetime
from typing import Annotated
from uuid import UUID

from django.db.models import Count, QuerySet
from pydantic import Field

from consortium.core.row_views import From, RowView
from consortium.members import roles
from consortium.members.models import Organisation
from consortium.results import status, visibility
from consortium.results.models import Result
from consortium.results.status import Status
from consortium.runs import redaction
from consortium.runs.models import Attempt, Run, Submission
from consortium.runs.scheduler import forecast, queue_position, routing
from consortium.runs.scheduler.queue_position import QueuePosition
from consortium.runs.submissions import completion, holds, quota, terms
from consortium.spec.errors import Forbidden

MOST_ATTEMPTS_SHOWN = 50


class RunView(QueuePosition):
    id: int
    task: Annotated[str, From("task.name")]
    seed: int
    peak_rate: float | None = Field(None, description="Null for a base run.")
    state: Run.State
    phase: str | None
    progress: float
    attempts: Annotated[int, From("tries")]
    fault: Run.Fault | None
    cause: str | None


class SubmissionStatus(QueuePosition):
    """`state` is that of its runs. Its terms and its charge are null to all but the submitter."""

    id: UUID
    state: Submission.State
    suite: Annotated[str, From("suite.slug")]
    organisation: str | None = Field(description="Null for the consortium's own reference.")
    model: str | None = Field(description="Null to all but the submitter, until it is published.")
    revision: str | None
    fault: Run.Fault | None
    cause: str | None
    created_at: datetime
    finished_at: datetime | None
    progress: float
    can_cancel: bool
    can_retry: bool
    result_id: str | None
    runs: list[RunView]
    result_status: Status | None
    trained_on_suite: str | None = None
    publish_after: datetime | None = None
    charge: quota.Charge | None = None
    can_amend: bool = False
    on_hold: bool = False
    can_release: bool = False
    publication: str | None = None

    @property
    def is_running(self) -> bool:
        return any(run.state == Run.State.RUNNING for run in self.runs)

    @property
    def is_live(self) -> bool:
        """Whether there is more to come."""
        awaits_result = self.state == Submission.State.FINISHED and self.result_id is None
        return self.finished_at is None or self.is_running or awaits_result


class AttemptView(RowView):
    run: Annotated[int, From("run_id")]
    task: Annotated[str, From("run.task.name")]
    number: int
    device: str
    started_at: datetime
    ended_at: datetime | None
    outcome: Attempt.Outcome | None
    cause: str | None
    log: str


class ListedSubmission(RowView):
    id: UUID
    model: str
    revision: Annotated[str | None, From("model.revision")]
    suite: Annotated[str, From("suite.slug")]
    suite_title: Annotated[str, From("suite.title")]
    state: Submission.State
    running: bool = Field(description="It is queued, and a worker is on one of its runs.")
    waiting_because: str | None = Field(None, description="Why its next run has not started.")
    created_at: datetime
    result_id: str | None
    ratio: float | None
    result_status: Status | None


def of(viewer: roles.Viewer, submission: Submission) -> SubmissionStatus:
    """Whoever sees its result knows its model."""
    results = visibility.visible_to(viewer).filter(submission=submission)
    result = results.order_by("created_at").last()
    inside = holds.is_insider(viewer, submission)
    own = roles.acts_for(viewer, submission.organisation_id)
    named = inside or result is not None or submission.organisation_id is None
    runs = (
        _runs_of(submission)
        .select_related("task", "protocol")
        .annotate(tries=Count("attempts"))
        .order_by("pk")
    )
    unfinished = [run.pk for run in runs if run.state in Run.UNFINISHED]
    forecasts = forecast.of_every_run() if unfinished else {}
    live = {each.run_id: each for each in routing.open_attempts().filter(run__in=unfinished)}
    views = [
        RunView.of(
            run,
            **queue_position.of_runs([run.pk] if run.pk in unfinished else [], forecasts),
            peak_rate=run.peak_rate(submission.suite),
            phase=live[run.pk].doing if run.pk in live else None,
            progress=live[run.pk].fraction if run.pk in live else run.state == Run.State.DONE,
            cause=run.cause or None if inside else None,
        )
        for run in runs
    ]
    dropped = set(submission.dropped_runs.values_list("pk", flat=True))
    needed = [view.progress for view in views if view.id not in dropped]
    shown = SubmissionStatus.of(
        submission,
        **queue_position.of_submission(submission, unfinished, forecasts),
        organisation=submission.organisation.name if submission.organisation else None,
        model=str(submission) if named else None,
        revision=submission.model.revision if named and submission.model else None,
        fault=_fault(submission),
        cause=submission.cause or None if inside else None,
        progress=sum(needed) / max(1, len(needed)),
        can_cancel=own and completion.can_cancel(submission),
        can_retry=own and completion.can_retry(submission),
        result_id=result.pk if result else None,
        result_status=status.of(result) if result else None,
        runs=views,
    )
    if inside and submission.organisation_id:
        shown.trained_on_suite = submission.trained_on_suite
        shown.publish_after = submission.publish_after
        shown.publication = terms.publication(submission) or None
        shown.charge = quota.charge(submission)
    if own:
        shown.can_amend = not terms.why_final(submission)
        shown.on_hold = terms.awaits_release(submission)
        shown.can_release = shown.can_amend and submission.is_held
    return shown


def _runs_of(submission: Submission) -> QuerySet[Run]:
    needed, dropped = submission.runs.all(), submission.dropped_runs.all()
    return Run.objects.filter(pk__in=needed.values("pk").union(dropped.values("pk")))


def _fault(submission: Submission) -> Run.Fault | None:
    if submission.state != Submission.State.FAILED:
        return None
    return Run.Fault.INFRASTRUCTURE if completion.can_retry(submission) else Run.Fault.MODEL


def attempt_views(viewer: roles.Viewer, submission: Submission) -> list[AttemptView]:
    """The latest first."""
    if not holds.is_insider(viewer, submission):
        raise Forbidden("Only the organisation that made a submission can read its logs.")
    attempts = Attempt.objects.filter(run__in=_runs_of(submission)).order_by("-pk")
    shown = list(attempts.select_related("run__task", "device__worker")[:MOST_ATTEMPTS_SHOWN])
    logs = redaction.logs(viewer, shown)
    return [AttemptView.of(each, device=str(each.device), log=logs[each.pk]) for each in shown]


def submissions_of(organisation: Organisation) -> QuerySet[Submission]:
    return organisation.submissions.select_related("model", "suite").order_by("-created_at", "pk")


def listed(submissions: Iterable[Submission]) -> list[ListedSubmission]:
    """For their own organisation."""
    submissions = list(submissions)
    results = Result.objects.filter(submission__in=submissions).order_by("created_at")
    latest = {
        its: (pk, ratio) for its, pk, ratio in results.values_list("submission", "pk", "ratio")
    }
    statuses = status.of_each([pk for pk, _ in latest.values()])
    unfinished, running, rows = defaultdict(list), set(), []
    queued = [each for each in submissions if each.state == Submission.State.QUEUED]
    runs = Run.objects.filter(submissions__in=queued, state__in=Run.UNFINISHED)
    for its, pk, state in runs.values_list("submissions", "pk", "state"):
        unfinished[its].append(pk)
        if state == Run.State.RUNNING:
            running.add(its)
    forecasts = forecast.of_every_run() if unfinished else {}
    for each in submissions:
        result_id, ratio = latest.get(each.pk, (None, None))
        place = queue_position.of_submission(each, unfinished[each.pk], forecasts)
        rows.append(
            ListedSubmission.of(
                each,
                model=str(each),
                running=each.pk in running,
                waiting_because=place.get("waiting_because"),
                result_id=result_id,
                ratio=ratio,
                result_status=statuses[result_id] if result_id else None,
            )
        )
    return rows
