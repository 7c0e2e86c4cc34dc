"""Which models a worker can run, judged from `config.json` alone.

The server has no transformers, so what that library can load is kept as data, in
`architectures.json`. A test holds the file to the locked release of the library.
"""

import json
from collections.abc import Mapping
from functools import cache
from importlib.resources import files
from typing import Any

# Checkpoints saved with one of these heads hold no weights for predicting the next token.
OTHER_HEADS = (
    "ForSequenceClassification",
    "ForTokenClassification",
    "ForQuestionAnswering",
    "ForMultipleChoice",
)
# Models for images and text that transformers does not list as causal, though on text alone they
# are. `benchmarks.architectures` runs each.
WRAPPERS = (
    *("aria", "aya_vision", "cohere2_vision", "exaone4_5", "glm4v_moe", "glm5_next", "hy_v4_vl"),
    *("idefics3", "inkling_mm_model", "internvl", "kimi_k25", "lfm2_vl", "lfm3_vl", "llava"),
    *("llava_next", "llava_onevision", "minimax_m3_vl", "mistral3", "mistral4", "mistral_large4"),
    *("muse_glimmer", "muse_spark", "ovis2", "qwen2_5_vl", "qwen3_vl", "qwen3_vl_moe", "smolvlm"),
    "step3p7",
)
# Those that were pre-trained to fill gaps in text, and that the harness's rules are tested on.
ENCODER_DECODERS = ("t5", "mt5")
# Ways of storing weights that can be expanded exactly, with no further library. MXFP8 is FP8 in
# blocks of 32, with powers of two for scales.
EXPANDED = {"fp8": "FP8", "mxfp8": "FP8", "mxfp4": "MXFP4"}


@cache
def model_types() -> dict[str, list[str]]:
    """The `model_type`s under each of: causal, encoder, optional_decoder and encoder_decoder."""
    return json.loads(files(__package__).joinpath("architectures.json").read_bytes())


def expanded_from(config: Mapping[str, Any]) -> str:
    """The format in which the weights are stored, if they are expanded at load."""
    stated = _quantisation(config)
    # MiniMax states the method of its attention, and that of its experts beside it.
    if not isinstance(stated, dict) or stated.get("moe_quant_algo") == "NVFP4":
        return ""
    return EXPANDED.get(str(stated.get("quant_method")), "")


def _quantisation(config: Mapping[str, Any]) -> object:
    parts = (part for part in (config, config.get("text_config")) if isinstance(part, Mapping))
    return next(filter(None, (part.get("quantization_config") for part in parts)), None)


def why_not_runnable(config: Mapping[str, Any]) -> str | None:
    """The reason to refuse a model with this configuration, or None where there is none."""
    kind, known = config.get("model_type"), model_types()
    if _quantisation(config) and not expanded_from(config):
        return (
            "The weights are quantised, and not as transformers' own FP8 or MXFP4, which are "
            "expanded at load. Submit the unquantised weights."
        )
    if kind in ENCODER_DECODERS:
        if config.get("architectures") in (["T5EncoderModel"], ["MT5EncoderModel"]):
            return f"This is the encoder of a {kind} model alone, and can predict no text."
        return _why_not_as_saved(config)
    if kind in known["encoder_decoder"] or config.get("is_encoder_decoder"):
        runnable = " and ".join(ENCODER_DECODERS)
        return f"This is an encoder-decoder model ({kind}). Of those, only {runnable} can run."
    decoder = kind in known["optional_decoder"] and config.get("is_decoder")
    if kind in known["encoder"] and not decoder:
        return f"This is an encoder-only model ({kind}). It can predict no text."
    if kind not in (*known["causal"], *WRAPPERS) and not decoder:
        if config.get("auto_map"):
            return "The model needs custom code from its repository, which a worker never runs."
        if not kind:
            return "config.json names no model_type, so transformers cannot load the model."
        return f"transformers has no causal language model of type {str(kind)[:80]!r}."
    return _why_not_as_saved(config)


def _why_not_as_saved(config: Mapping[str, Any]) -> str | None:
    saved_as = config.get("architectures")
    for name in saved_as if isinstance(saved_as, list) else ():
        if str(name).endswith(OTHER_HEADS):
            return f"The weights were saved as {str(name)[:80]}, not as a causal language model."
    return None
