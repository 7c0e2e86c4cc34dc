from datetime import date

import pytest

from consortium.stats.progress import Factor, growth_per_year, splice


def test_versions_are_spliced_at_the_strongest_models():
    found = splice([1.0, 1.5, 3.0, 3.6, 4.0], [1.0, 1.2, 1.5, 1.8, 2.0])
    assert (found.value, found.reach) == pytest.approx((2, 0))


def test_a_splice_is_less_sure_where_those_models_disagree():
    found = splice([3.0, 3.6, 4.0], [1.4, 1.8, 2.1])
    assert found.low < 1.9 < 2.1 < found.high


def test_factors_multiply_and_their_uncertainties_add_in_quadrature():
    assert Factor(2, 0.03).times(Factor(3, 0.04)) == Factor(6, pytest.approx(0.05))


def test_growth_compounds_by_the_year_and_needs_time_to_tell():
    found = growth_per_year(Factor(16, 0.2), date(2020, 1, 1), date(2024, 1, 1))
    assert (found.value, found.reach) == pytest.approx((2, 0.05))
    assert growth_per_year(Factor(16), date(2020, 1, 1), date(2020, 1, 2)) is None
