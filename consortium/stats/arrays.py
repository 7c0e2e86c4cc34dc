"""The array type of this package, and the way from scores by name to it."""

from collections.abc import Iterable, Sequence

import numpy as np
from numpy.typing import NDArray

from consortium.stats.ratios import Scores

Floats = NDArray[np.float64]


def as_matrix(rows: Iterable[Scores], tasks: Sequence[str]) -> Floats:
    """One row per model and one column per task."""
    cells = [[row[task] for task in tasks] for row in rows]
    return np.array(cells, dtype=np.float64).reshape(len(cells), len(tasks))


def log_scores(scores: Floats, floor: float) -> Floats:
    return np.log(np.maximum(scores, floor))
