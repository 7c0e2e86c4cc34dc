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

    def against_likeliest(self, groups: Sequence[Group]) -> Tensor:
        """Two rows: that of the likeliest token in each of those places, and those again."""

    def shortfalls(self, groups: Sequence[Group]) -> Tensor:
        """By how much each scored token lies under the likeliest."""
        likeliest, own = self.against_likeliest(groups)
        return likeliest - own

    def backpropagate(self, examples: Sequence[Passage], divisor: int) -> Tensor:
        """Give the examples' summed loss over `divisor`, and add its gradient to the adapter's."""
        loss = -self.log_probabilities([[example] for example in examples]).sum() / divisor
        loss.backward()
        return loss.detach()

    def adapted(self, parameters: Sequence[Tensor]) -> None:
        """Hear that the model now has an adapter, with these parameters."""
        return

    def notes(self) -> dict[str, str]:
        """For the report: how it went about its work."""
        return {}

    def generate(
        self, prompts: Sequence[Tokens], ending: Ending, budget: int
    ) -> Iterator[tuple[int, Tokens]]:
        """Continue each prompt greedily. Gives its index and its new tokens when it has ended."""


def require_finite(values: Tensor, what: str) -> None:
    if not torch.isfinite(values).all():
        raise not_finite(what)


def not_finite(what: str) -> ModelFault:
    return ModelFault(f"The model gave a {what} that is NaN or infinite.")
