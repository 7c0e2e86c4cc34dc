"""A task that a motion would bring in, and how it is frozen from what a member sends."""

import secrets
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Annotated, Self

from pydantic import Field

from consortium.governance import fingerprinting, next_version, secrecy
from consortium.governance.motions.base import Clause, OnTask
from consortium.governance.motions.terms import Document, File, Input, MotionTerms, Name
from consortium.members.models import Organisation
from consortium.spec.errors import Conflict, Refusal
from consortium.spec.records import Digest
from consortium.spec.task import NOT_STATED, Line, TaskDefinition
from consortium.suites import store
from consortium.suites.models import Task
from consortium.suites.splits import salt_of
from consortium.taskdata import task_data
from consortium.taskdata.documents import read_document
from consortium.taskdata.freezing import freeze_to_files
from consortium.taskdata.parts import Watch
from consortium.taskdata.row_keys import History

Uploads = Mapping[str, bytes]

STARTER = """\
name: short_name
title: A title
description: What the task tests.
authors: Who made the data
licence: One that lets the items be published
# human: {{score: 0.9, source: Where this was measured}}
# hub: {{dataset: owner/name}}

# Words in braces, and `answer`, name columns of the data.
kind: choice
prompt: "Question: {{question}}\\nAnswer:"
choices: ["{{a}}", "{{b}}", "{{c}}", "{{d}}"]
answer: answer
scoring: {{metric: acc_norm}}
schedule: {schedule}
"""


def _starter() -> str:
    schedules = next_version.so_far().protocol.spec.schedules
    return STARTER.format(schedule=min(schedules, key=lambda name: schedules[name].epochs))


class EnteringTerms(MotionTerms):
    definition: Annotated[
        Document,
        Input(
            help="The same YAML that <code>consortium-worker evaluate --task</code> reads.",
            rows=17,
            is_code=True,
            initial=_starter,
        ),
    ]
    files: Annotated[
        dict[Name, File],
        Field(max_length=100),
        Input(
            "Data",
            help="One file with every row, or files named train, validation and test. "
            "Leave it empty to use the definition's Hub data set, or the files already uploaded.",
        ),
    ] = Field(
        default_factory=dict,
        description="Contents by file name. Leave it out to read the definition's `hub`.",
    )
    owner: Annotated[
        str, Field(max_length=300), Input(help="Who maintains the task, if not its authors.")
    ] = ""


class Entering(OnTask):
    """A task that would join the suite. Its uploads are kept, so that an amendment needs none.

    All of this is public. So a sealed task's notes, which may quote its rows, are only counted.
    """

    owner: Line
    uploads: dict[str, Digest]
    notes: tuple[str, ...] | None = None

    def files(self) -> dict[str, bytes]:
        return store.uploads_of(self.task, self.uploads)

    def clauses(self) -> Iterator[Clause]:
        task = self.task
        definition, source = task.spec.definition, task.spec.source
        yield self.task_clause("New task")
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
        fingerprinting.catch_up()
        secrecy.check(task)
        for other in beside:
            if other.name == task.name:
                raise Conflict(
                    f"The next version already has a task named {task.name}. "
                    "Give this one another name, or propose it as a replacement."
                )
            if shared := _tested_by_both(task, other):
                raise Conflict(
                    f"The next version already has these test items, as {other.name}: "
                    f"{shared:,} of the {task.spec.sizes.test:,}."
                )
        if (schedule := task.spec.definition.schedule) not in protocol.spec.schedules:
            raise Conflict(f"The next version's protocol, {protocol}, has no schedule {schedule}.")

    def is_like(self, other: Self) -> bool:
        ours, theirs = self.task, other.task
        return ours.name == theirs.name or _tested_by_both(ours, theirs) == ours.spec.sizes.test


def _tested_by_both(task: Task, other: Task) -> int:
    """Public tasks may ask different things of the same rows. Sealed ones differ by their salt."""
    if task.is_sealed:
        return secrecy.shared_test_rows(task, other)
    return task.spec.sizes.test * (task.spec.snapshots.test == other.spec.snapshots.test)


@dataclass(frozen=True)
class Freezing:
    """Who sends a task, and what it follows. An amendment keeps all that it does not name."""

    by: Organisation
    watch: Watch | None = None
    amends: Entering | None = None
    replaces: Task | None = None

    def history(self, definition: TaskDefinition) -> History:
        fingerprinting.catch_up()
        earlier = self.amends.task if self.amends else self.replaces
        return secrecy.history(bool(definition.sealed), earlier, self.by)

    def freeze(self, terms: EnteringTerms) -> Entering:
        definition = read_document(terms.definition, "The definition", TaskDefinition)
        if unstated := [f for f in ("licence", "authors") if getattr(definition, f) == NOT_STATED]:
            raise Refusal(f"Fill in the {' and the '.join(unstated)} in the definition.")
        files, owner = terms.files, terms.owner.strip() or definition.authors
        if not (earlier := self.amends):
            return self._freeze_and_store(definition, files, owner)
        task, commit = earlier.task, None
        if not files and definition.hub in (None, task.spec.definition.hub):
            if definition == task.spec.definition and not secrecy.leak_in(task):
                return Entering(**dict(earlier) | {"owner": owner})
            files, commit = earlier.files(), task.spec.source.revision
        # With the same salt, the same items stay the same task, and keep their pilot.
        return self._freeze_and_store(definition, files, owner, salt_of(task), commit)

    def _freeze_and_store(
        self,
        definition: TaskDefinition,
        files: Uploads,
        owner: str,
        salt: str = "",
        commit: str | None = None,
    ) -> Entering:
        if not files and not definition.hub:
            raise Refusal("The task has no data. Upload its files, or name a data set under `hub`.")
        data = task_data.from_upload(files) if files else store.hub_data(definition, commit)
        protocol, history = next_version.so_far().protocol.spec, self.history(definition)
        salt = (salt or secrets.token_hex(16)) if definition.sealed else ""
        with freeze_to_files(
            definition, data, protocol, watch=self.watch, salt=salt, history=history
        ) as frozen:
            notes = frozen.notes
            if salt and notes:
                notes = (f"`consortium task check` has {len(notes)} notes on these files.",)
            return Entering(
                task_digest=store.store_files(frozen).digest,
                owner=owner,
                uploads=store.put_uploads(files, salt),
                notes=notes or None,
            )
