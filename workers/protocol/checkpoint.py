"""What a run has established so far, kept so that it can go on after a crash."""

import io
import logging
import pickle
from pathlib import Path
from typing import Any

import torch
from pydantic import BaseModel, Field

from consortium.spec.grading import Output
from consortium.spec.records import digest_of
from consortium.spec.report import Checkpoint
from workers.workspace import write_atomically

log = logging.getLogger(__name__)


class RunState(BaseModel):
    """`owner` names the job and its environment. No other may go on from here."""

    owner: str
    direct: tuple[Output, ...] = ()
    curve: list[Checkpoint] = Field(default_factory=list)
    seconds: dict[str, float] = Field(default_factory=dict)
    latest_adapter: bytes | None = None
    chosen_adapter: bytes | None = None
    training: dict[str, Any] | None = None

    @property
    def step(self) -> int:
        return self.curve[-1].step if self.curve else 0

    @property
    def chosen_step(self) -> int:
        """The best on validation, and the earliest of equals. The untrained model takes part."""
        best = max(self.curve, key=lambda point: point.validation_score, default=None)
        return best.step if best else 0

    def digest(self) -> str:
        """Of the results so far, which are the same on every rank to the last bit."""
        results = self.model_dump_json(include={"direct", "curve"}).encode()
        return digest_of(results + (self.latest_adapter or b""))

    def save(self, path: Path) -> None:
        content = io.BytesIO()
        torch.save(self.model_dump(), content)
        write_atomically(path, content.getvalue())


def resume(path: Path, owner: str) -> RunState:
    """The state saved at `path` if it is this owner's and whole, else a fresh one."""
    fresh = RunState(owner=owner)
    try:
        saved = torch.load(path, map_location="cpu", weights_only=True)
    except FileNotFoundError:
        return fresh
    except (RuntimeError, EOFError, OSError, pickle.UnpicklingError):
        log.warning("The checkpoint is damaged; starting again.")
        return fresh
    if saved["owner"] != owner:
        return fresh
    state = RunState.model_validate(saved)
    log.info("Resuming from step %d.", state.step)
    return state
