"""Products with frozen weights, where nearly all of a run's time goes."""

from typing import Any

import torch
from torch import Tensor


def has_onednn() -> bool:
    """torch leaves float32 to MKL, which is half as fast as oneDNN on AMD processors."""
    backend = torch.backends.mkldnn
    x86 = torch.backends.cpu.get_cpu_capability().startswith("AVX")
    return x86 and backend.is_available() and bool(backend.enabled)


def product(inputs: Tensor, weight: Tensor, bias: Tensor | None = None) -> Tensor:
    """`inputs @ weight.T + bias` for a matrix of inputs, in float32 whatever the weights are in."""
    if weight.is_cuda and weight.dtype != torch.float32:
        result = torch.mm(inputs.to(weight.dtype), weight.T, out_dtype=torch.float32)
        return result if bias is None else result.add_(bias)
    operands = inputs.float(), weight.float(), None if bias is None else bias.float()
    if weight.is_cpu and has_onednn():
        return torch.ops.mkldnn._linear_pointwise(*operands, "none", [], "")
    return torch.nn.functional.linear(*operands)


class _FrozenLinear(torch.autograd.Function):
    @staticmethod
    def forward(context: Any, inputs: Tensor, weight: Tensor, bias: Tensor | None) -> Tensor:
        context.weight = weight
        return product(inputs, weight, bias)

    @staticmethod
    def backward(context: Any, gradient: Tensor) -> tuple[Tensor, None, None]:
        return product(gradient.contiguous(), context.weight.T), None, None


def frozen_linear(weight: Tensor, bias: Tensor | None, inputs: Tensor) -> Tensor:
    """A linear layer by `product`. Gradients pass through to the inputs alone."""
    rows = inputs.flatten(0, -2).to(weight.device)
    return _FrozenLinear.apply(rows, weight, bias).unflatten(0, inputs.shape[:-1])
