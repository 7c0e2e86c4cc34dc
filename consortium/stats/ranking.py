"""The range of ranks that a model could plausibly hold."""

from collections.abc import Sequence
from statistics import NormalDist

import numpy as np

from consortium.stats.bootstrap import Replicates

_Z = NormalDist().inv_cdf(0.975)
_BLOCK = 256


def rank_ranges(ratios: Sequence[float], replicates: Sequence[Replicates]) -> list[tuple[int, int]]:
    """Each model's best and worst plausible rank.

    One model is clearly ahead of another when the gap between their log ratios is more than 1.96
    standard errors of the paired difference. The best rank is 1 plus the number clearly ahead; the
    worst is the number of models less those clearly behind.
    """
    count = len(ratios)
    if not count:
        return []
    order = np.argsort(ratios)
    logs = np.log(ratios)[order]
    noise = np.stack([replicates[model] for model in order])
    noise -= noise.mean(axis=1, keepdims=True)
    noise /= np.sqrt(noise.shape[1] - 1)
    variances = np.einsum("ij,ij->i", noise, noise)
    # A difference's standard error is at most the sum of the two. Models further apart than that
    # allows are settled by position, which spares most of the pairs on a large board.
    reach = _Z * np.sqrt(variances)

    ahead, behind = np.zeros(count, dtype=np.int64), np.zeros(count, dtype=np.int64)
    for start in range(0, count, _BLOCK):
        block = slice(start, start + _BLOCK)
        above = logs - reach > (logs + reach)[block].max()
        below = logs + reach < (logs - reach)[block].min()
        near = ~(above | below)
        gaps = logs[near] - logs[block, None]
        paired = variances[near] + variances[block, None] - 2 * noise[block] @ noise[near].T
        margins = _Z * np.sqrt(np.maximum(paired, 0))
        ahead[order[block]] = above.sum() + (gaps > margins).sum(axis=1)
        behind[order[block]] = below.sum() + (gaps < -margins).sum(axis=1)
    return list(zip((1 + ahead).tolist(), (count - behind).tolist(), strict=True))
