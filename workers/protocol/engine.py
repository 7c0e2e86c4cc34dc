"""All that training and testing ask of a model."""

from collections.abc import Iterator, Sequence
from typing import Any, Protocol

import torch
from torch import Tensor

from workers.protocol.encoding import Ending, Passage, Tokens
from workers.protocol.faults import ModelFault

# Passages that mostly begin alike, such as the choices of one item.
Group = Sequence[Passage]


class Engine(Protocol):
    model: Any

    def size(self, group: Group) -> int:
        """How many tokens the model has to read for a group."""

    def log_probabilities(self, groups: Sequence[Group]) -> Tensor:
        """Of every scored token of every passage, in order, as one differentiable vector."""

    def write(
        self, prompts: Sequence[Tokens], ending: Ending, budget: int
    ) -> Iterator[tuple[int, Tokens]]:
        """Continue each prompt greedily. Gives its index and its new tokens when it has ended."""


def require_finite(values: Tensor, what: str) -> None:
    if not torch.isfinite(values).all():
        raise ModelFault(f"The model gave a {what} that is NaN or infinite.")
