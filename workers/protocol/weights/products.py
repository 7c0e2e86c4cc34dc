"""Products with frozen weights, where nearly all of a run's time goes."""

from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from typing import Any

import torch
from torch import Tensor

# A wider copy of a whole output layer would take gigabytes, all of them fresh pages.
WIDENED_AT_ONCE = 1 << 22
# Up to so many inputs, oneDNN, and MKL on Intel's processors, prefer the weights on the left.
FEW_ROWS = 128
# With fewer, oneDNN does not: they would not fill a vector.
VECTOR = 16
# With fewer weights than this, any way round torch's own costs more than it saves.
FEW_WEIGHTS = 1 << 14


def has_onednn() -> bool:
    """Whether we multiply float32 with oneDNN. torch would use MKL."""
    backend = torch.backends.mkldnn
    return _mkl_holds_back() and backend.is_available() and bool(backend.enabled)


@cache
def _mkl_holds_back() -> bool:
    """It is half as fast as oneDNN where the AVX-512 is not Intel's, and the faster elsewhere."""
    return torch.backends.cpu.get_cpu_capability() == "AVX512" and not _is_intel()


@cache
def _is_intel() -> bool:
    return "Intel" in torch.cpu.get_capabilities()["cpu_name"]


@cache
def emulates_bfloat16(device: torch.device) -> bool:
    """An x86 processor that lacks the instructions is three times as fast in float32."""
    return device.type == "cpu" and not torch.cpu.get_capabilities().get("avx512_bf16", True)


@cache
def has_tiles(device: torch.device) -> bool:
    """Intel's AMX multiplies bfloat16 several times as fast as float32."""
    return device.type == "cpu" and bool(torch.cpu.get_capabilities().get("amx_bf16"))


@contextmanager
def _on_tiles() -> Iterator[None]:
    """oneDNN rounds float32 operands to bfloat16, which ours are already, and sums in float32."""
    setting: Any = torch.backends.mkldnn.matmul  # type: ignore[attr-defined]
    before, setting.fp32_precision = setting.fp32_precision, "bf16"
    try:
        yield
    finally:
        setting.fp32_precision = before


@cache
def multiplies_into_float32(device: torch.device) -> bool:
    """cuBLAS gives a float32 product of bfloat16 matrices from compute capability 8.0 on."""
    return device.type == "cuda" and torch.cuda.get_device_capability(device) >= (8, 0)


def product(inputs: Tensor, weight: Tensor, bias: Tensor | None = None) -> Tensor:
    """`inputs @ weight.T + bias` for a matrix of inputs, in float32 whatever the weights are in."""
    if weight.dtype == torch.bfloat16 and multiplies_into_float32(weight.device):
        result = torch.mm(inputs.to(weight.dtype), weight.T, out_dtype=torch.float32)
        return result if bias is None else result.add_(bias)
    if len(weight) > (rows := max(WIDENED_AT_ONCE // weight.shape[1], 1)):
        result = torch.cat([product(inputs, part) for part in weight.split(rows)], dim=1)
        return result if bias is None else result.add_(bias)
    if weight.dtype == torch.bfloat16 and has_tiles(weight.device) and len(inputs) > FEW_ROWS:
        with _on_tiles():
            return product(inputs, weight.float(), bias)
    inputs, weight, bias = inputs.float(), weight.float(), None if bias is None else bias.float()
    worthwhile = weight.is_cpu and weight.numel() > FEW_WEIGHTS
    if worthwhile and has_onednn() and inputs.dtype == torch.float32:
        return torch.ops.mkldnn._linear_pointwise(inputs.contiguous(), weight, bias, "none", [], "")
    if worthwhile and _is_intel() and weight.is_contiguous() and len(inputs) <= FEW_ROWS:
        return _weights_first(inputs, weight, bias)
    return torch.nn.functional.linear(inputs, weight, bias)


def rounded_product(inputs: Tensor, weight: Tensor, bias: Tensor | None = None) -> Tensor:
    """The same in the weights' own precision. Either way the terms are summed in float32."""
    widens = emulates_bfloat16(weight.device) and weight.numel() > FEW_WEIGHTS
    if weight.dtype == torch.bfloat16 and not widens:
        if weight.is_cpu and weight.is_contiguous() and VECTOR <= len(inputs) <= FEW_ROWS:
            return _weights_first(inputs.to(weight.dtype), weight, bias)
        return torch.nn.functional.linear(inputs.to(weight.dtype), weight, bias)
    return product(inputs, weight, bias).to(weight.dtype)


def _weights_first(inputs: Tensor, weight: Tensor, bias: Tensor | None) -> Tensor:
    """The library copies its second operand into blocks, and that should be the small one."""
    turned = weight @ inputs.T if bias is None else torch.addmm(bias[:, None], weight, inputs.T)
    return turned.T.contiguous()


class _FrozenLinear(torch.autograd.Function):
    @staticmethod
    def forward(
        context: Any, inputs: Tensor, weight: Tensor, bias: Tensor | None, rounded: bool
    ) -> Tensor:
        context.weight, context.multiply = weight, rounded_product if rounded else product
        return context.multiply(inputs, weight, bias)

    @staticmethod
    def backward(context: Any, gradient: Tensor) -> tuple[Tensor, None, None, None]:
        return context.multiply(gradient, context.weight.T), None, None, None


def frozen_linear(
    weight: Tensor, bias: Tensor | None, inputs: Tensor, *, rounded: bool = False
) -> Tensor:
    """A linear layer by `product`, or `rounded_product`. Only the inputs get a gradient."""
    rows = inputs.flatten(0, -2).to(weight.device)
    return _FrozenLinear.apply(rows, weight, bias, rounded).unflatten(0, inputs.shape[:-1])
