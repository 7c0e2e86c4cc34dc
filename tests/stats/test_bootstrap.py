import numpy as np
import pytest

from benchmarks.coverage import coverage
from consortium.stats import bootstrap

REFERENCE = {"a": 0.25, "b": 0.25}
DIGESTS = {"a": "a" * 64, "b": "b" * 64}


def marks(seed, items=400):
    return np.random.default_rng(seed).random(items) < 0.5


@pytest.mark.slow
def test_the_interval_holds_a_known_truth_about_95_times_in_100():
    assert 0.91 <= coverage((0.6, 0.15, 0.8), (150, 250, 100), seeds=1, trials=300) <= 0.98


def test_resampling_never_changes_as_stored_replicates_must_pair_with_later_ones():
    found = bootstrap.score_replicates("a" * 64, np.arange(100) % 3 == 0)
    assert found[[0, 1, 2, -1]].tolist() == [0.27, 0.35, 0.27, 0.39]


def test_results_computed_apart_are_paired():
    weaker = {"a": marks(0), "b": marks(1)}
    stronger = {"b": weaker["b"], "a": weaker["a"] | (np.arange(400) < 24)}
    first, second = (
        bootstrap.replicates_from_items(each, DIGESTS, REFERENCE) for each in (stronger, weaker)
    )
    quotient = (stronger["a"].mean() / weaker["a"].mean()) ** 0.5
    assert bootstrap.interval(first, 2).low < bootstrap.interval(second, 2).high
    assert bootstrap.paired_interval(first, second, quotient).low > 1


def test_seeds_that_disagree_widen_the_interval():
    agreeing = [np.arange(400) < 200] * 3
    disagreeing = [np.arange(400) < right for right in (120, 200, 280)]
    narrow, wide = (bootstrap.score_replicates("a", each).std() for each in (agreeing, disagreeing))
    assert narrow == pytest.approx(0.025, rel=0.1)
    assert wide > 3 * narrow


def test_standard_errors_give_the_interval_of_the_delta_method():
    replicates = bootstrap.replicates_from_errors(
        "model", {"a": 0.5, "b": 0.5}, {"a": 0.03, "b": 0.04}, REFERENCE
    )
    found = bootstrap.interval(replicates, 2)
    assert np.log(found.high / found.low) / 2 == pytest.approx(1.96 * 0.05, rel=0.1)


def test_a_model_with_nothing_right_sits_on_the_floor():
    wrong = dict.fromkeys("ab", np.zeros(30, dtype=bool))
    found = bootstrap.interval(bootstrap.replicates_from_items(wrong, DIGESTS, REFERENCE), 0.04)
    assert (found.low, found.high) == pytest.approx((0.04, 0.04))


def test_stored_replicates_come_back_whole_and_another_format_is_refused():
    replicates = bootstrap.replicates_from_items({"a": marks(0), "b": marks(1)}, DIGESTS, REFERENCE)
    stored = bootstrap.pack(replicates)
    assert np.array_equal(bootstrap.unpack(memoryview(stored)), replicates)
    with pytest.raises(ValueError, match="format"):
        bootstrap.unpack(b"rep2" + stored[4:])
