"""Models with random weights, in the proportions of real ones that are too large to time on a CPU.

They have SmolLM2's tokenizer, and so a vocabulary of 49,152. Each is cut down by about as much as
its vocabulary is, which leaves the output layer its share of the work.
"""

from pathlib import Path
from typing import Any

from workers.evaluation.model_source import find_model

TOKENIZER = "HuggingFaceTB/SmolLM2-135M"
TOYS: dict[str, dict[str, Any]] = {
    # Qwen3.5-0.8B's widths, and 4 of its 24 layers.
    "qwen3_5_text": {
        "num_hidden_layers": 4,
        "hidden_size": 1024,
        "intermediate_size": 3584,
        "num_attention_heads": 8,
        "num_key_value_heads": 2,
        "linear_num_value_heads": 16,
        "tie_word_embeddings": True,
    },
    # Granite 4.0 H 350M's widths, and 16 of its 32 layers.
    "granitemoehybrid": {
        "num_hidden_layers": 16,
        "layer_types": (["mamba"] * 7 + ["attention"]) * 2,
        "hidden_size": 768,
        "shared_intermediate_size": 2048,
        "num_local_experts": 0,
        "num_attention_heads": 12,
        "num_key_value_heads": 4,
        "mamba_n_heads": 48,
        "mamba_d_head": 32,
        "mamba_d_state": 128,
        "tie_word_embeddings": True,
    },
    # gpt-oss-20b's 24 layers of 32 experts, at a quarter of its widths.
    "gpt_oss": {
        "num_hidden_layers": 24,
        "num_local_experts": 32,
        "hidden_size": 720,
        "intermediate_size": 720,
        "num_attention_heads": 16,
        "num_key_value_heads": 2,
    },
}


def save_toy(architecture: str, folder: Path) -> Path:
    from transformers import AutoTokenizer

    from workers.selfcheck.trials.models import random_model
    from workers.selfcheck.trials.shapes import AS_RELEASED

    tokenizer = AutoTokenizer.from_pretrained(find_model(TOKENIZER)[1])
    random_model(architecture, tokenizer, **TOYS[architecture] | AS_RELEASED).save_pretrained(
        folder
    )
    tokenizer.save_pretrained(folder)
    return folder
