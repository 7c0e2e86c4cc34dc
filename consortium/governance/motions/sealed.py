"""Motions on a sealed task: who else may read its test items, and when everyone may."""

from collections.abc import Iterator
from typing import Annotated, Self

from django.db.models import QuerySet
from pydantic import Field

from consortium.governance import fingerprinting, next_version, rights, secrecy
from consortium.governance.motions.base import Clause, Motion, OnTask
from consortium.governance.motions.terms import Choices, Input, MotionTerms, Name
from consortium.members import roles
from consortium.members.bylaws import Bylaws
from consortium.members.models import Organisation
from consortium.spec.errors import Conflict, Refusal
from consortium.suites import sealing, visibility
from consortium.suites.models import SuiteVersion, Task
from consortium.suites.splits import salt_of

MOST_CUSTODIANS = 10


def _sealed_tasks(chosen: str) -> Choices:
    """A withdrawn task, or an earlier text of one, is offered only by its own page."""
    tasks = rights.sealed_in_play() | _shown_with_digest(chosen)
    return [(each.digest, f"{each.name} ({each.digest[:12]})") for each in tasks]


def _shown_with_digest(digest: str) -> QuerySet[Task]:
    return sealing.sealed_tasks().filter(pk__in=rights.shown_tasks(), digest=digest)


class OnSealedTask(OnTask, Motion):
    stored_as = {"task": "task_digest"}

    class Terms(MotionTerms):
        task: Annotated[
            Name,
            Field(description="A sealed task's digest, or its name if no other has it."),
            Input("Sealed task", choices=_sealed_tasks, depends_on="task"),
        ]

    @staticmethod
    def find(name: str) -> str:
        """By its digest; or by its name, among those that are in play."""
        shown = _shown_with_digest(name.strip())
        found = list(shown or rights.sealed_in_play().filter(name=name.strip()))
        if len(found) > 1:
            raise Refusal(f"{len(found)} sealed tasks are named {name}. Give the digest of one.")
        if not found:
            raise Refusal(f"No sealed task is named {name[:64]!r}.")
        return found[0].digest

    def clauses(self) -> Iterator[Clause]:
        yield self.task_clause("Task")

    def check(self, rules: Bylaws) -> None:
        fingerprinting.catch_up()
        if sealing.may_read(None, self.task):
            raise Conflict(f"{self.task} has been opened, so anyone can read it.")


class NameCustodians(OnSealedTask):
    kind = "name_custodians"
    label = "Name a sealed task's custodians"
    purpose = "Some members may read a sealed task's test items, to check them for the rest."

    custodians: tuple[str, ...]

    class Terms(OnSealedTask.Terms):
        custodians: Annotated[
            list[Name],
            Input(
                help="They take the place of any earlier custodians.",
                choices=lambda: roles.members().order_by("name").values_list("slug", "name"),
            ),
        ] = Field([], description="Members' slugs, in place of any earlier ones.")

    @classmethod
    def create(cls, terms: Terms) -> Self:
        if len(terms.custodians) > MOST_CUSTODIANS:
            raise Refusal(f"A task has at most {MOST_CUSTODIANS} custodians.")
        custodians = tuple(sorted(set(terms.custodians)))
        return cls(task_digest=cls.find(terms.task), custodians=custodians)

    def heading(self) -> str:
        return f"Name the custodians of {self.task}"

    def named(self) -> list[Organisation]:
        return list(Organisation.objects.filter(slug__in=self.custodians).order_by("slug"))

    def clauses(self) -> Iterator[Clause]:
        yield from super().clauses()
        yield from (Clause("Custodian", o.name, f"/organisations/{o.slug}/") for o in self.named())
        yield Clause(
            "Effect",
            "Beside the proposer, these and no others may read its test items. Each read is in the "
            "audit log, and from the first one their bloc's results say that it has seen them.",
        )

    def check(self, rules: Bylaws) -> None:
        super().check(rules)
        if strangers := set(self.custodians) - {member.slug for member in roles.members()}:
            raise Conflict(f"A custodian must be a member, and {min(strangers)[:60]!r} is none.")
        if self.named() == sealing.custodians(self.task):
            raise Conflict(f"This does not change the custodians of {self.task}.")

    def enact(self, rules: Bylaws) -> None:
        sealing.name_custodians(self.task, self.named(), secrecy.twins(self.task))


class OpenTask(OnSealedTask):
    kind = "open_task"
    label = "Open a sealed task"
    purpose = "Once no open version holds it, its items and all outputs on it become public."

    @classmethod
    def create(cls, terms: OnSealedTask.Terms) -> Self:
        return cls(task_digest=cls.find(terms.task))

    def heading(self) -> str:
        return f"Open the sealed task {self.task}"

    def clauses(self) -> Iterator[Clause]:
        yield from super().clauses()
        yield Clause(
            "Effect",
            "Its test items, its salt and the outputs of published results become public for good, "
            "and every bundle with it can be checked in full.",
        )

    def require_mover(self, organisation: Organisation) -> None:
        task = self.task
        proposers = task.keepers.filter(roles.in_bloc("organisation", organisation), proposed=True)
        if not (visibility.released().contains(task) or proposers.exists()):
            raise Conflict(f"{task} has never been released, so its items are its proposer's own.")

    def check(self, rules: Bylaws) -> None:
        super().check(rules)
        task, salt, twins = self.task, salt_of(self.task), set(secrecy.twins(self.task))
        # An amendment keeps the salt, which would confirm guesses at the amended task's rows.
        same = [each for each in rights.sealed_in_play() if each in twins or salt_of(each) == salt]
        for each in same:
            named = str(task) if each == task else f"Another form of {task}, {each},"
            if serving := SuiteVersion.objects.open().filter(tasks=each).first():
                raise Conflict(
                    f"{named} still serves in {serving}. Retire it, and close that first."
                )
            if (draft := next_version.draft()) and draft.tasks.contains(each):
                raise Conflict(f"{named} is still in the next version. Retire it first.")
            if rights.pending_tasks().contains(each):
                raise Conflict(f"{named} is before the members. Wait for that proposal to end.")

    def enact(self, rules: Bylaws) -> None:
        sealing.open_task(self.task)
