"""Having other workers repeat runs, so that a worker which errs or lies is found out."""

from collections.abc import Collection, Iterable

from django.db.models import F, Max, QuerySet
from django.utils import timezone
from django.utils.crypto import salted_hmac

from consortium.core.lock import global_lock
from consortium.members import audit_log, bylaws, retries
from consortium.results import scores, visibility
from consortium.results.models import Audit, Reference, Result
from consortium.runs import evidence
from consortium.runs.models import Run, Submission
from consortium.runs.scheduler import routing
from consortium.runs.submissions import completion, planning
from consortium.spec import repetition
from consortium.spec.errors import Unavailable
from consortium.spec.report import Report
from consortium.stats import ratios
from consortium.suites.models import SuiteVersion
from consortium.suites.sealing import SERVER

Outcome = Audit.Outcome
Reason = Audit.Reason
Mode = Run.Mode


def of(result: Result) -> QuerySet[Audit]:
    return of_runs(result.runs())


def of_runs(runs: Iterable[Run]) -> QuerySet[Audit]:
    """Their audits, but for those whose own worker has since been distrusted."""
    audits = Audit.objects.filter(run__original__in=runs, run__discarded_at=None)
    return audits.select_related("run__task", "run__worker", "run__original").order_by("pk")


@global_lock()
def order(original: Run, mode: Mode, reason: Reason, not_by: Collection[int] = ()) -> Audit:
    """It goes to a worker that is independent of the original's, and of those in `not_by`."""
    return Audit.objects.create(run=planning.replicate(original, mode, not_by), reason=reason)


def draw(submission: Submission) -> None:
    """Order the audits that its finished runs need. Drawing again orders none twice."""
    suite, rules, runs = submission.suite, bylaws.current(), list(submission.runs.all())
    base = [run for run in runs if run.protocol_id == suite.protocol_id]
    if submission.organisation_id is None:
        check(base, Reason.REFERENCE)
    elif _would_lead(submission, base):
        _check_leader(suite, runs)
    else:
        drawn = sorted(base, key=lambda run: _lot(run, "one of a result"))
        _order_once(drawn[0], Mode.TRAIN, Reason.RANDOM)
        each_ones_first = {hand: run for run in reversed(drawn) for hand in run.hands()}
        for run in each_ones_first.values():
            _order_once(run, Mode.RETEST, Reason.RANDOM)
    for run in runs:
        for mode, share in ((Mode.RETEST, rules.retest_share), (Mode.TRAIN, rules.retrain_share)):
            if _lot(run, mode) < share:
                _order_once(run, mode, Reason.RANDOM)


def cover_leader(suite: SuiteVersion) -> None:
    """A result can also come to lead because another has left the board."""
    if leader := visibility.ranked(suite).order_by("-ratio", "published_at").first():
        _check_leader(suite, leader.runs())


def check(runs: Iterable[Run], reason: Reason) -> None:
    """A test shows that the adapter gives the outputs, and training that it was fairly come by."""
    for run in runs:
        _order_once(run, Mode.RETEST, reason)
        _order_once(run, Mode.TRAIN, reason)


def _check_leader(suite: SuiteVersion, runs: Iterable[Run]) -> None:
    for run in runs:
        _order_once(run, Mode.RETEST, Reason.LEADER)
        if run.protocol_id == suite.protocol_id:  # A peak ranks nothing.
            _order_once(run, Mode.TRAIN, Reason.LEADER)


def _would_lead(submission: Submission, base: list[Run]) -> bool:
    suite = submission.suite
    own = scores.task_scores(run.grading for run in base if run.grading)
    ratio = ratios.ratio(own, Reference.objects.get(suite=suite).scores, suite.floor)
    others = visibility.ranked(suite).exclude(submission=submission)
    return ratio >= others.aggregate(best=Max("ratio", default=0.0))["best"]


def _lot(run: Run, draw: str) -> float:
    """A number from 0 to 1 that no worker can foresee, and that resubmitting cannot redraw."""
    digest = salted_hmac("audit", f"{run.pk} {draw}", algorithm="sha256").digest()
    return int.from_bytes(digest[:6]) / 2**48


def _order_once(run: Run, mode: Mode, reason: Reason) -> None:
    earlier = run.replicates.filter(mode=mode, discarded_at=None).exclude(worker=run.worker_id)
    if not run.discarded_at and not earlier.exists():
        order(run, mode, reason)


def unfinished(runs: Iterable[Run]) -> QuerySet[Audit]:
    return of_runs(runs).filter(outcome=Outcome.PENDING, run__original__discarded_at=None)


def are_awaited(runs: Iterable[Run]) -> bool:
    """Whether any audit of them is unfinished, and there is a worker who could finish it."""
    devices = list(routing.known_devices())
    return any(
        each.run.state == Run.State.DONE or routing.can_be_taken(each.run, devices)
        for each in unfinished(runs).select_related("run__model", "run__protocol")
    )


def have_ended(submission: Submission) -> bool:
    """Asked before publishing. It may have come to lead since its audits were drawn."""
    draw(submission)
    return not are_awaited(submission.runs.all())


def pass_on_stopped() -> list[Exception]:
    """A worker cannot delay a result by giving up its audit, while another has yet to try."""

    def pass_on(run: Run) -> None:
        tried = run.attempts.values("device__worker")
        if routing.can_be_taken(run, routing.available_devices().exclude(worker__in=tried)):
            completion.requeue(Run.objects.filter(pk=run.pk))

    stopped = Run.objects.filter(pk__in=ready().values("run"), state=Run.State.FAILED)
    return retries.each_act("Passing on an audit", stopped.exclude(completion.BLAMED), pass_on)


def ready() -> QuerySet[Audit]:
    """The audits whose runs have ended, and that are yet to be judged."""
    ended = (Run.State.DONE, Run.State.FAILED)
    pending = Audit.objects.filter(outcome=Outcome.PENDING, run__state__in=ended)
    return pending.exclude(run__state=Run.State.FAILED, run__original__discarded_at__isnull=False)


def judge(pending: Audit) -> None:
    """Work out its outcome, its finding and whom it agrees with, for `conclude` to keep.

    One that cannot be carried out does not pass: a false adapter may be one that fails to load.
    But a fault of our machines or our storage says nothing of the run, so it is raised instead,
    and the audit waits until that is mended.
    """
    run = pending.run
    assert run.original
    if run.state == Run.State.DONE:
        found = _compare(evidence.report_of(run.original, SERVER), run)
        pending.outcome, pending.finding = Outcome(found.verdict), str(found)
    elif run.fault and not run.is_models_fault:
        raise Unavailable(
            f"Its run failed through a fault of ours. Mend that, then run "
            f"`consortium runs retry {run.pk}`. {run.cause}"
        )
    else:
        pending.outcome, pending.finding = Outcome.FAILED, "The run failed when it was repeated."
    if not pending.passed:
        alike = of_runs([run.original]).filter(outcome=pending.outcome, run__mode=run.mode)
        others = alike.exclude(run__worker=run.worker_id)
        pending.agrees_with = next((each for each in others if _agree(each.run, run)), None)


def _agree(earlier: Run, later: Run) -> bool:
    if later.state == Run.State.FAILED:
        return True
    report = evidence.report_of(earlier, SERVER)
    return _compare(report, later, read_its_texts=False).verdict != "different"


def _compare(first: Report, run: Run, *, read_its_texts: bool = True) -> repetition.Repetition:
    """A repeat has read only the original's texts. With any other's, scores alone are compared."""
    scoring, repeated = run.task.spec.definition.scoring, evidence.report_of(run, SERVER)
    if scoring.written and not read_its_texts:
        repeated = repeated.model_copy(update={"rounding": None})
    return repetition.compare(
        first,
        repeated,
        retrained=run.mode == Mode.TRAIN,
        scoring=scoring,
        items=evidence.tested_items(run, SERVER),
        tolerances=run.protocol.spec.tolerances,
    )


def conclude(judged: Audit) -> None:
    judged.concluded_at = timezone.now()
    judged.save()
    # The finding contains scores, and the run may serve a result that is not yet public.
    sealed = {"run": judged.run.original_id, "finding": judged.finding}
    audit_log.record(None, "audit.concluded", str(judged), sealed=sealed, outcome=judged.outcome)


def has_been_checked(result: Result) -> bool:
    """A repeat by the same worker, which earlier releases allowed, is no check."""
    passed = of(result).filter(outcome__in=Audit.PASSING)
    return passed.exclude(run__worker=F("run__original__worker")).exists()
