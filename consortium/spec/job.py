"""What a worker is asked to do."""

from typing import Annotated, Literal, Self

from pydantic import Field, NonNegativeInt, field_validator

from consortium.spec.grading import Scoring
from consortium.spec.protocol import Protocol, Seed
from consortium.spec.records import Digest, Record
from consortium.spec.release import PROCEDURE, Procedure

Commit = Annotated[str, Field(pattern=r"^[0-9a-f]{40}$")]

# train: the whole protocol. direct: test the untrained model. retest: test it with and without
# a stored adapter.
Mode = Literal["train", "direct", "retest"]


class ModelFile(Record):
    """A file of a Hub repository. The Hub knows large files by SHA-256, others by git blob id."""

    path: str
    size: NonNegativeInt
    sha256: Digest | None = None
    blob_id: Commit | None = None

    @field_validator("path")
    @classmethod
    def _stays_inside_the_repository(cls, path: str) -> str:
        if {"", ".", ".."} & set(path.split("/")) or {"\\", "\0"} & set(path):
            raise ValueError(f"{path!r} is not a plain relative path")
        return path


class PinnedModel(Record):
    """A model at one commit, with the only files of it that a worker may fetch."""

    id: str
    revision: Commit
    files: tuple[ModelFile, ...]


class JobData(Record):
    """The digests of the snapshots to work on. `questions` is the test split without answers."""

    questions: Digest
    train: Digest | None = None
    validation: Digest | None = None


class Repeat(Record):
    """Marks a job that repeats another, and so has to measure the model's rounding too.

    Where the model writes, `report` is the original's, whose texts the model is to read again.
    The original is repeated by the rules of its own `procedure`.
    """

    report: Digest | None = None
    procedure: Procedure = PROCEDURE

    @classmethod
    def of(cls, report: str, scoring: Scoring, procedure: int) -> Self:
        return cls(report=report if scoring.written else None, procedure=procedure)


class Job(Record):
    mode: Mode
    model: PinnedModel
    task_name: str
    task_digest: Digest
    scoring: Scoring
    schedule: str
    data: JobData
    protocol: Protocol
    seed: Seed
    adapter: Digest | None = None
    repeat: Repeat | None = None

    def files(self) -> set[str]:
        """The digests of everything that the job needs from the server."""
        data, original = self.data, self.repeat and self.repeat.report
        named = (data.questions, data.train, data.validation, self.adapter, original)
        return {digest for digest in named if digest}
