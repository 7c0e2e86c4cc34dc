"""Pinning a model to a commit, and refusing what could not run before anything is queued.

Only JSON is read from the repository. Nothing in it is executed, here or on a worker.
"""

from collections.abc import Mapping

from huggingface_hub import ModelInfo

from consortium.members import bylaws
from consortium.runs import hub
from consortium.runs.hub_names import ModelName
from consortium.runs.models import HubModel
from consortium.spec.architectures import why_not_runnable
from consortium.spec.errors import Refusal
from consortium.spec.job import ModelFile

WEIGHTS = "model.safetensors"
INDEX = "model.safetensors.index.json"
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
    "config.json",
    "generation_config.json",
    "tokenizer_config.json",
    "special_tokens_map.json",
    "added_tokens.json",
    "merges.txt",
)
# Room for float32 weights, and a tied matrix saved twice.
MOST_BYTES_A_PARAMETER = 8
LARGEST_COMPANION = 256 * 2**20


class Unrunnable(Refusal):
    code = "unrunnable"


def pin(name: ModelName) -> HubModel:
    """The model at the commit that the name means now. Raises `Unavailable` if the Hub is down."""
    info = hub.model_info(name)
    pinned = ModelName(info.id, str(info.sha))
    files = hub.top_level_files(pinned)
    weights = _weights(pinned, files)
    if "config.json" not in files:
        raise Unrunnable(f"{info.id} has no config.json, so transformers cannot load it.")
    config = hub.read_json(pinned, files["config.json"])
    if reason := why_not_runnable(config):
        raise Unrunnable(f"{info.id} cannot run. {reason}")
    if not any(path in files for path in VOCABULARIES):
        raise Unrunnable(f"{info.id} has no tokenizer. Add one with `tokenizer.push_to_hub`.")
    companions = [files[path] for path in (*COMPANIONS, *VOCABULARIES) if path in files]
    if large := next((file for file in companions if file.size > LARGEST_COMPANION), None):
        raise Unrunnable(f"{large.path} of {info.id} is over {LARGEST_COMPANION // 2**20} MB.")

    licence = (info.card_data.get("license") if info.card_data else None) or ""
    facts = {
        "parameters": _parameters(info, weights),
        "architecture": str(config["model_type"])[:80],
        "licence": (", ".join(licence) if isinstance(licence, list) else str(licence))[:80],
        "gated": bool(info.gated),
        "files": [file.to_json() for file in (*companions, *weights)],
    }
    # The same commit under an earlier name of the repository is the same model.
    known = HubModel.objects.filter(revision=pinned.revision).exclude(hub_id=info.id)
    if renamed := next((model for model in known if _is_now_called(model, info.id)), None):
        return renamed
    return HubModel.objects.get_or_create(hub_id=info.id, revision=info.sha, defaults=facts)[0]


def _is_now_called(model: HubModel, hub_id: str) -> bool:
    try:
        return hub.model_info(ModelName(model.hub_id, model.revision)).id == hub_id
    except Refusal as refusal:
        if isinstance(refusal, hub.Missing | hub.Gated):
            return False
        raise


def _weights(name: ModelName, files: Mapping[str, ModelFile]) -> list[ModelFile]:
    if WEIGHTS in files:
        return [files[WEIGHTS]]
    if INDEX not in files:
        raise Unrunnable(f"{name.id} {_why_no_weights(files)}")
    weight_map = hub.read_json(name, files[INDEX]).get("weight_map")
    if not isinstance(weight_map, dict) or not weight_map:
        raise Unrunnable(f"{INDEX} of {name.id} lists no weights.")
    shards = sorted({str(shard) for shard in weight_map.values()})
    for shard in shards:
        if shard not in files or not shard.endswith(".safetensors"):
            raise Unrunnable(
                f"{name.id} is missing a shard: its index names {shard[:100]!r}, "
                "which is not a safetensors file beside it."
            )
    return [files[INDEX], *(files[shard] for shard in shards)]


def _why_no_weights(files: Mapping[str, ModelFile]) -> str:
    def holds(*endings: str) -> bool:
        return any(path.endswith(endings) for path in files)

    if "adapter_config.json" in files:
        return "holds only an adapter. Merge it into its base model and submit that."
    if holds(".gguf"):
        return "holds only GGUF weights. Submit the unquantised safetensors weights."
    if holds(".bin", ".pt", ".pth", ".ckpt"):
        return "holds only pickle weights, which can run code when read. Convert to safetensors."
    if holds(".safetensors"):
        return f"has safetensors files, but neither {WEIGHTS} nor {INDEX}."
    return f"has no weights: there is no {WEIGHTS} at its top level."


def _parameters(info: ModelInfo, weights: list[ModelFile]) -> int:
    limit = bylaws.current().max_parameters
    by_type = info.safetensors.parameters if info.safetensors else {}
    # The Hub's total includes stored attention masks, a quarter of the smallest Pythia.
    count = sum(number for kind, number in by_type.items() if kind.startswith(("F", "BF")))
    if not count:
        raise Unrunnable(
            f"The Hub gives no parameter count for {info.id}, so it cannot be held to the limit of "
            f"{limit:,}. Save the model again with `save_pretrained`."
        )
    if count > limit:
        raise Unrunnable(f"{info.id} has {count:,} parameters, and the limit is {limit:,}.")
    if sum(file.size for file in weights) > count * MOST_BYTES_A_PARAMETER + hub.LARGEST_JSON:
        raise Unrunnable(f"The weights of {info.id} are too large for its {count:,} parameters.")
    return count
