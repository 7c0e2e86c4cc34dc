"""Doing again what a revoked worker produced."""

from django.db.models import Q, QuerySet
from django.utils import timezone

from consortium.members import audit
from consortium.results import audits, corrections, objections, statements, visibility
from consortium.results.models import Audit, Rerun, Result
from consortium.runs import completion, planning
from consortium.runs.models import Purpose, Run, Submission, Worker
from consortium.spec.errors import Conflict


def runs_by(worker: Worker) -> QuerySet[Run]:
    return worker.runs.filter(state=Run.State.DONE).select_related("model", "task").order_by("pk")


def results_from(worker: Worker) -> QuerySet[Result]:
    return visibility.in_force().filter(gradings__run__worker=worker).distinct()


@audit.one_act_at_a_time()
def requeue(worker: Worker, reason: str) -> int:
    """Discard the worker's runs and queue each again. Its results are corrected as those end.

    Calling it again gives a fresh start to any of the new runs that has failed.
    """
    reason = statements.checked(reason, "the public reason")
    if worker.revoked_at is None:
        raise Conflict(f"Revoke {worker} first, or it could be given the same runs again.")
    runs = list(runs_by(worker).filter(discarded_at=None))
    runs_by(worker).filter(discarded_at=None).update(discarded_at=timezone.now())
    completion.stop_runs(Run.objects.filter(original__in=runs))
    for run in runs:
        if run.original is None:
            _replacement(run)
        elif run.original.discarded_at is None:
            audits.order(run.original, Run.Mode(run.mode), Audit.Reason.ORDERED)
    for result in results_from(worker):
        Rerun.objects.get_or_create(result=result, defaults={"reason": reason})
        renew_runs(result.submission)
        completion.requeue(result.submission.runs.all())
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
    lost = Q(discarded_at__isnull=False) | Q(state=Run.State.CANCELLED)
    for run in submission.runs.filter(lost):
        submission.runs.remove(run)
        submission.runs.add(_replacement(run))
    return not submission.runs.exclude(state=Run.State.DONE).exists()


@audit.one_act_at_a_time()
def complete(rerun: Rerun) -> None:
    """Correct the result, if it still waits for that and its new runs are done."""
    if Rerun.objects.filter(pk=rerun.pk).exists() and renew_runs(rerun.result.submission):
        corrections.correct(rerun.result, rerun.reason)
