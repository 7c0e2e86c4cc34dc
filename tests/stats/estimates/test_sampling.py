import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.stats import binomtest

from consortium.stats.estimates.sampling import balanced_sample, inclusion_chances, score_interval


@given(st.lists(st.floats(0.01, 100), min_size=1, max_size=30), st.data())
def test_a_sample_has_exactly_the_size_asked_for(sizes, data):
    count = data.draw(st.integers(1, len(sizes)))
    chances = inclusion_chances(np.array(sizes), count)
    rng = np.random.default_rng(0)
    assert chances.max() <= 1
    assert len(balanced_sample(chances, rng.normal(size=(len(sizes), 3)), rng)) == count


def test_each_item_is_drawn_with_its_stated_chance():
    rng = np.random.default_rng(0)
    chances, traits = inclusion_chances(np.arange(1.0, 13) ** 2, 5), rng.normal(size=(12, 2))
    draws = np.concatenate([balanced_sample(chances, traits, rng) for _ in range(600)])
    np.testing.assert_allclose(np.bincount(draws) / 600, chances, atol=0.06)


def test_a_balanced_sample_matches_the_populations_traits():
    rng = np.random.default_rng(0)
    trait, chances = rng.random((300, 1)), np.full(300, 0.2)
    misses = [trait[balanced_sample(chances, trait, rng)].mean() - trait.mean() for _ in range(10)]
    plain_error = trait.std() / np.sqrt(60)
    assert np.abs(misses).mean() < plain_error / 4


@pytest.mark.parametrize("right", [0, 3, 50, 100])
def test_the_interval_of_a_plain_sample_is_wilsons(right):
    smoothed = (right + 0.5) / 101
    found = score_interval(right / 100, smoothed * (1 - smoothed) / 100, 100)
    assert found == pytest.approx(tuple(binomtest(right, 100).proportion_ci(method="wilson")))
