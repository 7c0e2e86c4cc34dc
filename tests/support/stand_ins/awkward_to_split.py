"""Toy models, each with something that splitting over ranks could get wrong."""

import torch

from tests.support.stand_ins.quantised_models import blocks, in_fp8, in_mxfp4, stored_and_twin
from tests.support.stand_ins.tiny_models import ARCHITECTURES, edited_copy, save_tiny_model

DECODER = ARCHITECTURES["llama"] | {"head_dim": 8, "num_key_value_heads": 4}
EXPERTS = {"num_local_experts": 4, "num_experts_per_tok": 2}
HYBRID = {"layer_types": ["linear_attention", "full_attention"], "linear_num_key_heads": 2}
HYBRID |= {"linear_num_value_heads": 4, "linear_key_head_dim": 8, "linear_value_head_dim": 8}
# The architecture and its sizes; and for a quantised one, how it is stored.
MODELS = {
    "dense": ("llama", {"tie_word_embeddings": True}),
    # Its second MLP layer is cut by its inputs, and has both a bias and an adapter.
    "biased": ("phi", {}),
    "one key head": ("qwen3", {"num_key_value_heads": 1}),
    "heads that do not divide": ("llama", {"num_attention_heads": 2, "num_key_value_heads": 2}),
    "FP8 cut through its blocks": ("llama", {}, in_fp8((24, 24)), blocks(24)),
    "experts in FP8": ("mixtral", EXPERTS, in_fp8((24, 24)), blocks(24)),
    "sinks and MXFP4": ("gpt_oss", EXPERTS, in_mxfp4, {"quant_method": "mxfp4"}),
    "hybrid": ("qwen3_5_text", HYBRID),
}


def with_biases(weights):
    """transformers starts them at zero, where one that is added twice would not show."""
    draw = torch.Generator().manual_seed(0)
    for name in weights:
        if name.endswith("bias"):
            weights[name] = torch.randn(weights[name].shape, generator=draw) / 8


def save_model(name, home):
    architecture, sizes, *stored = MODELS[name]
    if stored:
        made = stored_and_twin(home, architecture, DECODER | sizes, *stored)[0]
    else:
        made = save_tiny_model(home / "plain", architecture, **DECODER | sizes)
    return edited_copy(made, home / "biased", with_biases)
