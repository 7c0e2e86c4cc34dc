"""What is sent to make or amend a proposal: a schema for each motion, made from its terms."""

import base64
from functools import reduce
from operator import or_
from typing import Annotated, Any, Literal

from pydantic import BaseModel, Field, RootModel, create_model

from consortium.governance.motions import MOVABLE
from consortium.governance.motions.base import Motion
from consortium.governance.motions.membership import AdmitMember, SuspendMember
from consortium.governance.proposals import LONGEST_TEXT
from consortium.spec.errors import Refusal


class Text(BaseModel):
    rationale: str = Field(min_length=1, max_length=LONGEST_TEXT)
    draft: bool = Field(False, description="Keep it private for now. An amendment ignores this.")

    def terms(self) -> dict[str, Any]:
        """What was sent and no more, so that an amendment keeps the options that it leaves out."""
        return self.model_dump(exclude={"kind", "draft", "encoding"}, exclude_unset=True)


class TextWithFiles(Text):
    encoding: Literal["text", "base64"] = Field("text", description="That of `files`.")

    def terms(self) -> dict[str, Any]:
        terms = super().terms()
        sent = terms.get("files", {}) if self.encoding == "base64" else {}
        for name, content in sent.items():
            try:
                sent[name] = base64.b64decode(b"".join(content.split()), validate=True)
            except ValueError as error:
                raise Refusal(f"The content of {name} is not base64.") from error
        return terms


def _schema(name: str, *motions: type[Motion]) -> Any:
    terms = motions[0].Terms
    kind: Any = Literal[tuple(motion.kind for motion in motions)]
    text = TextWithFiles if "files" in terms.model_fields else Text
    return create_model(name, __base__=(terms, text), kind=(kind, ...))


# These two share a schema, whose name programs generated from the OpenAPI document use.
_SHARED = (AdmitMember, SuspendMember)
_SCHEMAS = [_schema(motion.__name__, motion) for motion in MOVABLE if motion not in _SHARED]
_AnyText: Any = reduce(or_, _SCHEMAS) | _schema("AdmitOrSuspend", *_SHARED)


class ProposalText(RootModel[Any]):
    root: Annotated[_AnyText, Field(discriminator="kind")]
