"""The tensors in a model's files, and which of them may go unused."""

import json
import re
from collections.abc import Collection
from pathlib import Path
from typing import Any

from safetensors import safe_open

from consortium.spec.hub.model_files import INDEX, MASK, ROTARY, WEIGHTS
from workers.protocol.faults import ModelFault

OTHER_BUFFERS = re.compile(r"\.(position_ids|_extra_state|_float_tensor|embed_positions\.weights)$")
# For activations and stored keys in FP8. Here those are in the protocol's precision.
ACTIVATION_SCALES = re.compile(r"[._](activation|input|output|prob|kv|[qkv])_scale$")
# Encoders of images and sound, heads for other tasks, and layers that draft further tokens.
NOT_FOR_TEXT = re.compile(
    r"(^|[._])(vision|visual|vit|image|video|audio|speech|talker|token2wav|code2wav|vqmodel|mm"
    r"|multi_modal|mtp|nextn|medusa|pooler|seq_relationship|multiple_choice_head|v_head"
    r"|value_head)[._]|^(score|classifier)\."
)
# DeepSeek and GLM store a drafting layer as one more after the last. Only it has this projection.
DRAFTING = re.compile(r"(\.layers\.\d+\.)eh_proj\.weight$")


def read(folder: Path, framework: str = "pt") -> dict[str, Any]:
    """Each tensor as a slice, which is read when it is indexed."""
    paths = [WEIGHTS]
    if (folder / INDEX).exists() and not (folder / WEIGHTS).exists():
        paths = sorted(set(json.loads((folder / INDEX).read_bytes())["weight_map"].values()))
    tensors = {}
    for path in paths:
        file = safe_open(folder / path, framework=framework)
        for name in file.keys():  # noqa: SIM118
            if name in tensors:
                raise ModelFault(f"{name} is stored twice, the second time in {path}.")
            tensors[name] = file.get_slice(name)
    return tensors


def require_all_used(unused: Collection[str], stored: dict[str, Any]) -> None:
    """Without some of its weights, a model is not the one that its files hold."""
    drafting = [found[1] for name in stored if (found := DRAFTING.search(name))]

    def is_spare(name: str) -> bool:
        if MASK.search(name):
            return name not in stored or len(stored[name].get_shape()) != 1
        kinds = ROTARY, OTHER_BUFFERS, ACTIVATION_SCALES, NOT_FOR_TEXT
        return any(layer in name for layer in drafting) or any(kind.search(name) for kind in kinds)

    if dropped := sorted(name for name in unused if not is_spare(name)):
        raise ModelFault(
            f"Its configuration has no place for {len(dropped)} of its stored weights, "
            f"first {dropped[0]}. Is config.json the one that was saved with them?"
        )
