"""Reading the `evidence.zip` of a vendor's own run, as strictly as a worker's reports."""

from collections.abc import Iterator
from typing import IO

from pydantic import ValidationError

from consortium.runs import report_checks
from consortium.runs.models import Run
from consortium.spec import archive, grading
from consortium.spec.errors import Conflict, Refusal
from consortium.spec.evidence import INDEX, Evidence, OwnRun
from consortium.spec.manifest import RunEntry
from consortium.spec.records import digest_of, explain
from consortium.spec.terminal import printable
from consortium.suites import store
from consortium.suites.models import SuiteVersion, Task

LARGEST = 512 * archive.MIB
ADVICE = "Send the evidence.zip that `consortium-worker evaluate --suite --site` wrote."


class Upload:
    """Making one checks its index, which is quick. `graded` checks the rest."""

    def __init__(self, file: IO[bytes]) -> None:
        self.files = archive.in_file(file, f"The file is cut short, or is no ZIP file. {ADVICE}")
        if INDEX not in self.files.paths:
            raise Refusal(f"The archive has no {INDEX}. {ADVICE}")
        try:
            self.index = Evidence.model_validate_json(self.files.read(INDEX))
        except ValidationError as error:
            raise Refusal(f"{INDEX} is malformed: {printable(explain(error))}.") from error
        self.suite = _version(self.index)
        self.tasks = {task.name: task for task in self.suite.ordered_tasks() if not task.is_sealed}
        self._require_every_run()

    def _require_every_run(self) -> None:
        seeds = set(self.suite.protocol.spec.seeds)
        due = sorted((name, task.digest, s) for name, task in self.tasks.items() for s in seeds)
        given = sorted((run.task, run.task_digest, run.seed) for run in self.index.runs)
        if lacking := next((each for each in due if each not in given), None):
            raise Refusal(f"The evidence has no run of {lacking[0]} with seed {lacking[2]}.")
        if given != due or not due:
            raise Refusal(
                f"The evidence must hold each public task of {self.suite} once, and no more."
            )
        named = {path for run in self.index.runs for path in run.files()}
        if stray := sorted(self.files.paths - named - {INDEX}):
            raise Refusal(f"The evidence holds {stray[0][:100]!r}, which its index does not name.")

    def graded(self) -> dict[str, list[RunEntry]]:
        runs: dict[str, list[RunEntry]] = {name: [] for name in self.tasks}
        for own in sorted(self.index.runs, key=lambda run: run.seed):
            try:
                runs[own.task].append(self._grade(own, self.tasks[own.task]))
            except Refusal as refusal:
                if refusal.status != Refusal.status:  # Such as a fault of our storage.
                    raise
                raise Refusal(f"{own.task}, seed {own.seed}: {refusal}") from refusal
        return runs

    def _grade(self, own: OwnRun, task: Task) -> RunEntry:
        content, *adapter = (self._read(*each) for each in own.files().items())
        run = Run(task=task, protocol=self.suite.protocol, seed=own.seed)
        report = report_checks.check(run, content, adapter[0] if adapter else None)
        scoring, items = task.spec.definition.scoring, store.items(task, "test")
        return RunEntry(
            seed=own.seed,
            score=grading.grade(scoring, items, report.trained or ()).score,
            direct_score=grading.grade(scoring, items, report.direct).score,
            grader_version=grading.GRADER_VERSION,
            report=own.report,
            adapter=own.adapter,
            worker="the submitter's own machine",
            attempts=(),
            audits=(),
        )

    def _read(self, path: str, digest: str) -> bytes:
        is_report = path.endswith(".json")
        limit = report_checks.LARGEST_REPORT if is_report else report_checks.LARGEST_ADAPTER
        if self.files.size(path) > limit:
            raise Refusal(f"{path} is over {limit // archive.MIB} MB.")
        if digest_of(content := self.files.read(path)) != digest:
            raise Refusal(f"{path} is not the file that {INDEX} names.")
        return content

    def contents(self) -> Iterator[bytes]:
        return (self.files.read(path) for run in self.index.runs for path in run.files())


def _version(index: Evidence) -> SuiteVersion:
    suite = SuiteVersion.objects.released().filter(digest=index.suite_digest).first()
    if suite is None or suite.slug != index.suite:
        raise Refusal(
            f"The evidence is for a suite version {index.suite[:60]!r} that this consortium "
            "has not released. Run `evaluate` with this site as --site."
        )
    if not suite.is_open:
        raise Conflict(f"The evidence is for {suite}, which is not open for submissions.")
    if not hasattr(suite, "reference"):
        raise Conflict(f"The reference model of {suite} is still being run. Try again after that.")
    return suite
