"""The folder through which a worker and the protocol's process talk. No torch.

The parent fills in the job and its data. The child rewrites the progress as it goes, keeps its
checkpoint here so that a second start carries on, and ends with a report or a failure. Each
JSON file holds the record of its name: `job.json` a `Job`.
"""

import shutil
from collections.abc import Callable
from pathlib import Path

from consortium.spec.job import Job
from consortium.spec.records import digest_of
from consortium.spec.report import Progress


def write_atomically(path: Path, content: bytes) -> None:
    """A reader, or a start after a crash, finds the old content or the new and never a part."""
    path.parent.mkdir(parents=True, exist_ok=True)
    draft = path.with_name(f".{path.name}.draft")
    draft.write_bytes(content)
    draft.replace(path)


class Workspace:
    def __init__(self, root: Path) -> None:
        self.root = root
        self.job = root / "job.json"
        self.progress = root / "progress.json"
        # There once the child has ended well.
        self.report = root / "report.json"
        # An `Ending`, where the child knows why it could not finish.
        self.failure = root / "failure.json"
        # Those so far, where the child does a self-check instead of a job.
        self.findings = root / "findings.json"
        # The input of a retest; the output of training, unless the untrained model was chosen.
        self.adapter = root / "adapter.safetensors"
        # The child's own record of how far it has come.
        self.checkpoint = root / "checkpoint.zip"
        # The parent makes this to have that written after the present step. The child removes it.
        self.save_request = root / "save"

    def prepare(self, job: Job, fetch: Callable[[str], bytes]) -> None:
        """Lay out the job and its files, which `fetch` gives by digest. A checkpoint stays."""
        write_atomically(self.job, job.to_bytes())
        for digest in job.files():
            path = self.adapter if digest == job.adapter else self.snapshot(digest)
            write_atomically(path, fetch(digest))

    def write_progress(self, progress: Progress) -> None:
        write_atomically(self.progress, progress.to_bytes())

    def remove_outcome(self) -> None:
        self.report.unlink(missing_ok=True)
        self.failure.unlink(missing_ok=True)

    def snapshot(self, digest: str) -> Path:
        return self.root / "data" / digest

    def remove_snapshots(self) -> None:
        shutil.rmtree(self.root / "data", ignore_errors=True)

    def add_snapshot(self, content: bytes) -> str:
        digest = digest_of(content)
        write_atomically(self.snapshot(digest), content)
        return digest
