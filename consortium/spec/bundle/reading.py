"""Reading a bundle, and checking its signature, its digests and each run's score."""

from collections import defaultdict
from collections.abc import Generator, Iterator
from contextlib import contextmanager, nullcontext
from io import BytesIO
from itertools import islice
from pathlib import Path
from typing import Any

from pydantic_core import from_json

from consortium.spec import bounded_json, grading, peak
from consortium.spec.bounded_json import MOST_VALUES, parse
from consortium.spec.bundle import archive, signing
from consortium.spec.bundle.commitments import Commitments
from consortium.spec.bundle.manifest import (
    ENVELOPE,
    FORMAT,
    KEY,
    MANIFEST,
    PROTOCOL,
    Manifest,
    RunEntry,
    TaskEntry,
)
from consortium.spec.errors import Refusal
from consortium.spec.items import Item, write_snapshot
from consortium.spec.protocol import Protocol
from consortium.spec.records import digest_of
from consortium.spec.report import Report
from consortium.spec.report_file import ReportFile
from consortium.spec.suite import version_digest
from consortium.spec.task import FrozenTask

# Ample for what the manifest says of a run, its attempts and its audits. What 1,000 files allow
# does for thousands of runs, and a forger gains nothing by adding more.
_VALUES_A_FILE = 200
_MEANINGS = {
    PROTOCOL: "the protocol",
    "task.json": "the task's definition",
    "train.jsonl": "the training items",
    "validation.jsonl": "the validation items",
    "test.jsonl": "the test items and their right answers",
    "report.json": "the model's answers",
    "commitments.json": "the marks, and the commitments to items and answers",
    "adapter.safetensors": "the adapter",
}


@contextmanager
def opened(path: Path, opening: Path | None = None) -> Iterator["Bundle"]:
    with (
        archive.opened(path) as files,
        archive.opened(opening) if opening else nullcontext() as unsealed,
    ):
        yield Bundle(files, unsealed)


class Bundle:
    """`manifest` is what the envelope holds. Trust none of it while there are `problems`.

    An `opening` has the test items and reports of sealed tasks, where a bundle would have them.
    """

    def __init__(self, files: archive.Archive, opening: archive.Archive | None = None) -> None:
        self.files, self.opening = files, opening
        self._most_in_manifest = MOST_VALUES + _VALUES_A_FILE * min(len(files.paths), 1000)
        self._envelope = parse(signing.Envelope, files.read(ENVELOPE), f"signature: {ENVELOPE}")
        key = signing.from_pem(files.read(KEY), KEY)
        self.fingerprint = signing.fingerprint(key)
        self.is_signed = self._envelope.is_signed_by(key)
        self.manifest = self._read_manifest()

    def _read_manifest(self) -> Manifest:
        content = self._envelope.content()
        fields = self._loose_json(content, f"The manifest in {ENVELOPE}")
        version = fields.get("format") if isinstance(fields, dict) else None
        if self.is_signed and isinstance(version, int) and version > FORMAT:
            raise Refusal(
                f"This bundle has format {version}, and this release reads up to format {FORMAT}. "
                "Upgrade lm-consortium."
            )
        name = "The manifest" if self.is_signed else "The signature fails, and the manifest"
        return parse(Manifest, content, f"{name} in {ENVELOPE}", self._most_in_manifest)

    def _loose_json(self, content: bytes, name: str) -> Any:
        bounded_json.require_few_values(content, name, self._most_in_manifest)
        try:
            return from_json(content)
        except ValueError:
            return None

    def protocol(self) -> Protocol:
        return parse(Protocol, self.files.read(PROTOCOL), PROTOCOL)

    def frozen(self, task: TaskEntry) -> FrozenTask:
        return parse(FrozenTask, self.files.read(task.path), task.path)

    def still_sealed(self, task: TaskEntry) -> bool:
        """Then its scores rest on its signed grades, and it can be neither graded nor run again."""
        at_hand = self.opening and task.snapshot_path("test") in self.opening.paths
        return bool(task.sealed and not at_hand)

    def test_items(self, task: TaskEntry) -> list[Item]:
        path = task.snapshot_path("test")
        lines, count = BytesIO(self.evidence(task, path)), self._test_size(task)
        items = [parse(Item, line, path) for line in islice(lines, count)]
        if lines.read(1):
            raise Refusal(f"{path} holds more than the {count:,} items of its task.")
        if items:
            return items
        raise Refusal(f"{path} holds no item.")

    def report(self, task: TaskEntry, run: RunEntry) -> Report:
        path = task.report_path(run)
        return ReportFile(self.evidence(task, path), self._test_size(task), path).whole()

    def _test_size(self, task: TaskEntry) -> int:
        """Anyone can write a task, so it is believed no further than to a byte for each item."""
        count, path = self.frozen(task).sizes.test, task.snapshot_path("test")
        if self.still_sealed(task):
            sent = self.files.packed_size(task.commitments_path(task.runs[0]))
        else:
            sent = self._archive_of(task).packed_size(path)
        if count > sent:
            raise Refusal(f"The bundle is too small for the {count:,} test items of {task.path}.")
        return count

    def evidence(self, task: TaskEntry, path: str) -> bytes:
        """Its test items or a report, from wherever those are."""
        return self._archive_of(task).read(path)

    def _archive_of(self, task: TaskEntry) -> archive.Archive:
        return self.opening if task.sealed and self.opening else self.files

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
        if self.opening and all(self.still_sealed(t) or not t.sealed for t in self.manifest.tasks):
            found.append("opening: it holds no sealed task of this bundle.")
        return found

    def _signature_problems(self) -> Iterator[str]:
        if not self.is_signed:
            yield f"signature: {ENVELOPE} is not what the key in {KEY} signed."
        readable, signed = self.files.read(MANIFEST), self._envelope.content()
        if readable != signed:
            both = self._loose_json(readable, MANIFEST), from_json(signed)
            fields = ", ".join(islice(_differences(*both), 5))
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
        every = suite.tasks or tasks
        reference = f"{suite.reference_model}@{suite.reference_revision}"
        covered = suite.slug, suite.protocol, every, reference, suite.floor, suite.peak_rates or ()
        if version_digest(*covered) != suite.sha256 or not set(tasks) <= set(every):
            yield "suite: its digest does not cover these tasks, protocol, reference and floor."

    def _task_problems(self, task: TaskEntry) -> Iterator[str]:
        frozen, snapshots = self.frozen(task), dict[str, str](task.snapshots.items())
        items = None if self.still_sealed(task) else self.test_items(task)
        if items:
            snapshots["test"] = digest_of(self.evidence(task, task.snapshot_path("test")))
            snapshots["questions"] = digest_of(questions_of(items))
        if (
            frozen.definition.name != task.name
            or (task.sealed and not frozen.definition.sealed)
            or any(getattr(frozen.snapshots, split) != at for split, at in snapshots.items())
        ):
            yield f"task {task.name}: its name or items are not those in {task.path}."
        protocol, rates = self.protocol(), self.manifest.suite.peak_rates or ()
        others = (
            peak.other_rates(protocol, {*rates} - {*(task.peak.failed or ())}) if task.peak else []
        )
        due = [(rate, seed) for rate in (None, *others) for seed in sorted(set(protocol.seeds))]
        if [(run.rate, run.seed) for run in task.every_run()] != due:
            yield f"task {task.name}: its seeds are not the protocol's, or its rates the version's."
        base = protocol.optimiser.learning_rate
        validation: dict[float, list[float]] = defaultdict(list)
        for run in task.every_run():
            score = yield from self._run_problems(task, run, frozen, items)
            validation[run.rate or base].append(score or 0)
        if task.peak and task.peak.rate != (chosen := peak.choose_rate(validation, base)):
            yield f"peak of {task.name}: validation chooses {chosen}, not {task.peak.rate}."

    def _run_problems(
        self, task: TaskEntry, run: RunEntry, frozen: FrozenTask, items: list[Item] | None
    ) -> Generator[str, None, float | None]:
        """It ends by giving the run's score on validation."""
        name, scoring = f"{task.name}, {run.name}", frozen.definition.scoring
        grader = run.grader_version
        if items:
            report = self.report(task, run)
            if report.adapter != run.adapter:
                yield f"adapter of {name}: it is not the one that the report names."
        if task.sealed:
            path = task.commitments_path(run)
            # Each item has three digests, and a digest is two pieces: its string and a comma.
            most = MOST_VALUES + 6 * self._test_size(task)
            signed = parse(Commitments, self.files.read(path), path, most)
            grades = signed.trained.grades, signed.direct.grades
            validation = signed.validation_score
            if any(each.items != frozen.sizes.test for each in (signed.trained, signed.direct)):
                yield f"marks of {name}: they are not one for each test item."
            if items:
                breaches = list(signed.breaches(Commitments.of(scoring, items, report, grader)))
                yield from (f"{name}: {breach}" for breach in breaches)
                if not breaches and report.digest() != run.report:
                    yield f"{name}: its report is not the one that was signed."
        else:
            assert items
            trained = grading.grade(scoring, items, report.trained or (), grader)
            grades = trained, grading.grade(scoring, items, report.direct, grader)
            validation = peak.validation_score(report)
        claims = {"score": run.score, "direct score": run.direct_score}
        for (what, claimed), found in zip(claims.items(), grades, strict=True):
            if found.score != claimed:
                wrong = (
                    f"{what} of {name}: {claimed} is claimed, but the answers give {found.score}."
                )
                yield wrong + _grader_note(run)
        return validation


def questions_of(items: list[Item]) -> bytes:
    """The snapshot that a worker is given: the test items without their answers."""
    return write_snapshot(item.question() for item in items)


def _grader_note(run: RunEntry) -> str:
    if run.grader_version <= grading.GRADER_VERSION:
        return ""
    return (
        f" The claim is by grader {run.grader_version}, and this release has grader "
        f"{grading.GRADER_VERSION}. Upgrade lm-consortium."
    )


def _differences(one: Any, other: Any, place: str = "") -> Iterator[str]:
    """The dotted names of the fields in which two JSON values differ."""
    if isinstance(one, list) and isinstance(other, list):
        one, other = dict(enumerate(one)), dict(enumerate(other))
    if isinstance(one, dict) and isinstance(other, dict):
        for key in one | other:
            yield from _differences(one.get(key), other.get(key), f"{place}.{key}")
    elif one != other and place:
        yield place[1:]
