"""Objections: raised, answered, seconded, and ended by a vote or by time."""

from datetime import timedelta

from django.db.models import Q, QuerySet
from django.utils import timezone

from consortium.members import audit, bylaws, mail, roles, setbacks
from consortium.members.models import Delegate, Organisation
from consortium.results import audits, issuing, marks, statements
from consortium.results.models import Audit, Objection, Result, Standing
from consortium.spec.errors import Conflict, Forbidden, Refusal

State = Objection.State

# Time for a vote to be opened and counted, beyond its own length.
COUNTING = timedelta(days=1)


def _in_bloc(field: str, delegate: Delegate) -> Q:
    bloc = delegate.organisation.bloc
    return Q(**{field: bloc}) | Q(**{f"{field}__affiliate_of": bloc})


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
    interested = _in_bloc("organisation", delegate) | _in_bloc("result__organisation", delegate)
    return Objection.objects.filter(state=State.OPEN, closed_at=None).exclude(interested)


def require_standing_to_object(delegate: Delegate, result: Result) -> None:
    roles.require_member(delegate)
    if _is_allied(delegate, result.organisation):
        raise Forbidden("You cannot object to your own result, or to an affiliate's.")
    result.refresh_from_db()
    if not may_object(delegate, result):
        raise Conflict("Only a result that is under review or on the board can be objected to.")


@audit.one_act_at_a_time()
def object_to(delegate: Delegate, result: Result, rule: str, grounds: str) -> Objection:
    """Only an objection raised within the review period delays publication, so none can chain."""
    require_standing_to_object(delegate, result)
    if rule not in Objection.Rule.values:
        raise Refusal(f"Cite one of the rules: {', '.join(Objection.Rule.values)}.")
    grounds = statements.checked(grounds, "the grounds of the objection")
    if result.objections.filter(_in_bloc("organisation", delegate), rule=rule).exists():
        raise Conflict("You, or an affiliate, have already objected to this result on that rule.")
    objection = Objection(
        result=result,
        organisation=delegate.organisation,
        rule=rule,
        grounds=grounds,
        delays_publication=timezone.now() < result.review_ends_at,
    )
    _lodge(objection, delegate)
    return objection


def follow_audits(result: Result) -> None:
    """Object for each audit that the result has not passed, and drop what no longer stands."""
    concluded = list(audits.of(result).exclude(concluded_at=None))
    repeated = {(each.run.original_id, each.run.mode) for each in concluded if each.passed}
    # Passing later makes up for an audit that could not be carried out, never for a mismatch.
    adverse = [
        each
        for each in concluded
        if each.outcome == Audit.Outcome.DIFFERENT
        or (each.run.original_id, each.run.mode) not in repeated
    ]
    raised = result.objections.exclude(audit=None)
    issuing.end_objections(raised.filter(closed_at=None).exclude(audit__in=adverse), State.MOOT)
    for each in adverse:
        if not raised.filter(audit=each).exists():
            objection = Objection(
                result=result,
                audit=each,
                rule=Objection.Rule.REPEATABLE,
                grounds=f"An audit of {each.run.task}, seed {each.run.seed}. {each.finding}",
                delays_publication=True,
            )
            _lodge(objection, None)


def _lodge(objection: Objection, actor: Delegate | None) -> None:
    objection.lapses_at = objection.created_at + timedelta(days=bylaws.current().objection_days)
    objection.save()
    sealed = {"rule": objection.rule, "grounds": objection.grounds}
    audit.record(actor, "objection.raised", str(objection), sealed=sealed)
    result = objection.result
    mail.notify(
        {*roles.members(), *filter(None, [result.organisation])},
        f"An objection to the result of {result.model}",
        f"Raised by: {objection.organisation or 'an audit'}\n"
        f"Rule: {objection.get_rule_display()}\n\n{objection.grounds}\n\n"
        f"The submitter can answer. Unless another member seconds it, it lapses on "
        f"{objection.lapses_at:%-d %B %Y, %H:%M} UTC.",
        objection.get_absolute_url(),
    )


def _require_open(objection: Objection) -> None:
    objection.refresh_from_db()
    if not objection.is_open or objection.lapses_at <= timezone.now():
        raise Conflict("This objection has ended.")


def require_standing_to_answer(delegate: Delegate, objection: Objection) -> None:
    if not roles.acts_for(delegate, objection.result.organisation_id):
        raise Forbidden("Only the organisation that submitted this model can answer.")
    _require_open(objection)
    if objection.answer:
        raise Conflict("This objection has been answered, and an answer cannot be changed.")


@audit.one_act_at_a_time()
def answer(delegate: Delegate, objection: Objection, text: str) -> None:
    require_standing_to_answer(delegate, objection)
    objection.answer = statements.checked(text, "your answer")
    objection.save()
    audit.record(delegate, "objection.answered", str(objection), sealed={"answer": text})
    mail.notify(
        filter(None, [objection.organisation, objection.seconded_by]),
        f"{delegate.organisation} has answered {objection}",
        objection.answer,
        objection.get_absolute_url(),
    )


@audit.one_act_at_a_time()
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
    counted = timezone.now() + timedelta(days=bylaws.current().vote_days) + COUNTING
    objection.state, objection.seconded_by = State.SECONDED, delegate.organisation
    objection.lapses_at = max(objection.lapses_at, counted)
    objection.save()
    audit.record(delegate, "objection.seconded", str(objection))
    issuing.tell_submitter(
        objection.result,
        f"An objection to the result of {objection.result.model} goes to a vote",
        f"{delegate.organisation} has seconded {objection}. You have no vote on it.",
    )


@audit.one_act_at_a_time()
def withdraw(delegate: Delegate, objection: Objection) -> None:
    if not roles.acts_for(delegate, objection.organisation_id):
        raise Forbidden("Only the organisation that raised this objection can withdraw it.")
    _require_open(objection)
    if objection.state != State.OPEN:
        raise Conflict("This objection has been seconded, so it is for the members to decide.")
    issuing.end_objections([objection], State.WITHDRAWN, delegate)


@audit.one_act_at_a_time()
def decide(objection: Objection, *, upheld: bool) -> None:
    """Carry out the members' vote. Nothing happens if the objection has already ended."""
    objection.refresh_from_db()
    if objection.state != State.SECONDED:
        return
    issuing.end_objections([objection], State.UPHELD if upheld else State.DISMISSED)
    if not upheld:
        return
    result = objection.result
    reason = f"The members upheld an objection under this rule: {objection.get_rule_display()}"
    if result.published_at:
        marks.mark([result], reason)
    else:
        issuing.withdraw(result, reason)


def lapse_overdue() -> list[Exception]:
    overdue = Objection.objects.filter(closed_at=None, lapses_at__lte=timezone.now())
    return setbacks.each_act(
        "Ending an objection", overdue, lambda each: issuing.end_objections([each], State.LAPSED)
    )
