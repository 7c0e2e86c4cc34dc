"""What a worker is asked to do."""

from typing import Annotated, Literal

from pydantic import Field, NonNegativeInt, field_validator

from consortium.spec.grading import Scoring
from consortium.spec.protocol import Protocol, Seed
from consortium.spec.records import Digest, Record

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

    def files(self) -> set[str]:
        """The digests of everything that the job needs from the server."""
        named = (self.data.questions, self.data.train, self.data.validation, self.adapter)
        return {digest for digest in named if digest}
