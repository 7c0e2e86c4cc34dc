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


@cache
def model_types() -> dict[str, list[str]]:
    """The `model_type`s under each of: causal, encoder, optional_decoder and encoder_decoder."""
    return json.loads(files(__package__).joinpath("architectures.json").read_bytes())


def why_not_runnable(config: Mapping[str, Any]) -> str | None:
    """The reason to refuse a model with this configuration, or None where there is none."""
    kind, known = config.get("model_type"), model_types()
    if config.get("quantization_config"):
        return "The weights are quantised. The protocol trains unquantised weights: submit those."
    if kind in known["encoder_decoder"] or config.get("is_encoder_decoder"):
        return f"This is an encoder-decoder model ({kind}). Only causal language models can run."
    decoder = kind in known["optional_decoder"] and config.get("is_decoder")
    if kind in known["encoder"] and not decoder:
        return f"This is an encoder-only model ({kind}). Only causal language models can run."
    if kind not in known["causal"] and not decoder:
        if config.get("auto_map"):
            return "The model needs custom code from its repository, which a worker never runs."
        if not kind:
            return "config.json names no model_type, so transformers cannot load the model."
        return f"transformers has no causal language model of type {str(kind)[:80]!r}."
    saved_as = config.get("architectures")
    for name in saved_as if isinstance(saved_as, list) else ():
        if str(name).endswith(OTHER_HEADS):
            return f"The weights were saved as {str(name)[:80]}, not as a causal language model."
    return None
