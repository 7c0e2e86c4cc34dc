"""A mixture's products on a processor: expert by expert, in a few fixed numbers of rows.

oneDNN makes a kernel for each shape, which takes longer than an expert's product does, and each
expert gets another number of tokens.
"""

from itertools import pairwise
from typing import Any

import torch
from torch import Tensor
from torch.nn import functional

from workers.protocol.weights.products import rounded_product


def grouped_linear(
    inputs: Tensor, weights: Tensor, ends: Tensor, bias: Tensor | None, is_transposed: bool
) -> Tensor:
    """The rows of `inputs` are sorted by expert, and `ends` says where those of each end."""
    outputs = _Grouped.apply(inputs, weights.mT if is_transposed else weights, ends.tolist())
    return outputs if bias is None else outputs + bias


class _Grouped(torch.autograd.Function):
    @staticmethod
    def forward(context: Any, inputs: Tensor, weights: Tensor, ends: list[int]) -> Tensor:
        context.weights, context.ends = weights, ends
        return _products(inputs, weights, ends)

    @staticmethod
    def backward(context: Any, gradient: Tensor) -> tuple[Tensor, None, None]:
        return _products(gradient, context.weights.mT, context.ends), None, None


def _products(inputs: Tensor, weights: Tensor, ends: list[int]) -> Tensor:
    """An expert fills up its rows with those that follow, and their results are dropped."""
    rows = functional.pad(inputs, (0, 0, 0, _fixed_rows(len(inputs)) // 2))
    results = [
        rounded_product(rows[start:][: _fixed_rows(end - start)], weights[expert])[: end - start]
        for expert, (start, end) in enumerate(pairwise([0, *ends]))
        if end > start
    ]
    # Those after the last end are for the experts of other ranks.
    return torch.cat([*results, weights.new_zeros(len(inputs) - ends[-1], weights.shape[1])])


def _fixed_rows(rows: int) -> int:
    """1 to 8, 12, 16, 24, 32, and then four to each doubling."""
    grain = 1 if rows <= 8 else 4 if rows <= 16 else max(8, 1 << (rows - 1).bit_length() - 3)
    return -(-rows // grain) * grain
