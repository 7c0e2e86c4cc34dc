"""Which modules get an adapter: some in every layer that mixes tokens."""

import re
from collections.abc import Iterator
from typing import Any

from peft.tuners.lora import LoraLayer
from peft.utils import TRANSFORMERS_MODELS_TO_LORA_TARGET_MODULES_MAPPING as PEFT_DEFAULTS
from torch import nn
from transformers.pytorch_utils import Conv1D

from consortium.spec.report import Layers
from workers.protocol.faults import ModelFault
from workers.protocol.weights.stored_weights import NOT_FOR_TEXT

ALL_LINEAR = "all-linear"
# PEFT's defaults adapt the projections to queries and values. These are their names, fused or not,
# in architectures that it has no default for, and their counterpart in state-space layers.
QUERY_AND_VALUE = {
    *("q_proj", "v_proj", "q_b_proj", "kv_b_proj"),
    *("qkv_proj", "query_key_value", "c_attn", "Wqkv"),
    *("in_proj", "in_proj_qkv", "in_proj_qkvz"),
}
# The kinds of module that treat each token by itself. Any other is taken to mix them.
TOKEN_BY_TOKEN = re.compile("(mlp|moe|moeblock|ffn|feedforward|norm|dropout)$", re.IGNORECASE)


def usual(model: Any) -> list[str] | str:
    """PEFT's default; else the query and value projections; else all linear layers but the head."""
    default = PEFT_DEFAULTS.get(model.config.model_type)
    return default or sorted(_linear(model) & QUERY_AND_VALUE) or ALL_LINEAR


def complete(model: Any) -> list[str] | str:
    """The usual ones, and for each layer that they miss, its own nearest to those."""
    named = usual(model)
    if isinstance(named, str):  # All linear layers, or a pattern for each attention of one model.
        return named
    added: set[str] = set()
    for number, layer in enumerate(layers(model)):
        mixers = [part for part in layer.children() if not is_token_by_token(part)]
        linear = {name for mixer in mixers for name in _linear(mixer)}
        if mixers and _linear(layer).isdisjoint(named):
            if not linear:
                raise ModelFault(f"Layer {number} of the model has no module for an adapter.")
            added |= linear & QUERY_AND_VALUE or linear
    return [*named, *sorted(added)]


def count_layers(model: Any) -> Layers:
    has = [any(isinstance(each, LoraLayer) for each in layer.modules()) for layer in layers(model)]
    return Layers(adapted=sum(has), total=len(has))


def layers(module: nn.Module) -> Iterator[nn.Module]:
    """Those that a text passes through: the members of the outermost lists of modules."""
    for name, part in module.named_children():
        if isinstance(part, nn.ModuleList):
            yield from (each for each in part if any(True for _ in each.children()))
        elif not NOT_FOR_TEXT.search(f"{name}."):
            yield from layers(part)


def is_token_by_token(module: nn.Module) -> bool:
    return bool(TOKEN_BY_TOKEN.search(type(module).__name__))


def _linear(module: nn.Module) -> set[str]:
    found = (name for name, each in module.named_modules() if isinstance(each, nn.Linear | Conv1D))
    return {name.rpartition(".")[2] for name in found} - {""}
