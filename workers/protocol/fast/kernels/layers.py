"""Faster kernels for layers whose arithmetic stays the same."""

import inspect
from collections.abc import Callable
from contextlib import ExitStack
from functools import cache, partial
from types import FunctionType, MethodType
from typing import Any

import torch
from peft.tuners import lora
from torch import Tensor
from transformers.activations import NewGELUActivation
from transformers.integrations import moe
from transformers.models.llama import modeling_llama as llama
from transformers.pytorch_utils import Conv1D

from workers.protocol.fast.kernels import experts, fused, recurrences
from workers.protocol.weights.products import frozen_linear

LINEAR = (torch.nn.Linear, Conv1D)
EXPERTS = "consortium_experts"
ROTARY = "apply_rotary_pos_emb"
# transformers has these under one name in every architecture, for compiled kernels to replace.
RECURRENCES: dict[str, Callable[..., Any]] = {
    "causal_conv1d_forward": recurrences.convolution,
    "mamba2_scan_forward": recurrences.mamba2,
    "torch_chunk_gated_delta_rule": recurrences.delta_rule,
    "torch_recurrent_gated_delta_rule": recurrences.delta_rule,
    "chunk_kimi_delta_attention": recurrences.delta_rule,
    "recurrent_kimi_delta_attention": recurrences.delta_rule,
}


def install(model: Any, undo: ExitStack) -> None:
    """Put the faster kernels into a model. Closing `undo` takes them out."""
    usual = model.get_experts_implementation()
    if model.device.type == "cpu":
        undo.callback(model.set_experts_implementation, usual)
        model.set_experts_implementation(
            {part: EXPERTS if each == "auto" else each for part, each in usual.items()}
        )
    for module in model.modules():
        # A module that has a forward of its own already is being moved between devices by it.
        if "forward" not in vars(module) and (forward := _faster(module)):
            module.forward = forward
            undo.callback(delattr, module, "forward")


def fuse_adapter(model: Any) -> None:
    """Its layers are thrown away with it, so there is nothing to undo."""
    for module in model.modules():
        base = module.base_layer if type(module) is lora.Linear else None
        if type(base) in LINEAR and not hasattr(base, "_hf_hook") and "forward" not in vars(module):
            module.forward = partial(fused.lora, module, _by_outputs(base))


def _faster(module: Any) -> Callable[..., Any] | None:
    kind: Any = type(module)
    if kind is NewGELUActivation:
        return partial(torch.nn.functional.gelu, approximate="tanh")  # one pass instead of eight
    if _is_llamas_norm(kind):
        return fused.RmsNorm(module.weight, module.variance_epsilon)
    if forward := _with_our_functions(kind):
        return MethodType(forward, module)
    if kind not in LINEAR or not module.weight.is_cpu:
        return None
    if kind is Conv1D:
        # GPT-2 stores its weights input by input, and they are read faster output by output. They
        # are turned where they lie, or their file's pages would stay in memory beside the copy.
        turned = module.weight.T.contiguous()
        in_place = module.weight.data.as_strided(turned.shape, turned.stride())
        module.weight.data = in_place.copy_(turned).T
    return partial(frozen_linear, _by_outputs(module), module.bias, rounded=True)


def _by_outputs(linear: Any) -> Tensor:
    return linear.weight.T if type(linear) is Conv1D else linear.weight


@cache
def _is_llamas_norm(kind: Any) -> bool:
    return _is_copy(kind.forward, llama.LlamaRMSNorm.forward)


@cache
def _with_our_functions(kind: Any) -> FunctionType | None:
    """A layer's own code, calling our functions where it would call those of transformers.

    Replacing them in its module instead would change the plain path too.
    """
    forward = inspect.unwrap(kind.forward)
    names, ours = forward.__globals__, dict(RECURRENCES)
    if all(_is_copy(names.get(each), getattr(llama, each)) for each in (ROTARY, "rotate_half")):
        ours[ROTARY] = fused.rotary
    if ours.keys().isdisjoint(forward.__code__.co_names):
        return None
    return _calling(forward, ours)


def _calling(function: Any, others: dict[str, Any]) -> FunctionType:
    names = function.__globals__ | others
    return FunctionType(function.__code__, names, None, function.__defaults__, function.__closure__)


moe.ExpertsInterface.register(
    EXPERTS, _calling(moe.grouped_mm_experts_forward, {"_grouped_linear": experts.grouped_linear})
)


def _is_copy(function: Any, original: Any) -> bool:
    """transformers copies a layer into each architecture that has it, under another name."""

    def instructions(each: Any) -> object:
        code = getattr(inspect.unwrap(each), "__code__", None)
        # The first constant is the docstring.
        return code and (code.co_code, code.co_names, code.co_consts[1:])

    return instructions(function) == instructions(original)
