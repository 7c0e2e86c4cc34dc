"""The LoRA adapter: the only weights that training changes."""

import warnings
from typing import Any

import safetensors.torch
import torch
from peft import LoraConfig, get_peft_model, get_peft_model_state_dict, set_peft_model_state_dict

from consortium.spec import protocol
from consortium.spec.errors import Refusal
from workers.protocol.weights import targets


class Adapter:
    """A fresh float32 adapter, put into the model in place. Until trained it changes nothing."""

    def __init__(
        self, model: Any, settings: protocol.Adapter, seed: int, *, earlier: bool = False
    ) -> None:
        """With `earlier` it goes where procedures 1 and 2 put it, to repeat a run of theirs."""
        config = LoraConfig(
            r=settings.rank,
            lora_alpha=settings.alpha,
            lora_dropout=settings.dropout,
            target_modules=targets.usual(model) if earlier else targets.complete(model),
        )
        torch.manual_seed(seed)
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", "fan_in_fan_out")  # PEFT corrects this by itself
            self._wrapped = get_peft_model(model, config)
        model.eval()
        adapted = self._wrapped.base_model.targeted_module_names
        self.targets = tuple(sorted({name.rpartition(".")[2] for name in adapted}))
        self.layers = targets.count_layers(model)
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
