"""Keeping a model loaded from one job to the next."""

from contextlib import ExitStack
from pathlib import Path
from typing import Any

from workers.protocol import group
from workers.protocol.budget import release_memory
from workers.protocol.encoding import Encoder
from workers.protocol.loading import load
from workers.protocol.splitting import Splitting, choose_splitting


class WarmModel:
    """A job puts on `undo` whatever takes back a change that it makes to the model.

    `proofs` are those of the packed path that this model has passed. `splitting` says how it is
    shared with the other ranks, if there are any.
    """

    def __init__(self) -> None:
        self.undo = ExitStack()
        self.proofs: dict[tuple[int, bool], float] = {}
        self.splitting: Splitting | None = None
        self._loaded: dict[tuple[Path, str], tuple[Any, Encoder]] = {}

    def take(self, folder: Path, precision: str) -> tuple[Any, Encoder]:
        """The model as if it had just been loaded, however the job before it ended."""
        self.undo.close()
        if (folder, precision) not in self._loaded:
            self._loaded.clear()
            self.proofs.clear()
            release_memory()
            self.splitting = choose_splitting(folder) if group.size() > 1 else None
            read = self.splitting.load if self.splitting else load
            self._loaded[folder, precision] = read(folder, precision)
        model, encoder = self._loaded[folder, precision]
        if model.is_activation_checkpointing:
            model.activation_checkpointing_disable()
            model.disable_input_require_grads()
        release_memory()
        return model.eval(), encoder
