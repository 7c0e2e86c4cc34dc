"""The signed part of a bundle. It names every other part by digest."""

from typing import Annotated, Any, Literal, Self

from pydantic import AwareDatetime, Field, PositiveFloat, PositiveInt, model_validator

from consortium.spec.job import Commit, PinnedModel
from consortium.spec.protocol import Seed
from consortium.spec.records import Digest, Record
from consortium.spec.task import Split

FORMAT = 1

MANIFEST, ENVELOPE, KEY, PROTOCOL = "manifest.json", "envelope.json", "key.pem", "protocol.json"

Score = Annotated[float, Field(ge=0, le=1)]
Name = Annotated[str, Field(pattern=r"^[a-z0-9][a-z0-9._-]*$", max_length=60)]


class AttemptEntry(Record):
    """One worker's try at a run."""

    worker: str
    started_at: AwareDatetime
    ended_at: AwareDatetime | None = None
    outcome: str


class AuditEntry(Record):
    """An audit that had ended when the manifest was signed."""

    mode: Literal["train", "retest"]
    worker: str | None = None
    outcome: str
    finding: str


class RunEntry(Record):
    """`adapter` is absent where the untrained model was chosen."""

    seed: Seed
    score: Score
    direct_score: Score
    grader_version: PositiveInt
    report: Digest
    adapter: Digest | None = None
    worker: str
    attempts: tuple[AttemptEntry, ...]
    audits: tuple[AuditEntry, ...]


class TaskEntry(Record):
    """`snapshots` are the splits that travel in the bundle: test always, the others if small."""

    name: Name
    sha256: Digest
    score: Score
    direct_score: Score
    reference_score: Score
    snapshots: dict[Split, Digest]
    runs: Annotated[tuple[RunEntry, ...], Field(min_length=1)]

    @model_validator(mode="after")
    def _has_the_test_split(self) -> Self:
        if "test" not in self.snapshots:
            raise ValueError("the test snapshot is missing")
        return self

    @property
    def path(self) -> str:
        return f"tasks/{self.name}/task.json"

    def snapshot_path(self, split: Split) -> str:
        return f"tasks/{self.name}/{split}.jsonl"

    def report_path(self, run: RunEntry) -> str:
        return f"tasks/{self.name}/seed-{run.seed}/report.json"

    def adapter_path(self, run: RunEntry) -> str:
        return f"tasks/{self.name}/seed-{run.seed}/adapter.safetensors"


class SuiteEntry(Record):
    slug: str
    title: str
    sha256: Digest
    is_demonstration: bool
    protocol: Digest
    reference_model: str
    reference_revision: Commit
    floor: Annotated[float, Field(gt=0, lt=1)]


class Manifest(Record):
    """A result of a benchmark consortium. Without `published_at` it is a copy for reviewers."""

    format: Literal[1]
    result: Name
    consortium: str
    site: str
    submitter: str | None = None
    trained_on_suite: str
    published_at: AwareDatetime | None = None
    supersedes: Name | None = None
    corrected_because: str | None = None
    model: PinnedModel
    parameters: PositiveInt
    suite: SuiteEntry
    ratio: PositiveFloat
    tasks: Annotated[tuple[TaskEntry, ...], Field(min_length=1)]

    @model_validator(mode="after")
    def _tasks_are_distinct(self) -> Self:
        if len({task.name for task in self.tasks}) < len(self.tasks):
            raise ValueError("a task is listed twice")
        return self

    def files(self) -> dict[str, str]:
        """The digest of each file that the manifest vouches for, by its path in the bundle."""
        files = {PROTOCOL: self.suite.protocol}
        for task in self.tasks:
            files[task.path] = task.sha256
            files |= {task.snapshot_path(split): digest for split, digest in task.snapshots.items()}
            for run in task.runs:
                files[task.report_path(run)] = run.report
                if run.adapter:
                    files[task.adapter_path(run)] = run.adapter
        return files


def json_schema() -> dict[str, Any]:
    dialect = {"$schema": "https://json-schema.org/draft/2020-12/schema"}
    return dialect | Manifest.model_json_schema()
