import pytest

from consortium.spec.errors import Refusal
from consortium.stats.comparison import compare, differing_items

REFERENCE = dict.fromkeys("abc", 0.2)


def row(*scores):
    return dict(zip("abc", scores, strict=True))


def test_a_model_that_loses_no_task_wins_unanimously():
    found = compare({"x": row(0.5, 0.5, 0.4), "y": row(0.4, 0.5, 0.3)}, REFERENCE)
    assert (found.decision, found.winners, found.reversals) == ("unanimous", ["x"], {})
    assert found.task_winners == {"a": ["x"], "b": ["x", "y"], "c": ["x"]}


def test_a_win_that_rests_on_one_task_is_reversed_without_it():
    models = {"x": row(0.9, 0.4, 0.4), "y": row(0.3, 0.5, 0.5), "z": row(0.1, 0.1, 0.1)}
    found = compare(models, REFERENCE)
    assert (found.decision, found.winners, found.reversals) == ("split", ["x"], {"a": ["y"]})


def test_equal_ratios_are_a_tie_and_nobody_wins_under_the_floor():
    found = compare({"x": row(0.2, 0.6, 0.0), "y": row(0.3, 0.4, 0.005)}, REFERENCE)
    assert (found.decision, found.task_winners["c"]) == ("tie", ["x", "y"])


def test_one_model_is_no_comparison():
    with pytest.raises(Refusal, match="two models"):
        compare({"x": REFERENCE}, REFERENCE)


def test_models_differ_on_items_by_the_majority_of_their_seeds():
    correct = {"x": [[1, 1, 0, 0], [1, 1, 0, 1], [1, 0, 0, 0]], "y": [1, 0, 1, 0]}
    assert differing_items(correct) == {1: ["x"], 2: ["y"]}
