"""Counting a model's parameters as `model.num_parameters()` would, without its weights.

The Hub counts every number in the files. Those may include buffers, such as GPT-2's attention
masks, and a second copy of an embedding that is tied to the output layer. The files' headers say.
"""

import math
import re
from collections.abc import Mapping
from typing import NamedTuple

from pydantic import BaseModel, NonNegativeInt, TypeAdapter, ValidationError

from consortium.runs.hub import lookup
from consortium.runs.hub.model_names import ModelName
from consortium.spec.hub.architectures import expanded_from
from consortium.spec.hub.model_files import INDEX, MASK, QUANTISED, ROTARY, Chosen, scale_names
from consortium.spec.job import ModelFile

HEAD = re.compile(r"(^|\.)(lm_head|embed_out)\.weight$")
EMBEDDING = re.compile(
    r"(^|\.)(embed_tokens|shared|wte|embed_in|word_embeddings|embeddings?)\.weight$"
)
FLOATS = ("F", "BF")
# The factors of FP8 activations. Those of weights are found by `scale_names`, or are no floats.
SCALE = re.compile(r"_scale$")
# MXFP4 holds two numbers in each byte of such a tensor.
PACKED = "_blocks"
USUAL_HEADER = 2**17
COMPARED_BYTES = 2**14


class _Described(BaseModel):
    dtype: str = ""
    shape: tuple[NonNegativeInt, ...] = ()
    data_offsets: tuple[NonNegativeInt, NonNegativeInt] = (0, 0)


class _Tensor(NamedTuple):
    name: str
    dtype: str
    shape: tuple[int, ...]
    file: ModelFile
    start: int
    length: int


def count(info: lookup.ModelInfo, chosen: Chosen, files: Mapping[str, ModelFile]) -> int:
    """Zero where the Hub gives no count."""
    by_type = info.safetensors.parameters if info.safetensors else {}
    stored = sum(number for kind, number in by_type.items() if kind.startswith(FLOATS))
    if not stored:
        return 0
    expanded = expanded_from(chosen.config)
    paths = [path for path in chosen.weights if path != INDEX] if expanded else _telling(chosen)
    headers = lookup.at_once(lambda path: _header(info.pinned, files[path]), paths)
    tensors = [tensor for header in headers for tensor in header]
    tensors = _expanded(tensors) if expanded else tensors
    tensors = [tensor for tensor in tensors if tensor.dtype.startswith(FLOATS)]
    if expanded:  # The Hub has counted packed weights in more than one way.
        stored = _numbers(tensors)
    extra = [tensor for tensor in tensors if _is_buffer(tensor)]
    if chosen.config.get("tie_word_embeddings") is not False:
        extra += _copied_head(info.pinned, tensors)
    if stored != _numbers(tensors):  # The Hub leaves out tensors of no dimension; a mirror may not.
        extra = [tensor for tensor in extra if tensor.shape]
    return max(0, stored - _numbers(extra))


def _expanded(tensors: list[_Tensor]) -> list[_Tensor]:
    """As they are once loaded: pairs of four bits are two numbers, and scales are used up."""
    scales = {
        name for each in tensors if each.dtype in QUANTISED for name in scale_names(each.name)
    }
    return [
        each._replace(dtype="F4", shape=(*each.shape, 2))
        if each.dtype == "I8" or each.name.endswith(PACKED)
        else each
        for each in tensors
        if each.name not in scales and not SCALE.search(each.name)
    ]


def _numbers(tensors: list[_Tensor]) -> int:
    return sum(math.prod(tensor.shape) for tensor in tensors)


def _telling(chosen: Chosen) -> list[str]:
    """The files whose headers could change the count. Of most sharded models there are none."""
    if not chosen.weight_map:
        return chosen.weights
    patterns = [MASK, ROTARY]
    if chosen.config.get("tie_word_embeddings") is not False:
        patterns += [HEAD, EMBEDDING]
    shards = chosen.weight_map.items()
    return sorted({shard for name, shard in shards if any(p.search(name) for p in patterns)})


def _header(name: ModelName, file: ModelFile) -> list[_Tensor]:
    """A safetensors file opens with the length of its header, and then that, in JSON."""
    opening = lookup.read_part(name, file, 0, USUAL_HEADER)
    end = 8 + int.from_bytes(opening[:8], "little")
    if len(opening) < end <= min(file.size, lookup.LARGEST_JSON):
        opening = lookup.read_part(name, file, 0, end)
    try:
        header = TypeAdapter(dict[str, object]).validate_json(opening[8:end])
        header.pop("__metadata__", None)
        described = TypeAdapter(dict[str, _Described]).validate_python(header)
    except ValidationError as error:  # The Hub has read this very header, to give its count.
        raise lookup.Garbled(name) from error
    return [
        _Tensor(tensor, each.dtype, each.shape, file, end + first, last - first)
        for tensor, each in described.items()
        for first, last in [each.data_offsets]
    ]


def _is_buffer(tensor: _Tensor) -> bool:
    return bool(ROTARY.search(tensor.name) or (MASK.search(tensor.name) and len(tensor.shape) != 1))


def _copied_head(name: ModelName, tensors: list[_Tensor]) -> list[_Tensor]:
    """transformers ties the two only if they are equal, whatever the configuration says."""

    def opening(tensor: _Tensor) -> bytes:
        return lookup.read_part(name, tensor.file, tensor.start, min(tensor.length, COMPARED_BYTES))

    for head in (tensor for tensor in tensors if HEAD.search(tensor.name) and tensor.length):
        for other in tensors:
            if EMBEDDING.search(other.name) and other.shape == head.shape:
                return [head] if b"" != opening(head) == opening(other) else []
    return []
