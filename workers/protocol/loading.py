"""Loading a stranger's model: safetensors only, no code of theirs, and nothing left to chance."""

import json
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, nullcontext
from functools import partial
from pathlib import Path
from typing import Any
from unittest.mock import patch

import torch
from transformers import (
    AutoConfig,
    AutoModelForCausalLM,
    AutoModelForImageTextToText,
    AutoModelForSeq2SeqLM,
    AutoTokenizer,
    GenerationConfig,
    core_model_loading,
)

from consortium.spec.hub.architectures import ENCODER_DECODERS, EXPANDED, WRAPPERS, why_not_runnable
from workers.protocol.encoder_decoder import PairEncoder
from workers.protocol.encoding import Encoder
from workers.protocol.faults import ModelFault, lies_with_the_machine
from workers.protocol.ranks import shards
from workers.protocol.ranks.plan import Plan
from workers.protocol.weights import fp8, stored_weights
from workers.protocol.weights.products import frozen_linear

# The harness's assumption for a model that states no window, as state-space models do not.
DEFAULT_WINDOW = 2048
SAFELY = {"local_files_only": True, "trust_remote_code": False}


def load(
    folder: Path,
    precision: str,
    *,
    on_cpu: bool = False,
    plan: Plan | None = None,
    layers: int | None = None,
) -> tuple[Any, Encoder]:
    """The model, frozen and on this process's devices, and its encoder.

    With a `plan` it is this rank's share, and with `layers` it ends after so many.
    Only what goes wrong in reading its files is the model's fault. An error in running it may as
    well come from a kernel that this device lacks.
    """
    with _reading("configuration"):
        config = _configuration(folder)
        if layers:
            _shorten(config.get_text_config(decoder=True), layers)
    with _reading("weights"), _mended_transformers():
        model = _weights(folder, config, precision, {} if on_cpu else placement(plan), not layers)
        if plan:
            shards.install(model, plan)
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
    return model, encoder


def without_weights(folder: Path) -> Any:
    config = _configuration(folder)
    _take_quantisation(config)
    return _empty(config)


@contextmanager
def _reading(part: str) -> Iterator[None]:
    try:
        yield
    except Exception as error:
        if isinstance(error, ModelFault) or lies_with_the_machine(error):
            raise
        cause = f"{type(error).__name__}: {error}"
        raise ModelFault(f"transformers cannot load the model's {part} ({cause}).") from error


@contextmanager
def _mended_transformers() -> Iterator[None]:
    with ExitStack() as mends:
        # It would raise an error of its own for any in converting a weight, such as a full GPU's.
        mends.enter_context(
            patch.object(core_model_loading, "log_conversion_errors", lambda *_: nullcontext())
        )
        if not torch.cuda.is_available():
            # It would put a rank on the kind of device that torch was built for, present or not.
            mends.enter_context(patch("torch._C._get_accelerator", lambda: torch.device("cpu")))
        yield


def _configuration(folder: Path) -> Any:
    if reason := why_not_runnable(json.loads((folder / "config.json").read_bytes())):
        raise ModelFault(reason)
    config = AutoConfig.from_pretrained(folder, **SAFELY)
    # A configuration may ask for kernels that would have to be fetched or compiled.
    for part in (config, config.get_text_config()):
        if part._attn_implementation != "eager":
            part._attn_implementation = None
    config._experts_implementation = None
    return config


def _shorten(config: Any, layers: int) -> None:
    """A configuration may list the kind of each layer, and count its layers by that list."""
    total = config.num_hidden_layers
    for name, kinds in list(vars(config).items()):
        per_layer = isinstance(kinds, list) and len(kinds) == total
        if per_layer and name != "architectures" and isinstance(kinds[0], str):
            setattr(config, name, kinds[:layers])
    if config.num_hidden_layers != layers:
        config.num_hidden_layers = layers


def _empty(config: Any) -> Any:
    with torch.device("meta"):
        return auto_class(config.model_type).from_config(config, trust_remote_code=False)


def auto_class(model_type: str) -> Any:
    if model_type in ENCODER_DECODERS:
        return AutoModelForSeq2SeqLM
    return AutoModelForImageTextToText if model_type in WRAPPERS else AutoModelForCausalLM


def _weights(
    folder: Path, config: Any, precision: str, devices: dict[str, Any], every_layer: bool
) -> Any:
    dtype, stored = getattr(torch, precision), stored_weights.read(folder)
    kind, quantised = auto_class(config.model_type), _take_quantisation(config)
    read = partial(kind.from_pretrained, folder, config=config)
    if EXPANDED.get(quantised.get("quant_method", "")) == "FP8":
        empty = _empty(config)  # Only a model's own class takes tensors in place of a folder.
        tensors = fp8.expanded(stored, quantised)
        read = partial(type(empty).from_pretrained, None, config=empty.config, state_dict=tensors)
    elif quantised:
        config.quantization_config = quantised | {"dequantize": True}
    model, loaded = read(
        dtype=dtype,
        use_safetensors=True,
        use_kernels=False,  # On a GPU the default is to fetch them from the Hub.
        output_loading_info=True,
        **devices,
        **SAFELY,
    )
    if missing := sorted(loaded["missing_keys"]):
        raise ModelFault(f"{len(missing)} weights are missing from its files, first {missing[0]}.")
    if every_layer:
        stored_weights.require_all_used(loaded["unexpected_keys"], stored)
    if {"cpu", "disk"} & set(getattr(model, "hf_device_map", {}).values()):
        raise MemoryError("Its weights do not fit the GPUs together.")
    if quantised:  # transformers expands some weights to a precision of its own choice.
        for weight in model.parameters():
            if weight.dtype.itemsize < dtype.itemsize:
                weight.data = weight.data.to(dtype)
    return model.requires_grad_(False).eval()


def _take_quantisation(config: Any) -> dict[str, Any]:
    """A wrapper for images may state it for the whole, or for its language model."""
    parts = config, config.get_text_config(decoder=True)
    stated = [vars(part).pop("quantization_config", None) for part in parts]
    return next(filter(None, stated), {})


def _end_tokens(folder: Path, model: Any) -> list[int | None]:
    path = folder / "generation_config.json"
    stated = json.loads(path.read_bytes()) if path.exists() else vars(model.generation_config)
    ends = stated.get("eos_token_id")
    return ends if isinstance(ends, list) else [ends]


def _encoder(folder: Path, model: Any) -> Encoder:
    # Mistral's own library, where it happens to be installed, would be preferred to the files.
    tokenizer = AutoTokenizer.from_pretrained(folder, mistral_format=False, **SAFELY)
    if tokenizer.is_fast and hasattr(merges := tokenizer.backend_tokenizer.model, "dropout"):
        merges.dropout = None  # It would give other tokens each time, and no run would repeat.
    return (PairEncoder if model.config.is_encoder_decoder else Encoder)(
        tokenizer,
        window=_window(model, tokenizer),
        embeddings=len(model.get_input_embeddings().weight),
        end_tokens=_end_tokens(folder, model),
    )


def placement(plan: Plan | None = None) -> dict[str, Any]:
    """With no plan, several GPUs share the layers evenly, so that each has room to train."""
    if plan:
        return {"distributed_config": plan.for_transformers()}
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
