"""Taking a submission: pin the model, count it against the quota, queue its runs."""

from datetime import datetime, timedelta

from django.db.models import Q, QuerySet
from django.utils import timezone

from consortium.members import audit, bylaws, mail, roles
from consortium.members.models import Delegate, Organisation
from consortium.runs import intake, planning
from consortium.runs.hub_names import ModelName, parse_name
from consortium.runs.models import HubModel, Run, Submission
from consortium.spec.errors import Conflict, Refusal, Unavailable
from consortium.suites.models import SuiteVersion

State = Submission.State
QUOTA_PERIOD = timedelta(days=30)
LONGEST_DELAY = timedelta(days=365)
LONGEST_DECLARATION = 4000


class OverQuota(Refusal):
    status = 429
    code = "quota"


def submit(
    delegate: Delegate,
    suite: SuiteVersion,
    model: str,
    revision: str = "",
    *,
    trained_on_suite: str = "",
    publish_after: datetime | None = None,
) -> tuple[Submission, bool]:
    """The submission, and whether it is new. While the Hub is down, it waits to be checked."""
    roles.require_submitter(delegate)
    if not suite.is_open:
        raise Conflict(f"{suite} is not open for submissions.")
    if len(trained_on_suite) > LONGEST_DECLARATION:
        raise Refusal(f"A declaration holds at most {LONGEST_DECLARATION:,} characters.")
    if publish_after and publish_after > timezone.now() + LONGEST_DELAY:
        raise Refusal(f"Publication can be put off by at most {LONGEST_DELAY.days} days.")
    name = parse_name(model, revision)
    try:
        pinned = intake.pin(name)
    except Unavailable:
        pinned = None

    with audit.one_act_at_a_time():
        if earlier := _earlier(delegate.organisation, suite, name, pinned):
            return earlier, False
        if quota_left(delegate.organisation) <= 0:
            raise OverQuota(
                f"{delegate.organisation} has used its {bylaws.current().submission_quota} "
                f"submissions of the last {QUOTA_PERIOD.days} days."
            )
        submission = Submission.objects.create(
            suite=suite,
            organisation=delegate.organisation,
            delegate=delegate,
            requested=str(name),
            trained_on_suite=trained_on_suite.strip(),
            publish_after=publish_after,
            state=State.CHECKING,
        )
        sealed = {"submission": submission.pk, "model": str(name)}
        audit.record(delegate, "submission.made", suite.slug, sealed=sealed)
        if pinned:
            _queue(submission, pinned)
    return submission, True


def _earlier(
    organisation: Organisation, suite: SuiteVersion, name: ModelName, pinned: HubModel | None
) -> Submission | None:
    same = Q(state=State.CHECKING, requested__iexact=str(name))
    if pinned:
        same |= Q(model=pinned)
    own = organisation.submissions.filter(same, suite=suite).exclude(state=State.CANCELLED)
    return own.order_by("created_at").first()


def _queue(submission: Submission, model: HubModel) -> None:
    submission.model, submission.state = model, State.QUEUED
    submission.save()
    submission.runs.set(
        planning.ensure_suite_runs(
            model, submission.suite, submission.purpose, submission.organisation
        )
    )


def quota_left(organisation: Organisation) -> int:
    """A submission is free if it was refused, failed by our fault, or was cancelled unstarted."""
    recent = organisation.submissions.filter(created_at__gt=timezone.now() - QUOTA_PERIOD)
    spent = recent.filter(
        Q(state__in=[State.CHECKING, State.QUEUED, State.FINISHED])
        | Q(state=State.FAILED, runs__state=Run.State.FAILED, runs__fault="model")
        | Q(state=State.CANCELLED, runs__attempts__isnull=False)
    )
    return max(0, bylaws.current().submission_quota - spent.distinct().count())


def retry_intake() -> None:
    """Check the submissions that came while the Hub was down."""
    waiting: QuerySet[Submission] = Submission.objects.filter(state=State.CHECKING)
    for submission in waiting.order_by("created_at")[:10]:
        outcome: HubModel | Refusal
        try:
            outcome = intake.pin(parse_name(submission.requested))
        except Unavailable:
            continue
        except Refusal as refusal:
            outcome = refusal
        with audit.one_act_at_a_time():
            if waiting.filter(pk=submission.pk).exists():
                _conclude_intake(submission, outcome)


def _conclude_intake(submission: Submission, outcome: HubModel | Refusal) -> None:
    assert submission.organisation
    if isinstance(outcome, HubModel):
        twins = submission.organisation.submissions.filter(suite=submission.suite, model=outcome)
        if not twins.exclude(state=State.CANCELLED).exists():
            _queue(submission, outcome)
            return
        outcome = Conflict("Your organisation has already submitted this commit.")
    submission.state, submission.cause = State.REFUSED, str(outcome)
    submission.finished_at = timezone.now()
    submission.save()
    path = f"/submissions/{submission.pk}/"
    mail.notify([submission.organisation], f"{submission} was refused", submission.cause, path)


@audit.one_act_at_a_time()
def submit_references() -> None:
    """Queue the reference model of each released version, as the consortium's own submission."""
    submitted = Submission.objects.filter(organisation=None).values("suite")
    for suite in SuiteVersion.objects.released().exclude(pk__in=submitted):
        model = HubModel.objects.get(hub_id=suite.reference_id, revision=suite.reference_revision)
        _queue(Submission(suite=suite, requested=f"{model.hub_id}@{model.revision}"), model)
