"""A model's name as people give it: an id, `id@revision`, or an address pasted from the Hub."""

import re
from dataclasses import dataclass
from urllib.parse import unquote

from consortium.spec.errors import Refusal

_SITE = re.compile(r"(?:https?://)?(?:www\.)?(?:huggingface\.co|hf\.co)/", re.IGNORECASE)
_PART = r"\w(?:[\w.-]{0,94}\w)?"
_ID = re.compile(rf"(?!.*(?:--|\.\.))(?:{_PART}/)?{_PART}", re.ASCII)
_REVISION = re.compile(r"(?!.*\.\.)\w[\w./+-]{0,199}", re.ASCII)
_VIEWS = ("tree", "blob", "commit", "commits", "resolve")


@dataclass(frozen=True)
class ModelName:
    id: str
    revision: str = "main"

    def __str__(self) -> str:
        return f"{self.id}@{self.revision}"


def parse_name(text: str, revision: str = "") -> ModelName:
    text, revision = text.strip(), revision.strip()
    if site := _SITE.match(text):
        hub_id, named = _from_address(text[site.end() :])
    else:
        hub_id, _, named = (part.strip() for part in text.partition("@"))
    hub_id = hub_id.removesuffix("/").removesuffix(".git")
    if not _ID.fullmatch(hub_id):
        raise Refusal(
            f"{text[:100]!r} is not a Hugging Face Hub model. Give an id such as "
            "openai-community/gpt2, or the address of the model's page."
        )
    if named and revision and named != revision:
        raise Refusal(f"Two revisions are given, {named[:50]!r} and {revision[:50]!r}. Give one.")
    chosen = revision or named or "main"
    if not _REVISION.fullmatch(chosen):
        raise Refusal(f"{chosen[:100]!r} is not a branch, tag or commit.")
    return ModelName(hub_id, chosen)


def namespace_of(hub_id: str) -> str:
    """The `acme` of `Acme/model`. The Hub's oldest models have none."""
    return hub_id.rpartition("/")[0].lower()


def _from_address(path: str) -> tuple[str, str]:
    parts = re.split(r"[?#]", path)[0].strip("/").split("/")
    if parts[0] in ("datasets", "spaces"):
        raise Refusal(f"That address is one of the Hub's {parts[0]}, not a model.")
    length = 1 if len(parts) > 2 and parts[1] in _VIEWS and parts[2] not in _VIEWS else 2
    hub_id, rest = "/".join(parts[:length]), parts[length:]
    if len(rest) < 2 or rest[0] not in _VIEWS:
        return hub_id, ""
    # A pull request's ref is the one revision that the Hub writes with bare slashes.
    return hub_id, unquote("/".join(rest[1:4]) if rest[1] == "refs" else rest[1])
