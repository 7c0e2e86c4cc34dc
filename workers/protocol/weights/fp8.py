"""Weights that are stored in FP8, each multiplied by its scales as it is read.

transformers can do this too, but it passes over scales under a name that it does not know, and
takes the size of a block from the number of blocks, which is wrong where the last is partial.
"""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from types import EllipsisType
from typing import Any

import torch
from torch import Tensor

from consortium.spec.hub.model_files import QUANTISED, scale_names
from workers.protocol.faults import ModelFault

USUAL_BLOCK = (128, 128)
# DeepSeek packs its experts in FP4, two to a byte.
FP4 = (0, 0.5, 1, 1.5, 2, 3, 4, 6, -0.0, -0.5, -1, -1.5, -2, -3, -4, -6)


@dataclass(frozen=True)
class Scaled:
    """Stands in for a slice of a safetensors file, and like one reads nothing until indexed."""

    weight: Any
    scales: Any
    block: tuple[int, int]

    def get_shape(self) -> list[int]:
        return _unpacked_shape(self.weight)

    def __getitem__(self, index: EllipsisType | tuple[slice, ...]) -> Tensor:
        """All of it, or a slice of each dimension: a rank's share, which may cut through blocks."""
        (*stack, rows, columns), (high, wide) = self.get_shape(), self.block
        *leading, across = [slice(None)] * (len(stack) + 2) if index is ... else index
        weight, scales = self.weight[...][*leading], self.scales[...]
        if weight.dtype == torch.int8:
            codes = weight.view(torch.uint8).long()
            weight = torch.tensor(FP4)[torch.stack([codes & 15, codes >> 4], -1).flatten(-2)]
        # A scale of one byte is a power of two.
        scales = (scales.float() - 127).exp2() if scales.dtype == torch.uint8 else scales.float()
        blocks = math.ceil(rows / high), math.ceil(columns / wide)
        grid = scales.reshape(-1, *blocks).expand(math.prod(stack), *blocks)
        by_row = grid.reshape(*stack, *blocks)[..., torch.arange(rows) // high, :][*leading]
        return weight[..., across].float() * by_row[..., torch.arange(columns)[across] // wide]


def expanded(stored: Mapping[str, Any], settings: Mapping[str, Any]) -> dict[str, Any]:
    """The stored tensors, with each quantised one in the place of itself and its scales."""
    tensors = dict(stored)
    for name, weight in stored.items():
        if weight.get_dtype() not in QUANTISED:
            continue
        names = scale_names(name)
        found = [each for each in names if each in stored]
        if len(found) != 1:
            raise ModelFault(
                f"{name} is quantised, and needs one set of scales, such as {names[0]}. "
                f"Its files hold {len(found)}."
            )
        shape, scales = _unpacked_shape(weight), tensors.pop(found[0])
        block = _block(shape, scales.get_shape(), settings.get("weight_block_size") or USUAL_BLOCK)
        if block is None:
            raise ModelFault(
                f"The scales of {name} have the shape {scales.get_shape()}, which fits its own, "
                f"{shape}, neither as a whole, by rows, nor in the configuration's blocks."
            )
        tensors[name] = Scaled(weight, scales, block)
    return tensors


def _unpacked_shape(weight: Any) -> list[int]:
    shape: list[int] = weight.get_shape()
    return [*shape[:-1], 2 * shape[-1]] if weight.get_dtype() == "I8" else shape


def _block(shape: list[int], scales: list[int], stated: Sequence[int]) -> tuple[int, int] | None:
    """The rows and columns that share a scale. A stack of experts has scales for each."""
    if len(shape) < 2:
        return None
    (*stack, rows, columns), (high, wide) = shape, stated
    if scales == [*stack, math.ceil(rows / high), math.ceil(columns / wide)]:
        return high, wide
    if math.prod(scales) == 1 or scales in (stack, [*stack, 1], [*stack, 1, 1]):
        return rows, columns
    if scales == [*stack, rows]:
        return 1, columns
    if scales[:-1] == [*stack, rows] and columns % scales[-1] == 0:
        return 1, columns // scales[-1]
    return (rows, 1) if scales == [*stack, 1, columns] else None
