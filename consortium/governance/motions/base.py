"""What every motion can do: be created from a member's terms, be checked, and be enacted."""

from abc import abstractmethod
from collections.abc import Iterator, Mapping
from operator import attrgetter
from typing import Any, ClassVar, Literal, NamedTuple, Self

from consortium.governance.motions.terms import MotionTerms
from consortium.governance.pilots import PilotPlan
from consortium.members.bylaws import Bylaws
from consortium.members.models import Organisation
from consortium.spec.errors import Conflict
from consortium.spec.records import Digest, Record
from consortium.suites.models import SuiteVersion, Task


class Clause(NamedTuple):
    """One line of a motion as voters read it, with the page that says more."""

    label: str
    text: str
    path: str = ""


class Outdated(Conflict):
    """Another motion has changed what this one starts from. Amending it cures that."""


class OnTask(Record):
    """A motion, or a part of one, that names a task."""

    task_digest: Digest

    @property
    def task(self) -> Task:
        return Task.objects.get(digest=self.task_digest)

    def task_clause(self, label: str) -> Clause:
        task = self.task
        return Clause(label, f"{task.spec.definition.title} ({task})", f"/tasks/{task.digest}/")


class Motion(Record):
    """What a proposal would do. It names things by content, so it means the same when enacted.

    Its own fields are what is stored. Its `Terms` are what a member gives.
    """

    kind: ClassVar[str]
    label: ClassVar[str]
    purpose: ClassVar[str]
    needs_supermajority: ClassVar[bool] = False
    Terms: ClassVar[type[MotionTerms]] = MotionTerms
    # The attribute, or dotted path, that gives back each term that has no field of its own name.
    stored_as: ClassVar[Mapping[str, str]] = {}

    format: Literal[1] = 1

    @classmethod
    @abstractmethod
    def create(cls, terms: Any, *_: Any, **__: Any) -> Self:
        """The motion for these `Terms`. This may wait for the Hub."""

    def terms(self) -> dict[str, Any]:
        """What a member would give to create it again."""
        same = self.model_dump(mode="json", include=set(self.Terms.model_fields), exclude_none=True)
        return same | {term: attrgetter(path)(self) for term, path in self.stored_as.items()}

    def require_mover(self, organisation: Organisation) -> None:
        """Refuse a member that has no right to move this. No transaction is open."""

    @abstractmethod
    def heading(self) -> str: ...

    @abstractmethod
    def clauses(self) -> Iterator[Clause]: ...

    def pilot_plan(self) -> PilotPlan | None:
        """What must be piloted before its vote."""
        return None

    def disclosure(self) -> str:
        """What cannot be taken back once it is before the members."""
        return "Its text and its rationale become public, for good."

    def cautions(self) -> Iterator[str]:
        """What voters might overlook: things that are allowed, but seldom meant."""
        return iter(())

    @abstractmethod
    def check(self, rules: Bylaws) -> None:
        """Refuse if it could not be enacted now."""

    @abstractmethod
    def enact(self, rules: Bylaws) -> SuiteVersion | None:
        """Do it, and return the suite version that it bears on. `check` has just passed."""

    def on_failure(self) -> None:
        """Do what follows from its vote ending without an enactment."""

    def recused_bloc(self) -> int | None:
        """The bloc that is recused from its vote, whether it likes it or not."""
        return None

    def also_notified(self) -> set[Organisation]:
        """Who hears of the outcome beside the members."""
        return set()

    def repeats(self, earlier: Self) -> bool:
        """Whether it is, in substance, the same motion."""
        return self == earlier
