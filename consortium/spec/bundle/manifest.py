"""The signed part of a bundle. It names every other part by digest."""

from typing import Annotated, Any, Literal, Self

from pydantic import AwareDatetime, Field, PositiveFloat, PositiveInt, model_validator

from consortium.spec.job import Commit, PinnedModel
from consortium.spec.peak import Rate, Rates
from consortium.spec.protocol import Seed
from consortium.spec.records import Digest, Record
from consortium.spec.task import Split

# The newest. A bundle is written in the oldest format that can hold it.
FORMAT = 3
SELF_RUN = "self-run, unverified"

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
    """`adapter` is absent where the untrained model was chosen.

    Only a peak run has a `rate`. On a sealed task, `commitments` travel in place of the report.
    """

    seed: Seed
    score: Score
    direct_score: Score
    grader_version: PositiveInt
    report: Digest
    adapter: Digest | None = None
    worker: str
    attempts: tuple[AttemptEntry, ...]
    audits: tuple[AuditEntry, ...]
    rate: Rate | None = None
    commitments: Digest | None = None

    @property
    def name(self) -> str:
        return f"seed {self.seed}" + (f" at rate {self.rate}" if self.rate else "")


class PeakEntry(Record):
    """The chosen rate, its score, and the runs at every rate but the base one and the `failed`,
    at which the model could not be trained.
    """

    rate: Rate
    score: Score
    runs: tuple[RunEntry, ...]
    failed: Rates | None = None


class TaskEntry(Record):
    """`snapshots` are the splits that travel in the bundle: test unless it is sealed, and the
    others if they are small. `exposed` says that the submitter's bloc had seen the sealed items.
    """

    name: Name
    sha256: Digest
    score: Score
    direct_score: Score
    reference_score: Score
    snapshots: dict[Split, Digest]
    runs: Annotated[tuple[RunEntry, ...], Field(min_length=1)]
    sealed: Literal[True] | None = None
    exposed: Literal[True] | None = None
    peak: PeakEntry | None = None

    @model_validator(mode="after")
    def _can_be_graded(self) -> Self:
        if not self.sealed and "test" not in self.snapshots:
            raise ValueError("the test snapshot is missing")
        if any(bool(run.commitments) != bool(self.sealed) for run in self.every_run()):
            raise ValueError("the runs of a sealed task, and no others, have commitments")
        return self

    def every_run(self) -> tuple[RunEntry, ...]:
        return self.runs + (self.peak.runs if self.peak else ())

    @property
    def path(self) -> str:
        return f"tasks/{self.name}/task.json"

    def snapshot_path(self, split: Split) -> str:
        return f"tasks/{self.name}/{split}.jsonl"

    def report_path(self, run: RunEntry) -> str:
        return f"{run_folder(self.name, run.seed, run.rate)}/report.json"

    def adapter_path(self, run: RunEntry) -> str:
        return f"{run_folder(self.name, run.seed, run.rate)}/adapter.safetensors"

    def commitments_path(self, run: RunEntry) -> str:
        return f"{run_folder(self.name, run.seed, run.rate)}/commitments.json"


def run_folder(task: str, seed: int, rate: float | None = None) -> str:
    return f"tasks/{task}/" + (f"rate-{rate}/" if rate else "") + f"seed-{seed}"


class SuiteEntry(Record):
    """`tasks` are the digests of all its tasks, and are given where a result leaves some out."""

    slug: str
    title: str
    sha256: Digest
    is_demonstration: bool
    protocol: Digest
    reference_model: str
    reference_revision: Commit
    floor: Annotated[float, Field(gt=0, lt=1)]
    peak_rates: Rates | None = None
    tasks: tuple[Digest, ...] | None = None


class Manifest(Record):
    """A result of a benchmark consortium. Without `published_at` it is a copy for reviewers.

    Format 2 adds sealed tasks, peak rates, and results that their submitter ran itself. In
    format 3, a sealed text task has totals in place of marks, and a peak names failed rates.
    """

    format: Literal[1, 2, 3]
    result: Name
    consortium: str
    site: str
    submitter: str | None = None
    trained_on_suite: str
    published_at: AwareDatetime | None = None
    supersedes: Name | None = None
    corrected_because: str | None = None
    model: PinnedModel
    parameters: PositiveInt | None = None
    suite: SuiteEntry
    ratio: PositiveFloat
    tasks: Annotated[tuple[TaskEntry, ...], Field(min_length=1)]
    peak_ratio: PositiveFloat | None = None
    caveat: Literal["self-run, unverified"] | None = None

    @model_validator(mode="after")
    def _tasks_are_distinct(self) -> Self:
        if len({task.name for task in self.tasks}) < len(self.tasks):
            raise ValueError("a task is listed twice")
        if self.suite.tasks and not self.caveat:
            raise ValueError("only a self-run result can leave tasks out")
        if any(bool(task.peak) != bool(self.peak_ratio) for task in self.tasks):
            raise ValueError("a peak ratio goes with a peak on every task")
        return self

    def files(self) -> dict[str, str]:
        """The digest of each file that the manifest vouches for, by its path in the bundle."""
        files = {PROTOCOL: self.suite.protocol}
        for task in self.tasks:
            files[task.path] = task.sha256
            files |= {task.snapshot_path(split): digest for split, digest in task.snapshots.items()}
            for run in task.every_run():
                if run.commitments:
                    files[task.commitments_path(run)] = run.commitments
                else:
                    files[task.report_path(run)] = run.report
                if run.adapter:
                    files[task.adapter_path(run)] = run.adapter
        return files


def json_schema() -> dict[str, Any]:
    dialect = {"$schema": "https://json-schema.org/draft/2020-12/schema"}
    return dialect | Manifest.model_json_schema()
