"""What a submission would cost, before it is made."""

from pydantic import BaseModel, Field

from consortium.members.models import Organisation
from consortium.runs import planning, quota, routing
from consortium.runs.models import HubModel, Run
from consortium.runs.speeds import Speeds
from consortium.suites.models import SuiteVersion


class Expectation(BaseModel):
    suite: str
    runs: int
    new_runs: int = Field(description="Those that are neither done nor queued already.")
    device_seconds: float | None = Field(
        description="For the new runs. Null until a device that fits has finished some run."
    )
    fits: bool = Field(description="Whether any worker that has joined can take this model.")
    cost: float = Field(description="Against the quota.")
    quota_left: float


def expect(
    organisation: Organisation, model: HubModel, suite: SuiteVersion, peak: bool = False
) -> Expectation:
    if peak:
        planning.require_peak_rates(suite)
    runs = [
        Run(model=model, task=task, protocol=suite.protocol, seed=seed)
        for task in suite.ordered_tasks()
        for seed in suite.protocol.spec.seeds
    ]
    # A run takes as long at any learning rate.
    at_peak = runs * quota.peak_price(suite) if peak else []
    to_hand = set(quota.runs_to_hand(model, suite).values_list("task", "seed"))
    new = [run for run in runs if (run.task_id, run.seed) not in to_hand] + at_peak
    speeds, devices = Speeds(), sorted(routing.known_devices(), key=routing.preference)
    fitting = [[device for device in devices if routing.fits(run, device)] for run in new]
    seconds = [
        next(filter(None, (speeds.seconds(run, device) for device in its)), None)
        for run, its in zip(new, fitting, strict=True)
    ]
    return Expectation(
        suite=suite.slug,
        runs=len(runs) + len(at_peak),
        new_runs=len(new),
        device_seconds=sum(filter(None, seconds)) if all(seconds) else None,
        fits=all(fitting),
        cost=quota.price(organisation, model, suite, peak),
        quota_left=quota.ledger(organisation).left,
    )
