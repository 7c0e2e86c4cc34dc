"""Doing again what a revoked worker produced."""

from django.db.models import QuerySet
from django.utils import timezone

from consortium.members import audit
from consortium.results import audits, corrections, objections, statements, visibility
from consortium.results.models import Audit, Rerun, Result
from consortium.runs import planning
from consortium.runs.models import Purpose, Run, Submission, Worker
from consortium.spec.errors import Conflict


def runs_by(worker: Worker) -> QuerySet[Run]:
    return worker.runs.filter(state=Run.State.DONE).select_related("model", "task").order_by("pk")


def results_from(worker: Worker) -> QuerySet[Result]:
    return visibility.in_force().filter(gradings__run__worker=worker).distinct()


@audit.one_act_at_a_time()
def requeue(worker: Worker, reason: str) -> int:
    """Discard the worker's runs and queue each again. Its results are corrected as those end."""
    reason = statements.checked(reason, "the public reason")
    if worker.revoked_at is None:
        raise Conflict(f"Revoke {worker} first, or it could be given the same runs again.")
    runs, now = list(runs_by(worker).filter(discarded_at=None)), timezone.now()
    runs_by(worker).filter(discarded_at=None).update(discarded_at=now)
    pointless = Run.objects.filter(original__in=runs, state=Run.State.QUEUED)
    pointless.update(state=Run.State.CANCELLED, finished_at=now, discarded_at=now)
    for run in runs:
        if run.original is None:
            _replacement(run)
        elif run.original.discarded_at is None:
            audits.order(run.original, Run.Mode(run.mode), Audit.Reason.ORDERED)
    for result in results_from(worker):
        Rerun.objects.get_or_create(result=result, defaults={"reason": reason})
        renew_runs(result.submission)
    for result in visibility.in_force().filter(objections__audit__run__worker=worker).distinct():
        objections.follow_audits(result)
    audit.record(None, "worker.requeued", worker.name, runs=len(runs), reason=reason)
    return len(runs)


def _replacement(run: Run) -> Run:
    return planning.ensure_run(
        run.model,
        run.task,
        run.protocol,
        run.seed,
        Purpose(run.purpose),
        run.organisation,
        mode=Run.Mode(run.mode),
        subset=run.subset,
    )


def renew_runs(submission: Submission) -> bool:
    """Put trusted runs in the place of any discarded ones, and say whether all are done."""
    unsettled = submission.runs.exclude(state=Run.State.DONE, discarded_at=None)
    for run in unsettled.all():
        submission.runs.remove(run)
        submission.runs.add(_replacement(run))
    return not unsettled.exists()


def complete() -> None:
    for pk in Rerun.objects.values_list("pk", flat=True):
        with audit.one_act_at_a_time():
            rerun = Rerun.objects.filter(pk=pk).first()
            if rerun and renew_runs(rerun.result.submission):
                corrections.correct(rerun.result, rerun.reason)
