"""An organisation's quota, as a ledger: what each recent submission costs, and why.

A price is fixed when a submission is queued, and a waiver when it is cancelled. So nothing that
later happens to the runs, which others share, can raise a cost.
"""

from datetime import datetime, timedelta
from uuid import UUID

from django.db.models import Exists, OuterRef, Q, QuerySet
from django.utils import timezone
from pydantic import BaseModel, Field

from consortium.members import bylaws
from consortium.members.models import Organisation
from consortium.runs.models import Attempt, HubModel, Run, Submission
from consortium.spec.errors import Refusal
from consortium.spec.peak import other_rates
from consortium.suites.models import SuiteVersion

State, Waiver, Outcome = Submission.State, Submission.Waiver, Attempt.Outcome

PERIOD = timedelta(days=30)
# Attempts whose time was not lost to a fault of ours.
USEFUL = Q(outcome__in=["", Outcome.DONE, Outcome.MODEL, Outcome.CANCELLED], run__can_pass=False)
_DIGITS = 4


class OverQuota(Refusal):
    status = 429
    code = "quota"


class Charge(BaseModel):
    cost: float = Field(description="In submissions: 1 is a run of every task.")
    reason: str


class Line(Charge):
    submission: UUID
    model: str
    suite: str
    submitted_at: datetime
    counts_until: datetime


class Ledger(BaseModel):
    quota: int
    spent: float
    left: float
    items: list[Line] = Field(description="The submissions of the last 30 days, newest first.")


def ledger(organisation: Organisation) -> Ledger:
    recent = organisation.submissions.filter(created_at__gt=timezone.now() - PERIOD)
    lines = [
        Line(
            **dict(charge(each)),
            submission=each.pk,
            model=str(each),
            suite=each.suite.slug,
            submitted_at=each.created_at,
            counts_until=each.created_at + PERIOD,
        )
        for each in recent.select_related("model", "suite").order_by("-created_at")
    ]
    quota = bylaws.current().submission_quota
    spent = round(sum(line.cost for line in lines), _DIGITS)
    return Ledger(quota=quota, spent=spent, left=max(0, round(quota - spent, _DIGITS)), items=lines)


def charge(submission: Submission) -> Charge:
    price = submission.price
    if submission.state == State.REFUSED:
        return Charge(cost=0, reason="It was refused before it ran.")
    if submission.state == State.FAILED:
        if any(run.is_models_fault for run in submission.runs.filter(state=Run.State.FAILED)):
            return Charge(cost=price, reason="The model failed on a worker, which used its time.")
        return Charge(cost=0, reason="It stopped through a fault of ours, or of the Hub's.")
    if submission.state == State.CANCELLED:
        if submission.waiver:
            return Charge(cost=0, reason=submission.get_waiver_display())
        return Charge(cost=price, reason="It was called off after workers had spent time on it.")
    if submission.peak:
        return Charge(cost=price, reason="It pays for a run of every task at each new rate.")
    if price < 1:
        return Charge(cost=price, reason="It pays only for the runs that this version adds.")
    return Charge(cost=price, reason="It is run on every task.")


def waiver(submission: Submission) -> str:
    """Why cancelling it now would be free, or nothing."""
    if submission.state == State.FAILED:
        return Waiver.OUR_FAULT
    attempts = Attempt.objects.filter(run__submissions=submission)
    since = attempts.filter(
        Q(outcome=Outcome.DONE) | Q(fraction__gt=0), pk__gt=OuterRef("pk"), run=OuterRef("run")
    )
    held_up = attempts.filter(Q(outcome=Outcome.HUB) | Q(excused=True)).exclude(Exists(since))
    if submission.state == State.CHECKING or held_up.exists():
        return Waiver.OUTAGE
    own = attempts.filter(USEFUL, started_at__gte=submission.created_at)
    return "" if own.exists() else Waiver.UNUSED


def runs_to_hand(model: HubModel, suite: SuiteVersion) -> QuerySet[Run]:
    """Those of a submission's runs that are done already, or that others have asked for."""
    return Run.objects.filter(
        model=model,
        task__suites=suite,
        protocol=suite.protocol,
        seed__in=suite.protocol.spec.seeds,
        mode=Run.Mode.TRAIN,
        original=None,
        discarded_at=None,
    ).exclude(state__in=[Run.State.FAILED, Run.State.CANCELLED])


def price(
    organisation: Organisation, model: HubModel | None, suite: SuiteVersion, peak: bool = False
) -> float:
    """With no model, the most that it can come to."""
    base = _base_price(organisation, model, suite, peak) if model else 1
    return base + (peak_price(suite) if peak else 0)


def peak_price(suite: SuiteVersion) -> int:
    """1 for each rate beyond the base one."""
    return len(other_rates(suite.protocol.spec, suite.peak_rates))


def _base_price(
    organisation: Organisation, model: HubModel, suite: SuiteVersion, peak: bool
) -> float:
    """1; or, for a commit that it has had published already, the share of new runs."""
    published = organisation.submissions.filter(model=model, results__published_at__isnull=False)
    if not (published if peak else published.exclude(suite=suite)).exists():
        return 1
    needed = suite.entries.count() * len(suite.protocol.spec.seeds)
    return 1 - runs_to_hand(model, suite).count() / needed


def require(organisation: Organisation, cost: float) -> None:
    book = ledger(organisation)
    if round(cost, _DIGITS) <= book.left:
        return
    used = f"{book.spent:.3g} of " if book.left else ""
    message = (
        f"{organisation} has used {used}its {book.quota} submissions of the last "
        f"{PERIOD.days} days, and this one costs {cost:.3g}."
    )
    left = book.quota - book.spent
    for line in reversed(book.items):
        if (left := round(left + line.cost, _DIGITS)) >= round(cost, _DIGITS):
            when = f"{line.counts_until:%-d %B %Y, %H:%M} UTC"
            raise OverQuota(f"{message} Enough is free again on {when}.")
    raise OverQuota(message)
