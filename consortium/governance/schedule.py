"""What happens to proposals without anybody asking: as time passes, and as objections move."""

from django.db.models import Q
from django.utils import timezone

from consortium.governance import proposals, votes
from consortium.governance.models import Proposal, Vote
from consortium.governance.motions.objection import UpholdObjection
from consortium.members import audit
from consortium.results.models import Objection


def advance() -> None:
    """One step of the tick: harmless to repeat, and to run twice at once."""
    _keep_deadlines()
    _follow_objections()


def _keep_deadlines() -> None:
    now = timezone.now()
    due = Vote.objects.filter(Q(closes_at__lte=now) | Q(reminder_due_at__lte=now), outcome="")
    # Of two motions that conflict, the one whose vote closed first is enacted.
    for vote in due.order_by("closes_at", "pk"):
        if vote.closes_at > now:
            votes.remind(vote)
            continue
        with audit.one_act_at_a_time():
            votes.close(vote)
            # The protocol, the reference, the panel or the other tasks may just have changed.
            for proposal in Proposal.objects.filter(status=Proposal.Status.DISCUSSION):
                proposals.plan_pilot(proposal)


def _follow_objections() -> None:
    seconded = Objection.objects.filter(state=Objection.State.SECONDED, proposal=None)
    overtaken = Proposal.objects.filter(
        status=Proposal.Status.VOTING,
        objection__closed_at__isnull=False,
        votes__closes_at__gt=timezone.now(),
    )
    if not (seconded.exists() or overtaken.exists()):
        return
    with audit.one_act_at_a_time():
        for objection in seconded:
            _put_to_vote(objection)
        for proposal in overtaken:
            proposals.drop(proposal, None, "The objection has ended, so no vote is needed.")


def _put_to_vote(objection: Objection) -> None:
    motion = UpholdObjection(objection_id=objection.pk)
    sponsor = objection.organisation or objection.seconded_by
    assert sponsor
    proposal = Proposal.objects.create(
        kind=motion.kind,
        organisation=sponsor,
        seconded_by=objection.seconded_by,
        objection=objection,
        title=motion.heading(),
        motion=motion.to_json(),
        rationale="Members and the submitter can read the grounds on the result's page.",
        introduced_at=timezone.now(),
    )
    votes.begin(proposal, None)
