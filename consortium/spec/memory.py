"""How much of a device's memory a model needs. Routing assumes it, and `check` tries it.

`python -m benchmarks.memory` counts what real models' shapes take of it.
"""

BYTES_A_PARAMETER = {"bfloat16": 2, "float32": 4}
GIB = 2**30
# The embeddings and the output layer, which are never split: Llama 3 70B's, or a fifth of a model.
MOST_UNSPLIT, UNSPLIT_SHARE = 2_100_000_000, 0.2


def least_memory(parameters: int, precision: str, parts: int = 1) -> int:
    """For each of so many parts: its weights, and room to work on one longest text at a time.

    That room is a tenth of the weights, a gibibyte for the process itself, and up to two more for
    logits and attention, which outweigh that tenth in a small model. Graphs take only what is over.
    """
    unsplit = min(UNSPLIT_SHARE * parameters, MOST_UNSPLIT)
    weights = (unsplit + (parameters - unsplit) / parts) * BYTES_A_PARAMETER[precision]
    return int(1.1 * weights) + GIB + min(4 * parameters, 2 * GIB)
