"""How much of a device's memory a model needs. Routing assumes it, and `check` tries it."""

BYTES_A_PARAMETER = {"bfloat16": 2, "float32": 4}


def least_memory(parameters: int, precision: str) -> int:
    """The weights, and room for the longest example under gradient checkpointing."""
    return int(1.1 * parameters * BYTES_A_PARAMETER[precision]) + 2**30
