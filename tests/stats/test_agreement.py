import numpy as np
import pytest

from consortium.stats import agreement

BOARD = np.array([[0.1, 0.2, 0.5], [0.2, 0.4, 0.5], [0.3, 0.3, 0.5], [0.5, 0.6, 0.5]])


@pytest.mark.parametrize("models", [0, 1, 2, 3])
def test_too_few_models_give_no_number(models):
    assert agreement.agreement(BOARD[:models]) is None
    assert agreement.spread_shares(BOARD[:models]) is None
    assert (agreement.first_component(BOARD[:models]) is None) == (models < 3)
    assert (agreement.normalised_average(BOARD[:models]) is None) == (models < 2)


def test_a_task_that_orders_nothing_is_left_out():
    found = agreement.agreement(BOARD)
    assert found.mean_tau == pytest.approx(4 / 6)
    assert found.taus[0] == [1.0, pytest.approx(4 / 6), None]
    assert agreement.normalised_average(BOARD) == pytest.approx([0, 0.375, 0.375, 1])
    assert agreement.agreement(BOARD[:, 1:]) is None


def test_identical_models_give_no_number():
    same = np.full((7, 3), 0.1)
    assert agreement.agreement(same) is None
    assert agreement.first_component(same) is None
    assert agreement.spread_shares(same) is None


@pytest.mark.parametrize("order", [slice(None), slice(None, None, -1)])
def test_a_higher_first_component_is_better(order):
    found = agreement.first_component(BOARD[order])[order]
    assert found[0] < 0 < found[3] == max(found)


def test_pc1_rises_with_the_ratio_where_tasks_disagree():
    scores = np.array([[0.1, 0.52, 0.62], [0.4, 0.51, 0.61], [0.9, 0.50, 0.60]])
    assert np.all(np.diff(agreement.first_component(scores)) > 0)
