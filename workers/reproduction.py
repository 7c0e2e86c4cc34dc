"""Doing a bundle's runs again on this machine."""

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryDirectory

import httpx2

from consortium.spec import repetition
from consortium.spec.bundle import Bundle, questions_of
from consortium.spec.errors import Refusal, Unavailable
from consortium.spec.job import Job, JobData
from consortium.spec.manifest import RunEntry, TaskEntry
from consortium.spec.records import digest_of
from consortium.spec.report import Progress
from consortium.spec.terminal import printable
from workers.cache import GIB, ModelCache
from workers.child import LogTail, prepare, run_job
from workers.devices import Device
from workers.errors import Stopped
from workers.workspace import Workspace

MOST_SNAPSHOT_BYTES = GIB


@dataclass(frozen=True)
class Outcome:
    task: str
    seed: int
    found: repetition.Repetition
    changes: list[str]


@dataclass(frozen=True)
class Reproduction:
    """Without `retrain`, only the test is done again, from the stored adapter."""

    bundle: Bundle
    site: str
    cache: ModelCache
    retrain: bool

    def repeat(
        self, task: TaskEntry, run: RunEntry, device: Device, watch: Callable[[Progress], None]
    ) -> Outcome:
        job, items = self._job(task, run), self.bundle.test_items(task)
        enclosed = {digest: path for path, digest in self.bundle.manifest.files().items()}

        def fetch(digest: str) -> bytes:
            if digest == job.data.questions:
                return questions_of(items)
            if digest in enclosed:
                return self.bundle.files.read(enclosed[digest])
            return download_snapshot(self.site, digest)

        log = LogTail()
        with TemporaryDirectory(prefix="consortium-reproduce-") as folder:
            workspace = Workspace(Path(folder))
            prepare(workspace, job, fetch)
            try:
                with self.cache.hold(job.model, watch) as model:
                    report = run_job(workspace, model, device, watch=watch, log=log)
            except Stopped as stop:
                lines = [f"{task.name} could not be run: {stop}", *log.text.splitlines()[-10:]]
                raise Refusal("\n".join(map(printable, lines))) from stop

        original = self.bundle.report(task, run)
        found = repetition.compare(
            original,
            report,
            retrained=self.retrain,
            scoring=job.scoring,
            items=items,
            tolerances=job.protocol.tolerances,
        )
        changes = repetition.environment_changes(original.environment, report.environment)
        return Outcome(task.name, run.seed, found, changes)

    def _job(self, task: TaskEntry, run: RunEntry) -> Job:
        frozen = self.bundle.frozen(task)
        splits = {"questions", "train", "validation"} if self.retrain else {"questions"}
        return Job(
            mode="train" if self.retrain else "retest",
            model=self.bundle.manifest.model,
            task_name=task.name,
            task_digest=task.sha256,
            scoring=frozen.definition.scoring,
            schedule=frozen.definition.schedule,
            data=JobData(**frozen.snapshots.model_dump(include=splits)),
            protocol=self.bundle.protocol(),
            seed=run.seed,
            adapter=None if self.retrain else run.adapter,
        )


def download_snapshot(site: str, digest: str) -> bytes:
    """Any site will do, since the digest says what the content must be."""
    url = f"{site.rstrip('/')}/api/v1/snapshots/{digest}"
    content = bytearray()
    try:
        with httpx2.stream("GET", url, timeout=60, follow_redirects=True) as response:
            for chunk in response.raise_for_status().iter_bytes():
                content += chunk
                if len(content) > MOST_SNAPSHOT_BYTES:
                    break
    except (httpx2.HTTPError, httpx2.InvalidURL) as error:
        answered = isinstance(error, httpx2.HTTPStatusError) and error.response.status_code
        raise Unavailable(
            f"The training data could not be fetched from {printable(url)} "
            f"({answered or type(error).__name__}). If the site has moved, give --site. "
            "--test-only needs no site."
        ) from error
    if digest_of(bytes(content)) != digest:
        raise Refusal(f"{printable(url)} is not the snapshot that the bundle names.")
    return bytes(content)
