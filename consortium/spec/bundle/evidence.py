"""What a vendor's own run of a released suite version leaves. Nobody has signed it."""

from typing import Literal

from consortium.spec.bundle.manifest import Name, run_folder
from consortium.spec.job import PinnedModel
from consortium.spec.protocol import Seed
from consortium.spec.records import Digest, Record

INDEX = "evidence.json"


class OwnRun(Record):
    """Its files lie in the archive where a bundle has them."""

    task: Name
    task_digest: Digest
    seed: Seed
    report: Digest
    adapter: Digest | None = None

    @property
    def folder(self) -> str:
        return run_folder(self.task, self.seed)

    def files(self) -> dict[str, str]:
        """Digests by path: its report, and then any adapter."""
        named = {"report.json": self.report, "adapter.safetensors": self.adapter}
        return {f"{self.folder}/{name}": digest for name, digest in named.items() if digest}


class Evidence(Record):
    format: Literal[1] = 1
    suite: str
    suite_digest: Digest
    model: PinnedModel
    runs: tuple[OwnRun, ...]
