"""An organisation's quota, as a ledger: what each recent submission costs, and why.

`quote` is the only source of prices: a check shows it, and a submission is charged it. A price is
fixed when a submission is taken, and a waiver when it is cancelled. So nothing that later happens
to the runs, which others share, can raise a cost.
"""

from datetime import datetime, timedelta
from typing import Annotated, NamedTuple
from uuid import UUID

from django.db.models import Exists, OuterRef, Q
from django.utils import timezone
from pydantic import BaseModel, Field

from consortium.core import times
from consortium.core.row_views import From, RowView
from consortium.members import bylaws
from consortium.members.models import Organisation
from consortium.runs.hub.model_names import ModelName
from consortium.runs.models import Attempt, HubModel, Run, Submission
from consortium.runs.submissions import resubmissions, reuse
from consortium.spec.errors import Refusal
from consortium.suites.models import SuiteVersion

State, Waiver, Outcome = Submission.State, Submission.Waiver, Attempt.Outcome

PERIOD = timedelta(days=30)
# Attempts whose time was not lost to a fault of ours.
USEFUL = Q(outcome__in=["", Outcome.DONE, Outcome.MODEL, Outcome.CANCELLED], run__can_pass=False)
_DIGITS = 4


class OverQuota(Refusal):
    status = 429
    code = "quota"


class Charge(RowView):
    cost: float = Field(description="In submissions: 1 is a run of every task.")
    reason: str


class Line(Charge):
    submission: Annotated[UUID, From("pk")]
    model: str
    revision: Annotated[str | None, From("model.revision")]
    suite: Annotated[str, From("suite.slug")]
    submitted_at: Annotated[datetime, From("created_at")]
    counts_until: datetime


class Ledger(BaseModel):
    quota: int
    spent: float
    left: float
    items: list[Line] = Field(description="The submissions of the last 30 days, newest first.")


class Quote(NamedTuple):
    """What would come of submitting a model now."""

    earlier: Submission | None  # The one that it would repeat.
    slots: list[reuse.Slot]
    new: list[reuse.Slot]  # Those that no run is known to fill.
    price: float  # Of the whole submission.
    cost: float  # What it would add to the ledger.


def ledger(organisation: Organisation) -> Ledger:
    recent = organisation.submissions.filter(created_at__gt=timezone.now() - PERIOD)
    lines = [
        Line.of(each, **dict(charge(each)), model=str(each), counts_until=each.created_at + PERIOD)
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
    if submission.state == State.CHECKING:
        return Charge(cost=price, reason="It costs at most this, whatever the Hub answers.")
    if submission.peak:
        return Charge(cost=price, reason="It pays for its new runs, at the peak rates too.")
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
    delayed = attempts.filter(Q(outcome=Outcome.HUB) | Q(excused=True)).exclude(Exists(since))
    if submission.state == State.CHECKING or delayed.exists():
        return Waiver.OUTAGE
    own = attempts.filter(USEFUL, started_at__gte=submission.created_at)
    return "" if own.exists() else Waiver.UNUSED


def quote(
    organisation: Organisation,
    suite: SuiteVersion,
    model: HubModel | None,
    rates: list[float],
    *,
    hold: bool = False,
    name: ModelName | None = None,
) -> Quote:
    """Every task at one rate costs 1. For a commit that it has had published, only new runs count.

    With no `model`, as while the Hub is down, this is the most that it can come to.
    """
    earlier = resubmissions.earlier(organisation, suite, model, rates, name)
    slots = unpaid = reuse.slots(suite, rates)
    if earlier:
        model, hold = earlier.model or model, hold or earlier.is_held
        unpaid = reuse.slots(suite, earlier.lacking(rates))
    new = slots
    if model:
        found = reuse.known_runs(organisation, model, slots, held=hold)
        new = [slot for slot, run in zip(slots, found, strict=True) if run is None]
        if model.results.filter(organisation=organisation).exclude(published_at=None).exists():
            unpaid = [slot for slot in unpaid if slot in new]
    price = len(unpaid) * len(rates) / len(slots) + (earlier.price if earlier else 0)
    return Quote(earlier, slots, new, price, to_pay(earlier, price) if earlier else price)


def to_pay(submission: Submission, price: float) -> float:
    """What the ledger gains if it goes on at this price, beyond what it is charged now."""
    counts = submission.created_at > timezone.now() - PERIOD
    return round(price - charge(submission).cost, _DIGITS) if counts else 0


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
            when = times.in_words(line.counts_until)
            raise OverQuota(f"{message} Enough is free again on {when}.")
    raise OverQuota(message)
