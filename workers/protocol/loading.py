"""Loading a stranger's model: safetensors only, no code of theirs, and nothing left to chance."""

import json
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import Any

import torch
from transformers import (
    AutoConfig,
    AutoModelForCausalLM,
    AutoModelForImageTextToText,
    AutoModelForSeq2SeqLM,
    AutoTokenizer,
    GenerationConfig,
)

from consortium.spec.architectures import ENCODER_DECODERS, WRAPPERS, why_not_runnable
from workers.protocol.encoder_decoder import PairEncoder
from workers.protocol.encoding import Encoder
from workers.protocol.faults import ModelFault, lies_with_the_machine
from workers.protocol.products import frozen_linear

# The harness's assumption for a model that states no window, as state-space models do not.
DEFAULT_WINDOW = 2048
SAFELY = {"local_files_only": True, "trust_remote_code": False}


def load(folder: Path, precision: str, *, on_cpu: bool = False) -> tuple[Any, Encoder]:
    """The model, frozen and on this process's devices, and its encoder.

    Only what goes wrong in reading its files is the model's fault. An error in running it may as
    well come from a kernel that this device lacks.
    """
    with _reading("configuration"):
        config = _configuration(folder)
    with _reading("weights"):
        model = _weights(folder, config, precision, {} if on_cpu else placement())
    with _reading("tokenizer"):
        encoder = _encoder(folder, model)
    # A vendor's own settings, such as a repetition penalty, would not be the same test for all.
    model.generation_config = GenerationConfig(
        do_sample=False,
        pad_token_id=encoder.eos,
        decoder_start_token_id=getattr(config, "decoder_start_token_id", None),
    )

    head = model.get_output_embeddings()
    if precision != "float32" and type(head) is torch.nn.Linear:
        # Near GPT-2's logits of -100, bfloat16 counts in halves, and choices would tie by rounding.
        head.forward = partial(frozen_linear, head.weight, head.bias)  # type: ignore[method-assign]
    if not config.is_encoder_decoder:
        _require_causal(model, encoder)
    return model, encoder


@contextmanager
def _reading(part: str) -> Iterator[None]:
    try:
        yield
    except Exception as error:
        if isinstance(error, ModelFault) or lies_with_the_machine(error):
            raise
        cause = f"{type(error).__name__}: {error}"
        raise ModelFault(f"transformers cannot load the model's {part} ({cause}).") from error


def _configuration(folder: Path) -> Any:
    if reason := why_not_runnable(json.loads((folder / "config.json").read_bytes())):
        raise ModelFault(reason)
    config = AutoConfig.from_pretrained(folder, **SAFELY)
    # A configuration may ask for kernels that would have to be fetched or compiled.
    for part in (config, config.get_text_config()):
        if part._attn_implementation != "eager":
            part._attn_implementation = None
    config._experts_implementation = None
    if getattr(config, "quantization_config", None):
        config.quantization_config["dequantize"] = True
    return config


def auto_class(model_type: str) -> Any:
    if model_type in ENCODER_DECODERS:
        return AutoModelForSeq2SeqLM
    return AutoModelForImageTextToText if model_type in WRAPPERS else AutoModelForCausalLM


def _weights(folder: Path, config: Any, precision: str, devices: dict[str, Any]) -> Any:
    dtype, quantised = getattr(torch, precision), getattr(config, "quantization_config", None)
    model, loaded = auto_class(config.model_type).from_pretrained(
        folder,
        config=config,
        dtype=dtype,
        use_safetensors=True,
        use_kernels=False,  # On a GPU the default is to fetch them from the Hub.
        output_loading_info=True,
        **devices,
        **SAFELY,
    )
    if missing := sorted(loaded["missing_keys"]):
        raise ModelFault(f"{len(missing)} weights are missing from its files, first {missing[0]}.")
    if {"cpu", "disk"} & set(getattr(model, "hf_device_map", {}).values()):
        raise MemoryError("Its weights do not fit the GPUs together.")
    if quantised:  # transformers expands some weights to a precision of its own choice.
        for weight in model.parameters():
            if weight.dtype.itemsize < dtype.itemsize:
                weight.data = weight.data.to(dtype)
    return model.requires_grad_(False).eval()


def _encoder(folder: Path, model: Any) -> Encoder:
    # Mistral's own library, where it happens to be installed, would be preferred to the files.
    tokenizer = AutoTokenizer.from_pretrained(folder, mistral_format=False, **SAFELY)
    ends = model.generation_config.eos_token_id
    return (PairEncoder if model.config.is_encoder_decoder else Encoder)(
        tokenizer,
        window=_window(model, tokenizer),
        embeddings=len(model.get_input_embeddings().weight),
        end_tokens=ends if isinstance(ends, list) else [ends],
    )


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
