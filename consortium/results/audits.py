"""Repeating runs, so that a worker which errs or lies is found out."""

from django.db.models import Max, QuerySet
from django.utils import timezone
from django.utils.crypto import salted_hmac

from consortium.members import audit, bylaws
from consortium.results import visibility
from consortium.results.models import Audit, Result
from consortium.runs import evidence, planning
from consortium.runs.models import Run
from consortium.spec import repetition
from consortium.spec.errors import Unavailable
from consortium.suites.models import SuiteVersion
from consortium.suites.sealing import SERVER

Outcome = Audit.Outcome


def of(result: Result) -> QuerySet[Audit]:
    """The audits of a result's runs, but for those whose own worker has since been distrusted."""
    audits = Audit.objects.filter(run__original__in=result.runs(), run__discarded_at=None)
    return audits.select_related("run__task", "run__worker", "run__original").order_by("pk")


@audit.one_act_at_a_time()
def order(original: Run, mode: Run.Mode, reason: Audit.Reason) -> Audit:
    return Audit.objects.create(run=planning.replicate(original, mode), reason=reason)


def draw(result: Result) -> None:
    """Order the audits that chance asks for, and all that a new leader needs."""
    rules = bylaws.current()
    for run in result.runs():
        for mode, share in (
            (Run.Mode.RETEST, rules.retest_share),
            (Run.Mode.TRAIN, rules.retrain_share),
        ):
            if _lot(run, mode) < share:
                _order_once(run, mode, Audit.Reason.RANDOM)
    best = visibility.ranked(result.suite).aggregate(best=Max("ratio", default=0.0))["best"]
    if result.ratio > best:
        _retest_leader(result)


def cover_leader(suite: SuiteVersion) -> None:
    """A result can also come to lead because another has left the board."""
    leader = visibility.ranked(suite).order_by("-ratio", "published_at").first()
    if leader and leader.organisation_id:
        _retest_leader(leader)


def _retest_leader(result: Result) -> None:
    for run in result.runs():
        _order_once(run, Run.Mode.RETEST, Audit.Reason.LEADER)


def _lot(run: Run, mode: Run.Mode) -> float:
    """A number from 0 to 1 that no worker can foresee, and that resubmitting cannot redraw."""
    digest = salted_hmac("audit", f"{run.pk} {mode}", algorithm="sha256").digest()
    return int.from_bytes(digest[:6]) / 2**48


def _order_once(run: Run, mode: Run.Mode, reason: Audit.Reason) -> None:
    if not run.discarded_at and not run.replicates.filter(mode=mode, discarded_at=None).exists():
        order(run, mode, reason)


def ready() -> QuerySet[Audit]:
    """The audits whose runs have ended, and that are yet to be judged."""
    ended = (Run.State.DONE, Run.State.FAILED)
    pending = Audit.objects.filter(outcome=Outcome.PENDING, run__state__in=ended)
    return pending.exclude(run__state=Run.State.FAILED, run__original__discarded_at__isnull=False)


def judge(run: Run) -> tuple[Outcome, str]:
    """An audit's outcome and finding.

    One that cannot be carried out does not pass: a false adapter may be one that fails to load.
    But a fault of our machines or our storage says nothing of the run, so it is raised instead,
    and the audit waits until that is mended.
    """
    assert run.original
    if run.state == Run.State.FAILED:
        if run.fault and not run.is_models_fault:
            raise Unavailable(
                f"Its run failed through a fault of ours. Mend that, then run "
                f"`consortium runs retry {run.pk}`. {run.cause}"
            )
        return Outcome.FAILED, "The run failed when it was repeated."
    found = repetition.compare(
        evidence.report_of(run.original, SERVER),
        evidence.report_of(run, SERVER),
        retrained=run.mode == Run.Mode.TRAIN,
        scoring=run.task.spec.definition.scoring,
        items=evidence.tested_items(run, SERVER),
        tolerances=run.protocol.spec.tolerances,
    )
    return Outcome(found.verdict), str(found)


def conclude(pending: Audit, outcome: Outcome, finding: str) -> None:
    pending.outcome, pending.finding, pending.concluded_at = outcome, finding, timezone.now()
    pending.save()
    # The finding holds scores, and the run may serve a result that is not yet public.
    sealed = {"run": pending.run.original_id, "finding": finding}
    audit.record(None, "audit.concluded", str(pending), sealed=sealed, outcome=outcome)
