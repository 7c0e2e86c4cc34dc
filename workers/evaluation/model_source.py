"""Finding the model that a person names on the command line: a folder, or a model on the Hub."""

import glob
import hashlib
import re
from collections.abc import Sequence
from contextlib import closing
from pathlib import Path
from typing import Any

from huggingface_hub import constants

from consortium.spec.errors import Refusal
from consortium.spec.hub import failures, model_files
from consortium.spec.hub.model_files import (
    ADAPTER,
    COMPANIONS,
    INDEX,
    TIKTOKEN,
    VOCABULARIES,
    WEIGHTS,
)
from consortium.spec.job import ModelFile, PinnedModel
from consortium.spec.records import canonical_json, digest_of
from workers.downloader.client import Downloader

# Enough to choose the files, or to refuse the model, but for the shards that an index names.
PATTERNS = (*COMPANIONS, *VOCABULARIES, TIKTOKEN, ADAPTER, INDEX, WEIGHTS)


def find_model(name: str) -> tuple[PinnedModel, Path]:
    """`name` is a folder, or a Hub id or URL that may end in `@revision`."""
    return _in_folder(Path(name)) if Path(name).is_dir() else _on_hub(name.strip())


def _in_folder(folder: Path) -> tuple[PinnedModel, Path]:
    """A folder has no commit, so its content names it."""
    chosen, files = _choose(str(folder), folder), []
    for path in (folder / name for name in sorted(chosen.companions + chosen.weights)):
        with path.open("rb") as content:
            digest = hashlib.file_digest(content, "sha256").hexdigest()
        files.append(ModelFile(path=path.name, size=path.stat().st_size, sha256=digest))
    revision = digest_of(canonical_json([file.to_json() for file in files]))[:40]
    return PinnedModel(id=str(folder), revision=revision, files=tuple(files)), folder


def _on_hub(name: str) -> tuple[PinnedModel, Path]:
    hub_id, _, revision = re.sub(r"^https://[^/]+/|/$", "", name).partition("@")
    # Shards are fetched even beside a whole set of weights, for that to be seen and refused.
    folder = _download(hub_id, revision, [*PATTERNS, "model-*-of-*.safetensors"])
    if (folder / INDEX).is_file():
        listed = _read_json(hub_id, folder / INDEX).get("weight_map")
        shards = {str(shard) for shard in listed.values()} if isinstance(listed, dict) else set()
        wanted = [glob.escape(shard) for shard in shards if shard.endswith(".safetensors")]
        _download(hub_id, folder.name, [INDEX, *wanted])
    _choose(hub_id, folder)
    return PinnedModel(id=hub_id, revision=folder.name, files=()), folder


def _choose(model: str, folder: Path) -> model_files.Chosen:
    paths = {path.name for path in folder.glob("*") if path.is_file()}
    return model_files.choose(model, paths, lambda path: _read_json(model, folder / path))


def _read_json(model: str, path: Path) -> dict[str, Any]:
    return model_files.json_object(path.read_bytes(), f"{path.name} of {model}")


def _download(hub_id: str, revision: str, paths: Sequence[str]) -> Path:
    folder = Path(constants.HF_HUB_CACHE, f"models--{hub_id.replace('/', '--')}")
    try:
        with closing(Downloader(folder)) as downloader:
            return downloader.fetch(
                "snapshot",
                f"The Hub model {hub_id}",
                repo_id=hub_id,
                revision=revision or None,
                allow_patterns=[*paths],
                cache_dir=constants.HF_HUB_CACHE,
                endpoint=constants.ENDPOINT,
            )
    except Refusal as failure:
        raise _with_advice(hub_id, failure) from None


def _with_advice(hub_id: str, failure: Refusal) -> Refusal:
    match failure:
        case failures.BadName():
            return Refusal(f"{hub_id!r} is neither a folder nor a Hub id like owner/model.")
        case failures.TokenRefused():
            return Refusal("The Hub refuses your token. Renew HF_TOKEN, or unset it.")
        case failures.Gated():
            return Refusal(f"{hub_id} is gated. Set HF_TOKEN to a token that has access.")
        case failures.NoRepository() | failures.NoReason() | failures.Declined(answer=401):
            return Refusal(f"There is no folder {hub_id}, and no such public Hub model.")
    return failure
