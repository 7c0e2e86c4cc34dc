"""A toy of any architecture, made by shrinking its default configuration."""

from pathlib import Path
from typing import Any

from tests.support.stand_ins.tiny_models import ARCHITECTURES, save_tiny_model

SMALL = {
    4: "num_hidden_layers n_layer n_layers num_layers num_attention_heads n_head n_heads "
    "attention_heads num_key_value_heads num_experts num_local_experts n_routed_experts "
    "moe_num_experts linear_num_key_heads linear_num_value_heads",
    2: "num_experts_per_tok num_experts_per_token moe_k moe_topk",
    1: "n_group topk_group first_k_dense_replace n_groups mamba_n_groups depth",
    8: "qk_rope_head_dim qk_nope_head_dim rotary_dim mamba_n_heads mamba_num_heads num_heads",
    16: "head_dim v_head_dim kv_lora_rank q_lora_rank state_size mamba_d_state ssm_state_size "
    "mamba_d_head mamba_head_dim mamba_chunk_size chunk_size sliding_window "
    "linear_key_head_dim linear_value_head_dim",
    64: "hidden_size n_embd d_model word_embed_proj_dim moe_intermediate_size out_hidden_size",
    128: "intermediate_size ffn_dim ffn_hidden_size shared_expert_intermediate_size mamba_d_ssm",
}
MOST_PARAMETERS = 50_000_000


def _rotary_sections(*sizes: int) -> dict[str, Any]:
    rotary = {"rope_type": "default", "rope_theta": 1e4, "mrope_section": list(sizes)}
    return {"rope_parameters": rotary}


_INDEXER = {"index_head_dim": 16, "index_n_heads": 4}
_LINEAR = {"linear_head_dim": 16, "linear_num_heads": 4}
_HYBRID = {"layer_types": ["linear_attention", "full_attention"] * 2}
# By model type, what those sizes miss. With four layers, a hybrid would have no attention left.
PARTICULARS: dict[str, dict[str, Any]] = {
    "bailing_hybrid": _HYBRID | _LINEAR | {"num_expert_group": 1},
    "bamba": {"attn_layer_indices": [1]},
    "dots1": {"n_shared_experts": 1},
    "gemma4_text": {
        "vocab_size_per_layer_input": 400,
        "hidden_size_per_layer_input": 16,
        "global_head_dim": 32,
    },
    "glm4v_moe_text": _rotary_sections(2, 1, 1),
    "glm5_next_text": {"qk_rope_head_dim": 0} | _LINEAR | _INDEXER,
    "glm5_next_vision": {"projection_intermediate_size": 64},
    "gpt_neo": {"attention_types": [[["global", "local"], 2]], "window_size": 16},
    "granitemoehybrid": {"layer_types": ["mamba", "attention"] * 2},
    "hy_v4_vl_text": _rotary_sections(2, 1, 1) | _INDEXER,
    "inkling2_text": {
        "unpadded_vocab_size": 400,
        "swa_num_attention_heads": 4,
        "swa_num_key_value_heads": 4,
        "swa_head_dim": 16,
    },
    "jamba": {"attn_layer_period": 2, "attn_layer_offset": 1},
    "kimi_linear": _HYBRID | _LINEAR,
    "lfm2_moe": {"layer_types": ["conv", "full_attention"] * 2},
    "muse_spark": {
        "audio_config": {"out_hidden_size": 64, "hidden_sizes": [8] * 4},
        "out_hidden_size": 256,
        "projector_hidden_size": 64,
    },
    "muse_spark_text": {"moe_hidden_size": 64},
    "qwen2_5_vl_text": _rotary_sections(2, 3, 3),
    "qwen4_exp_text": {
        "indexer_n_heads": 2,
        "indexer_kv_heads": 1,
        "indexer_head_dim": 16,
        "indexer_budget": 16,
        "indexer_compress_ratio": 4,
        "hc_lowrank": 16,
    },
}


def shrunk(default: dict[str, Any]) -> dict[str, Any]:
    """Small values for the sizes that a configuration has, and for those of its parts."""
    small: dict[str, Any] = {
        name: size for size, names in SMALL.items() for name in names.split() if name in default
    }
    if "qk_rope_head_dim" in small:
        small.pop("head_dim", None)
    if "vocab_size" in default:
        small |= {"vocab_size": 400, "bos_token_id": 1, "pad_token_id": 1}
    parts = [name for name in ("text_config", "vision_config") if default.get(name)]
    kinds = {name: {"model_type": default[name]["model_type"]} for name in parts}
    small |= {name: shrunk(default[name]) | kinds[name] for name in parts}
    return small | PARTICULARS.get(default["model_type"], {})


def build(architecture: str, folder: Path) -> None:
    """Raises unless the toy's own `generate` runs."""
    import torch
    from transformers import AutoConfig

    from workers.protocol.loading import auto_class

    default = AutoConfig.for_model(architecture).to_dict()
    settings = ARCHITECTURES.get(architecture) or shrunk(default)
    settings = settings | {"initializer_range": 0.05, "vocab_size": 400}
    with torch.device("meta"):
        config = AutoConfig.for_model(architecture, **settings)
        if auto_class(architecture).from_config(config).num_parameters() > MOST_PARAMETERS:
            raise ValueError("it stays large")
    save_tiny_model(folder, architecture, **settings)
    model = auto_class(architecture).from_pretrained(folder)
    model.generate(torch.tensor([[5, 6, 7]]), max_new_tokens=2)
