"""A motion's terms: what a member gives in order to move it.

Each motion declares them once, as a pydantic model. The service validates with that model, and
the API's schema and the site's form are both made from it.
"""

import json
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from typing import Annotated, Any

from pydantic import BaseModel, BeforeValidator, ConfigDict, Field, WithJsonSchema

Choices = Iterable[tuple[str, str]]


class MotionTerms(BaseModel):
    model_config = ConfigDict(extra="forbid")


@dataclass(frozen=True)
class Input:
    """How the form asks for a term, where the term's name, type and limits do not say enough.

    `choices` and `initial` are called whenever the form is made, so they can read the database.
    If the input `depends_on` a term, they are passed that term's value.
    """

    label: str | None = None
    help: str = ""
    rows: int | None = None
    is_code: bool = False
    choices: Callable[..., Choices] | None = None
    initial: Callable[..., object] | None = None
    depends_on: str | None = None

    def arguments(self, values: Mapping[str, Any]) -> list[Any]:
        return [values.get(self.depends_on, "")] if self.depends_on else []


def _as_yaml(document: object) -> object:
    return json.dumps(document, ensure_ascii=False) if isinstance(document, dict) else document


Text = Annotated[str, Field(min_length=1)]
Name = Annotated[Text, Field(max_length=400)]
# JSON carries a file as text, which pydantic turns into UTF-8.
File = Annotated[bytes, Field(min_length=1), WithJsonSchema({"type": "string", "minLength": 1})]
Document = Annotated[
    Text,
    BeforeValidator(_as_yaml, json_schema_input_type=Text | dict[str, Any]),
    Field(description="YAML text, or the same fields as an object."),
]
