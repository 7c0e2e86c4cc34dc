"""The motion by which a member objects to a self-run result."""

from collections.abc import Iterator
from typing import Annotated, Self

from pydantic import Field

from consortium.governance.motions.base import Clause, Motion
from consortium.governance.motions.terms import Input, MotionTerms, Text
from consortium.launches import confirming, self_runs
from consortium.launches.models import SelfRun
from consortium.members.bylaws import Bylaws
from consortium.members.models import Organisation
from consortium.spec.errors import Conflict, Refusal


class StrikeSelfRun(Motion):
    """Such a result has no confidential review, so an objection to it is public from the start."""

    kind = "strike_self_run"
    label = "Object to a self-run result"
    purpose = "Your grounds stand on its page at once, and a vote can strike it."

    result: str

    class Terms(MotionTerms):
        result: Annotated[Text, Input(help="The self-run result's id.")] = Field(
            max_length=20, description="A self-run result's id."
        )

    @classmethod
    def create(cls, terms: Terms) -> Self:
        if not self_runs.listed().filter(pk=terms.result.strip()).exists():
            raise Refusal(f"No self-run result has the id {terms.result!r}.")
        return cls(result=terms.result.strip())

    @property
    def self_run(self) -> SelfRun:
        return SelfRun.objects.get(pk=self.result)

    def heading(self) -> str:
        return f"Strike {self.self_run}"

    def clauses(self) -> Iterator[Clause]:
        it = self.self_run
        yield Clause("Result", f"{it.name}, run by {it.organisation}", it.get_absolute_url())
        yield Clause("Effect", "Its page, badge and citation say that a vote has struck it.")

    def check(self, rules: Bylaws) -> None:
        if (it := self.self_run).state in (SelfRun.State.STRUCK, SelfRun.State.CONTRADICTED):
            raise Conflict(f"This result is already marked “{it.get_state_display()}”.")

    def enact(self, rules: Bylaws) -> None:
        it, finding = self.self_run, "The members upheld an objection to it."
        confirming.conclude(it, SelfRun.State.STRUCK, finding, it.result)

    def recused_bloc(self) -> int | None:
        return self.self_run.organisation.bloc

    def also_notified(self) -> set[Organisation]:
        return {self.self_run.organisation}
