"""Faster kernels for layers whose arithmetic stays the same."""

from collections.abc import Callable
from contextlib import ExitStack
from functools import partial
from typing import Any

import torch
from torch import Tensor
from transformers.activations import NewGELUActivation
from transformers.pytorch_utils import Conv1D

from workers.protocol.packed import attention
from workers.protocol.products import frozen_linear, has_onednn


def install(model: Any, undo: ExitStack) -> None:
    """Put packed attention and the faster kernels into a model. Closing `undo` takes them out."""
    undo.callback(model.set_attn_implementation, model.config._attn_implementation)
    model.set_attn_implementation(attention.NAME)
    for module in model.modules():
        # A module that has a forward of its own already is being moved between devices by it.
        if "forward" not in vars(module) and (forward := _faster(module)):
            module.forward = forward
            undo.callback(delattr, module, "forward")


def _faster(module: Any) -> Callable[[Tensor], Tensor] | None:
    if type(module) is NewGELUActivation:
        return partial(torch.nn.functional.gelu, approximate="tanh")  # one pass instead of eight
    if type(module) in (torch.nn.Linear, Conv1D):
        weight = module.weight.T if type(module) is Conv1D else module.weight
        if weight.is_cpu and weight.dtype == torch.float32 and has_onednn():
            return partial(frozen_linear, weight, module.bias)
    return None
