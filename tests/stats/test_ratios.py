import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from consortium.spec.errors import Refusal
from consortium.stats import ratios

rows = st.fixed_dictionaries({task: st.floats(-0.1, 1) for task in "abcde"})
quick = settings(max_examples=60, derandomize=True, deadline=None)


@pytest.mark.slow
@quick
@given(rows, rows, rows, rows)
def test_the_reference_never_changes_the_ratio_between_two_models(first, second, one, another):
    quotients = [ratios.ratio(first, each) / ratios.ratio(second, each) for each in (one, another)]
    assert quotients[0] == pytest.approx(quotients[1], rel=1e-14)


@quick
@given(rows, rows, st.permutations("abcde"))
def test_the_order_of_tasks_changes_no_bit(scores, reference, order):
    reordered = {task: reference[task] for task in order}
    assert ratios.ratio(scores, reordered) == ratios.ratio(scores, reference)
    assert ratios.ratio(reference, reordered) == 1


def test_equal_products_tie():
    reference = {"a": 0.37, "b": 0.11}
    assert ratios.ratio({"a": 0.1, "b": 0.9}, reference) == ratios.ratio(
        {"a": 0.3, "b": 0.3}, reference
    )


def test_scores_under_the_floor_count_as_the_floor_on_both_sides_and_are_flagged():
    scores = {"a": 0.0, "b": 0.16, "c": 0.01}
    assert ratios.ratio(scores, {"a": 0.02, "b": -0.05, "c": 0.01}) == 2
    assert ratios.floored_tasks(scores) == ["a"]


def test_an_incomplete_row_has_no_ratio():
    with pytest.raises(Refusal, match="no score for b"):
        ratios.ratio({"a": 0.5}, {"a": 0.5, "b": 0.5})


def test_the_median_seed_counts():
    assert ratios.task_score([0.9, 0.1, 0.2]) == 0.2


def test_equal_ratios_share_a_rank_and_the_next_is_skipped():
    assert ratios.ranks([1.0, 2.0, 0.5, 2.0]) == [3, 1, 4, 1]


def test_there_is_no_human_ratio_without_a_cited_figure():
    assert ratios.human_ratio({"a": 0.5}, {"a": None, "b": 0.9}) is None


def test_the_outlier_may_be_the_weakest_task_and_two_tasks_have_none():
    reference = dict.fromkeys("abc", 0.2)
    found = ratios.without_outlier({"a": 0.4, "b": 0.02, "c": 0.9}, reference)
    assert found == ratios.WithoutOutlier("b", 3.0)
    assert ratios.without_outlier({"a": 0.4, "b": 0.02}, ratios.without(reference, "c")) is None
