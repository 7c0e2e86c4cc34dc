"""The folder through which a worker and the protocol's process talk. No torch.

The parent fills in the job and its data. The child rewrites the progress as it goes, keeps its
checkpoint here so that a second start carries on, and ends with a report or a failure.
"""

import shutil
from dataclasses import dataclass
from pathlib import Path

from consortium.spec.records import digest_of


def write_atomically(path: Path, content: bytes) -> None:
    """A reader, or a start after a crash, finds the old content or the new and never a part."""
    path.parent.mkdir(parents=True, exist_ok=True)
    draft = path.with_name(f".{path.name}.draft")
    draft.write_bytes(content)
    draft.replace(path)


@dataclass(frozen=True)
class Workspace:
    root: Path

    @property
    def job(self) -> Path:
        """A `Job`."""
        return self.root / "job.json"

    @property
    def progress(self) -> Path:
        """A `Progress`."""
        return self.root / "progress.json"

    @property
    def report(self) -> Path:
        """A `Report`, there once the child has ended well."""
        return self.root / "report.json"

    @property
    def failure(self) -> Path:
        """A `Failure`, there where the child knows why it could not finish."""
        return self.root / "failure.json"

    @property
    def findings(self) -> Path:
        """The `Findings` so far, where the child does a self-check instead of a job."""
        return self.root / "findings.json"

    @property
    def adapter(self) -> Path:
        """The input of a retest; the output of training, unless the untrained model was chosen."""
        return self.root / "adapter.safetensors"

    @property
    def checkpoint(self) -> Path:
        """The child's own record of how far it has come."""
        return self.root / "checkpoint.pt"

    def snapshot(self, digest: str) -> Path:
        return self.root / "data" / digest

    def remove_snapshots(self) -> None:
        shutil.rmtree(self.root / "data", ignore_errors=True)

    def add_snapshot(self, content: bytes) -> str:
        digest = digest_of(content)
        write_atomically(self.snapshot(digest), content)
        return digest
