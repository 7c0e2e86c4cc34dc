"""Replicates of a model's log ratio, and the intervals that they give.

A task's items are resampled in a way that its digest alone decides. Replicate i of one result
therefore saw the same items as replicate i of any other, whenever each was computed: results are
paired without being read together. The reference's scores are the version's frozen unit of
measure, and are not resampled.
"""

import hashlib
from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike, NDArray

from consortium.stats.arrays import Floats, as_matrix, log_scores
from consortium.stats.ratios import DEFAULT_FLOOR, Scores

# Stored replicates pair only with others drawn in the same way, so a change to the count or to the
# draws needs a new format, and every stored replicate computed again.
REPLICATES = 1000
_FORMAT = b"rep1"
_BATCH = 10

Replicates = NDArray[np.float32]


@dataclass(frozen=True)
class Interval:
    """Holds the truth 95 times in 100."""

    low: float
    high: float


@dataclass(frozen=True)
class Texts:
    """A text task's grades. `bits` has a row per seed and a column per text; `sizes` are bytes."""

    bits: Floats
    sizes: Floats


def score_replicates(task_digest: str, correct: ArrayLike | Texts) -> Floats:
    """A task's score under each resampling. `correct` has a row per seed and a column per item."""
    texts = correct if isinstance(correct, Texts) else None
    grades = texts.bits if texts else np.atleast_2d(np.asarray(correct, dtype=np.bool_))
    seeds, items = grades.shape
    shared = _stream(task_digest.encode())

    def scores(drawn: NDArray[np.int64]) -> Floats:
        means = grades.take(drawn, axis=1).mean(axis=2)
        return 2 ** -(means / texts.sizes.take(drawn).mean(axis=1)) if texts else means

    batches = [scores(_draw(shared, items, _BATCH)) for _ in range(REPLICATES // _BATCH)]
    by_seed = np.concatenate(batches, axis=1).T
    # One model's seed 0 has nothing in common with another's, so seeds are drawn for each alone.
    drawn = _draw(_stream(grades.tobytes()), seeds, REPLICATES)
    return np.median(np.take_along_axis(by_seed, drawn, axis=1), axis=1)


def replicates_from_items(
    correct: Mapping[str, ArrayLike | Texts],
    digests: Mapping[str, str],
    reference: Scores,
    floor: float = DEFAULT_FLOOR,
) -> Replicates:
    """The bootstrap over items and seeds. All three mappings go by task name."""
    scores = {task: score_replicates(digests[task], correct[task]) for task in reference}
    return _log_ratios(scores, reference, floor)


def replicates_from_errors(
    model: str, scores: Scores, errors: Scores, reference: Scores, floor: float = DEFAULT_FLOOR
) -> Replicates:
    """Normal draws around each score, for a table that has standard errors and no items.

    Nothing says how two models' errors go together, so they are taken to be independent.
    """

    def draws(task: str) -> Floats:
        noise = np.random.Generator(_stream(f"{model}\0{task}".encode())).normal(size=REPLICATES)
        return np.minimum(scores[task] + errors[task] * (noise - noise.mean()) / noise.std(), 1.0)

    return _log_ratios({task: draws(task) for task in reference}, reference, floor)


def interval(replicates: Replicates, ratio: float) -> Interval:
    """The middle 95% of the replicates, as ratios, widened if need be to hold `ratio` itself."""
    low, high = np.exp(np.quantile(replicates.astype(np.float64), [0.025, 0.975])).tolist()
    return Interval(min(low, ratio), max(high, ratio))


def paired_interval(first: Replicates, second: Replicates, quotient: float) -> Interval:
    """The interval of `quotient`, which is the first model's ratio over the second's."""
    return interval(first - second, quotient)


def pack(replicates: Replicates) -> bytes:
    return _FORMAT + replicates.astype("<f4").tobytes()


def unpack(stored: bytes | memoryview) -> Replicates:
    if bytes(stored[: len(_FORMAT)]) != _FORMAT:
        raise ValueError("These replicates were stored in a format that this release cannot read.")
    return np.frombuffer(stored, dtype="<f4", offset=len(_FORMAT))


def _log_ratios(scores: Mapping[str, Floats], reference: Scores, floor: float) -> Replicates:
    tasks = sorted(reference)
    logs = log_scores(np.column_stack([scores[task] for task in tasks]), floor)
    return (logs - log_scores(as_matrix([reference], tasks), floor)).mean(axis=1).astype(np.float32)


def _stream(name: bytes) -> np.random.PCG64:
    return np.random.PCG64(int.from_bytes(hashlib.sha256(name).digest()))


def _draw(stream: np.random.PCG64, count: int, rows: int) -> NDArray[np.int64]:
    """Rows of `count` positions, with replacement.

    numpy promises that a bit generator's raw stream never changes, and does not promise it of
    `Generator.integers`.
    """
    return ((stream.random_raw((rows, count)) >> 32) * count >> 32).view(np.int64)
