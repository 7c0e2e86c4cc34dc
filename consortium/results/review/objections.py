"""Objections: raised, answered, seconded, and ended by a vote or by time."""

from datetime import timedelta

from django.db.models import QuerySet
from django.utils import timezone

from consortium.core import times
from consortium.core.lock import global_lock
from consortium.members import audit_log, bylaws, mail, retries, roles
from consortium.members.models import Delegate, Organisation
from consortium.results import audits, disputes, issuing
from consortium.results.disputes import Dispute
from consortium.results.models import Audit, AuditState, Objection, Result, Standing
from consortium.results.review import non_compliance, statements
from consortium.spec.errors import Conflict, Forbidden, Refusal

State = Objection.State
# What is found under these holds for the weights, whoever submits them and under whatever name.
OF_WEIGHTS = (Objection.Rule.DECLARATION, Objection.Rule.TEST_ITEMS)

# Time for a vote to be opened and counted, beyond its own length.
COUNTING = timedelta(days=1)


def _is_allied(delegate: Delegate, organisation: Organisation | None) -> bool:
    return organisation is not None and organisation.bloc == delegate.organisation.bloc


def may_object(viewer: roles.Viewer, result: Result) -> bool:
    return (
        isinstance(viewer, Delegate)
        and roles.is_member(viewer)
        and not _is_allied(viewer, result.organisation)
        and result.standing in (Standing.REVIEW, Standing.RANKED)
    )


def to_answer(delegate: Delegate) -> QuerySet[Objection]:
    own = Objection.objects.filter(result__organisation=delegate.organisation)
    return own.filter(closed_at=None, answer="")


def to_second(delegate: Delegate) -> QuerySet[Objection]:
    if not roles.is_member(delegate):
        return Objection.objects.none()
    own = delegate.organisation
    interested = roles.in_bloc("organisation", own) | roles.in_bloc("result__organisation", own)
    return Objection.objects.filter(state=State.OPEN, closed_at=None).exclude(interested)


def require_right_to_object(delegate: Delegate, result: Result) -> None:
    roles.require_member(delegate)
    if _is_allied(delegate, result.organisation):
        raise Forbidden("You cannot object to your own result, or to an affiliate's.")
    result.refresh_from_db()
    if not may_object(delegate, result):
        raise Conflict("Only a result that is under review or on the board can be objected to.")


@global_lock()
def object_to(delegate: Delegate, result: Result, rule: str, grounds: str) -> Objection:
    """Only an objection raised within the review period delays publication, so none can chain."""
    require_right_to_object(delegate, result)
    if rule not in Objection.Rule.values:
        raise Refusal(f"Cite one of the rules: {', '.join(Objection.Rule.values)}.")
    grounds = statements.checked(grounds, "the grounds of the objection")
    allied = roles.in_bloc("organisation", delegate.organisation)
    if result.objections.filter(allied, rule=rule).exists():
        raise Conflict("You, or an affiliate, have already objected to this result on that rule.")
    objection = Objection(
        result=result,
        organisation=delegate.organisation,
        rule=rule,
        grounds=grounds,
        delays_publication=timezone.now() < result.review_ends_at,
    )
    objection.lapses_at = objection.created_at + timedelta(days=bylaws.current().objection_days)
    lapse = f"it lapses on {times.in_words(objection.lapses_at)}"
    _record_and_announce(objection, delegate, f"Unless another member seconds it, {lapse}.")
    return objection


def follow_audits(result: Result) -> None:
    """Note how its audits stand, and keep one objection open while any of its runs is disputed."""
    unsettled = [each for each in disputes.over(result.runs()) if not _is_settled(each)]
    checked = AuditState.CHECKED if audits.has_been_checked(result) else AuditState.UNCHECKED
    if (state := AuditState.DISPUTED if unsettled else checked) != result.audit_state:
        result.audit_state, result.audit_state_at = state, timezone.now()
        result.save(update_fields=["audit_state", "audit_state_at"])

    # A run that has been discarded is being done again, and nothing is left to decide.
    at_issue = [each for each in unsettled if not each.run.discarded_at]
    raised = result.objections.filter(closed_at=None).exclude(audit=None)
    if not at_issue:
        issuing.end_objections(raised, State.MOOT)
    elif result.standing in (Standing.REVIEW, Standing.RANKED) and not hasattr(result, "mark"):
        objection = raised.first() or _raise_for(at_issue[0].adverse[0], result)
        if objection.state == State.OPEN and not all(d.has_a_third_worker() for d in at_issue):
            _call_vote(objection, None, "No third worker can settle it.")


def _is_settled(dispute: Dispute) -> bool:
    """For the run: by workers, or by a vote that the members took knowing of it."""
    votes = Objection.objects.filter(state=State.DISMISSED, audit__isnull=False)
    since = dispute.adverse[0].concluded_at
    return (
        dispute.run_stands
        or votes.filter(result__gradings__run=dispute.run, closed_at__gte=since).exists()
    )


def _raise_for(adverse: Audit, result: Result) -> Objection:
    objection = Objection(
        result=result,
        audit=adverse,
        rule=Objection.Rule.REPEATABLE,
        grounds=f"An audit of {adverse.run.task}, seed {adverse.run.seed}. {adverse.finding}",
        delays_publication=True,
    )
    _record_and_announce(objection, None, "A third worker settles it, or if there is none, a vote.")
    return objection


def _record_and_announce(objection: Objection, actor: Delegate | None, next_step: str) -> None:
    objection.save()
    sealed = {"rule": objection.rule, "grounds": objection.grounds}
    audit_log.record(actor, "objection.raised", str(objection), sealed=sealed)
    result = objection.result
    mail.notify(
        {*roles.members(), *filter(None, [result.organisation])},
        f"An objection to the result of {result.model}",
        f"Raised by: {objection.organisation or 'an audit'}\n"
        f"Rule: {objection.get_rule_display()}\n\n{objection.grounds}\n\n"
        f"The submitter can answer. {next_step}",
        objection.get_absolute_url(),
    )


def _require_open(objection: Objection) -> None:
    objection.refresh_from_db()
    if not objection.is_open or (objection.lapses_at and objection.lapses_at <= timezone.now()):
        raise Conflict("This objection has ended.")


def require_right_to_answer(delegate: Delegate, objection: Objection) -> None:
    if not roles.acts_for(delegate, objection.result.organisation_id):
        raise Forbidden("Only the organisation that submitted this model can answer.")
    _require_open(objection)
    if objection.answer:
        raise Conflict("This objection has been answered, and an answer cannot be changed.")


@global_lock()
def answer(delegate: Delegate, objection: Objection, text: str) -> None:
    require_right_to_answer(delegate, objection)
    objection.answer = statements.checked(text, "your answer")
    objection.save()
    audit_log.record(delegate, "objection.answered", str(objection), sealed={"answer": text})
    mail.notify(
        filter(None, [objection.organisation, objection.seconded_by]),
        f"{delegate.organisation} has answered {objection}",
        objection.answer,
        objection.get_absolute_url(),
    )


@global_lock()
def second(delegate: Delegate, objection: Objection) -> None:
    """The next tick opens the vote, and the objection lasts until that has been counted."""
    roles.require_member(delegate)
    parties = (objection.organisation, objection.result.organisation)
    if any(_is_allied(delegate, party) for party in parties):
        raise Forbidden(
            "A second must come from outside the objector, the submitter and affiliates."
        )
    _require_open(objection)
    if objection.state != State.OPEN:
        raise Conflict("This objection has already been seconded.")
    if objection.lapses_at:
        counted = timezone.now() + timedelta(days=bylaws.current().vote_days) + COUNTING
        objection.lapses_at = max(objection.lapses_at, counted)
    objection.seconded_by = delegate.organisation
    _call_vote(objection, delegate, f"{delegate.organisation} has seconded it.")


def _call_vote(objection: Objection, actor: Delegate | None, because: str) -> None:
    objection.state = State.SECONDED
    objection.save()
    audit_log.record(
        actor, "objection.seconded" if actor else "objection.put_to_vote", str(objection)
    )
    issuing.tell_submitter(
        objection.result,
        f"An objection to the result of {objection.result.model} goes to a vote",
        f"{because} You have no vote on {objection}.",
    )


@global_lock()
def withdraw(delegate: Delegate, objection: Objection) -> None:
    if not roles.acts_for(delegate, objection.organisation_id):
        raise Forbidden("Only the organisation that raised this objection can withdraw it.")
    _require_open(objection)
    if objection.state != State.OPEN:
        raise Conflict("This objection has been seconded, so it is for the members to decide.")
    issuing.end_objections([objection], State.WITHDRAWN, delegate)


@global_lock()
def decide(objection: Objection, *, upheld: bool) -> None:
    """Carry out the members' vote. Nothing happens if the objection has already ended."""
    objection.refresh_from_db()
    if objection.state != State.SECONDED:
        return
    issuing.end_objections([objection], State.UPHELD if upheld else State.DISMISSED)
    result = objection.result
    if not upheld:
        follow_audits(result)
        return
    reason = f"The members upheld an objection under this rule: {objection.get_rule_display()}"
    if result.published_at:
        non_compliance.mark([result], reason, of_weights=objection.rule in OF_WEIGHTS)
    else:
        issuing.withdraw(result, reason)


def lapse_overdue() -> list[Exception]:
    overdue = Objection.objects.filter(closed_at=None, lapses_at__lte=timezone.now())
    return retries.each_act(
        "Ending an objection", overdue, lambda each: issuing.end_objections([each], State.LAPSED)
    )
