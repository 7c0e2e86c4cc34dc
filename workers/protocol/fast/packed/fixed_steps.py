"""Training steps in a few fixed sizes, so that each size can be replayed as a graph."""

from collections.abc import Sequence
from itertools import accumulate

import torch
from torch import Tensor

from workers.protocol.encoding import Passage
from workers.protocol.fast.head import Head
from workers.protocol.fast.packed.attention import EndToEndAttention
from workers.protocol.fast.packed.decoding import Read
from workers.protocol.fast.packed.graphs import Graphs

# A longer row keeps the device busy by itself, and its graph would hold much memory.
LONGEST_ROW = 2048


def fixed_size(tokens: int) -> int:
    """Multiples of 64 up to 1,024, and of 128 beyond."""
    grain = 64 if tokens <= 1024 else 128
    return -(-tokens // grain) * grain


def lay_out(examples: Sequence[Passage]) -> tuple[Tensor, Tensor]:
    """Each place's token, position, target and whether it counts; and where the texts begin.

    The padding is one more text, of which nothing counts.
    """
    lengths = [len(example.tokens) - 1 for example in examples]
    size = fixed_size(sum(lengths) + 1)
    tokens, positions, targets, counted = rows = list[int](), list[int](), list[int](), list[int]()
    for example, length in zip(examples, lengths, strict=True):
        tokens += example.tokens[:-1]
        positions += range(length)
        targets += example.tokens[1:]
        counted += [0] * (length - example.scored) + [1] * example.scored
    padded = torch.tensor([row + [0] * (size - len(row)) for row in rows])
    return padded, torch.tensor([*accumulate(lengths, initial=0), size], dtype=torch.int32)


class FixedSteps:
    """Nothing here waits for the device, so the host lays out the next rows while it works."""

    def __init__(self, read: Read, head: Head, parameters: Sequence[Tensor]) -> None:
        self.read, self.head, self.parameters = read, head, parameters
        self.graphs = Graphs()

    def backpropagate(self, examples: Sequence[Passage], divisor: int) -> Tensor:
        inputs = (each.to(self.head.weight.device, non_blocking=True) for each in lay_out(examples))
        together = self.graphs.run(self._loss_and_gradients, *inputs) / divisor
        *gradients, loss = together.split([*(weight.numel() for weight in self.parameters), 1])
        for weight, flat in zip(self.parameters, gradients, strict=True):
            gradient = flat.view_as(weight)
            weight.grad = gradient if weight.grad is None else weight.grad + gradient
        return loss.sum()  # A view would keep the gradients for as long as the loss.

    def _loss_and_gradients(self, row: Tensor, bounds: Tensor) -> Tensor:
        tokens, positions, targets, counted = row
        hidden = self.read(tokens, positions, EndToEndAttention(bounds, len(tokens)))
        loss = -(self.head.log_probabilities(hidden, None, targets) * counted).sum()
        gradients = torch.autograd.grad(loss, self.parameters, materialize_grads=True)
        return torch.cat([each.flatten() for each in (*gradients, loss.detach())])
