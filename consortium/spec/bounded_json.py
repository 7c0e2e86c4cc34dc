"""Parsing JSON from anyone. Three bytes can parse to a kilobyte, so values are counted first."""

import re
from itertools import islice
from typing import TypeVar

from pydantic import BaseModel, ValidationError

from consortium.spec.errors import Refusal
from consortium.spec.records import explain
from consortium.spec.terminal import printable

# Each can be at fault, and then takes a kilobyte or two to describe.
MOST_VALUES = 20_000
# The closing quote is optional, or each quote inside an endless string would start a new search.
STRING = rb'"[^"\\]*+(?:\\.[^"\\]*+)*+"?'

# Every value but the outermost comes after one of these marks.
_MARKS = b"[{,:"
_STRING_OR_MARK = re.compile(rb"%b|[%b]" % (STRING, re.escape(_MARKS)), re.DOTALL)
_MOST_FAULTS_EXPLAINED = 1000

Model = TypeVar("Model", bound=BaseModel)


def require_few_values(content: bytes, name: str, most: int = MOST_VALUES) -> None:
    if len(content) <= most or sum(map(content.count, _MARKS)) <= most:
        return
    # Many of those marks may be text. A string counts too, so this looks at no more than it must.
    if any(islice(_STRING_OR_MARK.finditer(content), most, None)):
        raise Refusal(f"{name} is oversized: it holds more than {most:,} pieces of JSON.")


def parse(kind: type[Model], content: bytes, name: str, most: int = MOST_VALUES) -> Model:
    require_few_values(content, name, most)
    try:
        return kind.model_validate_json(content)
    except ValidationError as error:
        faults = error.error_count()
        cause = f"it has {faults:,} faults" if faults > _MOST_FAULTS_EXPLAINED else explain(error)
        raise Refusal(f"{name} is malformed: {printable(cause[:1000])}.") from None
