"""What an uploaded adapter must be: finite float32 safetensors, no larger than LoRA makes them."""

import hashlib
import json
import math
from typing import IO

import numpy as np

from consortium.spec import bounded_json
from consortium.spec.bundle.archive import MIB
from consortium.spec.errors import Refusal

LARGEST_ADAPTER = 512 * MIB
LARGEST_HEADER = 4 * MIB
NOT_SAFETENSORS = "The {} is not a safetensors file of float32 tensors."


def most_weights(parameters: int, rank: int) -> int:
    """Enough for an adapter on every linear module of a model with 128 layers.

    A layer of width d has about 12 d² parameters, and its adapters at most 20 d for each rank.
    """
    return min(64 * rank * math.isqrt(parameters), LARGEST_ADAPTER // 4)


def checked_digest(adapter: IO[bytes], most: int, name: str = "adapter") -> str:
    """A safetensors file is a length, a JSON header, and then the tensors back to back."""
    opening = adapter.read(8)
    if (length := int.from_bytes(opening, "little")) > LARGEST_HEADER:
        raise Refusal(NOT_SAFETENSORS.format(name))
    header = adapter.read(length)
    if (weights := _declared_weights(header, name)) > most:
        raise Refusal(f"An {name} for this model and protocol holds at most {most:,} numbers.")
    digest = hashlib.sha256(opening + header)
    for start in range(0, 4 * weights, MIB):
        due = min(MIB, 4 * weights - start)
        if len(piece := adapter.read(due)) < due:
            raise Refusal(NOT_SAFETENSORS.format(name))
        if not np.isfinite(np.frombuffer(piece, "<f4")).all():
            raise Refusal(f"The {name} holds a number that is not finite.")
        digest.update(piece)
    if adapter.read(1):
        raise Refusal(NOT_SAFETENSORS.format(name))
    return digest.hexdigest()


def _declared_weights(header: bytes, name: str) -> int:
    # A tensor's entry has fewer than 20 pieces, and over 150 bytes.
    bounded_json.require_few_values(header, f"The {name}'s header", LARGEST_HEADER // 8)
    try:
        entries = json.loads(header.decode())
        tensors = [tensor for key, tensor in entries.items() if key != "__metadata__"]
        declared = sum(math.prod(map(int, tensor["shape"][:8])) for tensor in tensors)
        if {tensor["dtype"] for tensor in tensors} == {"F32"} and declared >= 0:
            return declared
    except (ValueError, TypeError, KeyError, AttributeError, OverflowError, RecursionError):
        pass
    raise Refusal(NOT_SAFETENSORS.format(name))
