from fractions import Fraction

import pytest

from consortium.spec.grading import Output, Scoring, grade_item
from consortium.spec.items import Item
from consortium.spec.matching import last_number


def right(answer, text, **scoring):
    scoring = Scoring(**{"metric": "exact_match"} | scoring)
    return grade_item(scoring, Item(prompt="", answers=(answer,)), Output(text=text))[
        scoring.metric
    ]


@pytest.mark.parametrize(
    ("text", "number"),
    [
        ("It is −5.", -5),
        ("答案是－５。", -5),
        ("a loss of -$1,029.50, I think...", "-1029.5"),
        ("**18**, so there, . ,", 18),
        (r"\boxed{1{,}000}", 1000),
        ("₹1,00,000", 100_000),
        ("1\u202f000", 1000),
        ("1,2,3", 3),
        ("10-5", 5),
        ("5 m²", 5),
        ("٤٢", 42),
        ("about .5", "1/2"),
        ("wait...5", 5),
        ("3/4 of it", "3/4"),
        ("2e3", 2000),
        ("none...", None),
    ],
)
def test_the_last_number_is_found_whatever_surrounds_it(text, number):
    assert last_number(text) == (number and Fraction(number))


def test_numeric_match_can_be_a_task_s_metric():
    assert right("48.0", "Six eights are 48.", metric="numeric_match")
    assert right("-5", "−5", metric="numeric_match")
    assert not right("5", "−5", metric="numeric_match")
    assert not right("a dozen", "a dozen", metric="numeric_match")


def test_the_harness_s_filters_keep_their_quirks():
    assert right("5", "−5", answer_filter="flexible-extract")
    assert right("-5", "5", answer_filter="remove_whitespace")
    assert not right("北京", "北京。", answer_filter="remove_whitespace")


@pytest.mark.parametrize(
    ("answer", "text", "expected"),
    [
        ("北京", "北京。", True),
        ("दिल्ली", "दिल्ली।", True),
        ("दिल्ली", "दल्ल", False),
        ("4\u00a0May\u00a01931", "4 may  1931", True),
        ("café", "Cafe\u0301!", True),
        ("café", "cafe", False),
        ("Straße", "«STRASSE»", True),
        ("-5", "−5.", True),
        ("-5", "5", False),
        ("3.5", "35", False),
        ("C#", "C", False),
        (")", "", False),
        ("] ]", ") )", False),
        ("] ]", " ]  ]", True),
    ],
)
def test_the_unicode_filter_ignores_spelling_and_keeps_meaning(answer, text, expected):
    assert right(answer, text, answer_filter="unicode") == expected


def test_ignore_replaces_what_a_filter_would_ignore():
    both = {"answer_filter": "remove_whitespace", "ignore": ["case", "punctuation"]}
    assert right("The Who", " the who!", **both)
    assert not right("The Who", "Who", **both)
