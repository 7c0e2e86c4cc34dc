"""Pinned models on this machine: only the listed files, checked, within a bound."""

import fcntl
import hashlib
import logging
import os
import shutil
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager
from pathlib import Path

from consortium.spec.errors import Refusal, Unavailable
from consortium.spec.hub import failures
from consortium.spec.job import ModelFile, PinnedModel
from consortium.spec.queue import COMMIT_GONE, REPOSITORY_HIDDEN, TOKEN_REFUSED
from consortium.spec.records import digest_of
from consortium.spec.report import Progress
from workers.downloader.client import Downloader, folder_size
from workers.errors import Stopped

logger = logging.getLogger(__name__)

GIB = 2**30
# How the folders are named that a worker keeps only for as long as its process lives.
SECRET = "secret-"
FETCHING = Progress(phase="fetching the model", fraction=0)


def default_home() -> Path:
    """Where a worker keeps its models and checkpoints, unless told otherwise."""
    caches = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache")
    return Path(os.environ.get("CONSORTIUM_WORKER_HOME") or caches / "consortium-worker")


class ModelCache:
    """The least recently used models make room for a new one. A model in use is never removed.

    Each model has a folder, named by its digest, which exists only once every file is checked.
    Threads and processes may share a cache: a user of a model holds a shared lock on it.
    """

    def __init__(self, folder: Path, limit_bytes: int, endpoint: str | None = None) -> None:
        self.folder, self.limit_bytes, self.endpoint = folder, limit_bytes, endpoint

    @contextmanager
    def use(
        self,
        model: PinnedModel,
        watch: Callable[[Progress], None] = lambda _: None,
        secret: str | None = None,
    ) -> Iterator[Path]:
        """The model's folder, fetched if need be. What `watch` raises ends the download.

        A held model has a copy for each `secret`. If others found it here, or still loaded, their
        logs and times would give it away.
        """
        self.folder.mkdir(parents=True, exist_ok=True)
        name = SECRET + digest_of(secret.encode() + model.to_bytes()) if secret else model.digest()
        target = self.folder / name
        with _locked(target.with_suffix(".use"), fcntl.LOCK_SH):
            with _locked(target.with_suffix(".fetch"), fcntl.LOCK_EX):
                if not _whole(model, target):
                    self._fetch(model, target, watch)
            target.touch()
            yield target

    def remove_secrets(self) -> None:
        """For when no run is under way."""
        for path in self.folder.glob(f"{SECRET}*"):
            shutil.rmtree(path) if path.is_dir() else path.unlink()

    def fetch_beside(self, model: PinnedModel, in_use: PinnedModel) -> None:
        """For a later run, if both fit with room left for the present run's checkpoints."""
        size, taken = (sum(file.size for file in each.files) for each in (model, in_use))
        if size + taken <= self.limit_bytes and size + GIB <= shutil.disk_usage(self.folder).free:
            with self.use(model):
                pass

    def _fetch(self, model: PinnedModel, target: Path, watch: Callable[[Progress], None]) -> None:
        partial = target.with_suffix(".partial")
        shutil.rmtree(target, ignore_errors=True)
        self._make_room(model, already=folder_size(partial))
        with closing(Downloader(partial, lambda: watch(FETCHING))) as downloader:
            for file in model.files:
                if not _matches(file, self._download(downloader, model, file)):
                    shutil.rmtree(partial)
                    raise Stopped(
                        "infrastructure",
                        f"The Hub sent a {file.path} that is not the file pinned at submission.",
                    )
        shutil.rmtree(partial / ".cache", ignore_errors=True)
        partial.rename(target)

    def _download(self, downloader: Downloader, model: PinnedModel, file: ModelFile) -> Path:
        try:
            return downloader.fetch(
                "file",
                model.id,
                repo_id=model.id,
                filename=file.path,
                revision=model.revision,
                local_dir=downloader.folder,
                endpoint=self.endpoint,
            )
        except (failures.BadName, failures.Declined, Unavailable) as failure:
            raise _blame(model, file, failure) from failure

    def _make_room(self, model: PinnedModel, already: int) -> None:
        size = sum(file.size for file in model.files)
        if size > self.limit_bytes:
            raise Stopped(
                "infrastructure",
                f"The model's {size / GIB:.1f} GiB exceed this worker's model cache of "
                f"{self.limit_bytes / GIB:.1f} GiB.",
            )
        sizes = {path: folder_size(path) for path in self.folder.iterdir() if path.is_dir()}
        for path in sorted(sizes, key=_last_used):
            room = min(self.limit_bytes - sum(sizes.values()), shutil.disk_usage(self.folder).free)
            if room >= size - already:
                return
            try:
                with _locked(path.with_suffix(".use"), fcntl.LOCK_EX | fcntl.LOCK_NB):
                    shutil.rmtree(path, ignore_errors=True)
                    del sizes[path]
            except BlockingIOError:
                continue
        if (free := shutil.disk_usage(self.folder).free) < size - already:
            raise Stopped(
                "infrastructure",
                f"The model's {size / GIB:.1f} GiB exceed the {free / GIB:.1f} GiB that this "
                "worker's disk has free.",
            )


def _blame(model: PinnedModel, file: ModelFile, failure: Refusal) -> Stopped:
    """Whose fault a failed download is. Only a definite answer from the Hub blames the model."""
    match failure:
        case failures.TokenRefused():
            return Stopped("hub", TOKEN_REFUSED)
        case failures.Gated():
            cause = f"{model.id} is gated, and this worker's Hub token has no access to it."
            return Stopped("infrastructure", cause)
        case failures.NoRevision() | failures.NoFile():
            cause = f"The pinned commit {model.revision} of {model.id} {COMMIT_GONE}"
            return Stopped("model", cause)
        case failures.NoRepository():
            return Stopped("model", f"{model.id} {REPOSITORY_HIDDEN}")
        case failures.Declined(answer=401 | 403):
            return Stopped("infrastructure", f"The Hub refused this worker {file.path}.")
    logger.warning("%s", failure)  # It may quote an address, which is not for a run's page.
    return Stopped("hub", f"The Hub did not deliver {file.path} ({type(failure).__name__}).")


def _matches(file: ModelFile, path: Path) -> bool:
    if path.stat().st_size != file.size:
        return False
    with path.open("rb") as content:
        if file.sha256:
            return hashlib.file_digest(content, "sha256").hexdigest() == file.sha256
        as_git = hashlib.file_digest(content, lambda: hashlib.sha1(b"blob %d\0" % file.size))
        return as_git.hexdigest() == file.blob_id


def _whole(model: PinnedModel, folder: Path) -> bool:
    paths = ((folder / file.path, file.size) for file in model.files)
    return all(path.is_file() and path.stat().st_size == size for path, size in paths)


def _last_used(folder: Path) -> float:
    return folder.stat().st_mtime if folder.exists() else 0


@contextmanager
def _locked(path: Path, mode: int) -> Iterator[None]:
    with path.open("a") as file:
        fcntl.flock(file, mode)
        yield
