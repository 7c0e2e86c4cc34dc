"""The rules that members set by vote. Each amendment is a new version."""

from collections.abc import Mapping
from typing import Annotated, Any

from pydantic import Field, ValidationError

from consortium.members import audit
from consortium.members.models import BylawsVersion
from consortium.spec.errors import Refusal
from consortium.spec.records import Record, explain

Days = Annotated[float, Field(ge=0, le=3650)]
Share = Annotated[float, Field(ge=0, le=1)]
Count = Annotated[int, Field(ge=0, le=10**6)]
# Kept as two integers so that exactly two thirds is never lost to rounding.
Fraction = Annotated[str, Field(pattern=r"^[1-9][0-9]?/[1-9][0-9]?$")]


class Bylaws(Record):
    vote_days: Annotated[Days, Field(gt=0)] = Field(14, description="How long a vote lasts.")
    quorum: Fraction = Field("1/2", description="More than this share of voters must take part.")
    supermajority: Fraction = Field(
        "2/3", description="Yes votes needed, of yes plus no, to change a suite, protocol or bylaw."
    )
    return_days: Days = Field(30, description="How long a rejected motion waits to return.")
    task_service_days: Days = Field(
        180, description="How long a task serves before it can be retired without cause."
    )
    overlap_days: Days = Field(
        180, description="How long a suite version takes submissions after the next is released."
    )
    review_days: Days = Field(14, description="How long members see a result before the public.")
    objection_days: Days = Field(
        30, description="How long an objection has to be upheld before it lapses."
    )
    retest_share: Share = Field(
        0.1, description="The share of runs that are tested again from their stored adapter."
    )
    retrain_share: Share = Field(0.02, description="The share of runs that are trained again.")
    panel_size: Count = Field(12, description="How many models a release names as its panel.")
    min_panel_size: Annotated[Count, Field(ge=4)] = Field(
        5, description="The fewest models from which two suite versions are linked."
    )
    max_link_error: Share = Field(0.1, description="The largest leave-one-out error of a link.")
    max_parameters: Annotated[int, Field(gt=0, le=10**14)] = Field(
        35_000_000_000, description="The size of the largest model that is accepted."
    )
    submission_quota: Count = Field(10, description="Submissions per organisation in 30 days.")
    preview_quota: Count = Field(30, description="Previews per organisation in 30 days.")


def current() -> Bylaws:
    latest = BylawsVersion.objects.order_by("number").last()
    return Bylaws.model_validate(latest.rules) if latest else Bylaws()


def amended(changes: Mapping[str, Any]) -> Bylaws:
    """The bylaws as they would stand after the changes."""
    try:
        rules = Bylaws.model_validate(current().to_json() | dict(changes))
    except ValidationError as error:
        raise Refusal(f"These are not valid bylaws: {explain(error)}.") from error
    for name in ("quorum", "supermajority"):
        numerator, denominator = map(int, getattr(rules, name).split("/"))
        if numerator >= denominator:
            raise Refusal(f"These are not valid bylaws: {name} must be less than 1.")
    return rules


@audit.one_act_at_a_time()
def adopt(changes: Mapping[str, Any]) -> BylawsVersion:
    """Only the founding and the enactment of a vote may call this."""
    version = BylawsVersion.objects.create(
        number=BylawsVersion.objects.count() + 1, rules=amended(changes).to_json()
    )
    audit.record(None, "bylaws.adopted", f"version {version.number}", changes=dict(changes))
    return version
