import numpy as np
import pytest

from benchmarks.forecast import check, left_out, read_models
from consortium.stats.estimates.estimator import Estimate
from consortium.stats.estimates.forecast import Published, forecast
from tests.support.environment import real_data

REFERENCE = {"a": 0.2, "b": 0.2}


def doubled_by_training(count):
    return [
        Published({"a": score, "b": score}, {"a": 2 * score, "b": 2 * score})
        for score in np.linspace(0.1, 0.4, count)
    ]


def previewed(score, reach=0.0):
    return dict.fromkeys(REFERENCE, Estimate("", score, score - reach, score + reach, ()))


def test_the_gain_from_training_is_learned_from_the_published_models():
    made = forecast(previewed(0.3), doubled_by_training(20), REFERENCE)
    assert (made.ratio, made.held_out_error) == pytest.approx((3, 0))
    assert not made.extrapolated


def test_uncertain_estimates_widen_the_forecast():
    made = forecast(previewed(0.3, reach=0.06), doubled_by_training(20), REFERENCE)
    assert made.low == pytest.approx(2.6, abs=0.05)
    assert made.high == pytest.approx(3.46, abs=0.05)


def test_a_forecast_past_the_published_models_says_so_and_stops_at_the_ceiling():
    made = forecast(previewed(0.9), doubled_by_training(20), REFERENCE)
    assert made.extrapolated
    assert made.ratio == made.high == pytest.approx(5)


def test_a_zero_score_counts_as_the_floor():
    assert forecast(previewed(0), doubled_by_training(20), REFERENCE).ratio == pytest.approx(0.1)


def test_too_few_published_models_give_no_forecast():
    assert forecast(previewed(0.3), doubled_by_training(2), REFERENCE) is None
    assert forecast(previewed(0.3), doubled_by_training(3), REFERENCE).extrapolated


@pytest.mark.parametrize(("items", "most_error"), [(None, 0.055), (100, 0.08)])
def test_on_real_scores_the_interval_covers_a_model_left_out(items, most_error):
    models, reference = read_models(real_data())
    error, covered, _ = check(left_out(models), reference, items, repeats=2)
    assert error < most_error
    assert covered >= 0.92
