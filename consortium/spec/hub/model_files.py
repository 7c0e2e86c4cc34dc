"""Which files of a repository or a folder make up a model. Intake and `evaluate` choose alike.

Only weights, configuration and vocabulary are ever chosen: never code, and never pickles.
"""

import json
import re
from collections.abc import Callable, Collection, Iterable
from typing import Any, NamedTuple

from consortium.spec.errors import Refusal
from consortium.spec.hub.architectures import why_not_runnable
from consortium.spec.job import ModelFile
from consortium.spec.records import canonical_json, digest_of

CONFIG = "config.json"
ADAPTER = "adapter_config.json"
WEIGHTS = "model.safetensors"
INDEX = "model.safetensors.index.json"
TIKTOKEN = "tiktoken.model"
VOCABULARIES = (
    "tokenizer.json",
    "tokenizer.model",
    "vocab.json",
    "vocab.txt",
    "spiece.model",
    "sentencepiece.bpe.model",
    "tekken.json",
)
COMPANIONS = (
    CONFIG,
    "generation_config.json",
    "tokenizer_config.json",
    "special_tokens_map.json",
    "added_tokens.json",
    "merges.txt",
)
SHARD = re.compile(r"model-\d+-of-\d+\.safetensors")
# Buffers that older releases of transformers saved among the weights. A mask's name is also that
# of a layer's bias in some models, but only a bias has one dimension.
MASK = re.compile(r"(^|\.)(attn|attention|crossattention)\.(bias|masked_bias|causal_mask)$")
ROTARY = re.compile(r"(^|\.)(inv_freq|cos_cached|sin_cached)$")
# The types of the weights that have scales in an FP8 model. DeepSeek packs FP4 in pairs, as I8.
QUANTISED = ("F8_E4M3", "F8_E5M2", "I8")
ReadJson = Callable[[str], dict[str, Any]]


class Unrunnable(Refusal):
    code = "unrunnable"


class Chosen(NamedTuple):
    """`weight_map` gives each tensor's shard, and is empty where the weights are one file."""

    config: dict[str, Any]
    companions: list[str]
    weights: list[str]
    weight_map: dict[str, str]


def choose(model: str, paths: Collection[str], read_json: ReadJson) -> Chosen:
    """Out of the top-level `paths`. Refuses unless they run as the model that they describe."""
    weight_map = {} if WEIGHTS in paths else _weight_map(model, paths, read_json)
    weights = [INDEX, *sorted(set(weight_map.values()))] if weight_map else [WEIGHTS]
    if WEIGHTS in paths and (shards := _shards(paths, read_json)):
        raise Unrunnable(
            f"{model} holds two sets of weights, so it is unclear which model is meant: {WEIGHTS}, "
            f"and the shards from {shards[0][:100]} on. Remove the set that is out of date."
        )
    if ADAPTER in paths:
        raise Unrunnable(
            f"{model} holds an adapter ({ADAPTER}) beside full weights, so it is unclear which "
            "model is meant. Merge the adapter into the weights with `merge_and_unload`, or, if "
            f"they include it already, remove {ADAPTER}."
        )
    if CONFIG not in paths:
        raise Unrunnable(f"{model} has no {CONFIG}, so transformers cannot load it.")
    config = read_json(CONFIG)
    if reason := why_not_runnable(config):
        raise Unrunnable(f"{model} cannot run. {reason}")
    if (other := config.get("transformers_weights")) not in (None, weights[0]):
        raise Unrunnable(
            f"{CONFIG} of {model} sends transformers to {str(other)[:100]!r} instead of "
            f"{weights[0]}. Save the model again with `save_pretrained`."
        )
    vocabularies = [path for path in VOCABULARIES if path in paths]
    if not vocabularies and TIKTOKEN in paths:  # transformers would guess the rule.
        raise Unrunnable(
            f"The only tokenizer of {model} is a {TIKTOKEN}, which does not say how text is "
            "split into words: that is in the repository's code. Add a tokenizer.json."
        )
    if not vocabularies:
        raise Unrunnable(f"{model} has no tokenizer. Add one with `tokenizer.push_to_hub`.")
    if vocabularies == ["tekken.json"] and "special_tokens" not in read_json("tekken.json"):
        raise Unrunnable(
            f"The only tokenizer of {model} is a tekken.json of the old kind, which lists no "
            "special tokens. Add a tokenizer.json with `tokenizer.push_to_hub`."
        )
    companions = [path for path in COMPANIONS if path in paths] + vocabularies
    return Chosen(config, companions, weights, weight_map)


def _shards(paths: Collection[str], read_json: ReadJson) -> list[str]:
    listed = read_json(INDEX).get("weight_map") if INDEX in paths else None
    named = set(map(str, listed.values())) - {WEIGHTS} if isinstance(listed, dict) else set()
    return sorted(path for path in paths if path in named or SHARD.fullmatch(path))


def _weight_map(model: str, paths: Collection[str], read_json: ReadJson) -> dict[str, str]:
    if INDEX not in paths:
        raise Unrunnable(f"{model} {_why_no_weights(paths)}")
    listed = read_json(INDEX).get("weight_map")
    if not isinstance(listed, dict) or not listed:
        raise Unrunnable(f"{INDEX} of {model} lists no weights.")
    weight_map = {tensor: str(shard) for tensor, shard in listed.items()}
    for shard in sorted(set(weight_map.values())):
        if shard not in paths or not shard.endswith(".safetensors"):
            raise Unrunnable(
                f"{model} is missing a shard: its index names {shard[:100]!r}, "
                "which is not a safetensors file beside it."
            )
    return weight_map


def _why_no_weights(paths: Collection[str]) -> str:
    def contains(*endings: str) -> bool:
        return any(path.endswith(endings) for path in paths)

    if ADAPTER in paths:
        return "holds only an adapter. Merge it into its base model and submit that."
    if contains(".gguf"):
        return "holds only GGUF weights. Submit the unquantised safetensors weights."
    if contains(".bin", ".pt", ".pth", ".ckpt"):
        return "holds only pickle weights, which can run code when read. Convert to safetensors."
    if contains(".safetensors"):
        return f"has safetensors files, but neither {WEIGHTS} nor {INDEX}."
    lacking = "weights" if CONFIG in paths else f"{CONFIG} and no weights"
    return f"has no {lacking}: there is no {WEIGHTS} at its top level."


def scale_names(weight: str) -> tuple[str, ...]:
    """What the scales of a quantised weight may be called, the commonest first."""
    owner = weight.removesuffix(".weight")
    return f"{weight}_scale_inv", f"{weight}_scale", f"{owner}.scale", f"{owner}.qscale_weight"


def weights_fingerprint(files: Iterable[ModelFile]) -> str:
    """The same for the same files of weights, whatever their names and whatever lies beside."""
    hashes = (
        file.sha256 or file.blob_id or "" for file in files if file.path.endswith(".safetensors")
    )
    return digest_of(canonical_json(sorted(hashes)))


def json_object(content: bytes, name: str) -> dict[str, Any]:
    try:
        value = json.loads(content)
    except (ValueError, RecursionError) as error:
        raise Refusal(f"{name} is not valid JSON: {error}.") from error
    if not isinstance(value, dict):
        raise Refusal(f"{name} does not hold a JSON object.")
    return value
