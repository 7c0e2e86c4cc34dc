"""The device for a model that is run by hand: as few of this machine's GPUs as will hold it."""

import math
from pathlib import Path

from safetensors import SafetensorError

from consortium.spec.memory import least_memory
from workers.devices import find_gpus
from workers.protocol.weights import stored_weights

# FP4 is stored two to a byte, and expanded at load.
PAIRS = ("U8", "I8")


def fitting_device(model: Path, precision: str) -> str:
    """Its name. The largest GPUs go first, and all are taken where even those look too few."""
    gpus = find_gpus()
    if not gpus:
        return "cpu"
    order = sorted(range(len(gpus)), key=lambda index: -gpus[index].memory_bytes)
    if any(gpu.is_slice for gpu in gpus):  # A slice can work with no other.
        return f"cuda:{order[0]}"
    parameters, count = _parameters(model), 1
    while count < len(gpus):
        if least_memory(parameters, precision, count) <= gpus[order[count - 1]].memory_bytes:
            break
        count *= 2  # Heads and experts divide by powers of two.
    return f"cuda:{','.join(map(str, sorted(order[:count])))}"


def _parameters(model: Path) -> int:
    try:
        stored = stored_weights.read(model, framework="numpy")
    except (SafetensorError, OSError, ValueError, KeyError):  # Loading will say what is wrong.
        return 0
    return sum(
        math.prod(tensor.get_shape()) * (2 if tensor.get_dtype() in PAIRS else 1)
        for name, tensor in stored.items()
        if "scale" not in name.rpartition(".")[2]
    )
