"""Reading the `evidence.zip` of a vendor's own run, as strictly as a worker's reports."""

from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from hashlib import file_digest
from typing import IO

from consortium.members.bylaws import MOST_PARAMETERS
from consortium.runs.execution.report_checks import Checker
from consortium.runs.models import HubModel, Run
from consortium.spec import bounded_json, grading
from consortium.spec.bundle import archive
from consortium.spec.bundle.evidence import INDEX, Evidence, OwnRun
from consortium.spec.bundle.manifest import RunEntry
from consortium.spec.errors import Conflict, Refusal
from consortium.spec.job import PinnedModel
from consortium.spec.report_file import ReportFile
from consortium.suites import store
from consortium.suites.models import SuiteVersion

LARGEST = 512 * archive.MIB
LARGEST_UNPACKED = 2 * LARGEST
ADVICE = "Send the evidence.zip that `consortium-worker evaluate --suite --site` wrote."


class Upload:
    """Making one checks its index, which is quick. `graded` checks the rest."""

    def __init__(self, file: IO[bytes]) -> None:
        unreadable = f"The file is cut short, or is no ZIP file. {ADVICE}"
        self.files = archive.in_file(file, unreadable, spare=archive.MIB)
        if self.files.unpacked > LARGEST_UNPACKED:
            raise Refusal(f"The evidence unpacks to over {LARGEST_UNPACKED // archive.MIB:,} MB.")
        if INDEX not in self.files.paths:
            raise Refusal(f"The archive has no {INDEX}. {ADVICE}")
        self.index = bounded_json.parse(Evidence, self.files.read(INDEX), INDEX)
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
        """Grading takes most of the time, so it waits until every run has passed its checks."""
        in_order = sorted(self.index.runs, key=lambda run: run.seed)
        for own in in_order:
            with _blamed_on(own):
                self._check(own)
        runs: dict[str, list[RunEntry]] = {name: [] for name in self.tasks}
        for own in in_order:
            with _blamed_on(own):
                runs[own.task].append(self._grade(own))
        return runs

    def _check(self, own: OwnRun) -> None:
        checker, (path, *adapter_path) = Checker(self._run(own)), own.files()
        checker.require_size(self.files.size(path), path)
        with (
            self.files.unpacked_copy(path) as content,
            self.files.open(*adapter_path) if adapter_path else nullcontext() as adapter,
        ):
            if file_digest(content, "sha256").hexdigest() != own.report:
                raise Refusal(f"{path} is not the file that {INDEX} names.")
            if checker.check(content, adapter).description.adapter != own.adapter:
                raise Refusal(f"The adapter is not the file that {INDEX} names.")

    def _run(self, own: OwnRun) -> Run:
        """The run that our workers would do. It is not saved."""
        task, model = self.tasks[own.task], _claimed(self.index.model)
        work = {"protocol": self.suite.protocol, "questions": task.spec.snapshots.questions}
        return Run(model=model, task=task, seed=own.seed, **work)

    def _grade(self, own: OwnRun) -> RunEntry:
        task, (path, *_) = self.tasks[own.task], own.files()
        scoring, items = task.spec.definition.scoring, store.items(task, "test")
        with self.files.unpacked_copy(path) as content:
            report = ReportFile(content, len(items))
            trained, direct = (
                grading.grade(scoring, items, each)
                for each in (report.trained or (), report.direct)
            )
        return RunEntry(
            seed=own.seed,
            score=trained.score,
            direct_score=direct.score,
            grader_version=grading.GRADER_VERSION,
            report=own.report,
            adapter=own.adapter,
            worker="the submitter's own machine",
            attempts=(),
            audits=(),
        )

    def contents(self) -> Iterator[bytes]:
        return (self.files.read(path) for run in self.index.runs for path in run.files())


@contextmanager
def _blamed_on(own: OwnRun) -> Iterator[None]:
    try:
        yield
    except Refusal as refusal:
        if refusal.status != Refusal.status:  # Such as a fault of our storage.
            raise
        raise Refusal(f"{own.task}, seed {own.seed}: {refusal}") from refusal


def _claimed(model: PinnedModel) -> HubModel:
    """A byte holds two parameters at most. A model from the Hub comes with no list of files."""
    parameters = 2 * sum(file.size for file in model.files) or MOST_PARAMETERS
    return HubModel(hub_id=model.id, revision=model.revision, parameters=parameters, files=[])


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
