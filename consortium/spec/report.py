"""What a worker gives back: evidence, never a test score."""

from collections.abc import Iterable
from typing import Annotated, Literal, Self

from pydantic import Field, NonNegativeFloat, NonNegativeInt

from consortium.spec.grading import Output
from consortium.spec.job import Job
from consortium.spec.records import Digest, Record, canonical_json, digest_of
from consortium.spec.release import UNRECORDED_PROCEDURE, Procedure, Release

Label = Annotated[str, Field(max_length=300)]
Pass = Literal["direct", "trained"]
# The first procedure whose reports have a `job`.
NAMES_ITS_JOB = 3
# Among an environment's `paths` if the run was begun on an unlike machine.
MOVED = "moved"


class Checkpoint(Record):
    """A point of the training curve. Step 0 is the untrained model, which has no loss."""

    step: NonNegativeInt
    validation_score: Annotated[float, Field(ge=0, le=1)]
    loss: float | None = None


class Environment(Record):
    """Where and how a job ran. `paths` says, for each kind of work, which code path did it.

    `layout` says how several `devices` shared the model, and `threads` are those of each process.
    `release` and `procedure` are those of `consortium.spec.release`.
    """

    device: Label
    devices: NonNegativeInt = 1
    threads: NonNegativeInt
    precision: Label
    platform: Label
    libraries: dict[Label, Label]
    paths: dict[Label, Label] = Field(default_factory=dict)
    release: Release | None = None
    procedure: Procedure | None = None
    layout: Label | None = None

    @property
    def followed(self) -> int:
        return self.procedure or UNRECORDED_PROCEDURE


class Rounding(Record):
    """What a repeat found in one pass. `typical` is how far a wider precision moves an item.

    Where the model writes, `shortfalls` has a figure for each text of the original: how far its
    tokens lay behind the likeliest. It is None for tokens that give no such text.
    """

    typical: NonNegativeFloat
    shortfalls: tuple[NonNegativeFloat | None, ...] | None = None


class Unspelled(Record):
    """How many of a split's items the model's tokens fail to spell, and by how many bytes."""

    items: NonNegativeInt
    bytes: NonNegativeInt

    @classmethod
    def of(cls, by_item: Iterable[int | None]) -> Self:
        lost = list(filter(None, by_item))
        return cls(items=len(lost), bytes=sum(lost))


class Layers(Record):
    """How many of the language model's layers have an adapter."""

    adapted: NonNegativeInt
    total: NonNegativeInt


class Report(Record):
    """`trained` is absent from a direct job, and `adapter` where the untrained model was chosen.

    An adapter is one safetensors file, named by its digest. `truncated` counts items by split,
    and `seconds` times the phases. Only a repeat has `rounding`. Procedure 3 added `layers`,
    `unspelled`, which also goes by split, and `job`, which is a `job_digest`. The server fills in
    `workers`, with their names, where several have had a hand in the run.
    """

    direct: tuple[Output, ...]
    trained: tuple[Output, ...] | None = None
    curve: tuple[Checkpoint, ...] = ()
    chosen_step: NonNegativeInt = 0
    adapter: Digest | None = None
    target_modules: tuple[Label, ...] = ()
    truncated: dict[Label, NonNegativeInt] = Field(default_factory=dict)
    seconds: dict[Label, NonNegativeFloat] = Field(default_factory=dict)
    peak_memory_bytes: NonNegativeInt = 0
    environment: Environment
    rounding: dict[Pass, Rounding] | None = None
    layers: Layers | None = None
    unspelled: dict[Label, Unspelled] | None = None
    job: Digest | None = None
    workers: tuple[Label, ...] | None = None


def job_digest(job: Job) -> str:
    """It covers the work, and not the model's name, which a launch may change and keep secret."""
    work = {
        "mode": job.mode,
        "revision": job.model.revision,
        "task": job.task_digest,
        "questions": job.data.questions,
        "protocol": job.protocol.digest(),
        "seed": job.seed,
        "adapter": job.adapter,
        "repeat": job.repeat is not None,
    }
    return digest_of(canonical_json(work))


class Progress(Record):
    """How far a job has come: the present phase, and the share of the whole job that is done."""

    phase: Label
    fraction: Annotated[float, Field(ge=0, le=1)]
