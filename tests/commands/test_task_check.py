import json
import subprocess
import sys

import pytest

from consortium.console.commandline import run_subcommand
from tests.support.environment import real_data
from tests.support.task_definitions import as_csv

HEAD = """\
name: t
title: T
description: A trial.
authors: Acme
licence: CC0
schedule: one_epoch
answer: answer
"""
ASKED = 'kind: generation\nprompt: "Q: {question}\\nA:"\n'
EXACT = ASKED + "scoring: {metric: exact_match}"
LOOSE = ASKED + "scoring: {metric: exact_match, answer_filter: remove_whitespace}"
LAST_NUMBER = ASKED + "scoring: {metric: exact_match, answer_filter: flexible-extract}"
CHOICE = 'choices: ["{a}", "{b}"]\nscoring: {metric: acc}\n'


def run(capsys, *words):
    status = run_subcommand(
        "consortium", "consortium.commands", "task", ["check", *map(str, words)]
    )
    return status, *capsys.readouterr()


@pytest.fixture
def check(tmp_path, capsys):
    """What is found of a definition, with the given rows as its test split beside plain ones."""

    def check(fields, *rows):
        plain = [{"a": "x", "b": "y", "answer": "A" if "choices" in fields else "7"}] * 5
        for name, given in (("train", plain), ("test", rows)):
            asked = [{"question": f"A {name} ___ of {n}?"} | row for n, row in enumerate(given)]
            (tmp_path / f"{name}.csv").write_bytes(as_csv(asked))
        (tmp_path / "task.yaml").write_text(HEAD + fields)
        status, out, _ = run(capsys, tmp_path / "task.yaml", "--data", tmp_path, "--json")
        found = json.loads(out)
        assert status == ("error" in found)
        return found

    return check


def answers(*texts):
    return [{"answer": text} for text in texts]


@pytest.mark.parametrize(
    ("fields", "rows", "warning"),
    [
        (LAST_NUMBER, answers("48.0", "5.0", "2.5"), "written with decimals: 2 of 3"),
        (LAST_NUMBER, answers("-5", "5"), "with a negative answer: 1 of 2"),
        (LAST_NUMBER, answers("a dozen", "5"), "own answer would be graded wrong: 1 of 2"),
        (LOOSE, answers(")", "] ]", "-5", "3.5", "Lima"), "with its punctuation: 4 of 5"),
        (LOOSE, answers(")", "(", "Lima", "Quito"), "Writing nothing scores 50.0%"),
        (LOOSE, answers("北京", "Lima"), "`answer_filter: unicode` allows for them"),
        (EXACT, answers('["red", "blue"]'), "Say `answer_format: list`"),
        (EXACT + "\nanswer_format: list", answers("red, blue"), '`separator: ","`'),
        (EXACT + '\ntarget: "It is {answer}"', answers("7"), "`target` would be graded wrong"),
        (EXACT.replace("match}", "match, stop: ['\\n']}"), answers("7"), "holds a backslash"),
        (EXACT.replace('"', "'"), answers("7"), "The prompt holds a backslash and the letter n"),
        (
            EXACT.replace("match}", "match, stop: [.]}"),
            answers("J. Doe", "Doe"),
            "under the stop strings: 1 of 2",
        ),
        (
            EXACT.replace("Q:", "{{passage}} {{other}}"),
            [{"passage": "Long ago", "answer": "7"}],
            "Models will see {{passage}} as it stands. For the column's text, write {passage}.",
        ),
        (
            CHOICE + 'kind: choice\nprompt: "{question}"',
            [{"a": "red", "b": "red", "answer": "B"}, {"a": "red", "b": "blue", "answer": "B"}],
            "that repeat a choice: 1 of 2",
        ),
        (
            CHOICE + 'kind: lettered\nprompt: "{question}\\n{lettered_choices}"',
            [{"a": "red", "b": "red", "answer": "B"}],
            "that repeat a choice: 1 of 1",
        ),
        (
            CHOICE + 'kind: cloze\nprompt: "{question}"',
            [{"question": "It is _.", "a": "red", "b": "blue", "answer": "B"}],
            "with no word after the blank: 1 of 1",
        ),
    ],
    ids=lambda value: value if isinstance(value, str) and "\n" not in value else "",
)
def test_what_would_be_scored_wrongly_is_warned_of(check, fields, rows, warning):
    assert [each for each in check(fields, *rows)["warnings"] if warning in each]


@pytest.mark.parametrize(
    ("scoring", "texts"),
    [
        ("{metric: numeric_match}", ("48.0", "-5")),
        ("{metric: exact_match, answer_filter: unicode}", (")", "-5", "北京")),
    ],
)
def test_following_the_advice_ends_the_warning(check, scoring, texts):
    warnings = check(f"{ASKED}scoring: {scoring}", *answers(*texts))["warnings"]
    assert not [each for each in warnings if each.startswith(("Test items", "Writing"))]


def test_the_position_of_the_right_choice_is_a_shortcut_only_where_models_see_it(check):
    rows = [{"a": f"wrong {n:03}", "b": f"right {n:03}", "answer": "B"} for n in range(400)]
    found = check(CHOICE + 'kind: choice\nprompt: "{question}"', *rows)
    assert found == {"items": {"train": 4, "validation": 1, "test": 400}, "warnings": []}
    found = check(CHOICE + 'kind: lettered\nprompt: "{question}\\n{lettered_choices}"', *rows)
    assert "commonest answer scores 100.0%" in found["warnings"][0]


def test_too_few_rows_are_refused_and_still_checked(tmp_path, capsys):
    (tmp_path / "task.yaml").write_text(HEAD + LAST_NUMBER)
    (tmp_path / "data.jsonl").write_text('{"question": "Six eights?", "answer": 48.0}')
    status, out, err = run(capsys, tmp_path / "task.yaml", "--data", tmp_path)
    assert status == 1 and "too few different rows" in err and "misses '48.0'" in out


def test_a_harness_task_is_recognised_where_ours_is_expected(tmp_path, capsys):
    (tmp_path / "task.yaml").write_text("task: sums\ndoc_to_text: !function utils.text\n")
    status, _, err = run(capsys, tmp_path / "task.yaml")
    assert status == 1 and "`consortium task import FILE --out DIR`" in err


def test_real_answers_that_the_stop_strings_cut_are_counted_with_no_django_or_torch():
    program = (
        "import sys; from consortium.commands import main; main(); "
        "assert not {'django', 'torch'} & set(sys.modules)"
    )
    words = ["task", "check", "nq_open", "--data", real_data("tasks", "nq_open")]
    done = subprocess.run([sys.executable, "-c", program, *words], capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    assert "cannot be written under the stop strings: 310 of 3,610." in done.stdout
    assert "    Answer these questions:" in done.stdout
