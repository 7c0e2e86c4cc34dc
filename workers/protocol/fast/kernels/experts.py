"""A mixture's products on a processor, expert by expert."""

from itertools import pairwise
from typing import Any

import torch
from torch import Tensor
from torch.nn import functional

from workers.protocol.weights.products import has_onednn, rounded_product


def grouped_linear(
    inputs: Tensor, weights: Tensor, ends: Tensor, bias: Tensor | None, is_transposed: bool
) -> Tensor:
    """The rows of `inputs` are sorted by expert, and `ends` says where those of each end."""
    outputs = _Grouped.apply(inputs, weights.mT if is_transposed else weights, ends.tolist())
    return outputs if bias is None else outputs.add_(bias)


class _Grouped(torch.autograd.Function):
    @staticmethod
    def forward(context: Any, inputs: Tensor, weights: Tensor, ends: list[int]) -> Tensor:
        context.weights, context.ends = weights, ends
        return _products(inputs, weights, ends)

    @staticmethod
    def backward(context: Any, gradient: Tensor) -> tuple[Tensor, None, None]:
        return _products(gradient, context.weights.mT, context.ends), None, None


def _products(inputs: Tensor, weights: Tensor, ends: list[int]) -> Tensor:
    results = weights.new_empty(len(inputs), weights.shape[1])
    results[ends[-1] :] = 0  # These are for the experts of other ranks.
    spans = [
        (expert, *span) for expert, span in enumerate(pairwise([0, *ends])) if span[1] > span[0]
    ]
    if inputs.dtype == weights.dtype == torch.float32 and not has_onednn():
        for expert, start, end in spans:
            torch.mm(inputs[start:end], weights[expert].T, out=results[start:end])
        return results
    # An expert fills up its rows with those that follow, and their results are dropped.
    rows = functional.pad(inputs, (0, 0, 0, _fixed_rows(len(inputs)) // 2))
    for expert, start, end in spans:
        filled = rows[start:][: _fixed_rows(end - start)]
        results[start:end] = rounded_product(filled, weights[expert])[: end - start]
    return results


def _fixed_rows(rows: int) -> int:
    """1 to 8, 12, 16, 24, 32, and then four to each doubling.

    oneDNN makes a kernel for each shape, which takes longer than an expert's product does.
    """
    grain = 1 if rows <= 8 else 4 if rows <= 16 else max(8, 1 << (rows - 1).bit_length() - 3)
    return -(-rows // grain) * grain
