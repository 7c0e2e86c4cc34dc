"""A task's data from the Hub: plain files at one commit, and never a loading script."""

from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from tempfile import SpooledTemporaryFile
from time import monotonic
from typing import IO

from consortium.spec.errors import Refusal
from consortium.spec.hub import failures
from consortium.spec.task import Source, TaskDefinition
from consortium.taskdata import hub_layout
from consortium.taskdata.readers.sheets import MAX_FILE_BYTES, PIECE, check_size
from consortium.taskdata.task_data import DataFile, TaskData, unread

TIMEOUT_SECONDS = 30
# A download that falls behind this pace is given up, so that each has a deadline.
LEAST_BYTES_A_SECOND = 100_000
MAX_DOWNLOAD_BYTES = 4 * MAX_FILE_BYTES


def from_hub(definition: TaskDefinition, endpoint: str | None = None) -> TaskData:
    """Resolve the data set's commit and find its files. They are fetched when they are read.

    No token is sent: a task's items are published, so they must be public to begin with.
    """
    from huggingface_hub import HfApi, hf_hub_url

    if (hub := definition.hub) is None:
        raise Refusal(f"Task {definition.name} names no Hub data set, so its data must be given.")
    label = f"The Hub data set {hub.dataset}"
    with failures.translated(label, hub.revision):
        info = HfApi(endpoint=endpoint, token=False).dataset_info(
            hub.dataset, revision=hub.revision, files_metadata=True, timeout=TIMEOUT_SECONDS
        )
    if info.gated:
        raise Refusal(f"{label} is gated, but a task's items must be public.")
    sizes = {file.rfilename: file.size or 0 for file in info.siblings or ()}

    @contextmanager
    def fetch(path: str) -> Iterator[IO[bytes]]:
        check_size(sizes[path], path)
        url = hf_hub_url(info.id, path, repo_type="dataset", revision=info.sha, endpoint=endpoint)
        with SpooledTemporaryFile(PIECE) as file:
            with failures.translated(label, hub.revision):
                _download(url, path, file)
            file.seek(0)
            yield file

    configs = info.card_data.get("configs") if info.card_data else None
    layout = hub_layout.resolve(label, hub, configs, sorted(sizes))
    files = {
        part: tuple(DataFile(path, partial(fetch, path), sizes[path]) for path in paths)
        for part, paths in hub_layout.ours(label, hub, layout.splits).items()
    }
    if sum(sizes[file.name] for part in files.values() for file in part) > MAX_DOWNLOAD_BYTES:
        raise Refusal(f"{label} is larger than the limit of {MAX_DOWNLOAD_BYTES // 2**20} MiB.")
    return TaskData(
        label, Source(kind="hub", revision=info.sha), files, unread(layout.files, files)
    )


def _download(url: str, name: str, file: IO[bytes]) -> None:
    # The client's own download fills a cache and retries for minutes, too long for a form.
    from huggingface_hub import get_session, hf_raise_for_status

    start = monotonic()
    with get_session().stream("GET", url, timeout=TIMEOUT_SECONDS) as response:
        hf_raise_for_status(response)
        for chunk in response.iter_bytes():
            file.write(chunk)
            check_size(file.tell(), name)
            if monotonic() - start > TIMEOUT_SECONDS + file.tell() / LEAST_BYTES_A_SECOND:
                raise TimeoutError(f"{name} is arriving too slowly.")
