"""What a submission would cost, before it is made."""

from django.conf import settings
from pydantic import BaseModel, Field

from consortium.members.models import Organisation
from consortium.runs.models import HubModel, Run
from consortium.runs.scheduler import routing, speeds
from consortium.runs.submissions import capacity, planning, quota
from consortium.suites.models import SuiteVersion


class CostEstimate(BaseModel):
    suite: str
    runs: int
    new_runs: int = Field(description="Those that neither public work nor your own has asked for.")
    device_seconds: float | None = Field(
        description="For the new runs. Null until a device that fits has finished some run."
    )
    price: float | None = Field(description="Of that time, if the operator has set a price.")
    currency: str
    fits: bool = Field(description="Whether any worker that has joined can take this model.")
    cost: float = Field(description="What submitting it would take from the quota.")
    quota_left: float


def estimate(
    organisation: Organisation,
    model: HubModel,
    suite: SuiteVersion,
    peak: bool = False,
    hold: bool = False,
) -> CostEstimate:
    hold = hold or not model.is_public
    quote = quota.quote(
        organisation, suite, model, planning.rates_asked_for(suite, peak), hold=hold
    )
    if quote.new:
        capacity.require_room(model, suite)
    # Unsaved, to be weighed only. A run takes as long at any learning rate.
    secret_to = organisation if hold else None
    new = [
        Run(model=model, task=task, protocol=suite.protocol, seed=seed, secret_to=secret_to)
        for task, _, seed in quote.new
    ]
    time, devices = speeds.expected_time(new), list(routing.known_devices())
    return CostEstimate(
        suite=suite.slug,
        runs=len(quote.slots),
        new_runs=len(new),
        device_seconds=3600 * time.hours if time else None,
        price=time.price if time else None,
        currency=settings.CURRENCY,
        fits=all(routing.can_be_taken(run, devices) for run in new),
        cost=quote.cost,
        quota_left=quota.ledger(organisation).left,
    )
