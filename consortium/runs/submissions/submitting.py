"""Taking a submission: pin the model, count it against the quota, queue its runs."""

from datetime import datetime
from typing import NamedTuple

from django.db import transaction
from django.db.models import QuerySet

from consortium.core.lock import global_lock
from consortium.members import mail, retries, roles
from consortium.members.models import Delegate, Organisation
from consortium.runs.hub import intake
from consortium.runs.hub.model_names import parse_name
from consortium.runs.models import HubModel, Run, Submission
from consortium.runs.scheduler import leases
from consortium.runs.submissions import (
    capacity,
    completion,
    holds,
    planning,
    quota,
    resubmissions,
    reuse,
    terms,
)
from consortium.spec.errors import Conflict, Refusal, Unavailable
from consortium.suites.models import SuiteVersion

State = Submission.State


class Submitted(NamedTuple):
    """`notice` says what came of a declaration or a date that was given for an earlier one."""

    submission: Submission
    new: bool
    notice: str = ""


def submit(
    delegate: Delegate,
    suite: SuiteVersion,
    model: str,
    revision: str = "",
    *,
    trained_on_suite: str = "",
    publish_after: datetime | None = None,
    carried: bool = False,
    hold: bool = False,
    peak: bool = False,
) -> Submitted:
    """While the Hub is down, the submission waits to be checked."""
    roles.require_submitter(delegate)
    if not suite.is_open:
        raise Conflict(f"{suite} is not open for submissions.")
    terms.require_brief(trained_on_suite)
    publish_after = terms.first_date(publish_after)
    rates = planning.rates_asked_for(suite, peak)
    name, organisation = parse_name(model, revision), delegate.organisation
    try:
        pinned = intake.pin(name, organisation)
    except Unavailable:
        pinned = None
    hold = holds.is_needed(hold, pinned)
    known = pinned or resubmissions.known_commit(organisation, name)

    with global_lock():
        quote = quota.quote(organisation, suite, known, rates, hold=hold, name=name)
        if pinned and quote.new:
            capacity.require_room(pinned, suite)
        quota.require(organisation, quote.cost)
        submission = Submission(
            suite=suite,
            organisation=organisation,
            delegate=delegate,
            requested=str(name),
            trained_on_suite=trained_on_suite.strip(),
            publish_after=publish_after,
            carried=carried,
            peak=peak,
            price=quote.price,
            state=State.CHECKING,
        )
        if earlier := quote.earlier:
            notice = _merge(submission, earlier, quote.price, hold)
            completion.resubmit(delegate, earlier)
            return Submitted(earlier, False, f"{_other_name(earlier, known)} {notice}".strip())
        submission.save()
        if hold:
            holds.place(submission)
        if pinned:
            _queue(submission, pinned)
        holds.record(delegate, "submission.made", submission, model=str(name))
    return Submitted(submission, True)


def _other_name(earlier: Submission, model: HubModel | None) -> str:
    if model is None or earlier.model in (None, model):
        return ""
    advice = f" To publish it as {model}, release it under that name."
    said = f"{model} has the same files as {earlier}, so it is neither run nor charged again."
    return said + advice * (model.is_public and not earlier.is_published)


def _merge(asked: Submission, earlier: Submission, price: float, hold: bool) -> str:
    """Apply what is asked now to the earlier submission of the same commit."""
    assert asked.delegate
    if hold:
        _hold_late(earlier)
    notice = terms.restate(asked.delegate, earlier, asked.trained_on_suite, asked.publish_after)
    if rates := earlier.lacking(asked.rates):
        _add_rates(asked.delegate, earlier, rates, price)
        notice += " It is now run at the peak rates too."
    return notice.strip()


def _hold_late(submission: Submission) -> None:
    """It leaves to others the unfinished runs that it shares, and gets secret ones instead."""
    holds.place(submission)
    if not submission.is_held:
        return
    shared = list(submission.runs.filter(secret_to=None).exclude(state=Run.State.DONE))
    if shared:
        submission.runs.remove(*shared)
        completion.stop_runs(Run.objects.filter(pk__in=[run.pk for run in shared], kept=False))
        slots = [reuse.Slot(run.task, run.protocol.spec, run.seed) for run in shared]
        planning.fill(submission, slots)
    leases.recall_secrets("The submission is now held, and this worker is not trusted.")


def _add_rates(
    delegate: Delegate, submission: Submission, rates: list[float], price: float
) -> None:
    if submission.results.exists() or submission.state == State.FAILED:
        raise Conflict(
            "Your organisation has already submitted this commit, and its runs have ended. Ask for "
            "the peak once its result is published, or withdraw or cancel it and submit it again."
        )
    submission.peak, submission.price = True, price
    if submission.model:
        submission.state, submission.finished_at = State.QUEUED, None
        planning.fill(submission, reuse.slots(submission.suite, rates))
    submission.save()
    holds.record(delegate, "submission.amended", submission, peak=True)


def _queue(submission: Submission, model: HubModel) -> None:
    submission.model, submission.state = model, State.QUEUED
    if organisation := submission.organisation:
        declared = submission.trained_on_suite
        submission.trained_on_suite = terms.inherited(declared, organisation, model.spec)
    submission.save()
    planning.fill(submission, reuse.slots(submission.suite, submission.rates))


def quota_left(organisation: Organisation) -> int:
    """In whole submissions."""
    return int(quota.ledger(organisation).left)


def retry_intake() -> None:
    """Check the submissions that came while the Hub was down."""
    retries.each("Checking a model", _unchecked().order_by("created_at"), _check, most=10)


def _unchecked() -> QuerySet[Submission]:
    return Submission.objects.filter(state=State.CHECKING)


def _check(submission: Submission) -> None:
    outcome: HubModel | Refusal
    hold = False
    try:
        outcome = intake.pin(parse_name(submission.requested), submission.organisation)
        hold = holds.is_needed(False, outcome)
    except Unavailable:
        raise
    except Refusal as refusal:
        outcome = refusal
    with global_lock():
        if _unchecked().filter(pk=submission.pk).exists():
            submission.refresh_from_db()
            if hold:
                holds.place(submission)
            _conclude_intake(submission, outcome)
            holds.enter_deferred(submission)


def _conclude_intake(submission: Submission, outcome: HubModel | Refusal) -> None:
    organisation, hold = submission.organisation, submission.is_held
    assert organisation
    if isinstance(outcome, Refusal):
        _refuse(submission, str(outcome))
        return
    quote = quota.quote(organisation, submission.suite, outcome, submission.rates, hold=hold)
    if quote.earlier is None:
        try:
            if quote.new:
                capacity.require_room(outcome, submission.suite)
        except Refusal as refusal:
            _refuse(submission, str(refusal))
            return
        submission.price = min(submission.price, quote.price)
        _queue(submission, outcome)
        return
    submission.state = State.REFUSED
    submission.save()  # This frees its quota, for the rates that it passes on.
    try:
        with transaction.atomic():
            quota.require(organisation, quote.cost)
            notice = _merge(submission, quote.earlier, quote.price, hold)
    except Refusal as refusal:
        notice = f"The declaration and date that you gave now were not applied. {refusal}"
    _refuse(submission, f"Your organisation has already submitted this commit. {notice}".strip())


def _refuse(submission: Submission, cause: str) -> None:
    completion.conclude(submission, State.REFUSED, cause)
    path = submission.get_absolute_url()
    mail.notify(filter(None, [submission.organisation]), f"{submission} was refused", cause, path)


def submit_references() -> None:
    """Queue the reference model of each released version, as the consortium's own submission.

    This happens once for each version, however it was released, so it also tells the vendors.
    """
    submitted = Submission.objects.filter(organisation=None).values("suite")
    waiting = SuiteVersion.objects.released().exclude(pk__in=submitted)
    retries.each_act("Queueing a reference model", waiting, _submit_reference)


def _submit_reference(suite: SuiteVersion) -> None:
    model = HubModel.objects.get(hub_id=suite.reference_id, revision=suite.reference_revision)
    _queue(Submission(suite=suite, requested=f"{model.hub_id}@{model.revision}"), model)
    if suite.previous:
        _announce(suite, suite.previous)


def _announce(suite: SuiteVersion, previous: SuiteVersion) -> None:
    body = f"{suite} takes submissions, and has a board of its own."
    if previous.is_open and previous.closes_at:
        body += f" {previous} takes them until {previous.closes_at:%-d %B %Y}."
    body += (
        " Published results stay on the board that they are on. You can carry each of your models "
        "over with one click, and pay only for the runs that are new:"
    )
    admitted = Organisation.objects.filter(status=Organisation.Status.ACTIVE)
    mail.notify(admitted, f"{suite} is open for submissions", body, f"/suites/{suite.slug}/carry/")
