"""The LoRA adapter: the only weights that training changes."""

import warnings
from typing import Any

import safetensors.torch
import torch
from peft import LoraConfig, get_peft_model, get_peft_model_state_dict, set_peft_model_state_dict
from peft.utils import TRANSFORMERS_MODELS_TO_LORA_TARGET_MODULES_MAPPING as PEFT_DEFAULTS
from transformers.pytorch_utils import Conv1D

from consortium.spec import protocol
from consortium.spec.errors import Refusal

# PEFT's defaults adapt the projections to queries and values. These are their names, fused or not,
# in architectures that it has no default for, and their counterpart in state-space layers.
QUERY_AND_VALUE = {
    *("q_proj", "v_proj", "q_b_proj", "kv_b_proj"),
    *("qkv_proj", "query_key_value", "c_attn", "Wqkv"),
    *("in_proj", "in_proj_qkv", "in_proj_qkvz"),
}


def target_modules(model: Any) -> list[str] | str:
    """PEFT's default; else the query and value projections; else all linear layers but the head."""
    if default := PEFT_DEFAULTS.get(model.config.model_type):
        return default
    linear = {
        name.rpartition(".")[2]
        for name, module in model.named_modules()
        if isinstance(module, torch.nn.Linear | Conv1D)
    }
    return sorted(linear & QUERY_AND_VALUE) or "all-linear"


class Adapter:
    """A fresh float32 adapter, put into the model in place. Until trained it changes nothing."""

    def __init__(self, model: Any, settings: protocol.Adapter, seed: int) -> None:
        config = LoraConfig(
            r=settings.rank,
            lora_alpha=settings.alpha,
            lora_dropout=settings.dropout,
            target_modules=target_modules(model),
        )
        torch.manual_seed(seed)
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", "fan_in_fan_out")  # PEFT corrects this by itself
            self._wrapped = get_peft_model(model, config)
        model.eval()
        adapted = self._wrapped.base_model.targeted_module_names
        self.targets = tuple(sorted({name.rpartition(".")[2] for name in adapted}))
        self.parameters = [weight for weight in model.parameters() if weight.requires_grad]

    def to_bytes(self) -> bytes:
        """A safetensors file with PEFT's names, as `adapter_model.safetensors` has them."""
        return safetensors.torch.save(self._weights())

    def load(self, content: bytes) -> None:
        weights = safetensors.torch.load(content)
        shapes = {name: weight.shape for name, weight in weights.items()}
        if shapes != {name: weight.shape for name, weight in self._weights().items()}:
            raise Refusal("The adapter was not made for this model under this protocol.")
        set_peft_model_state_dict(self._wrapped, weights)

    def remove(self) -> None:
        self._wrapped.base_model.unload()

    def _weights(self) -> dict[str, torch.Tensor]:
        return get_peft_model_state_dict(self._wrapped, save_embedding_layers=False)
