"""What happens to proposals without anybody asking: as time passes, and as objections move."""

from django.db.models import Q
from django.utils import timezone

from consortium.governance import notices, pilots, proposals, votes
from consortium.governance.models import Pilot, Proposal, Vote
from consortium.governance.motions.objection import UpholdObjection
from consortium.members import retries
from consortium.results.models import Objection

Status = Proposal.Status


def advance() -> None:
    """One step of the tick: harmless to repeat, and to run twice at once."""
    now = timezone.now()
    due = Vote.objects.filter(Q(closes_at__lte=now) | Q(reminder_due_at__lte=now), outcome="")
    # Of two motions that conflict, the one whose vote closed first is enacted.
    retries.each_act("Keeping a vote's deadline", due.order_by("closes_at", "pk"), _remind_or_close)

    seconded = Objection.objects.filter(state=Objection.State.SECONDED).exclude(
        proposals__status=Status.VOTING
    )
    retries.each_act("Putting an objection to the vote", seconded, _put_to_vote)

    moot = Q(status=Status.VOTING, objection__closed_at__isnull=False, votes__closes_at__gt=now)
    outdated = Q(status=Status.DISCUSSION, pilot_outdated=True)
    overtaken = Proposal.objects.filter(moot | outdated).order_by("pk")
    retries.each_act("Bringing a proposal up to date", overtaken, _bring_up_to_date)

    retries.each_act("Telling of a pilot's end", pilots.unreported(), _report_pilot_ending)


def _remind_or_close(vote: Vote) -> None:
    if vote.is_open:
        votes.remind(vote)
        return
    votes.close(vote)
    # The protocol, the reference, the panel, the tasks or a seconder's role may have changed.
    Proposal.objects.filter(status=Status.DISCUSSION).update(pilot_outdated=True)


def _bring_up_to_date(proposal: Proposal) -> None:
    if proposal.status == Status.VOTING:
        proposals.drop(proposal, None, "The objection has ended, so no vote is needed.")
    else:
        proposals.drop_invalid_second(proposal)
        proposals.plan_pilot(proposal)
        Proposal.objects.filter(pk=proposal.pk).update(pilot_outdated=False)


def _report_pilot_ending(pilot: Pilot) -> None:
    if failures := pilots.progress(pilot).failures:
        notices.pilot_failed(pilot.proposal, failures)
    elif pilot.is_finished:
        notices.pilot_finished(pilot.proposal, proposals.obstacle(pilot.proposal))
    pilot.told = "failed" if failures else "finished" if pilot.is_finished else ""
    pilot.save(update_fields=["told"])


def _put_to_vote(objection: Objection) -> None:
    motion = UpholdObjection(objection_id=objection.pk)
    proposal = Proposal.objects.create(
        kind=motion.kind,
        organisation=objection.organisation or objection.seconded_by,
        seconded_by=objection.seconded_by,
        objection=objection,
        title=motion.heading(),
        motion=motion.to_json(),
        rationale="Members and the submitter can read the grounds on the result's page.",
        introduced_at=timezone.now(),
    )
    votes.begin(proposal, None)
