"""The server's few questions to the Hub about a model, with every failure put in plain words.

Only a definite answer is held against a model. Whatever else goes wrong is `Unavailable`.
"""

import hashlib
import logging
import time
from collections.abc import Callable, Collection, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from contextvars import ContextVar, copy_context
from typing import Annotated, Any, NamedTuple, TypeVar
from urllib.parse import quote

import httpx2
from django.conf import settings
from huggingface_hub import HfApi
from huggingface_hub.utils import build_hf_headers, get_session, hf_raise_for_status
from pydantic import BaseModel, Field, NonNegativeInt, TypeAdapter, ValidationError

from consortium.runs.hub.model_names import ModelName, namespace_of
from consortium.spec.errors import Refusal, Unavailable
from consortium.spec.hub import deadlines, failures, model_files
from consortium.spec.job import Commit, ModelFile
from consortium.spec.records import digest_of

logger = logging.getLogger(__name__)

TIMEOUT_SECONDS = 10
SECONDS_A_REQUEST = 20
SECONDS_A_MODEL = 45
LARGEST_JSON = 32 * 2**20
MOST_PAGES = 10
MOST_AT_ONCE = 16

Found = TypeVar("Found")

_deadline: ContextVar[float] = ContextVar("deadline", default=float("inf"))


class Missing(Refusal):
    """The Hub says for certain that the repository or the revision is not there."""

    code = "missing"


class _NoRevision(Missing):
    pass


class Gated(Refusal):
    code = "gated"


class Garbled(Unavailable):
    def __init__(self, name: ModelName) -> None:
        super().__init__(f"The Hub's answer about {name.id} makes no sense. Try again later.")


class _Counts(BaseModel):
    parameters: dict[str, NonNegativeInt]


class ModelInfo(BaseModel):
    """The part of the Hub's description that we read."""

    id: Annotated[str, Field(pattern=r"^[\w./-]{1,200}$")]
    sha: Commit
    private: bool | None = None
    gated: bool | str | None = None
    card: Any = Field(None, alias="cardData")
    safetensors: _Counts | None = None

    @property
    def pinned(self) -> ModelName:
        return ModelName(self.id, self.sha)

    @property
    def licence(self) -> str:
        """A card is YAML as its author wrote it, so the licence can be any value at all."""
        stated = self.card.get("license") if isinstance(self.card, dict) else None
        names = stated if isinstance(stated, list) else [stated]
        text = ", ".join(name for name in names if name and isinstance(name, str))
        return "".join(filter(str.isprintable, text))


class _Large(BaseModel):
    oid: str


class _Entry(BaseModel):
    type: str
    path: str
    size: NonNegativeInt = 0
    oid: str | None = None
    lfs: _Large | None = None


class _Answer(NamedTuple):
    content: bytes
    response: httpx2.Response


@contextmanager
def one_deadline() -> Iterator[None]:
    """All the questions inside share one limit of time."""
    token = _deadline.set(min(_deadline.get(), time.monotonic() + SECONDS_A_MODEL))
    try:
        yield
    finally:
        _deadline.reset(token)


def at_once(ask: Callable[[str], Found], paths: Iterable[str]) -> list[Found]:
    """One by one, the hundreds of files of a large model would outlast its deadline."""
    context = copy_context()
    with ThreadPoolExecutor(MOST_AT_ONCE) as pool:
        return list(pool.map(lambda path: context.copy().run(ask, path), paths))


def model_info(name: ModelName, private_in: Collection[str] = ()) -> ModelInfo:
    """Our token may see private repositories. Outside the namespaces `private_in` they are
    missing, and no other refusal gives away that they exist.
    """

    def require_visible(info: ModelInfo) -> ModelInfo:
        if info.private and namespace_of(info.id) not in private_in:
            raise _missing(name)
        return info

    try:
        return require_visible(_at_revision(name))
    except (_NoRevision, Gated):
        with suppress(Gated, _NoRevision):
            require_visible(_info(name))
        raise


def _at_revision(name: ModelName) -> ModelInfo:
    try:
        return _info(name, f"/revision/{quote(name.revision, safe='')}")
    except Missing:
        # Some mirrors hold main's commit, and describe it only under that name.
        if len(name.revision) == 40 and (main := _info(name)).sha == name.revision:
            return main
        raise


def _info(name: ModelName, route: str = "") -> ModelInfo:
    with _asking(name):
        answer = _get(f"{_api().endpoint}/api/models/{name.id}{route}")
        return ModelInfo.model_validate_json(answer.content)


def top_level_files(name: ModelName) -> dict[str, ModelFile]:
    files = {}
    url = f"{_api().endpoint}/api/models/{name.id}/tree/{name.revision}"
    with _asking(name):
        for _ in range(MOST_PAGES):
            page = _get(url)
            if not (entries := TypeAdapter(list[_Entry]).validate_json(page.content)):
                raise Garbled(name)  # Even a new repository holds a file.
            for entry in entries:
                if entry.lfs and set(entry.lfs.oid) == {"*"}:  # Masked, for those without access.
                    raise _gated(name)
                if entry.type == "file" and "\\" not in entry.path:
                    hashes = {"sha256": entry.lfs.oid} if entry.lfs else {"blob_id": entry.oid}
                    files[entry.path] = ModelFile(path=entry.path, size=entry.size, **hashes)
            if not (following := page.response.links.get("next")):
                return files
            url = f"{url.partition('?')[0]}?{following['url'].partition('?')[2]}"
    raise Refusal(f"{name.id} holds more than {len(files):,} files, which is too many to check.")


def read_json(name: ModelName, file: ModelFile) -> dict[str, Any]:
    if file.size > LARGEST_JSON:
        raise Refusal(f"{file.path} of {name.id} is larger than {LARGEST_JSON // 2**20} MB.")
    return model_files.json_object(_read(name, file)[0], f"{file.path} of {name.id}")


def with_both_hashes(name: ModelName, file: ModelFile) -> ModelFile:
    """Git holds no large file, so one that is too large to read has only its SHA-256 anywhere."""
    return file if file.size > LARGEST_JSON else _read(name, file)[1]


def _read(name: ModelName, file: ModelFile) -> tuple[bytes, ModelFile]:
    with _asking(name):
        content = _get(_address(name, file)).content
    as_git = hashlib.sha1(b"blob %d\0" % len(content) + content).hexdigest()
    found = file.model_copy(update={"blob_id": as_git, "sha256": digest_of(content)})
    if file.blob_id != found.blob_id and file.sha256 != found.sha256:
        raise Garbled(name)
    return content, found


def read_part(name: ModelName, file: ModelFile, start: int, length: int) -> bytes:
    """A mirror that knows no ranges gives a file's start all the same, and nothing of the rest."""
    with _asking(name):
        span = {"Range": f"bytes={start}-{min(start + length, file.size) - 1}"}
        answer = _get(_address(name, file), length, span)
    return answer.content if start == 0 or answer.response.status_code == 206 else b""


def _api() -> HfApi:
    return HfApi(endpoint=settings.HUB_ENDPOINT, token=settings.HUB_TOKEN or False)


def _address(name: ModelName, file: ModelFile) -> str:
    return f"{_api().endpoint}/{name.id}/resolve/{name.revision}/{quote(file.path)}"


def _get(url: str, most: int = LARGEST_JSON, more: dict[str, str] | None = None) -> _Answer:
    # The client's own listing and download retry for minutes, too long for someone at a form.
    headers = build_hf_headers(token=_api().token) | (more or {})
    deadline = min(_deadline.get(), time.monotonic() + SECONDS_A_REQUEST)

    def fetch() -> _Answer:
        content = bytearray()
        with get_session().stream("GET", url, headers=headers, timeout=TIMEOUT_SECONDS) as response:
            hf_raise_for_status(response)
            for chunk in response.iter_bytes():
                content += chunk
                if time.monotonic() > deadline:
                    raise TimeoutError
                if len(content) >= most:
                    break
        return _Answer(bytes(content[:most]), response)

    return deadlines.within(deadline - time.monotonic(), fetch)


@contextmanager
def _asking(name: ModelName) -> Iterator[None]:
    try:
        yield
    except (httpx2.HTTPError, OSError) as error:
        raise _blame(name, failures.translate(error, name.id, name.revision)) from error
    except ValidationError as error:
        raise Garbled(name) from error


def _blame(name: ModelName, failure: Refusal) -> Refusal:
    match failure:
        case failures.TokenRefused():
            logger.error("the Hub refuses HF_TOKEN", extra={"answer": str(failure)})
            return Unavailable(
                "The Hub refuses this consortium's token, which is no fault of the model. "
                "The operator has to renew HF_TOKEN."
            )
        case failures.Gated():
            return _gated(name)
        case failures.NoRevision():
            return _NoRevision(str(failure))
        case failures.Declined(answer=httpx2.codes.UNAVAILABLE_FOR_LEGAL_REASONS):
            return Missing(f"The Hub withholds {name.id} for legal reasons.")
        case failures.NoRepository() | failures.NoFile() | failures.NoReason():
            return _missing(name)
        case failures.Declined(answer=status):
            return Unavailable(f"The Hub answered {status}. Try again later.")
        case failures.Unreachable():
            return Unavailable("The Hub cannot be reached. Try again later.")
    return failure


def _missing(name: ModelName) -> Missing:
    return Missing(
        f"{name.id} is not on the Hub, or is private. A private model is taken only from the "
        "organisation that has proved its namespace, and only if our Hub account can read it."
    )


def _gated(name: ModelName) -> Gated:
    return Gated(
        f"{name.id} is gated, and this consortium's Hub account has no access to it. "
        "Ask the operator which account to admit, then submit it again."
    )
