import pytest

from consortium.spec.errors import Refusal
from consortium.spec.grading import Output, Scoring, grade, grade_item
from consortium.spec.items import Item

NUMERIC = Scoring(metric="exact_match", answer_filter="flexible-extract")


@pytest.mark.parametrize(
    ("text", "exact", "numeric"),
    [
        ("3 lots make 1,029.", True, True),
        ("It costs $1029.00", False, True),
        ("1029...", False, True),
        ("1029 or 3", False, False),
        ("-1029", False, False),
        ("No idea...", False, False),
    ],
)
def test_a_numeric_match_is_recorded_beside_flexible_extract(text, exact, numeric):
    item = Item(prompt="", answers=("3 * 343 = 1029\n#### 1,029",))
    assert grade_item(NUMERIC, item, Output(text=text)) == {
        "exact_match": exact,
        "numeric_match": numeric,
    }


def test_without_a_filter_only_surrounding_space_is_ignored():
    item = Item(prompt="", answers=("C++",))
    outputs = [Output(text=text) for text in (" C++ ", "c++", "C")]
    grades = grade(Scoring(metric="exact_match"), [item] * 3, outputs)
    assert grades.correct == (True, False, False)


def test_acc_norm_divides_by_characters_and_acc_bytes_by_bytes():
    item = Item(prompt="", choices=("éé", "abc", "a"), label=1)
    output = Output(loglikelihoods=(-3.0, -3.3, -2.0))
    assert grade_item(Scoring(metric="acc_norm"), item, output) == {
        "acc": False,
        "acc_norm": True,
        "acc_bytes": False,
    }


def test_outputs_that_do_not_fit_their_items_are_refused():
    item = Item(prompt="", choices=("a", "b"), label=1)
    with pytest.raises(Refusal, match="0 outputs for 1 items"):
        grade(Scoring(metric="acc"), [item], [])
    with pytest.raises(Refusal, match="as many log-likelihoods"):
        grade(Scoring(metric="acc"), [item], [Output(text="b")])


@pytest.mark.parametrize(
    ("choices", "now", "by_grader_1"),
    [(("aa", "bb", "cc"), False, True), (("aa", "aa", "cc"), True, True)],
    ids=["different choices", "one choice twice"],
)
def test_a_tie_between_different_choices_earns_nothing(choices, now, by_grader_1):
    item, tie = Item(prompt="", choices=choices, label=0), Output(loglikelihoods=(-1, -1, -2))
    assert set(grade_item(Scoring(metric="acc"), item, tie).values()) == {now}
    assert set(grade_item(Scoring(metric="acc"), item, tie, version=1).values()) == {by_grader_1}


def test_a_right_answer_to_an_item_that_was_not_spelt_is_wrong():
    item = Item(prompt="", answers=("7",))
    assert not any(grade_item(NUMERIC, item, Output(text="7", unspelled=1)).values())
