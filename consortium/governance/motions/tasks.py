"""Motions to add, retire and replace a task."""

from collections.abc import Iterator
from dataclasses import replace
from datetime import timedelta
from typing import Any, Literal, Self

from django.utils import timezone

from consortium.governance import next_version, secrecy
from consortium.governance.models import Kind
from consortium.governance.motions.base import Clause, Motion
from consortium.governance.motions.entering import Entering, Freezing, Uploads
from consortium.governance.pilots import Trial
from consortium.members.bylaws import Bylaws
from consortium.members.models import Organisation
from consortium.spec.errors import Conflict, Refusal
from consortium.spec.records import Digest, Record
from consortium.suites import store, versions
from consortium.suites.models import SuiteVersion, Task
from consortium.suites.sealing import SERVER
from consortium.taskdata.documents import write_document


class Leaving(Record):
    """A task that would leave the suite. With a cause, it need not have served its term."""

    task_digest: Digest
    cause: Literal["", "defeated", "compromised"]

    @classmethod
    def find(cls, name: str, cause: Any) -> Self:
        tasks = next_version.so_far().ordered_tasks()
        for task in tasks:
            if name.strip() in (task.name, task.digest):
                return cls(task_digest=task.digest, cause=cause)
        names = ", ".join(task.name for task in tasks)
        raise Conflict(f"The next version has no task {name[:64]!r}. It has: {names}.")

    @property
    def task(self) -> Task:
        return Task.objects.get(digest=self.task_digest)

    def terms(self) -> dict[str, Any]:
        return {"task": self.task.name, "cause": self.cause}

    def clauses(self) -> Iterator[Clause]:
        task = self.task
        yield Clause("Retires", f"{task.spec.definition.title} ({task})", f"/tasks/{task.digest}/")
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
        frozen, items = task.spec, store.items(task, "test", SERVER)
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

    def trial(self) -> Trial:
        return Trial(self.entering.task)

    def disclosure(self) -> str:
        task = self.entering.task
        sizes = task.spec.sizes
        practice = sizes.train + sizes.validation
        rows = f"all its {practice + sizes.test:,} rows, the test too, as it is not sealed"
        if task.is_sealed:
            rows = f"its {practice:,} practice rows, but not its {sizes.test:,} sealed test rows"
        return (
            f"{super().disclosure()} Every member can then read {rows}. "
            "A row that has been readable can never be sealed."
        )

    def terms(self) -> dict[str, Any]:
        definition = write_document(self.entering.task.spec.definition)
        return {"definition": definition, "owner": self.entering.owner}

    def amended(self, **terms: Any) -> Self:
        freezing = replace(terms.pop("freezing", Freezing()), amends=self.entering)
        return super().amended(**terms, freezing=freezing)

    def require_mover(self, organisation: Organisation) -> None:
        secrecy.refuse_outsider(self.entering.task, organisation)

    def repeats(self, earlier: Self) -> bool:
        return self.entering.is_like(earlier.entering)


class AddTask(TaskMotion):
    kind = Kind.ADD_TASK

    @classmethod
    def create(
        cls,
        definition: str,
        files: Uploads | None = None,
        owner: str = "",
        *,
        freezing: Freezing,
    ) -> Self:
        return cls(entering=freezing.of(definition, files, owner))

    def heading(self) -> str:
        return f"Add the task {self.entering.task}"

    def clauses(self) -> Iterator[Clause]:
        return self.entering.clauses()

    def check(self, rules: Bylaws) -> None:
        self.entering.check(next_version.so_far().ordered_tasks())

    def enact(self, rules: Bylaws) -> SuiteVersion:
        return _draft_with([*next_version.so_far().ordered_tasks(), self.entering.task])


class RetireTask(Motion):
    kind = Kind.RETIRE_TASK
    needs_supermajority = True

    leaving: Leaving

    @classmethod
    def create(cls, task: str, cause: str = "") -> Self:
        return cls(leaving=Leaving.find(task, cause))

    def terms(self) -> dict[str, Any]:
        return self.leaving.terms()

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
    kind = Kind.REPLACE_TASK

    leaving: Leaving

    @classmethod
    def create(
        cls,
        task: str,
        definition: str,
        files: Uploads | None = None,
        owner: str = "",
        cause: str = "",
        *,
        freezing: Freezing,
    ) -> Self:
        leaving = Leaving.find(task, cause)
        freezing = replace(freezing, replaces=leaving.task)
        return cls(leaving=leaving, entering=freezing.of(definition, files, owner))

    def terms(self) -> dict[str, Any]:
        return super().terms() | self.leaving.terms()

    def trial(self) -> Trial:
        return Trial(self.entering.task, replaces=self.leaving.task)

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
