"""Doing a bundle's runs again on this machine."""

import os
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryDirectory

from consortium.spec import peak, repetition
from consortium.spec.bundle.manifest import RunEntry, TaskEntry
from consortium.spec.bundle.reading import Bundle, questions_of
from consortium.spec.errors import Refusal, Unavailable
from consortium.spec.job import Job, Mode, Repeat
from consortium.spec.queue import parts_of
from consortium.spec.records import digest_of
from consortium.spec.report import Environment, Progress, Report
from consortium.spec.terminal import printable
from workers.cache import ModelCache
from workers.devices import Device, choose_devices
from workers.errors import Stopped
from workers.evaluation.downloads import NotDelivered, download
from workers.evaluation.local_device import fitting_device
from workers.evaluation.local_runs import job_for, on_device
from workers.workspace import Workspace


@dataclass(frozen=True)
class Outcome:
    task: str
    run: RunEntry
    found: repetition.Repetition
    changes: list[str]


@dataclass(frozen=True)
class Reproduction:
    """Without `retrain`, only the test is done again, from the stored adapter."""

    bundle: Bundle
    site: str
    cache: ModelCache
    retrain: bool
    device: str | None = None

    def repeat(self, task: TaskEntry, run: RunEntry, watch: Callable[[Progress], None]) -> Outcome:
        original, items = self.bundle.report(task, run), self.bundle.test_items(task)
        job = self._job(task, run, original)
        enclosed = {digest: path for path, digest in self.bundle.manifest.files().items()}

        def fetch(digest: str) -> bytes:
            if digest == job.data.questions:
                return questions_of(items)
            if digest == run.report:
                return self.bundle.evidence(task, task.report_path(run))
            if digest in enclosed:
                return self.bundle.files.read(enclosed[digest])
            return download_snapshot(self.site, digest)

        with TemporaryDirectory(prefix="consortium-reproduce-") as folder:
            workspace = Workspace(Path(folder))
            workspace.prepare(job, fetch)
            try:
                with (
                    self.cache.use(job.model, watch) as model,
                    on_device(self._device(model, original.environment)) as run_job,
                ):
                    report = run_job(workspace, model, watch)
            except Stopped as stop:
                lines = f"{task.name} could not be run: {stop}".splitlines()
                raise Refusal("\n".join(map(printable, lines))) from stop

        found = repetition.compare(
            original,
            report,
            retrained=self.retrain,
            scoring=job.scoring,
            items=items,
            tolerances=job.protocol.tolerances,
        )
        changes = repetition.environment_changes(original.environment, report.environment)
        return Outcome(task.name, run, found, changes)

    def _device(self, model: Path, original: Environment) -> Device:
        """Each process has the original's threads, since their number decides the order of sums."""
        name = self.device or fitting_device(model, self.bundle.protocol().precision)
        threads = min(original.threads, os.cpu_count() or 1) * len(parts_of(name))
        return choose_devices([name], threads=threads)[0]

    def _job(self, task: TaskEntry, run: RunEntry, original: Report) -> Job:
        frozen, protocol = self.bundle.frozen(task), self.bundle.protocol()
        protocol = peak.at_rate(protocol, run.rate) if run.rate else protocol
        mode: Mode = "train" if self.retrain else "retest"
        job = job_for(frozen, mode, self.bundle.manifest.model, protocol, run.seed)
        repeat = Repeat.of(run.report, job.scoring, original.environment.followed)
        stored = None if self.retrain else run.adapter
        return job.model_copy(update={"adapter": stored, "repeat": repeat})


def download_snapshot(site: str, digest: str) -> bytes:
    """Any site will do, since the digest says what the content must be."""
    try:
        content = download(site, f"snapshots/{digest}")
    except NotDelivered as error:
        raise Unavailable(
            f"The training data is missing: {error} If the site has moved, give --site. "
            "--test-only needs no site."
        ) from error
    if digest_of(content) != digest:
        raise Refusal(f"What {printable(site)} sent is not the snapshot that the bundle names.")
    return content
