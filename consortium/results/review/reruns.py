"""Doing again what a revoked worker, or a faulty release, produced."""

from collections.abc import Collection

from django.db.models import Q, QuerySet
from django.utils import timezone

from consortium.core.lock import global_lock
from consortium.members import audit_log
from consortium.results import audits, issuing, visibility
from consortium.results.models import Audit, Rerun, Result
from consortium.results.review import corrections, objections, statements
from consortium.runs.models import Attempt, Purpose, Run, Submission, Worker
from consortium.runs.scheduler import routing
from consortium.runs.submissions import completion, planning
from consortium.spec.errors import Conflict

# {"release": "0.2.0"} or {"procedure": 2}
Software = dict[str, str | int]


def had_a_hand(workers: Collection[int]) -> Q:
    """Selects the finished runs that one of these has ended, or has handed on."""
    handed_on = Attempt.objects.filter(Attempt.HANDED_ON, device__worker__in=workers)
    begun = Q(pk__in=handed_on.values("run"), original=None)
    return Q(state=Run.State.DONE) & (Q(worker__in=workers) | begun)


def runs_by(worker: Worker) -> QuerySet[Run]:
    return (
        Run.objects.filter(had_a_hand([worker.pk])).select_related("model", "task").order_by("pk")
    )


def results_from(worker: Worker) -> QuerySet[Result]:
    return resting_on(runs_by(worker))


def resting_on(runs: QuerySet[Run]) -> QuerySet[Result]:
    return visibility.in_force().filter(gradings__run__in=runs).distinct()


def runs_under(software: Software, model: str = "") -> QuerySet[Run]:
    """Those that were finished under it, and those that failed. `model` is a Hub id."""
    runs = Run.objects.filter(**software).select_related("model", "task").order_by("pk")
    return runs.filter(model__hub_id__iexact=model) if model else runs


@global_lock()
def requeue(worker: Worker, reason: str) -> int:
    """Discard the worker's runs and queue each again. Its results are corrected as those end.

    Calling it again gives a fresh start to any of the new runs that has failed.
    """
    reason = statements.checked(reason, "the public reason")
    if worker.revoked_at is None:
        raise Conflict(f"Revoke {worker} first, or it could be given the same runs again.")
    count = redo(runs_by(worker), reason)
    audit_log.record(None, "worker.requeued", worker.name, runs=count, reason=reason)
    return count


@global_lock()
def requeue_under(software: Software, reason: str, model: str = "") -> int:
    """As for a revoked worker; and what failed under this software gets a fresh start too."""
    reason = statements.checked(reason, "the public reason")
    name = ", ".join(f"{key} {value}" for key, value in software.items())
    if device := routing.available_devices().filter(**software).first():
        raise Conflict(
            f"{device} still takes runs under {name}, and could be given the same ones again. "
            "Upgrade it."
        )
    runs = runs_under(software, model)
    # An audit that has been judged stays on record as it ended, so another takes its place.
    count = completion.retry_runs(runs.filter(state=Run.State.FAILED, audit__concluded_at=None))
    count += redo(runs.filter(state__in=[Run.State.DONE, Run.State.FAILED]), reason)
    audit_log.record(None, "software.requeued", name, runs=count, reason=reason)
    return count


def redo(distrusted: QuerySet[Run], reason: str, not_by: Collection[int] = ()) -> int:
    """Discard these runs, and queue others in their place. The caller holds the lock."""
    runs = list(distrusted.filter(discarded_at=None).select_related(None))
    distrusted.filter(discarded_at=None).update(discarded_at=timezone.now())
    completion.stop_runs(Run.objects.filter(original__in=distrusted))
    for run in runs:
        if run.original is None:
            new = Run.objects.filter(pk=_replacement(run).pk).exclude(state=Run.State.DONE)
            new.update(not_by=sorted({*run.not_by, *not_by}))
        elif run.original.discarded_at is None:
            audits.order(run.original, Run.Mode(run.mode), Audit.Reason.ORDERED, run.not_by)
    for result in resting_on(distrusted):
        Rerun.objects.get_or_create(result=result, defaults={"reason": reason})
        renew_runs(result.submission)
        completion.requeue(result.submission.runs.all())
    audited = Q(gradings__run__in=distrusted) | Q(gradings__run__replicates__in=distrusted)
    for result in visibility.in_force().filter(audited).distinct():
        objections.follow_audits(result)
    return len(runs)


def disprove(rerun: Rerun, reason: str) -> None:
    """The result is not left on the board while it waits. The caller holds the lock."""
    if not Rerun.objects.filter(pk=rerun.pk, disproved=False).update(disproved=True, reason=reason):
        return
    result = rerun.result
    if result.published_at:
        issuing.unrank(result, timezone.now())
        audit_log.record(None, "result.disproved", result.pk)
        audits.cover_leader(result.suite)
    news = f"{reason} If new runs succeed, at no cost to you, their result takes its place."
    issuing.tell_submitter(result, f"The result of {result.model} does not stand", news)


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
        questions=run.questions,
        secret_to=run.secret_to,
    )


def renew_runs(submission: Submission) -> bool:
    """Put trusted runs in the place of any discarded ones, and say whether all are done."""
    lost = Q(discarded_at__isnull=False) | Q(state=Run.State.CANCELLED)
    for run in submission.runs.filter(lost):
        submission.runs.remove(run)
        submission.runs.add(_replacement(run))
    completion.drop_failed_rates(submission)
    return not submission.runs.exclude(state=Run.State.DONE).exists()


def complete(rerun: Rerun) -> None:
    """Correct the result, if its new runs are done. The caller holds the lock.

    A published result's correction has no review, so its audits come first.
    """
    result = rerun.result
    if renew_runs(result.submission):
        if result.published_at is None or audits.have_ended(result.submission):
            corrections.correct(result, rerun.reason)
    elif result.submission.runs.filter(completion.BLAMED).exists():
        disprove(rerun, f"{rerun.reason} The model failed when it was run again.")
