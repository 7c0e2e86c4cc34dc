"""A vote's life: opened on a frozen text and electorate, counted at its deadline, and enacted."""

from dataclasses import asdict
from datetime import timedelta

from django.db import transaction
from django.utils import timezone

from consortium.core.lock import global_lock
from consortium.governance import ballots, motions, notices, tally
from consortium.governance.models import Elector, Proposal, Vote
from consortium.members import audit_log, bylaws, roles
from consortium.members.models import Delegate
from consortium.spec.errors import Conflict, Refusal, Unavailable

REMINDER = timedelta(days=2)


@global_lock()
def begin(proposal: Proposal, by: Delegate | None) -> Vote:
    """The caller has checked that the proposal is ready."""
    rules, motion, now = bylaws.current(), motions.of(proposal), timezone.now()
    length = timedelta(days=rules.vote_days)
    vote = Vote.objects.create(
        proposal=proposal,
        revision=proposal.revision,
        bylaws=rules.to_json(),
        majority=rules.supermajority if motion.needs_supermajority else str(tally.SIMPLE_MAJORITY),
        opened_at=now,
        closes_at=now + length,
        reminder_due_at=now + length - min(REMINDER, length / 4),
    )
    voters, barred = roles.voting_members(), motion.recused_bloc()
    Elector.objects.bulk_create(
        Elector(vote=vote, organisation=voter, bloc_id=voter.bloc, barred=voter.bloc == barred)
        for voter in voters
    )
    proposal.status = Proposal.Status.VOTING
    proposal.save()
    audit_log.record(
        by,
        "vote.opened",
        proposal.subject,
        text=proposal.text_digest,
        closes_at=vote.closes_at.isoformat(),
        electors=[voter.slug for voter in voters],
    )
    notices.opened(vote)
    return vote


@global_lock()
def abandon(vote: Vote, why: str) -> None:
    if not vote.is_open:
        raise Conflict("The deadline has passed, so the vote stands.")
    vote.outcome, vote.reminder_due_at = Vote.Outcome.ABANDONED, None
    vote.save()
    # One entry for any number of ballots: their turnout would foretell the vote that follows.
    sealed = {"ballots": [ballot.commitment for ballot in vote.ballots.all()]}
    audit_log.record(None, "vote.abandoned", vote.proposal.subject, sealed=sealed)
    notices.abandoned(vote, why)


@global_lock()
def remind(vote: Vote) -> None:
    due = Vote.objects.filter(pk=vote.pk, reminder_due_at__lte=timezone.now())
    if due.update(reminder_due_at=None):
        notices.closing(vote)


@global_lock()
def close(vote: Vote) -> None:
    """Count a vote that is past its deadline, and act on it. Otherwise do nothing."""
    vote.refresh_from_db()
    if vote.outcome or vote.is_open:
        return
    ballots.enter_in_log(vote)
    counted = ballots.count(vote)
    vote.outcome, vote.reminder_due_at = counted.outcome(*vote.thresholds), None
    vote.save()
    proposal = Proposal.objects.get(pk=vote.proposal_id)
    audit_log.record(None, "vote.closed", proposal.subject, outcome=vote.outcome, **asdict(counted))
    motion = motions.of(proposal)
    if vote.outcome == Vote.Outcome.PASSED.value:
        _enact(proposal, vote.rules)
    else:
        proposal.status = vote.outcome
        motion.on_failure()
    proposal.decided_at = timezone.now()
    proposal.save()
    notices.decided(proposal, counted, motion.also_notified())


def _enact(proposal: Proposal, rules: bylaws.Bylaws) -> None:
    """Another motion may have passed in the meantime, so this one is checked again."""
    motion = motions.of(proposal)
    try:
        with transaction.atomic():
            motion.check(rules)
            proposal.suite = motion.enact(rules)
        proposal.status = Proposal.Status.ENACTED
    except Unavailable:
        raise  # An outage voids nothing: the vote is closed again later.
    except Refusal as refusal:
        proposal.status, proposal.cause = Proposal.Status.VOID, str(refusal)
        motion.on_failure()
    audit_log.record(None, f"proposal.{proposal.status}", proposal.subject)
