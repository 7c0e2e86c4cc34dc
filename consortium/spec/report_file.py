"""Reading a report from anyone: its outputs are counted unparsed, and then parsed one at a time."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from io import BytesIO
from typing import IO

from consortium.spec import bounded_json
from consortium.spec.errors import Refusal
from consortium.spec.grading import Output
from consortium.spec.report import Report

LARGEST_OUTPUT, MOST_OUTPUT_VALUES = 4 * 2**20, 40_000
LARGEST_DESCRIPTION = 2**18
# With its comma, and the indentation of a file that was written for people to read.
NUMBER_BYTES = 40

_PASS = re.compile(rb'"(direct|trained)"\s*+:\s*+\[')
# An output holds a few strings and no other object, so its end can be found without parsing it.
_OUTPUT = re.compile(
    rb'\s*+(\{[^{}"]*+(?:%b[^{}"]*+){0,16}+\})\s*+(?:,(?=\s*+\{)|(?=\]))' % bounded_json.STRING,
    re.DOTALL,
)

# Where an output starts, and its length.
Place = tuple[int, int]


@dataclass(frozen=True)
class Outputs(Sequence[Output]):
    """One pass's outputs. Each is parsed when it is asked for, and none is kept."""

    file: IO[bytes]
    places: list[Place]
    name: str

    def __len__(self) -> int:
        return len(self.places)

    def __getitem__(self, index: int) -> Output:  # type: ignore[override]  # It is never sliced.
        content = _read(self.file, *self.places[index])
        name = f"{self.name} on item {index}"
        return bounded_json.parse(Output, content, name, MOST_OUTPUT_VALUES)


class ReportFile:
    """A report of at most so many items. `description` is all of it but the outputs.

    Those are read from the file, which has to stay open.
    """

    def __init__(self, content: IO[bytes] | bytes, items: int, name: str = "The report") -> None:
        file = BytesIO(content) if isinstance(content, bytes) else content
        rest, passes = _split(file, items, name)
        most_values = bounded_json.MOST_VALUES + 2 * items
        self.description = bounded_json.parse(Report, rest, name, most_values)
        if self.description.direct or self.description.trained:
            raise Refusal(f"{name} is malformed: its outputs are not two plain lists.")
        self.direct, trained = (
            Outputs(file, passes.get(each, []), f"{name}: the {each} output")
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


def _split(file: IO[bytes], items: int, name: str) -> tuple[bytes, dict[str, list[Place]]]:
    """What is left without the outputs, and where those of each pass lie."""
    rest, passes, at = b"", dict[str, list[Place]](), 0
    largest = largest_description(items)
    while opening := _PASS.search(window := _read(file, at, largest + 1)):
        if (which := opening[1].decode()) in passes:
            raise Refusal(f"{name} is malformed: it has {which} outputs twice.")
        rest, at = rest + window[: opening.end()], at + opening.end()
        passes[which] = []
        for place, after in _outputs(file, at):
            if len(passes[which]) == items:
                raise Refusal(f"{name} has more {which} outputs than its {items:,} items.")
            passes[which].append(place)
            at = after
    if len(rest := rest + window) > largest:
        raise Refusal(
            f"{name} is oversized: an output holds at most {LARGEST_OUTPUT:,} bytes, and all but "
            f"the outputs at most {largest:,}."
        )
    return rest, passes


def _outputs(file: IO[bytes], at: int) -> Iterator[tuple[Place, int]]:
    """The place of each output from there on, and where what follows it starts."""
    while output := _OUTPUT.match(window := _read(file, at, LARGEST_OUTPUT)):
        while output:
            start, end = output.span(1)
            after = output.end()
            yield (at + start, end - start), at + after
            output = _OUTPUT.match(window, after)
        at += after


def _read(file: IO[bytes], start: int, length: int) -> bytes:
    file.seek(start)
    return file.read(length)
