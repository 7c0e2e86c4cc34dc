"""The server's few questions to the Hub about a model, with every failure put in plain words."""

import json
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any
from urllib.parse import quote

import httpx2
from django.conf import settings
from huggingface_hub import HfApi, ModelInfo, errors
from huggingface_hub.utils import build_hf_headers, get_session, hf_raise_for_status

from consortium.runs.hub_names import ModelName
from consortium.spec.errors import Refusal, Unavailable
from consortium.spec.job import ModelFile

TIMEOUT_SECONDS = 10
LARGEST_JSON = 32 * 2**20
MOST_PAGES = 10


class Missing(Refusal):
    """The Hub says for certain that the repository or the revision is not there."""

    code = "missing"


class Gated(Refusal):
    code = "gated"


@contextmanager
def _asking(name: ModelName) -> Iterator[None]:
    missing = Missing(f"{name.id} is not on the Hub, or is private. Only public models can run.")
    try:
        yield
    except errors.GatedRepoError as error:
        raise Gated(
            f"{name.id} is gated, and this consortium's Hub account has no access to it. "
            "Ask the operator which account to admit, then submit it again."
        ) from error
    except errors.RevisionNotFoundError as error:
        raise Missing(f"{name.id} has no branch, tag or commit {name.revision!r}.") from error
    except (errors.RepositoryNotFoundError, errors.DisabledRepoError) as error:
        raise missing from error
    except errors.HfHubHTTPError as error:
        status = error.response.status_code
        if status in (403, 404, 410):  # How a mirror answers for a name that it does not hold.
            raise missing from error
        raise Unavailable(f"The Hub answered with status {status}. Try again later.") from error
    except (httpx2.HTTPError, json.JSONDecodeError) as error:
        raise Unavailable("The Hub cannot be reached. Try again later.") from error


def _api() -> HfApi:
    return HfApi(endpoint=settings.HUB_ENDPOINT, token=settings.HUB_TOKEN or False)


def _get(url: str) -> httpx2.Response:
    # The client's own listing and download retry for minutes, too long for someone at a form.
    headers = build_hf_headers(token=_api().token)
    response = get_session().get(url, headers=headers, timeout=TIMEOUT_SECONDS)
    hf_raise_for_status(response)
    return response


def model_info(name: ModelName) -> ModelInfo:
    with _asking(name):
        info = _api().model_info(name.id, revision=name.revision, timeout=TIMEOUT_SECONDS)
        if info.private:  # The operator's token can see it, but nobody could check the result.
            raise Missing(
                f"{name.id} is not on the Hub, or is private. Only public models can run."
            )
        return info


def top_level_files(name: ModelName) -> dict[str, ModelFile]:
    files = {}
    url = f"{_api().endpoint}/api/models/{name.id}/tree/{name.revision}"
    with _asking(name):
        for _ in range(MOST_PAGES):
            page = _get(url)
            for entry in page.json():
                if entry["type"] == "file":
                    large = entry.get("lfs")
                    hashes = {"sha256": large["oid"]} if large else {"blob_id": entry["oid"]}
                    path = entry["path"]
                    files[path] = ModelFile(path=path, size=entry["size"], **hashes)
            if "next" not in page.links:
                return files
            url = f"{url.partition('?')[0]}?{page.links['next']['url'].partition('?')[2]}"
    raise Refusal(f"{name.id} holds more than {len(files):,} files, which is too many to check.")


def read_json(name: ModelName, file: ModelFile) -> dict[str, Any]:
    if file.size > LARGEST_JSON:
        raise Refusal(f"{file.path} of {name.id} is larger than {LARGEST_JSON // 2**20} MB.")
    with _asking(name):
        url = f"{_api().endpoint}/{name.id}/resolve/{name.revision}/{quote(file.path)}"
        content = _get(url).content
    try:
        value = json.loads(content)
    except (ValueError, RecursionError) as error:
        raise Refusal(f"{file.path} of {name.id} is not valid JSON: {error}.") from error
    if not isinstance(value, dict):
        raise Refusal(f"{file.path} of {name.id} does not hold a JSON object.")
    return value
