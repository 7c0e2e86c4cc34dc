"""Reading a bundle, and checking its signature, its digests and each run's score."""

from collections.abc import Iterator
from contextlib import contextmanager
from itertools import islice
from pathlib import Path
from typing import Any

from pydantic import ValidationError
from pydantic_core import from_json

from consortium.spec import archive, grading, signing
from consortium.spec.errors import Refusal
from consortium.spec.items import Item, Row, write_snapshot
from consortium.spec.manifest import (
    ENVELOPE,
    FORMAT,
    KEY,
    MANIFEST,
    PROTOCOL,
    Manifest,
    RunEntry,
    TaskEntry,
)
from consortium.spec.protocol import Protocol
from consortium.spec.records import digest_of, explain
from consortium.spec.report import Report
from consortium.spec.suite import version_digest
from consortium.spec.task import FrozenTask
from consortium.spec.terminal import printable

_MEANINGS = {
    PROTOCOL: "the protocol",
    "task.json": "the task's definition",
    "train.jsonl": "the training items",
    "validation.jsonl": "the validation items",
    "test.jsonl": "the test items and their right answers",
    "report.json": "the model's answers",
    "adapter.safetensors": "the adapter",
}


@contextmanager
def opened(path: Path) -> Iterator["Bundle"]:
    with archive.opened(path) as files:
        yield Bundle(files)


class Bundle:
    """`manifest` is what the envelope holds. Trust none of it while there are `problems`."""

    def __init__(self, files: archive.Archive) -> None:
        self.files = files
        self._envelope = _parse(signing.Envelope, files.read(ENVELOPE), f"signature: {ENVELOPE}")
        key = signing.from_pem(files.read(KEY), KEY)
        self.fingerprint = signing.fingerprint(key)
        self.is_signed = self._envelope.is_signed_by(key)
        self.manifest = self._read_manifest()

    def _read_manifest(self) -> Manifest:
        content = self._envelope.content()
        fields = _loose_json(content)
        version = fields.get("format") if isinstance(fields, dict) else None
        if self.is_signed and isinstance(version, int) and version > FORMAT:
            raise Refusal(
                f"This bundle has format {version}, and this release reads up to format {FORMAT}. "
                "Upgrade lm-consortium."
            )
        name = "The manifest" if self.is_signed else "The signature fails, and the manifest"
        return _parse(Manifest, content, f"{name} in {ENVELOPE}")

    def protocol(self) -> Protocol:
        return _parse(Protocol, self.files.read(PROTOCOL), PROTOCOL)

    def frozen(self, task: TaskEntry) -> FrozenTask:
        return _parse(FrozenTask, self.files.read(task.path), task.path)

    def test_items(self, task: TaskEntry) -> list[Item]:
        path = task.snapshot_path("test")
        if items := [_parse(Item, line, path) for line in self.files.read(path).splitlines()]:
            return items
        raise Refusal(f"{path} holds no item.")

    def report(self, task: TaskEntry, run: RunEntry) -> Report:
        path = task.report_path(run)
        return _parse(Report, self.files.read(path), path)

    def problems(self) -> list[str]:
        """Each names the part at fault. Scores are recomputed only from intact evidence."""
        damage = list(self._altered_files())
        found = [*self._signature_problems(), *damage, *self._suite_problems()]
        if not damage:
            for task in self.manifest.tasks:
                try:
                    found += self._task_problems(task)
                except Refusal as refusal:
                    found.append(f"task {task.name}: {refusal}")
        return found

    def _signature_problems(self) -> Iterator[str]:
        if not self.is_signed:
            yield f"signature: {ENVELOPE} is not what the key in {KEY} signed."
        readable, signed = self.files.read(MANIFEST), self._envelope.content()
        if readable != signed:
            fields = ", ".join(islice(_differences(_loose_json(readable), from_json(signed)), 5))
            where = f" in {fields}" if fields else ""
            yield f"{MANIFEST} differs from the manifest that was signed{where}."

    def _altered_files(self) -> Iterator[str]:
        listed = self.manifest.files()
        for path in sorted(self.files.paths - {*listed, MANIFEST, ENVELOPE, KEY}):
            yield f"{path!r} is not among the files that were signed."
        for path, digest in listed.items():
            try:
                if self.files.digest(path) != digest:
                    meaning = _MEANINGS[path.rpartition("/")[2]]
                    yield f"{path} ({meaning}) has been altered: its digest is not the signed one."
            except Refusal as refusal:
                yield str(refusal)

    def _suite_problems(self) -> Iterator[str]:
        suite = self.manifest.suite
        tasks = [task.sha256 for task in self.manifest.tasks]
        reference = f"{suite.reference_model}@{suite.reference_revision}"
        if (
            version_digest(suite.slug, suite.protocol, tasks, reference, suite.floor)
            != suite.sha256
        ):
            yield "suite: its digest does not cover these tasks, protocol, reference and floor."

    def _task_problems(self, task: TaskEntry) -> Iterator[str]:
        frozen, items = self.frozen(task), self.test_items(task)
        snapshots = task.snapshots | {"questions": digest_of(questions_of(items))}
        if frozen.definition.name != task.name or any(
            getattr(frozen.snapshots, split) != digest for split, digest in snapshots.items()
        ):
            yield f"task {task.name}: its name or items are not those in {task.path}."
        if [run.seed for run in task.runs] != sorted(set(self.protocol().seeds)):
            yield f"task {task.name}: its seeds are not the protocol's."
        for run in task.runs:
            report, name = self.report(task, run), f"{task.name}, seed {run.seed}"
            if report.adapter != run.adapter:
                yield f"adapter of {name}: it is not the one that the report names."
            for what, claimed, outputs in (
                ("score", run.score, report.trained or ()),
                ("direct score", run.direct_score, report.direct),
            ):
                score = grading.grade(frozen.definition.scoring, items, outputs).score
                if score != claimed:
                    found = f"{what} of {name}: {claimed} is claimed, but the answers give {score}."
                    yield found + _grader_note(run)


def questions_of(items: list[Item]) -> bytes:
    """The snapshot that a worker is given: the test items without their answers."""
    return write_snapshot(item.question() for item in items)


def _grader_note(run: RunEntry) -> str:
    if run.grader_version == grading.GRADER_VERSION:
        return ""
    return (
        f" The claim is by grader {run.grader_version}, and this release has grader "
        f"{grading.GRADER_VERSION}: look for a correction, or use a release with that grader."
    )


def _parse(kind: type[Row], content: bytes, name: str) -> Row:
    try:
        return kind.model_validate_json(content)
    except ValidationError as error:
        raise Refusal(f"{name} is malformed: {printable(explain(error))}.") from error


def _loose_json(content: bytes) -> Any:
    try:
        return from_json(content)
    except ValueError:
        return None


def _differences(one: Any, other: Any, place: str = "") -> Iterator[str]:
    """The dotted names of the fields in which two JSON values differ."""
    if isinstance(one, list) and isinstance(other, list):
        one, other = dict(enumerate(one)), dict(enumerate(other))
    if isinstance(one, dict) and isinstance(other, dict):
        for key in one | other:
            yield from _differences(one.get(key), other.get(key), f"{place}.{key}")
    elif one != other and place:
        yield place[1:]
