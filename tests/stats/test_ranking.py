import numpy as np

from consortium.stats.ranking import rank_ranges


def noise(seed, size=0.01):
    return np.random.default_rng(seed).normal(0, size, 200).astype(np.float32)


def test_close_models_share_a_range_and_a_clear_leader_stands_alone():
    ranges = rank_ranges([1.0, 2.0, 1.01], [noise(0), noise(1), noise(2)])
    assert ranges == [(2, 3), (1, 1), (2, 3)]


def test_pairing_separates_models_whose_intervals_overlap():
    assert rank_ranges([1.0, 1.01], [noise(0), noise(0) + noise(1, 0.001)]) == [(2, 2), (1, 1)]


def test_identical_results_have_one_range():
    assert rank_ranges([1.5, 1.5], [noise(0), noise(0)]) == [(1, 2), (1, 2)]
    assert rank_ranges([], []) == []


def test_a_large_board_gets_what_comparing_every_pair_gives():
    random = np.random.default_rng(0)
    logs = random.uniform(0, 2, 700)
    replicates = np.array([noise(0) + noise(1 + i, random.uniform(0, 0.03)) for i in range(700)])
    expected = []
    for log, own in zip(logs, replicates, strict=True):
        margins = 1.959964 * (replicates - own).std(axis=1, ddof=1)
        expected.append((1 + sum(logs - log > margins), 700 - sum(log - logs > margins)))
    assert rank_ranges(np.exp(logs).tolist(), list(replicates)) == expected
