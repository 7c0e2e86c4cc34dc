"""Founding a consortium from its charter: the one time that members and rules need no vote."""

from collections.abc import Callable
from pathlib import Path
from typing import Annotated, Any, Literal, Self

from pydantic import Field, model_validator

from consortium.core.lock import global_lock
from consortium.governance import pilots
from consortium.members import bylaws, delegates, organisations
from consortium.members.models import BylawsVersion, Organisation
from consortium.operations.loading import load_suite
from consortium.runs.hub import intake
from consortium.runs.hub.model_names import parse_name
from consortium.spec.errors import Conflict
from consortium.spec.records import Record
from consortium.spec.task import Line

Email = Annotated[str, Field(pattern=r"^[^@\s]+@[^@\s]+\.[^@\s]+$", max_length=254)]


class Founder(Record):
    name: Annotated[Line, Field(max_length=120)]
    kind: Literal["voting", "associate", "vendor"] = "voting"
    affiliate_of: Line | None = None
    delegates: Annotated[tuple[Email, ...], Field(min_length=1)]


class Charter(Record):
    """`suite` is the name of one that ships, or a path relative to the charter."""

    organisations: tuple[Founder, ...]
    chair: Email
    suite: Line
    reference_model: Line | None = None
    pilot_panel: Annotated[tuple[Line, ...], Field(min_length=1)]
    bylaws: dict[str, Any] = Field(default_factory=dict)

    @model_validator(mode="after")
    def _can_govern_itself(self) -> Self:
        heads = [each for each in self.organisations if not each.affiliate_of]
        if sum(each.kind == "voting" for each in heads) < 2:
            raise ValueError("a consortium needs two voting members that are not affiliated")
        for each in self.organisations:
            if each.affiliate_of not in (None, *(head.name for head in heads)):
                raise ValueError(f"{each.name} is an affiliate of {each.affiliate_of}, not listed")
        emails = [email.lower() for each in self.organisations for email in each.delegates]
        if len(set(emails)) < len(emails):
            raise ValueError("a delegate is listed twice")
        members = (each for each in self.organisations if each.kind != "vendor")
        if not any(self.chair in each.delegates for each in members):
            raise ValueError("the chair must be one of a member's delegates")
        return self


def is_founded() -> bool:
    return BylawsVersion.objects.exists()


def _require_unfounded() -> None:
    if is_founded():
        raise Conflict("This consortium has been founded. From now on it changes by vote.")


def found(
    charter: Charter,
    beside: Path = Path(),
    data: Path | None = None,
    say: Callable[[str], object] = lambda line: None,
    **caps: int | None,
) -> dict[str, str]:
    """The path of each delegate's invitation. A founding that fails can be tried again.

    `caps` are those of `load_suite`, and found a trial consortium on a sample of the suite.
    """
    _require_unfounded()
    bylaws.amended(charter.bylaws)
    panel = [intake.pin(parse_name(name)) for name in charter.pilot_panel]
    suite = beside / charter.suite if (beside / charter.suite).is_file() else charter.suite
    load_suite(suite, data=data, reference=charter.reference_model, any_size=True, say=say, **caps)

    invitations: dict[str, str] = {}
    founded: dict[str | None, Organisation] = {}
    with global_lock():
        _require_unfounded()
        bylaws.adopt(charter.bylaws)
        pilots.set_panel(panel)
        for each in sorted(charter.organisations, key=lambda each: bool(each.affiliate_of)):
            head = founded.get(each.affiliate_of)
            founded[each.name] = organisations.register(each.name, each.kind, affiliate_of=head)
            organisations.admit(founded[each.name])
            for email in each.delegates:
                invitations[email] = delegates.send_invitation(
                    founded[each.name], email, as_chair=email == charter.chair
                )
    return invitations
