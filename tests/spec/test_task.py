import pytest
import yaml

from consortium.spec.errors import Refusal
from consortium.spec.task import TaskDefinition
from consortium.taskdata import fixtures
from consortium.taskdata.documents import read_document, write_document
from tests.support.task_definitions import FIELDS

HEAD = """\
name: sure
title: 1.10
description: Yes or no.
authors: The tests
licence: CC0-1.0
kind: choice
answer: {right}
scoring:
  metric: acc
schedule: one_epoch
"""


def read(text):
    return read_document(text, "task.yaml", TaskDefinition)


def test_yaml_is_read_as_it_was_meant():
    task = read(HEAD + "prompt: {question}\nchoices: [no, yes, {other}, 010]\nhuman:\n")
    assert (task.title, task.prompt, task.answer) == ("1.10", "{question}", "right")
    assert task.choices == ("no", "yes", "{other}", "010")
    assert task.human is None


@pytest.mark.parametrize("name", fixtures.names("task"))
def test_a_shipped_task_has_its_file_s_name_and_survives_being_written_out(name):
    task = fixtures.load_task(name)
    assert task.name == name
    assert read(write_document(task)) == task


@pytest.mark.parametrize("name", fixtures.names("suite"))
def test_a_shipped_suite_names_tasks_that_its_protocol_can_schedule(name):
    suite = fixtures.load_suite(name)
    schedules = fixtures.load_protocol(suite.protocol).schedules
    assert suite.slug == name
    assert all(fixtures.load_task(task).schedule in schedules for task in suite.tasks)


def test_a_task_is_found_by_path_and_an_unknown_name_lists_the_known(tmp_path):
    (tmp_path / "mine.yml").write_text(yaml.safe_dump(FIELDS), encoding="utf-16")
    assert fixtures.load_task(tmp_path / "mine.yml").name == "capitals"
    with pytest.raises(Refusal, match=r"no task named 'arc'.*arc_challenge, arc_easy"):
        fixtures.load_task("arc")


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"kind": "python"}, "kind: Input should be"),
        ({"promt": "x"}, "promt: Extra inputs"),
        ({"prompt": "{question"}, "stands alone"),
        ({"prompt": "{{question}}"}, "the prompt names no column"),
        ({"prompt": "{question} {right}"}, "gives away the answer"),
        ({"kind": "lettered"}, "holds {lettered_choices}"),
        ({"choices": ["{first}"]}, "two or more `choices`"),
        ({"kind": "generation"}, "has no `choices`"),
        ({"scoring": {"metric": "exact_match"}}, "scored by acc or acc_norm"),
        ({"optional": ["fourth"]}, "'fourth', which is not used"),
        ({"human": {"score": 94, "source": "A paper"}}, "human.score"),
        ({"hub": {"dataset": "a/b", "splits": {"validation": "x", "test": "x"}}}, "one purpose"),
        ({"title": "a\0b"}, "cannot be stored"),
    ],
)
def test_a_faulty_definition_is_refused_with_its_cause(changes, message):
    with pytest.raises(Refusal, match=f"task.yaml.*{message}"):
        read(yaml.safe_dump(FIELDS | changes))


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (HEAD + "prompt: Q: {question}\n", "line 11: this is not valid YAML"),
        (HEAD + "name: again\n", "line 11: 'name' is given twice"),
        ("", "must be a YAML mapping"),
        ("a: &a [*a, *a]", "too many values, or nests too deeply"),
        ("a: " + "[" * 2000, "not valid YAML"),
        ("#" * 100_001, "larger than the limit"),
    ],
    ids=lambda value: value[-20:],
)
def test_faulty_yaml_is_refused_with_its_cause(text, message):
    with pytest.raises(Refusal, match=message):
        read(text)


def test_a_prompt_is_written_out_with_its_line_breaks_visible():
    assert 'prompt: "Question: {goal}\\nAnswer:"' in write_document(fixtures.load_task("piqa"))
