"""The rules that members set by vote. Each amendment is a new version."""

import fractions
from collections.abc import Iterator, Mapping
from typing import Annotated, Any, Self

from pydantic import BeforeValidator, Field, ValidationError

from consortium.core.lock import global_lock
from consortium.members import audit_log, units
from consortium.members.models import BylawsVersion
from consortium.spec.errors import Refusal
from consortium.spec.records import Record

# With or without a limit, a larger count is a mistake.
MOST_PARAMETERS = 10**14

Days = Annotated[float, Field(ge=0, le=3650), units.DAYS, BeforeValidator(units.DAYS.read)]
Share = Annotated[float, Field(ge=0, le=1), units.SHARE, BeforeValidator(units.SHARE.read)]
Whole = Annotated[int, units.COUNT, BeforeValidator(units.COUNT.read)]
Count = Annotated[Whole, Field(ge=0, le=10**6)]
# Kept as two integers so that exactly two thirds is never lost to rounding.
Fraction = Annotated[str, units.FRACTION, BeforeValidator(units.FRACTION.read)]
Size = Annotated[int, Field(gt=0, le=MOST_PARAMETERS)]
Limit = Annotated[Size | None, units.LIMIT, BeforeValidator(units.read_limit)]
Allowance = Annotated[bool, units.SWITCH, BeforeValidator(units.SWITCH.read)]
Switch = Annotated[bool | None, units.SWITCH, BeforeValidator(units.SWITCH.read)]

SHORTEST_VOTE_DAYS = 1 / (24 * 60)
# Release 0.2 granted these with no vote, and results rest on them. Never add to it.
GRANTED_WITHOUT_VOTE = ("held_results", "self_run_results")


class Bylaws(Record):
    """A default is what a new consortium is founded with."""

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
    max_parameters: Limit = Field(
        None,
        description="The size of the largest model that is accepted. With none, it is the largest "
        "that a worker can hold.",
    )
    submission_quota: Count = Field(10, description="Submissions per organisation in 30 days.")
    preview_quota: Count = Field(30, description="Previews per organisation in 30 days.")
    voters_need_second_factor: Switch = Field(
        None, description="Whether a ballot takes a login with a second factor."
    )
    held_results: Allowance = Field(
        True, description="Whether a submitter may hold a result, as a private model needs."
    )
    self_run_results: Allowance = Field(
        True, description="Whether a vendor may list a result that it has run itself."
    )
    self_run_days: Days = Field(
        90, description="How long a self-run result may stay unconfirmed before it lapses."
    )

    @classmethod
    def as_adopted(cls, rules: Mapping[str, Any]) -> Self:
        """Stored rules. A right that a later release has added is off until the members vote."""
        on = {name for name, field in cls.model_fields.items() if field.default is True}
        return cls.model_validate({**dict.fromkeys(on - {*GRANTED_WITHOUT_VOTE}, False), **rules})

    @property
    def size_limit(self) -> int:
        return self.max_parameters or MOST_PARAMETERS

    def values(self) -> dict[str, Any]:
        """Every rule. A switch that was never set is off."""
        return {name: bool(value) if _unit(name) is units.SWITCH else value for name, value in self}


def _unit(name: str) -> units.Unit:
    return next(each for each in Bylaws.model_fields[name].metadata if isinstance(each, units.Unit))


def shown(name: str, value: Any) -> str:
    """A rule's value in words that an amendment can use too."""
    return _unit(name).show(value)


def current() -> Bylaws:
    latest = BylawsVersion.objects.order_by("number").last()
    return Bylaws.as_adopted(latest.rules) if latest else Bylaws()


def read(name: str, value: Any) -> Any:
    """A rule's value, from a number or from words such as `shown` gives."""
    if name not in Bylaws.model_fields:
        raise Refusal(
            f"There is no bylaw {name[:60]!r}. There are: {', '.join(Bylaws.model_fields)}."
        )
    try:
        value = getattr(Bylaws.model_validate({name: value}), name)
    except ValidationError as error:
        raise Refusal(f"{name} {_fault(name, error.errors()[0])}.") from error
    if _unit(name) is units.FRACTION and fractions.Fraction(value) >= 1:
        raise Refusal(f"{name} must be less than 1.")
    return value


def _fault(name: str, error: Mapping[str, Any]) -> str:
    for bound, words in {"ge": "at least", "gt": "more than", "le": "at most"}.items():
        if bound in error.get("ctx", ()):
            return f"must be {words} {shown(name, error['ctx'][bound])}"
    return f"must be {_unit(name).wanted}"


def amended(changes: Mapping[str, Any]) -> Bylaws:
    """The bylaws as they would stand after the changes."""
    return current().model_copy(update={name: read(name, v) for name, v in changes.items()})


def require_workable(changes: Mapping[str, Any]) -> None:
    """Refuse a motion for values from which no later vote could recover, or that mean nothing."""
    if (days := changes.get("vote_days", 1)) < SHORTEST_VOTE_DAYS:
        raise Refusal(
            f"A vote (vote_days) must last at least a minute, not {shown('vote_days', days)}: "
            "nobody could cast a ballot, not even to undo this."
        )
    if fractions.Fraction(share := changes.get("supermajority", 1)) < fractions.Fraction(1, 2):
        raise Refusal(
            f"A supermajority must be at least 1/2, not {share}: yes must always outnumber no."
        )


def cautions(changes: Mapping[str, Any]) -> Iterator[str]:
    """What voters should know of values that are allowed, but seldom meant."""
    rules = current().model_copy(update=changes)
    quorum, majority = map(fractions.Fraction, (rules.quorum, rules.supermajority))
    no_panel = rules.panel_size < rules.min_panel_size
    remarks = [
        ("vote_days", rules.vote_days < 3, "A vote could open and close within one weekend."),
        ("quorum", quorum < 0.25, "A few members could decide for all."),
        ("quorum", quorum > 0.75, "A few absentees could stop every vote, one to undo this too."),
        ("supermajority", majority <= 0.5, "A simple majority could change suites and bylaws."),
        ("supermajority", majority > 0.8, "A few members could block every change."),
        ("review_days", rules.review_days < 1, "Members would have no time to review a result."),
        ("objection_days", rules.objection_days < 1, "Objections would lapse before a second."),
        ("panel_size", no_panel, "No panel would be large enough for a link."),
        ("min_panel_size", no_panel, "No panel would be large enough for a link."),
        ("max_parameters", rules.size_limit < 10**8, "Nearly every model would be too large."),
        ("submission_quota", not rules.submission_quota, "Nobody could submit a model."),
        (
            "voters_need_second_factor",
            rules.voters_need_second_factor,
            "Delegates must set up a second factor, and make new tokens, before they next vote.",
        ),
    ]
    yield from dict.fromkeys(text for name, odd, text in remarks if odd and name in changes)


@global_lock()
def adopt(changes: Mapping[str, Any]) -> BylawsVersion:
    """Only the founding and the enactment of a vote may call this."""
    version = BylawsVersion.objects.create(
        number=BylawsVersion.objects.count() + 1, rules=amended(changes).to_json()
    )
    audit_log.record(None, "bylaws.adopted", f"version {version.number}", changes=dict(changes))
    return version
