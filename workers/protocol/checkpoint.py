"""What a run has established so far, kept so that it can go on after a stop, here or elsewhere."""

import io
import logging
from dataclasses import dataclass, field
from pathlib import Path

from pydantic import ValidationError

from consortium.spec import checkpoint
from consortium.spec.bundle import archive
from consortium.spec.errors import Refusal
from consortium.spec.grading import Output
from consortium.spec.records import digest_of
from consortium.spec.report import Checkpoint, Environment, Report, Unspelled
from workers.workspace import write_atomically

log = logging.getLogger(__name__)


@dataclass
class RunState:
    """`job` is the digest of the only job that may go on from here. See `checkpoint.Position`."""

    job: str
    environment: Environment
    direct: tuple[Output, ...] = ()
    curve: list[Checkpoint] = field(default_factory=list)
    seconds: dict[str, float] = field(default_factory=dict)
    step: int = 0
    losses: tuple[float, ...] = ()
    budget: int | None = None
    recomputes: bool = False
    moved: str | None = None
    latest_adapter: bytes = b""
    chosen_adapter: bytes = b""
    optimiser: bytes = b""

    @property
    def chosen_step(self) -> int:
        """The best on validation, and the earliest of equals. The untrained model takes part."""
        best = max(self.curve, key=lambda point: point.validation_score, default=None)
        return best.step if best else 0

    def digest(self) -> str:
        """Of the results so far, which are the same on every rank to the last bit."""
        results = self._so_far().model_dump_json(include={"direct", "curve"}).encode()
        return digest_of(results + self.latest_adapter)

    def save(self, path: Path) -> None:
        position = checkpoint.Position.model_validate(self, from_attributes=True)
        parts = {
            checkpoint.POSITION: position.to_bytes(),
            checkpoint.REPORT: self._so_far().model_dump_json(exclude_none=True).encode(),
            checkpoint.LATEST: self.latest_adapter,
            checkpoint.OPTIMISER: self.optimiser,
            checkpoint.CHOSEN: self.chosen_adapter,
        }
        content = io.BytesIO()
        archive.write(content, (part for part in parts.items() if part[1]), deflate=False)
        write_atomically(path, content.getvalue())

    def _so_far(self) -> Report:
        return Report(
            direct=self.direct,
            curve=tuple(self.curve),
            chosen_step=self.chosen_step,
            unspelled={"test": Unspelled.of(output.unspelled for output in self.direct)},
            seconds=self.seconds,
            environment=self.environment,
        )


def resume(path: Path, job: str, here: Environment) -> RunState:
    """The state saved at `path` if it is whole and of this job and procedure, else a fresh one."""
    fresh = RunState(job, here)
    try:
        state = _load(path)
    except FileNotFoundError:
        return fresh
    except (Refusal, ValidationError):
        log.warning("The checkpoint is damaged; starting again.")
        return fresh
    there, state.environment = state.environment, here
    if (state.job, there.procedure) != (job, here.procedure):
        return fresh
    log.info("Resuming from step %d.", state.step)
    if there != here:
        state.budget, state.recomputes = None, False
        state.moved = f"at step {state.step}, from {there.devices} × {there.device}"[:300]
    return state


def _load(path: Path) -> RunState:
    with path.open("rb") as file:
        position, parts = checkpoint.read(file)
        report = Report.model_validate_json(parts.read(checkpoint.REPORT))
        tensors = {name: parts.read(name) for name in parts.paths - {checkpoint.REPORT}}
    return RunState(
        **dict(position),
        environment=report.environment,
        direct=report.direct,
        curve=list(report.curve),
        seconds=dict(report.seconds),
        latest_adapter=tensors.get(checkpoint.LATEST, b""),
        chosen_adapter=tensors.get(checkpoint.CHOSEN, b""),
        optimiser=tensors.get(checkpoint.OPTIMISER, b""),
    )
