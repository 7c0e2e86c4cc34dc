"""A task's data from the Hub: plain files at one commit, and never a loading script."""

import json
from collections.abc import Iterator
from contextlib import contextmanager
from fnmatch import fnmatchcase
from functools import partial
from typing import Any

from consortium.spec.errors import Refusal, Unavailable
from consortium.spec.sheets import MAX_FILE_BYTES, check_size
from consortium.spec.task import HubSource, Part, Source, TaskDefinition
from consortium.spec.task_data import DataFile, TaskData, by_split, is_data, split_of

TIMEOUT_SECONDS = 30
MAX_DOWNLOAD_BYTES = 4 * MAX_FILE_BYTES


def from_hub(definition: TaskDefinition, endpoint: str | None = None) -> TaskData:
    """Resolve the data set's commit and find its files. They are fetched when they are read.

    No token is sent: a task's items are published, so they must be public to begin with.
    """
    from huggingface_hub import HfApi, hf_hub_url

    if (hub := definition.hub) is None:
        raise Refusal(f"Task {definition.name} names no Hub data set, so its data must be given.")
    label = f"The Hub data set {hub.dataset}"
    with _explained(label, hub):
        info = HfApi(endpoint=endpoint, token=False).dataset_info(
            hub.dataset, revision=hub.revision, files_metadata=True, timeout=TIMEOUT_SECONDS
        )
    if info.gated:
        raise Refusal(f"{label} is gated, but a task's items must be public.")
    sizes = {f.rfilename: f.size or 0 for f in info.siblings or () if is_data(f.rfilename)}

    def fetch(path: str) -> bytes:
        check_size(sizes[path], path)
        url = hf_hub_url(info.id, path, repo_type="dataset", revision=info.sha, endpoint=endpoint)
        with _explained(label, hub):
            return _download(url, path)

    files = [DataFile(path, partial(fetch, path)) for path in sorted(sizes)]
    if not files:
        raise Refusal(f"{label} holds no data files. Loading scripts are never run.")
    configs = info.card_data.get("configs") if info.card_data else None
    try:
        theirs = _declared(label, hub, configs, files) if configs else _named(label, hub, files)
    except (TypeError, KeyError, AttributeError) as error:
        raise Refusal(f"{label} has a card whose `configs` cannot be read.") from error
    ours = _ours(label, hub, theirs)
    if sum(sizes[file.name] for part in ours.values() for file in part) > MAX_DOWNLOAD_BYTES:
        raise Refusal(f"{label} is larger than the limit of {MAX_DOWNLOAD_BYTES // 2**20} MiB.")
    return TaskData(label, Source(kind="hub", revision=info.sha), ours)


def _download(url: str, name: str) -> bytes:
    # The client's own download fills a cache and retries for minutes, too long for a form.
    from huggingface_hub import get_session, hf_raise_for_status

    content = bytearray()
    with get_session().stream("GET", url, timeout=TIMEOUT_SECONDS) as response:
        hf_raise_for_status(response)
        for chunk in response.iter_bytes():
            content += chunk
            check_size(len(content), name)
    return bytes(content)


@contextmanager
def _explained(label: str, hub: HubSource) -> Iterator[None]:
    import httpx2
    from huggingface_hub import errors

    try:
        yield
    except errors.RevisionNotFoundError as error:
        raise Refusal(f"{label} has no revision {hub.revision!r}.") from error
    except (errors.RepositoryNotFoundError, errors.HFValidationError) as error:
        raise Refusal(f"{label} does not exist, or is private.") from error
    except errors.HfHubHTTPError as error:
        status = error.response.status_code
        if status == 429 or status >= 500:
            raise Unavailable(f"The Hub answered {status}. Try again later.") from error
        raise Refusal(f"{label} cannot be read: the Hub answered {status}.") from error
    except (OSError, httpx2.HTTPError, json.JSONDecodeError) as error:
        raise Unavailable(f"{label} could not be fetched: {error}") from error


def _declared(
    label: str, hub: HubSource, configs: list[dict[str, Any]], files: list[DataFile]
) -> dict[str, tuple[DataFile, ...]]:
    """The files of each split, as the data set's card lists them."""
    if hub.config:
        matching = [config for config in configs if config["config_name"] == hub.config]
    else:
        defaults = [c for c in configs if c.get("default") or c["config_name"] == "default"]
        matching = defaults or configs
    if len(matching) != 1:
        names = ", ".join(str(config["config_name"]) for config in configs)
        raise Refusal(f"{label} has these configurations: {names}. Name one as `hub.config`.")
    folder = f"{matching[0]['data_dir'].strip('/')}/" if "data_dir" in matching[0] else ""

    def under(patterns: str | list[str]) -> tuple[DataFile, ...]:
        # fnmatch's * already crosses folders.
        globs = [folder + pattern.replace("**/", "*") for pattern in _listed(patterns)]
        return tuple(file for file in files if any(fnmatchcase(file.name, g) for g in globs))

    entries = _listed(matching[0].get("data_files", []))
    if not entries:
        return {str(part): shards for part, shards in by_split(label, under("*")).items()}
    if isinstance(entries[0], str):
        return {"train": under(entries)}
    return {entry["split"]: under(entry["path"]) for entry in entries}


def _listed(value: Any) -> list[Any]:
    return value if isinstance(value, list) else [value]


def _named(label: str, hub: HubSource, files: list[DataFile]) -> dict[str, tuple[DataFile, ...]]:
    """Without a card, a configuration is a folder and a file is named after its split."""
    if hub.config:
        files = [file for file in files if file.name.startswith(f"{hub.config}/")]
    return {str(part): shards for part, shards in by_split(label, files).items()}


def _ours(
    label: str, hub: HubSource, theirs: dict[str, tuple[DataFile, ...]]
) -> dict[Part, tuple[DataFile, ...]]:
    wanted = hub.splits
    if wanted is None and len(theirs) == 1:
        wanted = {"all": next(iter(theirs))}
    if wanted is None:
        wanted = {}
        for name in theirs:
            if (split := split_of(name)) and wanted.setdefault(split, name) != name:
                raise Refusal(f"{label} has more than one {split} split. Choose in `hub.splits`.")
    for name in wanted.values():
        if not theirs.get(name):
            raise Refusal(f"{label} has no split {name!r}. It has: {', '.join(theirs)}.")
    return {part: theirs[name] for part, name in wanted.items()}
