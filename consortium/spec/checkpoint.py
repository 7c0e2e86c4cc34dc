"""The file from which an unfinished run goes on, on the machine that wrote it or on another.

It is a ZIP file without compression, and holds only JSON and safetensors: it comes from a worker,
and is read by the server and by other workers.
"""

from typing import IO

from pydantic import NonNegativeInt, PositiveInt

from consortium.spec import bounded_json
from consortium.spec.bundle import archive
from consortium.spec.records import Digest, Record
from consortium.spec.report import Label

POSITION = "position.json"
# A `Report` of what is known so far. It has no trained outputs.
REPORT = "so-far/report.json"
# From the first step on, the adapter as it is now and AdamW's state, named INDEX.KEY.
LATEST, OPTIMISER = "latest.safetensors", "optimiser.safetensors"
# Once training has helped, the adapter that did best on validation.
CHOSEN = "chosen.safetensors"

MOST_LOSSES = 200_000


class Position(Record):
    """`job` is the whole job's digest, and `losses` are of the steps since the last validation.

    `budget` and `recomputes` say how its machine had to save memory. `moved` is set once the run
    has come from an unlike machine, and says when and from which.
    """

    job: Digest
    step: NonNegativeInt = 0
    losses: tuple[float, ...] = ()
    budget: PositiveInt | None = None
    recomputes: bool = False
    moved: Label | None = None


def read(file: IO[bytes]) -> tuple[Position, archive.Archive]:
    parts = archive.in_file(file, "The checkpoint is cut short, or is no ZIP file.", spare=0)
    return bounded_json.parse(Position, parts.read(POSITION), POSITION, MOST_LOSSES), parts
