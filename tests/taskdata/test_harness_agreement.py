"""Every shipped task asks and grades exactly as lm-evaluation-harness does, on real rows."""

import json
import os
import random

import pytest

from consortium.spec.grading import GRADER_VERSION, Output, grade_item
from consortium.taskdata import fixtures
from consortium.taskdata.rendering import render
from tests.support import harness
from tests.support.task_definitions import read_rows

# Set CONSORTIUM_ORACLE_ROWS=10000 to compare every real row.
ROWS = int(os.environ.get("CONSORTIUM_ORACLE_ROWS", 40))
GENERATED = ("gsm8k", "nq_open")
UNUSUAL = {
    "arc_challenge": lambda row: row["choices"]["label"] != list("ABCD"),
    "arc_easy": lambda row: row["choices"]["label"] != list("ABCD"),
    "commonsense_qa": lambda row: row["question"] != row["question"].strip(),
    "gsm8k": lambda row: not row["answer"].rpartition("#### ")[2].isdecimal(),
    "hellaswag": lambda row: "[" in row["ctx"],
}


def compared(name):
    """Our items beside the harness's requests, for ordinary rows and for awkward ones."""
    rows = harness.tested_rows(name)
    unusual = [row for row in rows[ROWS:] if UNUSUAL.get(name, lambda _: False)(row)]
    accented = [row for row in rows[ROWS:] if not str(row).isascii()]
    rows = rows[:ROWS] + unusual[:ROWS] + accented[:ROWS]
    definition = fixtures.load_task(name)
    content = json.dumps(rows).encode()
    items = render(definition, list(read_rows(content, "rows.json", definition.columns())))
    task = harness.harness_task(name, rows)
    task.build_all_requests()
    requests = [[] for _ in rows]
    for request in task.instances:
        requests[request.doc_id].append(request)
    return definition, task, list(zip(items, requests, strict=True))


@pytest.mark.parametrize("name", [name for name in harness.HARNESS_TASKS if name not in GENERATED])
def test_choice_tasks_have_the_harness_s_prompts_targets_and_grades(name):
    definition, task, pairs = compared(name)
    draw = random.Random(0)
    for item, requests in pairs:
        assert item.candidates() == [request.args for request in requests]
        doc = requests[0].doc
        sure = [(-1e-6 if i == item.label else -1e6, False) for i in range(len(requests))]
        assert task.process_results(doc, sure)["acc"] == 1
        for _ in range(4):
            # Near to proportional to length, so that the way of normalising decides. Only grader 1
            # gives a tie to the first choice, as the harness does.
            tied = [-len(text) * draw.choice((1, 1, 1.02)) for _, text in item.candidates()]
            apart = [value - 1e-6 * draw.random() for value in tied]
            for values, grader in ((tied, 1), (apart, GRADER_VERSION)):
                theirs = task.process_results(doc, [(value, False) for value in values])
                ours = grade_item(definition.scoring, item, Output(loglikelihoods=values), grader)
                assert definition.scoring.metric in theirs
                assert {metric: float(ours[metric]) for metric in theirs} == theirs


def spellings(answer):
    final = answer.rpartition("#### ")[2]
    forms = " {}|{}.|${}|${}.00|-{}|The {}|the {}|THE {}|An {} |{}!|{} or 7|7, so {}, yes...|{}0"
    written = [form.format(final) for form in forms.split("|")]
    return [*written, answer, final.upper(), final.replace(" ", "  "), f"1,{final}", "", "no idea"]


@pytest.mark.parametrize("name", GENERATED)
def test_generation_tasks_have_the_harness_s_prompts_stops_and_grades(name):
    definition, task, pairs = compared(name)
    for item, (request,) in pairs:
        prompt, settings = request.args
        assert (item.prompt, list(definition.scoring.stop)) == (prompt, settings["until"])
        target = task.doc_to_target(request.doc)
        assert item.example()[1] == " " + (target if isinstance(target, str) else target[0])
    seen = set()
    for texts in zip(*(spellings(item.answers[-1]) for item, _ in pairs), strict=True):
        for (_, (request,)), text in zip(pairs, texts, strict=True):
            request.resps = [text]
        task.apply_filters()
        for (item, (request,)), text in zip(pairs, texts, strict=True):
            filtered = request.filtered_resps[definition.scoring.answer_filter]
            theirs = task.process_results(request.doc, [filtered])["exact_match"]
            ours = grade_item(definition.scoring, item, Output(text=text))["exact_match"]
            assert ours == bool(theirs), (text, item.answers)
            seen.add(ours)
    assert seen == {True, False}


@pytest.mark.parametrize("name", harness.HARNESS_TASKS)
def test_tasks_read_the_harness_s_data_set_and_test_split(name):
    config = harness.harness_config(name)
    hub = fixtures.load_task(name).hub
    assert (hub.dataset, hub.config) == (config["dataset_path"], config.get("dataset_name"))
    assert hub.splits["test"] == (config.get("test_split") or config["validation_split"])
