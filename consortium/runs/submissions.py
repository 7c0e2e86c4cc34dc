"""Taking a submission: pin the model, count it against the quota, queue its runs."""

from datetime import datetime
from typing import NamedTuple

from django.db import transaction
from django.db.models import Q, QuerySet
from django.utils import timezone

from consortium.members import audit, mail, roles, setbacks
from consortium.members.models import Delegate, Organisation
from consortium.runs import completion, holds, intake, planning, quota, terms
from consortium.runs.hub_names import ModelName, parse_name
from consortium.runs.models import HubModel, Submission
from consortium.runs.quota import OverQuota as OverQuota
from consortium.runs.terms import LONGEST_DECLARATION as LONGEST_DECLARATION
from consortium.runs.terms import LONGEST_DELAY as LONGEST_DELAY
from consortium.spec.errors import Conflict, Refusal, Unavailable
from consortium.suites.models import SuiteVersion

State = Submission.State
QUOTA_PERIOD = quota.PERIOD


class Taken(NamedTuple):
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
) -> tuple[Submission, bool]:
    """The submission, and whether it is new."""
    taken = take(
        delegate,
        suite,
        model,
        revision,
        trained_on_suite=trained_on_suite,
        publish_after=publish_after,
    )
    return taken.submission, taken.new


def take(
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
) -> Taken:
    """While the Hub is down, the submission waits to be checked."""
    roles.require_submitter(delegate)
    if not suite.is_open:
        raise Conflict(f"{suite} is not open for submissions.")
    terms.require_brief(trained_on_suite)
    publish_after = terms.first_date(publish_after)
    if peak:
        planning.require_peak_rates(suite)
    name, organisation = parse_name(model, revision), delegate.organisation
    try:
        pinned = intake.pin(name, organisation)
    except Unavailable:
        pinned = None
    hold = holds.is_due(hold, pinned)

    with audit.one_act_at_a_time():
        earlier = _earlier(organisation, suite, name, pinned, peak)
        if earlier and _serves(earlier, peak):
            notice = _repeat(delegate, earlier, trained_on_suite, publish_after, hold, peak)
            completion.resubmit(delegate, earlier)
            return Taken(earlier, False, notice)
        quota.require(organisation, quota.price(organisation, pinned, suite, peak))
        submission = Submission.objects.create(
            suite=suite,
            organisation=organisation,
            delegate=delegate,
            requested=str(name),
            publish_after=publish_after,
            carried=carried,
            peak=peak,
            price=quota.price(organisation, None, suite, peak),
            state=State.CHECKING,
        )
        terms.declare(submission, trained_on_suite)
        if hold:
            holds.place(submission)
        sealed = {"submission": submission.pk, "model": str(name)}
        audit.record(delegate, "submission.made", suite.slug, sealed=sealed)
        if pinned:
            _queue(submission, pinned)
    return Taken(submission, True)


def _earlier(
    organisation: Organisation,
    suite: SuiteVersion,
    name: ModelName,
    pinned: HubModel | None,
    peak: bool,
) -> Submission | None:
    same = Q(state=State.CHECKING, requested__iexact=str(name))
    if pinned:
        same |= Q(model=pinned)
    own = organisation.submissions.filter(same, suite=suite).exclude(state=State.CANCELLED)
    return own.order_by("-peak" if peak else "peak", "created_at").first()


def _serves(earlier: Submission, peak: bool) -> bool:
    """What is published never changes, so a peak for it takes a submission of its own."""
    return earlier.peak or not peak or not earlier.results.exclude(published_at=None).exists()


def _repeat(
    delegate: Delegate,
    earlier: Submission,
    declaration: str,
    date: datetime | None,
    hold: bool,
    peak: bool,
) -> str:
    """Apply what is asked now to the earlier submission of the same commit."""
    notice = terms.restate(delegate, earlier, declaration, date)
    if hold:
        holds.place(earlier)
    if peak and not earlier.peak:
        _add_peak(delegate, earlier)
        notice += " It is now run at the peak rates too."
    return notice.strip()


def _add_peak(delegate: Delegate, submission: Submission) -> None:
    if submission.results.exists() or submission.state == State.FAILED:
        raise Conflict(
            "Your organisation has already submitted this commit, and its runs have ended. Ask for "
            "the peak once its result is published, or withdraw or cancel it and submit it again."
        )
    extra = quota.peak_price(submission.suite)
    quota.require(delegate.organisation, extra)
    submission.peak, submission.price = True, submission.price + extra
    if model := submission.model:
        submission.state, submission.finished_at = State.QUEUED, None
        submission.runs.add(
            *planning.ensure_peak_runs(model, submission.suite, delegate.organisation)
        )
    submission.save()
    sealed = {"submission": submission.pk, "peak": True}
    audit.record(delegate, "submission.amended", submission.suite.slug, sealed=sealed)


def _queue(submission: Submission, model: HubModel) -> None:
    suite, organisation = submission.suite, submission.organisation
    submission.model, submission.state = model, State.QUEUED
    if organisation:
        submission.price = quota.price(organisation, model, suite, submission.peak)
    submission.save()
    terms.inherit(submission)
    submission.runs.set(planning.ensure_suite_runs(model, suite, submission.purpose, organisation))
    if submission.peak:
        submission.runs.add(*planning.ensure_peak_runs(model, suite, organisation))


def quota_left(organisation: Organisation) -> int:
    """In whole submissions."""
    return int(quota.ledger(organisation).left)


def retry_intake() -> None:
    """Check the submissions that came while the Hub was down."""
    setbacks.each("Checking a model", _unchecked().order_by("created_at"), _check, most=10)


def _unchecked() -> QuerySet[Submission]:
    return Submission.objects.filter(state=State.CHECKING)


def _check(submission: Submission) -> None:
    outcome: HubModel | Refusal
    hold = False
    try:
        outcome = intake.pin(parse_name(submission.requested), submission.organisation)
        hold = holds.is_due(False, outcome)
    except Unavailable:
        raise
    except Refusal as refusal:
        outcome = refusal
    with audit.one_act_at_a_time():
        if _unchecked().filter(pk=submission.pk).exists():
            if hold:
                holds.place(submission)
            _conclude_intake(submission, outcome)


def _conclude_intake(submission: Submission, outcome: HubModel | Refusal) -> None:
    assert submission.organisation
    if isinstance(outcome, HubModel):
        twins = submission.organisation.submissions.filter(suite=submission.suite, model=outcome)
        twin = twins.exclude(state=State.CANCELLED).order_by("-peak").first()
        if not (twin and _serves(twin, submission.peak)):
            _queue(submission, outcome)
            return
        notice = _pass_on_terms(submission, twin)
        outcome = Conflict(f"Your organisation has already submitted this commit. {notice}".strip())
    submission.state, submission.cause = State.REFUSED, str(outcome)
    submission.finished_at = timezone.now()
    submission.save()
    path = f"/submissions/{submission.pk}/"
    mail.notify([submission.organisation], f"{submission} was refused", submission.cause, path)


def _pass_on_terms(submission: Submission, twin: Submission) -> str:
    assert submission.delegate
    try:
        given = submission.trained_on_suite, submission.publish_after
        with transaction.atomic():
            hold = hasattr(submission, "hold")
            return _repeat(submission.delegate, twin, *given, hold, submission.peak)
    except Refusal as refusal:
        return f"The declaration and date that you gave now were not applied. {refusal}"


def submit_references() -> None:
    """Queue the reference model of each released version, as the consortium's own submission.

    This happens once for each version, however it was released, so it also tells the vendors.
    """
    submitted = Submission.objects.filter(organisation=None).values("suite")
    waiting = SuiteVersion.objects.released().exclude(pk__in=submitted)
    setbacks.each_act("Queueing a reference model", waiting, _submit_reference)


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
