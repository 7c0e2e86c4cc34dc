"""Loading a stranger's model: safetensors only, no code of theirs, and nothing left to chance."""

import json
from functools import partial
from pathlib import Path
from typing import Any

import torch
from transformers import AutoModelForCausalLM, AutoTokenizer, GenerationConfig

from consortium.spec.architectures import why_not_runnable
from workers.protocol.encoding import Encoder
from workers.protocol.faults import ModelFault, is_out_of_memory
from workers.protocol.products import frozen_linear

# The harness's assumption for a model that states no window, as state-space models do not.
DEFAULT_WINDOW = 2048


def load(folder: Path, precision: str) -> tuple[Any, Encoder]:
    """The model, frozen and on this process's devices, and its encoder."""
    try:
        return _load(folder, precision)
    except Exception as error:
        # A failing disk or GPU, or a library that this worker lacks, says nothing of the model.
        ours = isinstance(error, ImportError | torch.AcceleratorError) or is_out_of_memory(error)
        if ours or isinstance(error, ModelFault) or getattr(error, "errno", None):
            raise
        raise ModelFault(f"transformers cannot load and run the model: {error}") from error


def _load(folder: Path, precision: str) -> tuple[Any, Encoder]:
    if reason := why_not_runnable(json.loads((folder / "config.json").read_bytes())):
        raise ModelFault(reason)
    safely = {"local_files_only": True, "trust_remote_code": False}
    tokenizer = AutoTokenizer.from_pretrained(folder, **safely)
    model, loaded = AutoModelForCausalLM.from_pretrained(
        folder,
        dtype=getattr(torch, precision),
        use_safetensors=True,
        output_loading_info=True,
        **placement(),
        **safely,
    )
    if missing := sorted(loaded["missing_keys"]):
        raise ModelFault(f"{len(missing)} weights are missing from its files, first {missing[0]}.")
    if {"cpu", "disk"} & set(getattr(model, "hf_device_map", {}).values()):
        raise MemoryError("Its weights do not fit the GPUs together.")
    model.requires_grad_(False).eval()

    ends = model.generation_config.eos_token_id
    encoder = Encoder(
        tokenizer,
        window=_window(model, tokenizer),
        embeddings=len(model.get_input_embeddings().weight),
        end_tokens=ends if isinstance(ends, list) else [ends],
    )
    # A vendor's own settings, such as a repetition penalty, would not be the same test for all.
    model.generation_config = GenerationConfig(do_sample=False, pad_token_id=encoder.eos)

    head = model.get_output_embeddings()
    if precision != "float32" and type(head) is torch.nn.Linear:
        # Near GPT-2's logits of -100, bfloat16 counts in halves, and choices would tie by rounding.
        head.forward = partial(frozen_linear, head.weight, head.bias)  # type: ignore[method-assign]
    _require_causal(model, encoder)
    return model, encoder


def placement() -> dict[str, Any]:
    """One GPU takes the whole model. Several share its layers evenly, so each has room to train."""
    count = torch.cuda.device_count()
    if count > 1:
        return {"device_map": "balanced"}
    return {"device_map": {"": 0}} if count else {}


def _window(model: Any, tokenizer: Any) -> int:
    config = model.config.get_text_config()
    for name in ("n_positions", "max_position_embeddings", "n_ctx", "max_seq_len"):
        if (length := getattr(config, name, None)) and length > 0:
            return int(length)
    # A tokenizer that knows no limit gives an enormous one.
    return tokenizer.model_max_length if tokenizer.model_max_length < 1e9 else DEFAULT_WINDOW


def _require_causal(model: Any, encoder: Encoder) -> None:
    """A model that looks ahead would read each answer that it is asked to predict.

    In a causal model the gradient of a prediction with respect to later tokens is zero, in any
    precision.
    """
    embedded: list[torch.Tensor] = []

    def watch(_module: Any, _inputs: Any, output: torch.Tensor) -> torch.Tensor:
        embedded.append(output.detach().requires_grad_())
        return embedded[-1].clone()

    tokens = encoder.encode("One two three four")[: encoder.window]
    middle = len(tokens) // 2
    with model.get_input_embeddings().register_forward_hook(watch), torch.enable_grad():
        logits = model(torch.tensor([tokens], device=model.device), use_cache=False).logits
        if not embedded:
            return
        (gradient,) = torch.autograd.grad(logits[0, :middle].amax(-1).sum(), embedded[0])
    influence = gradient.float().flatten(0, -2).norm(dim=-1)
    if influence[middle:].sum() > 1e-3 * influence[:middle].sum():
        raise ModelFault("The model is not causal: its predictions depend on later tokens.")
