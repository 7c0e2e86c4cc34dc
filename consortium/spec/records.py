"""Immutable records and the digests that name them."""

import hashlib
import json
from typing import Annotated, Any

from pydantic import BaseModel, ConfigDict, StringConstraints, ValidationError

Digest = Annotated[str, StringConstraints(pattern=r"^[0-9a-f]{64}$")]


def canonical_json(value: Any) -> bytes:
    """One spelling per value: sorted keys, no spaces, UTF-8, no NaN."""
    return json.dumps(
        value, sort_keys=True, separators=(",", ":"), ensure_ascii=False, allow_nan=False
    ).encode()


def digest_of(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()


class Record(BaseModel):
    """A value that cannot change, holds no unknown field and no infinite number."""

    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False)

    def to_json(self) -> dict[str, Any]:
        # Leaving out None lets a later release add optional fields without renaming old records.
        return self.model_dump(mode="json", exclude_none=True)

    def to_bytes(self) -> bytes:
        return canonical_json(self.to_json())

    def digest(self) -> str:
        return digest_of(self.to_bytes())


def explain(error: ValidationError, most: int = 5) -> str:
    """A validation failure as one line that names each field at fault."""
    causes = []
    for detail in error.errors()[:most]:
        place = ".".join(map(str, detail["loc"]))
        cause = detail["msg"].removeprefix("Value error, ")
        causes.append(f"{place}: {cause}" if place else cause)
    return "; ".join(causes)
