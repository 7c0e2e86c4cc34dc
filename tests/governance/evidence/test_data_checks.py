import pytest

from consortium.spec.grading import Scoring
from consortium.spec.items import Item
from consortium.taskdata import fixtures, task_data
from consortium.taskdata.checks import check_task
from consortium.taskdata.freezing import freeze
from tests.support.environment import real_data
from tests.support.task_definitions import definition


def choice(prompt, label=0, choices=("yes", "no!")):
    return Item(prompt=prompt, choices=choices, label=label)


def checked(test, train=None, scoring=None):
    splits = {"train": train or [choice("t")], "validation": [choice("v")], "test": test}
    changes = {"scoring": scoring} if scoring else {}
    return check_task(definition().model_copy(update=changes), splits)


def test_a_sound_task_draws_no_warning():
    checks = checked([choice(f"q{n}", n % 2) for n in range(400)])
    assert (checks.chance, checks.majority, checks.longest_choice) == (0.5, 0.5, 0.5)
    assert [(each.answer, each.share) for each in checks.balance] == [("yes", 0.5), ("no!", 0.5)]
    assert checks.warnings == []


def test_copies_are_found_through_case_spacing_and_the_order_of_choices():
    test = [choice("Is it?"), choice("is  IT?", 1, ("no!", "yes")), choice("b"), choice("b", 1)]
    train, validation, test = checked(test, train=[choice("IS IT? ")]).splits
    assert (test.duplicates, test.contradictions) == (2, 1)
    assert (train.also_tested, validation.also_tested, test.also_tested) == (2, 0, None)


def test_chance_follows_each_item_s_number_of_choices():
    checks = checked([choice("a"), choice("b", 3, ("w", "x", "y", "z"))])
    assert checks.chance == (1 / 2 + 1 / 4) / 2
    assert [each.share for each in checks.balance] == [0.5, 0, 0, 0.5]


def test_shortcuts_that_need_no_model_are_warned_of():
    checks = checked([choice(f"q{n}", 1, ("no", "yes!")) for n in range(400)])
    assert checks.guessing == 1
    assert checks.warnings == [
        "Always giving the commonest answer scores 100.0%, where chance is 50.0%.",
        "Always giving the longest choice scores 100.0%, where chance is 50.0%.",
    ]


def test_answers_that_no_output_could_match_are_counted():
    scoring = Scoring(metric="exact_match", answer_filter="flexible-extract", stop=["/"])
    answers = ["so #### 1,200", "1200", "a dozen", "1/2"]
    checks = checked([Item(prompt=a, answers=(a,)) for a in answers], scoring=scoring)
    assert (checks.chance, checks.majority, checks.balance[0].answer) == (0, 0.5, "1200")
    assert "Test items whose own answer would be graded wrong: 2 of 4." in checks.warnings


# ARC-Easy has two exact copies and one with its choices reordered; PIQA's lacks a full stop.
@pytest.mark.parametrize(("name", "overlap"), [("arc_easy", 3), ("piqa", 1)])
def test_the_known_overlap_of_real_tasks_is_found(name, overlap):
    task, data = fixtures.load_task(name), task_data.from_folder(real_data("tasks", name))
    frozen = freeze(task, data, fixtures.load_protocol("founding"))
    splits = {"train": frozen.train, "validation": frozen.validation, "test": frozen.test}
    train, validation, _ = check_task(task, splits).splits
    assert train.also_tested + (validation.also_tested if name == "piqa" else 0) == overlap
