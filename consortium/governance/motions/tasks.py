"""Motions to add, retire and replace a task."""

import secrets
from abc import abstractmethod
from collections.abc import Iterator, Mapping
from datetime import timedelta
from typing import Any, Literal, Self

from django.utils import timezone

from consortium import blobs
from consortium.governance import next_version
from consortium.governance.models import Kind
from consortium.governance.motions.base import Clause, Motion
from consortium.members.bylaws import Bylaws
from consortium.spec import task_data
from consortium.spec.documents import read_document, write_document
from consortium.spec.errors import Conflict, Refusal
from consortium.spec.freezing import Watch, freeze_to_files
from consortium.spec.records import Digest, Record
from consortium.spec.task import NOT_STATED, Line, TaskDefinition
from consortium.suites import store, versions
from consortium.suites.models import SuiteVersion, Task
from consortium.suites.splits import salt_of

Uploads = Mapping[str, bytes]


class Entering(Record):
    """A task that would join the suite. Its uploads are kept, so that an amendment needs none.

    All of this is public. So a sealed task's uploads are stored behind its salt, and its notes,
    which may quote them, are only counted.
    """

    task_digest: Digest
    owner: Line
    uploads: dict[str, Digest]
    notes: tuple[str, ...] | None = None

    @classmethod
    def freeze(
        cls,
        definition: str,
        files: Uploads | None,
        owner: str,
        watch: Watch | None = None,
        salt: str | None = None,
    ) -> Self:
        parsed = read_document(definition, "The definition", TaskDefinition)
        if unstated := [f for f in ("licence", "authors") if getattr(parsed, f) == NOT_STATED]:
            raise Refusal(f"Fill in the {' and the '.join(unstated)} in the definition.")
        if not files and not parsed.hub:
            raise Refusal("The task has no data. Upload its files, or name a data set under `hub`.")
        data = task_data.from_upload(files) if files else store.hub_data(parsed)
        protocol = next_version.so_far().protocol.spec
        salt = (salt or secrets.token_hex(16)) if parsed.sealed else None
        with freeze_to_files(parsed, data, protocol, watch=watch, salt=salt) as frozen:
            notes = frozen.notes
            if salt and notes:
                notes = (f"`consortium task check` has {len(notes)} notes on these files.",)
            return cls(
                task_digest=store.store_files(frozen).digest,
                owner=owner.strip() or parsed.authors,
                uploads={
                    name: store.deposit((salt or "").encode() + content)
                    for name, content in (files or {}).items()
                },
                notes=notes or None,
            )

    def salt(self) -> str:
        return salt_of(self.task)

    def files(self) -> dict[str, bytes]:
        salt = self.salt()
        return {name: blobs.read(at)[len(salt) :] for name, at in self.uploads.items()}

    @property
    def task(self) -> Task:
        return Task.objects.get(digest=self.task_digest)

    def clauses(self) -> Iterator[Clause]:
        task = self.task
        definition, source = task.spec.definition, task.spec.source
        yield Clause("New task", f"{definition.title} ({task.name})", f"/tasks/{task.digest}/")
        yield Clause("What it tests", definition.description)
        if definition.hub and source.revision:
            yield Clause("Data", f"{definition.hub.dataset} at {source.revision[:12]}")
        else:
            yield Clause("Data", f"Uploaded: {', '.join(self.uploads)}")
        if definition.sealed:
            yield Clause(
                "Sealed", "Only the proposer, custodians and trusted workers read its test."
            )
        if self.notes:
            yield Clause("Left out", " ".join(self.notes))
        yield Clause("Authors", definition.authors)
        yield Clause("Owner", self.owner)
        yield Clause("Licence", definition.licence)
        human = definition.human
        yield Clause("Human score", f"{human.score:g} ({human.source})" if human else "None cited")

    def check(self, beside: list[Task]) -> None:
        task, protocol = self.task, next_version.so_far().protocol
        for other in beside:
            if other.name == task.name:
                raise Conflict(
                    f"The next version already has a task named {task.name}. "
                    "Give this one another name, or propose it as a replacement."
                )
            if other.spec.snapshots.test == task.spec.snapshots.test:
                raise Conflict(f"The next version already has these test items, as {other.name}.")
        if (schedule := task.spec.definition.schedule) not in protocol.spec.schedules:
            raise Conflict(f"The next version's protocol, {protocol}, has no schedule {schedule}.")

    def is_like(self, other: Self) -> bool:
        ours, theirs = self.task, other.task
        return ours.name == theirs.name or ours.spec.snapshots.test == theirs.spec.snapshots.test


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


def _draft_with(tasks: list[Task]) -> SuiteVersion:
    draft = next_version.open_draft()
    versions.set_tasks(draft, tasks)
    return draft


class PilotedMotion(Motion):
    """A motion that brings in a task, and so cannot be voted on before its pilot has finished."""

    needs_supermajority = True

    entering: Entering

    @abstractmethod
    def replaced(self) -> Task | None: ...

    def terms(self) -> dict[str, Any]:
        definition = write_document(self.entering.task.spec.definition)
        return {"definition": definition, "owner": self.entering.owner}

    def amended(self, **terms: Any) -> Self:
        terms = self.terms() | terms
        hub = read_document(terms["definition"], "The definition", TaskDefinition).hub
        if not terms.get("files") and hub in (None, self.entering.task.spec.definition.hub):
            terms["files"] = self.entering.files()
        # With the same salt, the same items stay the same task, and keep their pilot.
        return self.draw_up(**terms, salt=self.entering.salt())

    def repeats(self, earlier: Self) -> bool:
        return self.entering.is_like(earlier.entering)


class AddTask(PilotedMotion):
    kind = Kind.ADD_TASK

    @classmethod
    def draw_up(
        cls,
        definition: str,
        files: Uploads | None = None,
        owner: str = "",
        watch: Watch | None = None,
        salt: str | None = None,
    ) -> Self:
        return cls(entering=Entering.freeze(definition, files, owner, watch, salt))

    def replaced(self) -> None:
        return None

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
    def draw_up(cls, task: str, cause: str = "") -> Self:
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


class ReplaceTask(PilotedMotion):
    kind = Kind.REPLACE_TASK

    leaving: Leaving

    @classmethod
    def draw_up(
        cls,
        task: str,
        definition: str,
        files: Uploads | None = None,
        owner: str = "",
        cause: str = "",
        watch: Watch | None = None,
        salt: str | None = None,
    ) -> Self:
        leaving = Leaving.find(task, cause)
        return cls(leaving=leaving, entering=Entering.freeze(definition, files, owner, watch, salt))

    def terms(self) -> dict[str, Any]:
        return super().terms() | self.leaving.terms()

    def replaced(self) -> Task:
        return self.leaving.task

    def heading(self) -> str:
        old, new = self.leaving.task, self.entering.task
        return f"Replace the task {old} with {'a revision' if old.name == new.name else new}"

    def clauses(self) -> Iterator[Clause]:
        yield from self.leaving.clauses()
        yield from self.entering.clauses()

    def check(self, rules: Bylaws) -> None:
        if self.entering.task_digest == self.leaving.task_digest:
            raise Refusal(f"The new task is {self.leaving.task} itself, unchanged.")
        self.entering.check(self.leaving.check(rules))

    def enact(self, rules: Bylaws) -> SuiteVersion:
        old, new = self.leaving.task, self.entering.task
        tasks = next_version.so_far().ordered_tasks()
        return _draft_with([new if task == old else task for task in tasks])
