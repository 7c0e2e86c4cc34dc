"""The motion by which a member objects to a self-run result."""

from collections.abc import Iterator
from typing import Any, Self

from consortium.governance.models import Kind
from consortium.governance.motions.base import Clause, Motion
from consortium.launches import confirming, self_runs
from consortium.launches.models import SelfRun
from consortium.members.bylaws import Bylaws
from consortium.members.models import Organisation
from consortium.spec.errors import Conflict, Refusal


class StrikeSelfRun(Motion):
    """Such a result has no confidential review, so an objection to it is public from the start."""

    kind = Kind.STRIKE_SELF_RUN

    result: str

    @classmethod
    def create(cls, result: str) -> Self:
        if not self_runs.listed().filter(pk=result.strip()).exists():
            raise Refusal(f"No self-run result has the id {result[:20]!r}.")
        return cls(result=result.strip())

    @property
    def self_run(self) -> SelfRun:
        return SelfRun.objects.get(pk=self.result)

    def terms(self) -> dict[str, Any]:
        return {"result": self.result}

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

    def barred_bloc(self) -> int | None:
        return self.self_run.organisation.bloc

    def outsiders(self) -> set[Organisation]:
        return {self.self_run.organisation}
