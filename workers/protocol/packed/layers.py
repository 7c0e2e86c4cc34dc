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
    if type(module) not in (torch.nn.Linear, Conv1D) or not has_onednn():
        return None
    if not module.weight.is_cpu or module.weight.dtype != torch.float32:
        return None
    if type(module) is torch.nn.Linear:
        return partial(frozen_linear, module.weight, module.bias)
    # GPT-2 stores its weights input by input; oneDNN reads them faster output by output. They are
    # turned where they lie, or the pages of their file would stay in memory beside the copy.
    turned = module.weight.T.contiguous()
    in_place = module.weight.data.as_strided(turned.shape, turned.stride())
    module.weight.data = in_place.copy_(turned).T
    return partial(frozen_linear, module.weight.T, module.bias)
