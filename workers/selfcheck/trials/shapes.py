"""The sizes of the made-up models, as settings of transformers' configurations."""

from typing import Any

_DECODER: dict[str, Any] = {
    "hidden_size": 32,
    "intermediate_size": 64,
    "num_hidden_layers": 2,
    "num_attention_heads": 4,
    "num_key_value_heads": 2,
}
_MAMBA = {"hidden_size": 32, "num_hidden_layers": 2, "state_size": 4}

TOY_SHAPES: dict[str, dict[str, Any]] = {
    "gpt2": {"n_embd": 32, "n_layer": 2, "n_head": 4},
    "gpt_neox": {key: size for key, size in _DECODER.items() if key != "num_key_value_heads"},
    "llama": _DECODER,
    "qwen2": _DECODER,
    "gemma2": _DECODER
    | {
        "head_dim": 8,
        "query_pre_attn_scalar": 8,
        "sliding_window": 12,
        "attn_logit_softcapping": 2.0,
        "final_logit_softcapping": 3.0,
    },
    "mixtral": _DECODER | {"num_local_experts": 4, "num_experts_per_tok": 2},
    "granite": _DECODER | {"logits_scaling": 4.0},
    "bloom": {"hidden_size": 32, "n_layer": 2, "n_head": 4},
    "mamba": _MAMBA,
    "lfm2": _DECODER | {"layer_types": ["conv", "full_attention"], "block_multiple_of": 16},
    "gpt_oss": _DECODER
    | {"head_dim": 8, "num_local_experts": 4, "num_experts_per_tok": 2, "sliding_window": 12},
    "qwen3_5_text": _DECODER
    | {
        "head_dim": 16,
        "layer_types": ["linear_attention", "full_attention"],
        "linear_num_key_heads": 2,
        "linear_num_value_heads": 4,
        "linear_key_head_dim": 8,
        "linear_value_head_dim": 12,
    },
    "granitemoehybrid": _DECODER
    | {
        "layer_types": ["mamba", "attention"],
        "num_local_experts": 4,
        "shared_intermediate_size": 32,
        "mamba_n_heads": 8,
        "mamba_n_groups": 2,
        "mamba_d_state": 4,
    },
}


def with_every_expert(shape: dict[str, Any]) -> dict[str, Any]:
    """In bfloat16, a near-tie between two experts can move a sound device's scores by 4%."""
    experts = shape.get("num_local_experts")
    return shape | {"num_experts_per_tok": experts} if experts else shape


def divisible_mixture(parts: int) -> dict[str, Any]:
    """A toy Mixtral whose heads and experts can be shared out among so many ranks."""
    each = {"hidden_size": 16, "num_attention_heads": 2, "num_key_value_heads": 1}
    each |= {"num_local_experts": 2}
    sizes = {name: parts * size for name, size in each.items()}
    # In a wider model, weights as large would make much of bfloat16's rounding.
    return with_every_expert(TOY_SHAPES["mixtral"] | sizes) | {
        "initializer_range": 0.2 / parts**0.5
    }


# These have a bias in their attention, or layers that are not attention. The others are packed.
PADDED = {"bloom", "mamba", "lfm2", "qwen3_5_text", "granitemoehybrid"}

# A deep model with a toy's wide weights would overflow.
AS_RELEASED: dict[str, Any] = {"initializer_range": 0.02, "dtype": "bfloat16"}
REAL_SHAPES: dict[str, tuple[str, dict[str, Any]]] = {
    "GPT-2": ("gpt2", {"vocab_size": 50257}),
    "Qwen2.5-1.5B": (
        "qwen2",
        {
            "vocab_size": 151936,
            "hidden_size": 1536,
            "intermediate_size": 8960,
            "num_hidden_layers": 28,
            "num_attention_heads": 12,
            "num_key_value_heads": 2,
            "tie_word_embeddings": True,
        },
    ),
    "Llama-3-8B": (
        "llama",
        {
            "vocab_size": 128256,
            "hidden_size": 4096,
            "intermediate_size": 14336,
            "num_hidden_layers": 32,
            "num_attention_heads": 32,
            "num_key_value_heads": 8,
        },
    ),
}
