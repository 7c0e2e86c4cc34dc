"""Motions to add, retire and replace a task."""

from collections.abc import Iterator
from dataclasses import replace
from datetime import timedelta
from typing import Annotated, Any, Literal, Self

from django.utils import timezone
from pydantic import Field

from consortium.governance import next_version, secrecy
from consortium.governance.motions.base import Clause, Motion, OnTask
from consortium.governance.motions.entering import Entering, EnteringTerms, Freezing
from consortium.governance.motions.terms import Choices, Input, MotionTerms, Name
from consortium.governance.pilots import PilotPlan
from consortium.members.bylaws import Bylaws
from consortium.members.models import Organisation
from consortium.spec.errors import Conflict, Refusal
from consortium.suites import sealing, store, versions
from consortium.suites.models import SuiteVersion, Task
from consortium.taskdata.documents import write_document

Cause = Literal["", "defeated", "compromised"]
CAUSES = [
    ("", "None: it has served its term"),
    ("defeated", "It is defeated: it no longer tells models apart"),
    ("compromised", "It is compromised: its items have leaked, or are wrong"),
]


def _next_tasks() -> Choices:
    return [(task.name, task.name) for task in next_version.so_far().ordered_tasks()]


class LeavingTerms(MotionTerms):
    task: Annotated[Name, Input("Task to retire", choices=_next_tasks)] = Field(
        description="The name of the task that is retired."
    )
    cause: Annotated[Cause, Input(choices=lambda: CAUSES)] = ""


class Leaving(OnTask):
    """A task that would leave the suite. With a cause, it need not have served its term."""

    cause: Cause

    @classmethod
    def find(cls, terms: LeavingTerms) -> Self:
        tasks = next_version.so_far().ordered_tasks()
        for task in tasks:
            if terms.task.strip() in (task.name, task.digest):
                return cls(task_digest=task.digest, cause=terms.cause)
        names = ", ".join(task.name for task in tasks)
        raise Conflict(f"The next version has no task {terms.task[:64]!r}. It has: {names}.")

    def clauses(self) -> Iterator[Clause]:
        yield self.task_clause("Retires")
        yield Clause("Cause", f"It is {self.cause}" if self.cause else "None: it has served")

    def check(self, rules: Bylaws) -> list[Task]:
        """The tasks that would remain."""
        task, tasks = self.task, next_version.so_far().ordered_tasks()
        if task not in tasks:
            raise Conflict(f"{task} has already been retired or replaced.")
        first = SuiteVersion.objects.released().filter(tasks=task).last()
        if first and first.released_at and not self.cause:
            served_at = first.released_at + timedelta(days=rules.task_service_days)
            if timezone.now() < served_at:
                raise Conflict(
                    f"{task} serves {rules.task_service_days:g} days, until {served_at:%Y-%m-%d}. "
                    "Before that, the motion must say that it is defeated or compromised."
                )
        return [other for other in tasks if other != task]


def _differ_only_in_salt(old: Task, new: Task) -> bool:
    def contents(task: Task) -> object:
        frozen, items = task.spec, store.items(task, "test", sealing.SERVER)
        unsalted = {item.model_copy(update={"salt": None}) for item in items}
        return frozen.definition, frozen.snapshots.train, frozen.snapshots.validation, unsalted

    return contents(old) == contents(new)


def _draft_with(tasks: list[Task]) -> SuiteVersion:
    draft = next_version.open_draft()
    versions.set_tasks(draft, tasks)
    return draft


class TaskMotion(Motion):
    """A motion that brings in a task."""

    needs_supermajority = True

    entering: Entering

    def pilot_plan(self) -> PilotPlan:
        return PilotPlan(self.entering.task)

    def disclosure(self) -> str:
        task = self.entering.task
        sizes = task.spec.sizes
        practice = sizes.train + sizes.validation
        rows = f"all its {practice + sizes.test:,} rows, the test too, as it is not sealed"
        if not sealing.may_read(None, task):
            rows = f"its {practice:,} practice rows, but not its {sizes.test:,} sealed test rows"
        return (
            f"{super().disclosure()} Every member can then read {rows}. "
            "A row that has been readable can never be sealed."
        )

    def terms(self) -> dict[str, Any]:
        definition = write_document(self.entering.task.spec.definition)
        return super().terms() | {"definition": definition, "owner": self.entering.owner}

    def require_mover(self, organisation: Organisation) -> None:
        secrecy.refuse_outsider(self.entering.task, organisation)

    def repeats(self, earlier: Self) -> bool:
        return self.entering.is_like(earlier.entering)


class AddTask(TaskMotion):
    kind = "add_task"
    label = "Add a task"
    purpose = "Its data is checked, and it is piloted on a panel of models before the vote."
    Terms = EnteringTerms

    @classmethod
    def create(cls, terms: EnteringTerms, freezing: Freezing) -> Self:
        return cls(entering=freezing.freeze(terms))

    def heading(self) -> str:
        return f"Add the task {self.entering.task}"

    def clauses(self) -> Iterator[Clause]:
        return self.entering.clauses()

    def check(self, rules: Bylaws) -> None:
        self.entering.check(next_version.so_far().ordered_tasks())

    def enact(self, rules: Bylaws) -> SuiteVersion:
        return _draft_with([*next_version.so_far().ordered_tasks(), self.entering.task])


class RetireTask(Motion):
    kind = "retire_task"
    label = "Retire a task"
    purpose = "The task leaves the next version. Released versions keep it, and their results."
    needs_supermajority = True
    Terms = LeavingTerms
    stored_as = {"task": "leaving.task.name", "cause": "leaving.cause"}

    leaving: Leaving

    @classmethod
    def create(cls, terms: LeavingTerms) -> Self:
        return cls(leaving=Leaving.find(terms))

    def heading(self) -> str:
        return f"Retire the task {self.leaving.task}"

    def clauses(self) -> Iterator[Clause]:
        return self.leaving.clauses()

    def check(self, rules: Bylaws) -> None:
        if not self.leaving.check(rules):
            raise Conflict(f"Retiring {self.leaving.task} would leave the suite with no task.")

    def enact(self, rules: Bylaws) -> SuiteVersion:
        return _draft_with(self.leaving.check(rules))

    def repeats(self, earlier: Self) -> bool:
        return self.leaving.task_digest == earlier.leaving.task_digest


class ReplaceTask(TaskMotion):
    kind = "replace_task"
    label = "Replace a task"
    purpose = "One vote retires a task and adds another, which may keep its name."
    stored_as = RetireTask.stored_as

    leaving: Leaving

    class Terms(EnteringTerms, LeavingTerms):
        pass

    @classmethod
    def create(cls, terms: Terms, freezing: Freezing) -> Self:
        leaving = Leaving.find(terms)
        return cls(leaving=leaving, entering=replace(freezing, replaces=leaving.task).freeze(terms))

    def pilot_plan(self) -> PilotPlan:
        return PilotPlan(self.entering.task, replaces=self.leaving.task)

    def heading(self) -> str:
        old, new = self.leaving.task, self.entering.task
        return f"Replace the task {old} with {'a revision' if old.name == new.name else new}"

    def clauses(self) -> Iterator[Clause]:
        yield from self.leaving.clauses()
        yield from self.entering.clauses()

    def _rows_kept(self) -> int:
        """How many sealed test rows the new task takes over from the old."""
        old, new = self.leaving.task, self.entering.task
        return secrecy.shared_test_rows(new, old) if new.is_sealed else 0

    def cautions(self) -> Iterator[str]:
        if kept := self._rows_kept():
            total = self.entering.task.spec.sizes.test
            yield f"Of its {total:,} sealed test rows, {kept:,} are those of the task it replaces."

    def check(self, rules: Bylaws) -> None:
        old, new = self.leaving.task, self.entering.task
        if new == old:
            raise Refusal(f"The new task is {old} itself, unchanged.")
        self.entering.check(self.leaving.check(rules))
        kept = self._rows_kept()
        if kept and self.leaving.cause == "compromised":
            raise Conflict(
                f"{old} is compromised, and {kept:,} of its test rows would be sealed again. "
                "Give the new task rows of its own."
            )
        if kept == new.spec.sizes.test and _differ_only_in_salt(old, new):
            raise Refusal(f"This renews nothing: all {kept:,} test rows are those of {old}.")

    def enact(self, rules: Bylaws) -> SuiteVersion:
        old, new = self.leaving.task, self.entering.task
        tasks = next_version.so_far().ordered_tasks()
        return _draft_with([new if task == old else task for task in tasks])
