"""A job's data: checked against its digests, and encoded for one model."""

from itertools import chain

from consortium.spec.errors import Refusal
from consortium.spec.items import Item, Question, Row, read_snapshot
from consortium.spec.job import Job
from consortium.spec.report import Report, Unspelled
from workers.protocol.encoding import Encoder, Ending
from workers.protocol.engine import Group
from workers.protocol.testing import EncodedSplit, unspelled
from workers.workspace import Workspace


class Splits:
    """Only a job that trains has examples and validation items. No job has the test's answers."""

    def __init__(self, workspace: Workspace, job: Job, encoder: Encoder) -> None:
        ending = Ending(encoder, job.scoring.stop, job.protocol.max_new_tokens)
        self.test = EncodedSplit(_read(workspace, job.data.questions, Question), encoder, ending)
        self._groups: dict[str, list[Group]] = {"test": self.test.groups}
        self.original: Report | None = None
        if job.repeat and job.repeat.report:
            self.original = Report.model_validate_json(
                workspace.snapshot(job.repeat.report).read_bytes()
            )

        trains = job.mode == "train"
        train = _read(workspace, job.data.train, Item) if trains else []
        self.train = [encoder.examples(item, job.protocol.max_example_tokens) for item in train]
        self.examples = list(chain.from_iterable(self.train))
        self.validation_items = _read(workspace, job.data.validation, Item) if trains else []
        questions = [item.question() for item in self.validation_items]
        self.validation = EncodedSplit(questions, encoder, ending)
        if trains:
            self._groups["train"] = list(self.train)
            self._groups["validation"] = self.validation.groups

    def truncated(self) -> dict[str, int]:
        return {
            split: sum(any(passage.truncated for passage in group) for group in groups)
            for split, groups in self._groups.items()
        }

    def unspelled(self) -> dict[str, Unspelled]:
        return {split: Unspelled.of(map(unspelled, its)) for split, its in self._groups.items()}

    def longest(self) -> int:
        """The most tokens that the model may have to read in one text."""
        passages = chain.from_iterable(chain.from_iterable(self._groups.values()))
        room = self.test.ending.most if self.test.written else 0
        return max(len(passage.tokens) for passage in passages) + room


def _read(workspace: Workspace, digest: str | None, kind: type[Row]) -> list[Row]:
    rows = digest and read_snapshot(workspace.snapshot(digest).read_bytes(), kind, digest)
    if not rows:
        raise Refusal("The job lacks the items of one of its splits.")
    return rows
