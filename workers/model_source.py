"""Finding the model that a person names on the command line: a folder, or a model on the Hub."""

import hashlib
import re
from pathlib import Path

import httpx2
from huggingface_hub import errors, snapshot_download

from consortium.spec.errors import Refusal, Unavailable
from consortium.spec.job import ModelFile, PinnedModel
from consortium.spec.records import canonical_json, digest_of

# Weights, configuration and vocabulary. Never code, and never pickles.
PATTERNS = ("model*.safetensors", "*.json", "*.model", "merges.txt", "vocab.txt")


def find_model(name: str) -> tuple[PinnedModel, Path]:
    """`name` is a folder, or a Hub id or URL that may end in `@revision`."""
    model, folder = _in_folder(Path(name)) if Path(name).is_dir() else _on_hub(name.strip())
    if not (folder / "config.json").is_file():
        raise Refusal(f"{name} has no config.json, so transformers cannot load it.")
    if not any(folder.glob("model*.safetensors")):
        raise Refusal(f"{name} has no model.safetensors. Weights in other formats are never read.")
    return model, folder


def _in_folder(folder: Path) -> tuple[PinnedModel, Path]:
    """A folder has no commit, so its content names it."""
    files = []
    for path in sorted({path for pattern in PATTERNS for path in folder.glob(pattern)}):
        with path.open("rb") as content:
            digest = hashlib.file_digest(content, "sha256").hexdigest()
        files.append(ModelFile(path=path.name, size=path.stat().st_size, sha256=digest))
    revision = digest_of(canonical_json([file.to_json() for file in files]))[:40]
    return PinnedModel(id=str(folder), revision=revision, files=tuple(files)), folder


def _on_hub(name: str) -> tuple[PinnedModel, Path]:
    hub_id, _, revision = re.sub(r"^https://[^/]+/|/$", "", name).partition("@")
    try:
        folder = snapshot_download(
            hub_id, revision=revision or None, allow_patterns=list(PATTERNS), ignore_patterns="*/*"
        )
    except errors.HFValidationError as error:
        raise Refusal(f"{name!r} is neither a folder nor a Hub id like owner/model.") from error
    except errors.GatedRepoError as error:
        raise Refusal(f"{hub_id} is gated. Set HF_TOKEN to a token that has access.") from error
    except errors.RevisionNotFoundError as error:
        raise Refusal(f"{hub_id} has no revision {revision!r}.") from error
    except (OSError, httpx2.HTTPError) as error:
        answers = (getattr(each, "response", None) for each in (error, error.__cause__))
        if any(answer is not None and answer.status_code in (401, 403, 404) for answer in answers):
            raise Refusal(f"There is no folder {name}, and no such public Hub model.") from error
        raise Unavailable(f"Could not fetch {hub_id} from the Hub: {error}") from error
    return PinnedModel(id=hub_id, revision=Path(folder).name, files=()), Path(folder)
