"""Reading a report from anyone: its outputs are counted unparsed, and then parsed one at a time."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from typing import overload

from consortium.spec import bounded_json
from consortium.spec.errors import Refusal
from consortium.spec.grading import Output
from consortium.spec.report import Report

LARGEST_OUTPUT = 4 * 2**20
LARGEST_DESCRIPTION = 2**18
# With its comma, and the indentation of a file that was written for people to read.
NUMBER_BYTES = 40

_PASS = re.compile(rb'"(direct|trained)"\s*+:\s*+\[')
# An output holds a few strings and no other object, so its end can be found without parsing it.
_OUTPUT = re.compile(
    rb'\s*+(\{[^{}"]*+(?:%b[^{}"]*+){0,16}+\})\s*+(?:,(?=\s*+\{)|(?=\]))' % bounded_json.STRING,
    re.DOTALL,
)


@dataclass(frozen=True)
class Outputs(Sequence[Output]):
    """One pass's outputs. Each is parsed when it is asked for, and none is kept."""

    content: bytes
    places: list[slice]
    name: str

    def __len__(self) -> int:
        return len(self.places)

    @overload
    def __getitem__(self, index: int) -> Output: ...
    @overload
    def __getitem__(self, index: slice) -> "Outputs": ...
    def __getitem__(self, index: int | slice) -> "Output | Outputs":
        if isinstance(index, slice):
            return Outputs(self.content, self.places[index], self.name)
        content = self.content[self.places[index]]
        return bounded_json.parse(Output, content, f"{self.name} on item {index}")


class ReportFile:
    """A report of at most so many items. `description` is all of it but the outputs."""

    def __init__(self, content: bytes, items: int, name: str = "The report") -> None:
        rest, passes = _split(content, items, name)
        if sum(map(len, rest)) > (largest := largest_description(items)):
            raise Refusal(
                f"{name} is oversized: outputs aside, it holds at most {largest:,} bytes."
            )
        most_values = bounded_json.MOST_VALUES + 2 * items
        self.description = bounded_json.parse(Report, b"".join(rest), name, most_values)
        if self.description.direct or self.description.trained:
            raise Refusal(f"{name} is malformed: its outputs are not two plain lists.")
        self.direct, trained = (
            Outputs(content, passes.get(each, []), f"{name}: the {each} output")
            for each in ("direct", "trained")
        )
        self.trained = None if self.description.trained is None else trained

    def whole(self) -> Report:
        trained = None if self.trained is None else tuple(self.trained)
        return self.description.model_copy(
            update={"direct": tuple(self.direct), "trained": trained}
        )


def largest_description(items: int) -> int:
    """A repeat has a shortfall for each item of each pass."""
    return LARGEST_DESCRIPTION + 2 * items * NUMBER_BYTES


def _split(
    content: bytes, items: int, name: str
) -> tuple[list[memoryview], dict[str, list[slice]]]:
    """What is left without the outputs, and where those of each pass lie."""
    rest, passes, at = list[memoryview](), dict[str, list[slice]](), 0
    while opening := _PASS.search(content, at):
        if (which := opening[1].decode()) in passes:
            raise Refusal(f"{name} is malformed: it has {which} outputs twice.")
        rest.append(memoryview(content)[at : opening.end()])
        at, passes[which] = opening.end(), []
        while output := _OUTPUT.match(content, at, at + LARGEST_OUTPUT):
            if len(passes[which]) == items:
                raise Refusal(f"{name} has more {which} outputs than its {items:,} items.")
            passes[which].append(slice(*output.span(1)))
            at = output.end()
    return [*rest, memoryview(content)[at:]], passes
