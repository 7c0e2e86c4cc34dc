"""Put a toy-sized random model of every causal architecture through the whole protocol.

An architecture counts as unbuilt where shrinking its default configuration gives no model whose own
forward pass runs. That is a limit of this script, and says nothing about the protocol.
"""

import argparse
import multiprocessing
import tempfile
import warnings
from collections import Counter
from pathlib import Path
from typing import Any

from consortium.spec.hub.architectures import WRAPPERS, model_types
from tests.support.jobs import founding_protocol, lay_out_job
from tests.support.stand_ins.tiny_models import ARCHITECTURES, save_tiny_model
from workers.protocol.startup import load_protocol

SMALL = {
    4: "num_hidden_layers n_layer n_layers num_layers num_attention_heads n_head n_heads "
    "attention_heads num_key_value_heads num_experts num_local_experts n_routed_experts "
    "moe_num_experts linear_num_key_heads linear_num_value_heads",
    2: "num_experts_per_tok moe_k moe_topk",
    1: "n_group topk_group first_k_dense_replace n_groups mamba_n_groups",
    8: "qk_rope_head_dim qk_nope_head_dim rotary_dim mamba_n_heads mamba_num_heads num_heads",
    16: "head_dim v_head_dim kv_lora_rank q_lora_rank state_size mamba_d_state ssm_state_size "
    "mamba_d_head mamba_head_dim mamba_chunk_size chunk_size sliding_window "
    "linear_key_head_dim linear_value_head_dim",
    64: "hidden_size n_embd d_model word_embed_proj_dim moe_intermediate_size",
    128: "intermediate_size ffn_dim ffn_hidden_size shared_expert_intermediate_size mamba_d_ssm",
}
# With four layers, these would have no attention layer left.
HYBRIDS = {
    "bamba": {"attn_layer_indices": [1]},
    "granitemoehybrid": {"layer_types": ["mamba", "attention"] * 2},
    "jamba": {"attn_layer_period": 2, "attn_layer_offset": 1},
}
MOST_PARAMETERS = 50_000_000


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
    return small | {name: shrunk(default[name]) | kinds[name] for name in parts}


def build(architecture: str, folder: Path) -> None:
    import torch
    from transformers import AutoConfig

    from workers.protocol.loading import auto_class

    default = AutoConfig.for_model(architecture).to_dict()
    settings = ARCHITECTURES.get(architecture) or shrunk(default) | HYBRIDS.get(architecture, {})
    settings = settings | {"initializer_range": 0.05, "vocab_size": 400}
    with torch.device("meta"):
        config = AutoConfig.for_model(architecture, **settings)
        if auto_class(architecture).from_config(config).num_parameters() > MOST_PARAMETERS:
            raise ValueError("it stays large")
    save_tiny_model(folder, architecture, **settings)
    model = auto_class(architecture).from_pretrained(folder)
    model.generate(torch.tensor([[5, 6, 7]]), max_new_tokens=2)


def attempt(architecture: str, precision: str) -> tuple[str, str]:
    warnings.simplefilter("ignore")
    run_job = load_protocol()
    protocol = founding_protocol(precision=precision, max_new_tokens=4)
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch)
        try:
            build(architecture, folder / "model")
        except Exception as error:
            return "unbuilt", repr(error)
        try:
            for written, mode in ((False, "train"), (True, "direct")):
                job = {"written": written, "mode": mode, "schedule": "one_epoch"}
                workspace = lay_out_job(folder / mode, protocol=protocol, **job)
                report = run_job(workspace, folder / "model", lambda _: None)
        except Exception as error:
            return "failed", repr(error)
    path, _, remark = report.environment.paths["generation"].partition(": ")
    return path, remark


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("architectures", nargs="*", default=[*model_types()["causal"], *WRAPPERS])
    parser.add_argument("--precision", default="float32", choices=("float32", "bfloat16"))
    parser.add_argument("--processes", type=int, default=1)
    arguments = parser.parse_args()
    tally: Counter[str] = Counter()
    with multiprocessing.get_context("spawn").Pool(arguments.processes) as pool:
        pending = {
            name: pool.apply_async(attempt, (name, arguments.precision))
            for name in arguments.architectures
        }
        for name, result in pending.items():
            outcome, remark = result.get()
            tally[outcome] += 1
            print(f"{name:24} {outcome:8} {remark[:200]}", flush=True)
    print(dict(tally))


if __name__ == "__main__":
    main()
