"""Settling a dispute over a run: a third worker repeats it, and the two that agree prevail.

The callers hold the lock.
"""

from collections.abc import Iterable

from consortium.members import audit_log, mail, retries
from consortium.members.models import Delegate
from consortium.results import audits, disputes, visibility
from consortium.results.disputes import Dispute
from consortium.results.models import Audit, AuditState, Outvoted, Rerun, Result
from consortium.results.review import objections, reruns
from consortium.runs.models import Run, Worker

DISPROVED = "Two other workers repeated one of its runs, and agreed that it was wrong."


def follow(run: Run) -> None:
    """Act on all that its audits have found so far. It is harmless to repeat."""
    _settle_all([run])
    for result in visibility.in_force().filter(gradings__run=run):
        objections.follow_audits(result)


def advance() -> list[Exception]:
    """Whether a third worker is to be had changes with time alone."""

    def look_again(result: Result) -> None:
        _settle_all(result.runs())
        objections.follow_audits(result)

    disputed = visibility.in_force().filter(audit_state=AuditState.DISPUTED, mark=None, rerun=None)
    return retries.each_act("Settling a dispute", disputed, look_again)


def _settle_all(runs: Iterable[Run]) -> None:
    for dispute in disputes.over(runs):
        if Run.objects.filter(pk=dispute.run.pk, discarded_at=None).exists():
            _settle(dispute)


def _settle(dispute: Dispute) -> None:
    if dispute.run_stands:
        _tell_operators(dispute.opponents, dispute.run, "an audit of")
    elif dispute.run_is_disproved:
        _tell_operators(_behind(dispute), dispute.run, "its part in")
        _overturn(dispute)
    elif not dispute.pending and dispute.has_a_third_worker():
        audits.order(dispute.run, dispute.mode, Audit.Reason.DISPUTE, not_by=dispute.parties)


def _behind(dispute: Dispute) -> set[int]:
    """Of several that have shared a run, nobody can tell which made it wrong."""
    return dispute.run.hands().union(filter(None, dispute.supporters))


def _overturn(dispute: Dispute) -> None:
    """Whatever rests on the run leaves the board now, and is corrected when it has been redone."""
    run = dispute.run
    beside = Run.objects.filter(reruns.had_a_hand(run.hands()), submissions__runs=run)
    audits.check(beside.exclude(pk=run.pk).distinct(), Audit.Reason.SUSPECT)
    reruns.redo(Run.objects.filter(pk=run.pk), DISPROVED, _behind(dispute))
    for rerun in Rerun.objects.filter(result__gradings__run=run):
        reruns.disprove(rerun, DISPROVED)


def _tell_operators(workers: Iterable[int | None], run: Run, what: str) -> None:
    for worker in Worker.objects.filter(pk__in=list(filter(None, workers))):
        if not Outvoted.objects.get_or_create(worker=worker, run=run)[1]:
            continue
        audit_log.record(None, "worker.outvoted", worker.name, sealed={"run": run.pk})
        mail.write(
            Delegate.objects.filter(is_staff=True, is_active=True).values_list("email", flat=True),
            f"The worker {worker} was outvoted",
            f"Two other workers agree with each other, and not with {worker}, in {what} {run}. "
            "Its hardware or software may be at fault, or it may have lied. `consortium "
            "worker_output` lists what it has run, and `consortium worker revoke` ends its token.",
            "/operator/",
        )
