"""What delegates do to a proposal: write, introduce, discuss, second, amend, put, withdraw."""

from datetime import timedelta
from typing import Any

from django.utils import timezone
from pydantic import ValidationError

from consortium.core.lock import global_lock
from consortium.governance import motions, notices, pilots, rights, secrecy, votes
from consortium.governance.models import Comment, Pilot, Proposal, Vote
from consortium.governance.motions.base import Motion, Outdated
from consortium.governance.motions.entering import Freezing
from consortium.governance.motions.tasks import TaskMotion
from consortium.members import audit_log, bylaws, roles
from consortium.members.models import Delegate
from consortium.runs.models import Run
from consortium.runs.submissions import completion
from consortium.spec.errors import Conflict, Refusal
from consortium.spec.records import explain
from consortium.suites import sealing
from consortium.taskdata.parts import Watch

Status = Proposal.Status
LONGEST_TEXT = 10_000


def _text(text: str, name: str) -> str:
    text = text.replace("\r\n", "\n").strip()
    if "\0" in text:
        raise Refusal(f"A {name} cannot hold a NUL character.")
    if not 1 <= len(text) <= LONGEST_TEXT:
        raise Refusal(f"A {name} holds from 1 to {LONGEST_TEXT:,} characters.")
    return text


def _create_motion(
    delegate: Delegate,
    kind: str,
    terms: dict[str, Any],
    watch: Watch | None,
    amends: Motion | None = None,
) -> Motion:
    """An amendment keeps the terms that it does not name."""
    cls, organisation = motions.BY_KIND[kind], delegate.organisation
    try:
        checked = cls.Terms.model_validate(amends.terms() | terms if amends else terms)
        if issubclass(cls, TaskMotion):
            earlier = amends.entering if isinstance(amends, TaskMotion) else None
            motion: Motion = cls.create(checked, Freezing(organisation, watch, earlier))
        else:
            motion = cls.create(checked)
    except ValidationError as error:
        raise Refusal(f"This is not a valid motion: {explain(error)}.") from error
    motion.require_mover(organisation)
    return motion


def _write(proposal: Proposal, motion: Motion, rationale: str) -> None:
    motion.check(bylaws.current())
    proposal.title, proposal.motion = motion.heading()[:250], motion.to_json()
    proposal.rationale = rationale
    proposal.save()
    if isinstance(motion, TaskMotion) and proposal.organisation:
        sealing.entrust(motion.entering.task, proposal.organisation)


def propose(
    delegate: Delegate,
    kind: str,
    rationale: str,
    *,
    draft: bool = False,
    watch: Watch | None = None,
    **terms: Any,
) -> Proposal:
    """`terms` are those of the kind's `Terms`. Only its own organisation sees a draft."""
    roles.require_member(delegate)
    if kind not in motions.BY_KIND:
        raise Refusal(f"A proposal's kind is one of {', '.join(motions.BY_KIND)}.")
    rationale = _text(rationale, "rationale")
    motion = _create_motion(delegate, kind, terms, watch)
    with global_lock():
        for own in delegate.organisation.proposals.filter(kind=kind, status__in=Proposal.UNDECIDED):
            if motions.of(own) == motion:
                raise Conflict(f"Your organisation already moves this, in {own.subject}.")
        proposal = Proposal(kind=kind, organisation=delegate.organisation)
        _write(proposal, motion, rationale)
        audit_log.record(delegate, "proposal.drafted", proposal.subject)
        if not draft:
            introduce(delegate, proposal)
    return proposal


@global_lock()
def introduce(delegate: Delegate, proposal: Proposal, text: str | None = None) -> None:
    """Put a draft before the members and the public, and start its pilot if it needs one.

    `text` is the digest of the draft as the delegate confirmed it.
    """
    proposal.refresh_from_db()
    rights.to_introduce(delegate, proposal)
    if text not in (None, proposal.text_digest):
        raise Conflict("The draft has been changed since you read it. Read it again.")
    _require_in_order(proposal)
    proposal.status, proposal.introduced_at = Status.DISCUSSION, timezone.now()
    proposal.save()
    _show(motions.of(proposal))
    plan_pilot(proposal)
    audit_log.record(
        delegate,
        "proposal.introduced",
        proposal.subject,
        kind=proposal.kind,
        text=proposal.text_digest,
    )
    notices.introduced(proposal)


def _show(motion: Motion, earlier: Motion | None = None) -> None:
    if isinstance(motion, TaskMotion):
        amended = earlier.entering.task if isinstance(earlier, TaskMotion) else None
        secrecy.show(motion.entering.task, amended)


def _require_in_order(proposal: Proposal) -> None:
    motion, rules = motions.of(proposal), bylaws.current()
    motion.check(rules)
    wait = timedelta(days=rules.return_days)
    rejections = Vote.objects.filter(
        proposal__kind=proposal.kind,
        outcome=Vote.Outcome.REJECTED,
        closes_at__gt=timezone.now() - wait,
    )
    for vote in rejections.order_by("-closes_at"):
        if motion.repeats(motions.of(vote.proposal)):
            raise Conflict(
                f"This motion was rejected as {vote.proposal.subject}, "
                f"and cannot return before {vote.closes_at + wait:%Y-%m-%d %H:%M} UTC."
            )


def plan_pilot(proposal: Proposal) -> None:
    if plan := motions.of(proposal).pilot_plan():
        pilots.start(proposal, plan)


@global_lock()
def retry_pilot(delegate: Delegate, proposal: Proposal) -> None:
    proposal.refresh_from_db()
    rights.to_retry_pilot(delegate, proposal)
    completion.retry_runs(Run.objects.filter(pilots__proposal=proposal))
    Pilot.objects.filter(proposal=proposal).update(told="")
    audit_log.record(delegate, "pilot.retried", proposal.subject)


@global_lock()
def comment(delegate: Delegate, proposal: Proposal, text: str) -> Comment:
    proposal.refresh_from_db()
    rights.to_comment(delegate, proposal)
    made = proposal.comments.create(
        organisation=delegate.organisation, delegate=delegate, text=_text(text, "comment")
    )
    audit_log.record(delegate, "proposal.discussed", proposal.subject, sealed={"text": made.text})
    return made


@global_lock()
def second(delegate: Delegate, proposal: Proposal, revision: int | None = None) -> None:
    proposal.refresh_from_db()
    rights.to_second(delegate, proposal)
    proposal.require_revision(revision)
    proposal.seconded_by = delegate.organisation
    proposal.save()
    audit_log.record(delegate, "proposal.seconded", proposal.subject, text=proposal.text_digest)
    notices.seconded(proposal, obstacle(proposal))


def amend(
    delegate: Delegate,
    proposal: Proposal,
    rationale: str | None = None,
    *,
    watch: Watch | None = None,
    **terms: Any,
) -> None:
    """Change the rationale or any term. The new text needs a new second, and a new vote."""
    proposal.refresh_from_db()
    rights.to_amend(delegate, proposal)
    read = proposal.revision
    rationale = proposal.rationale if rationale is None else _text(rationale, "rationale")
    motion = _create_motion(delegate, proposal.kind, terms, watch, motions.of(proposal))
    with global_lock():
        proposal.refresh_from_db()
        rights.to_amend(delegate, proposal)
        proposal.require_revision(read)
        if (motion, rationale) == (motions.of(proposal), proposal.rationale):
            raise Refusal("This amendment changes nothing.")
        if proposal.status == Status.DRAFT:
            _write(proposal, motion, rationale)
            audit_log.record(delegate, "proposal.redrafted", proposal.subject)
            return
        seconder, earlier = proposal.seconded_by, motions.of(proposal)
        _reopen_discussion(proposal)
        _write(proposal, motion, rationale)
        _require_in_order(proposal)
        _show(motion, earlier)
        plan_pilot(proposal)
        audit_log.record(delegate, "proposal.amended", proposal.subject, text=proposal.text_digest)
        if seconder:
            why = f"{proposal.organisation} has amended the text that you seconded."
            notices.second_dropped(proposal, {seconder}, why)


def _reopen_discussion(proposal: Proposal) -> None:
    if vote := proposal.vote:
        votes.abandon(vote, "The text has been amended, and needs a new vote.")
        proposal.status = Status.DISCUSSION
        proposal.save()
    replaced = ("revision", "title", "motion", "rationale")
    proposal.earlier_texts.create(**{name: getattr(proposal, name) for name in replaced})
    proposal.revision, proposal.seconded_by = proposal.revision + 1, None


def flaw(proposal: Proposal) -> str | None:
    """What has come to be wrong with a motion that is undecided, and the cure."""
    try:
        if proposal.status == Status.VOTING and proposal.vote:
            motions.of(proposal).check(proposal.vote.rules)
        elif proposal.status in (Status.DRAFT, Status.DISCUSSION):
            _require_in_order(proposal)
    except Outdated as refusal:
        return f"{refusal} The proposer brings it up to date by opening Amend and saving."
    except Refusal as refusal:
        return str(refusal)
    return None


def obstacle(proposal: Proposal) -> str | None:
    """Why its vote could not open now; or, once that is open, why it could not be enacted."""
    if (found := flaw(proposal)) or proposal.status != Status.DISCUSSION:
        return found
    pilot = Pilot.objects.filter(proposal=proposal).first()
    is_piloted = pilot and pilot.is_finished and not proposal.pilot_outdated
    if (plan := motions.of(proposal).pilot_plan()) and not is_piloted:
        what = "task" if plan.task else "reference model"
        return f"No vote on a new {what} opens before its pilot has finished."
    if not proposal.is_seconded:
        return "It needs a second from a voting member outside the proposer and its affiliates."
    return None


def cautions(proposal: Proposal) -> list[str]:
    return list(motions.of(proposal).cautions()) if proposal.status in Proposal.UNDECIDED else []


@global_lock()
def drop_invalid_second(proposal: Proposal) -> None:
    if (seconder := proposal.seconded_by) and not proposal.is_seconded:
        proposal.seconded_by = None
        proposal.save(update_fields=["seconded_by"])
        audit_log.record(None, "proposal.unseconded", proposal.subject)
        why = f"{seconder} is no longer a voting member outside the proposer's bloc."
        notices.second_dropped(proposal, {seconder, proposal.organisation}, why)


@global_lock()
def open_vote(delegate: Delegate, proposal: Proposal) -> Vote:
    proposal.refresh_from_db()
    rights.to_open_vote(delegate, proposal)
    if reason := obstacle(proposal):
        raise Conflict(reason)
    return votes.begin(proposal, delegate)


@global_lock()
def withdraw(delegate: Delegate, proposal: Proposal) -> None:
    proposal.refresh_from_db()
    rights.to_withdraw(delegate, proposal)
    own = roles.acts_for(delegate, proposal.organisation_id)
    drop(proposal, delegate, f"Withdrawn by {proposal.organisation if own else 'the chair'}.")


@global_lock()
def drop(proposal: Proposal, by: Delegate | None, cause: str) -> None:
    if vote := proposal.vote:
        votes.abandon(vote, cause)
    elif proposal.introduced_at:
        notices.withdrawn(proposal, cause)
    proposal.status, proposal.cause, proposal.decided_at = Status.WITHDRAWN, cause, timezone.now()
    proposal.save()
    pilots.stop(proposal)
    audit_log.record(by, "proposal.withdrawn", proposal.subject)
