"""A task of lm-evaluation-harness comes over exactly, or says what it cannot keep."""

import json
import random

import pytest

from consortium.console.commandline import run_subcommand
from consortium.spec.grading import Output, grade_item
from consortium.taskdata import fixtures, task_data
from consortium.taskdata.freezing import freeze
from tests.support import harness
from tests.support.environment import real_data
from tests.support.jobs import founding_protocol

OWN = """\
task: sums
dataset_path: acme/sums
training_split: train
test_split: test
doc_to_text: "{{a}} + {{b}} ="
"""
CHOOSES = """\
output_type: multiple_choice
doc_to_choice: "{{[sum, b]}}"
doc_to_target: 0
"""
WRITES = "output_type: generate_until\ndoc_to_target: sum\n"


def bring(capsys, task, out, data, *words):
    words = ["import", task, "--out", out, "--data", data, "--json", *words]
    status = run_subcommand("consortium", "consortium.commands", "task", list(map(str, words)))
    out, error = capsys.readouterr()
    return error if status else json.loads(out)


def frozen(folder):
    definition = fixtures.load_task(str(folder / "task.yaml"))
    return freeze(definition, task_data.from_folder(folder), founding_protocol())


@pytest.fixture
def real(tmp_path, capsys):
    """Our tested items beside the harness's requests. Only the training rows are cut."""

    def real(name, most=None):
        (data := tmp_path / "data").mkdir()
        for path in real_data("tasks", name).glob("*.jsonl"):
            lines = path.read_bytes().splitlines(keepends=True)
            (data / path.name).write_bytes(b"".join(lines[: 20 if path.stem == "train" else most]))
        assert bring(capsys, name, tmp_path / "out", data)["rows"]
        ours, task = (
            frozen(tmp_path / "out"),
            harness.harness_task(name, harness.tested_rows(name)[:most]),
        )
        task.build_all_requests()
        requests = [[] for _ in task.eval_docs]
        for request in task.instances:
            requests[request.doc_id].append(request)
        return ours.task.definition.scoring, task, list(zip(ours.test, requests, strict=True))

    return real


@pytest.mark.slow
@pytest.mark.parametrize(("name", "most"), [("boolq", None), ("mathqa", None), ("winogrande", 200)])
def test_choices_have_the_harness_s_prompts_and_grades_on_every_row(real, name, most):
    scoring, task, pairs = real(name, most)
    draw = random.Random(0)
    for item, requests in pairs:
        assert item.candidates() == [request.args for request in requests]
        values = [-len(text) * draw.uniform(1, 1.02) for _, text in item.candidates()]
        sure = [-1e-6 if at == item.label else -1e6 for at in range(len(values))]
        for each in (values, sure):
            theirs = task.process_results(requests[0].doc, [(value, False) for value in each])
            ours = grade_item(scoring, item, Output(loglikelihoods=each))
            assert ours[scoring.metric] == theirs[scoring.metric]


@pytest.mark.slow
@pytest.mark.parametrize("name", ["gsm8k", "nq_open"])
def test_a_generation_task_comes_over_as_the_one_that_ships(real, name):
    scoring, task, pairs = real(name, 100)
    assert scoring == fixtures.load_task(name).scoring
    for item, (request,) in pairs:
        gold = task.doc_to_target(request.doc)
        assert item.prompt == request.args[0]
        assert list(item.answers) == (gold if isinstance(gold, list) else [gold])


@pytest.mark.slow
@pytest.mark.parametrize("name", ["boolq", "mathqa"])
def test_log_likelihoods_are_the_harness_s(real, name):
    from benchmarks.support.usual_stack import UsualStack
    from tests.support.stand_ins.tiny_models import small_model
    from workers.protocol.encoding import Ending
    from workers.protocol.fast.proof import choose_engine
    from workers.protocol.loading import load
    from workers.protocol.testing import EncodedSplit

    _, _, pairs = real(name, 4)
    model, encoder = load(folder := small_model("distilbert/distilgpt2"), "float32")
    split = EncodedSplit([item.question() for item, _ in pairs], encoder, Ending(encoder, (), 1))
    outputs = split.evaluate(choose_engine(model, encoder, longest=32, writes=False)[0])
    oracle = UsualStack(folder, founding_protocol(), model.device.type).harness
    for output, (_, requests) in zip(outputs, pairs, strict=True):
        theirs = [value for value, _ in oracle.loglikelihood(requests)]
        assert output.loglikelihoods == pytest.approx(theirs, abs=1e-3)


@pytest.fixture
def own(tmp_path, capsys):
    (data := tmp_path / "data").mkdir()
    for split, numbers in (("train", range(1, 20)), ("test", range(20, 25))):
        (data / f"{split}.jsonl").write_text(
            "\n".join(json.dumps({"a": n, "b": "1", "sum": str(n + 1)}) for n in numbers)
        )

    def own(text, *words, out="out"):
        (tmp_path / "sums.yaml").write_text(text)
        return bring(capsys, tmp_path / "sums.yaml", tmp_path / out, data, *words)

    return own


@pytest.mark.parametrize(
    ("text", "advice", "words", "note"),
    [
        (
            OWN.replace("split: test", "split: train") + CHOOSES,
            "on its training split",
            ["--resplit"],
            "anew",
        ),
        (
            OWN.replace("training_split: train\n", "") + CHOOSES,
            "no training split",
            ["--resplit"],
            "anew",
        ),
        (
            OWN + CHOOSES + "metric_list: [{metric: mcc}]",
            "by mcc",
            ["--metric", "acc"],
            "will differ",
        ),
        (
            OWN + WRITES + "filter_list: [{name: last, filter: [{function: lowercase}]}]",
            "in a way that we lack",
            ["--metric", "exact_match"],
            "will differ",
        ),
    ],
)
def test_what_cannot_be_kept_is_refused_with_what_to_do(own, tmp_path, text, advice, words, note):
    refusal = own(text)
    assert advice in refusal and words[0] in refusal and not (tmp_path / "out").exists()
    assert [each for each in own(text, *words)["warnings"] if note in each]
    assert frozen(tmp_path / "out").train


def test_a_join_other_than_one_space_is_kept_only_where_the_tokens_are_the_same(own, tmp_path):
    joined = CHOOSES + 'target_delimiter: ""\n'
    assert "one space joins" in own(OWN + joined)
    assert "rows" in own(OWN.replace('="', '= "') + joined)
    assert frozen(tmp_path / "out").test[0].candidates()[0] == ("20 + 1 =", " 21")


def test_licence_and_authors_are_never_invented_and_nothing_is_overwritten(own, tmp_path):
    assert len([w for w in own(OWN + CHOOSES)["warnings"] if w.startswith("Fill in")]) == 2
    stated = ["--licence", "MIT", "--authors", "Acme"]
    assert "holds another task.yaml" in own(OWN + CHOOSES, *stated)
    assert own(OWN + CHOOSES, *stated, out="second")["warnings"] == []
    assert frozen(tmp_path / "second").task.definition.licence == "MIT"


def test_a_text_task_comes_over(own, tmp_path):
    own(OWN + 'output_type: loglikelihood_rolling\ndoc_to_target: "Count {{a}}."\n')
    assert frozen(tmp_path / "out").test[0].example() == ("Count 20.", "")


@pytest.mark.slow
def test_a_mistyped_name_gets_the_right_one(capsys, tmp_path):
    assert "Did you mean boolq" in bring(capsys, "boolqq", tmp_path, tmp_path)
