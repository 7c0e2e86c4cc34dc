"""The motion to uphold a seconded objection to a result."""

from collections.abc import Iterator
from typing import Self

from consortium.governance.models import Vote
from consortium.governance.motions.base import Clause, Motion
from consortium.governance.motions.terms import MotionTerms
from consortium.members.bylaws import Bylaws
from consortium.results.models import Objection
from consortium.results.review import objections
from consortium.spec.errors import Conflict, Refusal


class UpholdObjection(Motion):
    """It names neither the model nor the grounds: a proposal is public, and a review is not."""

    kind = "uphold_objection"

    objection_id: int

    @classmethod
    def create(cls, terms: MotionTerms) -> Self:
        raise Refusal("Object on the result's page. The vote opens when the objection is seconded.")

    @property
    def objection(self) -> Objection:
        return Objection.objects.get(pk=self.objection_id)

    def heading(self) -> str:
        return f"Uphold {self.objection}"

    def clauses(self) -> Iterator[Clause]:
        objection = self.objection
        yield Clause("Objection", "Its grounds, and the answer", objection.get_absolute_url())
        yield Clause("Raised by", str(objection.organisation or "An audit"))
        yield Clause("Rule", objection.get_rule_display())
        yield Clause("Effect", "The result is marked non-compliant, or is never published.")

    def check(self, rules: Bylaws) -> None:
        if not self.objection.is_open:
            raise Conflict("The objection ended before the vote did.")

    def enact(self, rules: Bylaws) -> None:
        objections.decide(self.objection, upheld=True)

    def on_failure(self) -> None:
        """Only the members' word outweighs an audit. Without a quorum, they are asked again."""
        objection = self.objection
        rejected = Vote.objects.filter(proposal__objection=objection, outcome=Vote.Outcome.REJECTED)
        if objection.audit_id is None or rejected.exists():
            objections.decide(objection, upheld=False)

    def recused_bloc(self) -> int | None:
        submitter = self.objection.result.organisation
        return submitter.bloc if submitter else None
