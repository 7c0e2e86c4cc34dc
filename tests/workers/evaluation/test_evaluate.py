import json
import sys

import pytest
import torch

from consortium.spec.memory import least_memory
from tests.support.jobs import founding_protocol, made_up_items
from tests.support.stand_ins.tiny_models import save_tiny_model
from workers.commands import main
from workers.devices import Gpu
from workers.evaluation import local_device
from workers.protocol.plain import Plain

TASK = """
name: colours
title: Colours
description: Made up for the tests.
authors: The consortium
licence: CC0-1.0
kind: choice
prompt: "{question}"
choices: ["{a}", "{b}"]
answer: right
scoring: {metric: acc}
schedule: five_epochs
"""


@pytest.fixture(scope="module")
def given(tmp_path_factory):
    folder = tmp_path_factory.mktemp("given")
    save_tiny_model(folder / "model", "lfm2")
    (folder / "task.yaml").write_text(TASK)
    eager = founding_protocol(optimiser={"learning_rate": 0.01})
    (folder / "eager.yaml").write_text(json.dumps(eager.to_json()))
    (folder / "data").mkdir()
    for seed, split in enumerate(("train", "validation", "test")):
        rows = [
            {"question": f"{index} {item.prompt}", "a": "red", "b": "yes", "right": "B"}
            for index, item in enumerate(made_up_items(16, seed=seed))
        ]
        (folder / "data" / f"{split}.jsonl").write_text("\n".join(map(json.dumps, rows)))
    return folder


@pytest.fixture
def evaluate(given, tmp_path, monkeypatch):
    # The command prepares its process for good, which must not happen to that of the tests.
    from workers.protocol.run import run_job

    monkeypatch.setattr("workers.commands.evaluate.load_protocol", lambda: run_job)

    def command(*more, model=given / "model", out=tmp_path):
        fixed = ["--task", given / "task.yaml", "--data", given / "data", "--out", out]
        words = ["consortium-worker", "evaluate", model, *fixed, "--precision", "float32", *more]
        monkeypatch.setattr(sys, "argv", list(map(str, words)))
        return main()

    return command


def written(folder):
    items = [json.loads(line) for line in (folder / "items.jsonl").read_text().splitlines()]
    return json.loads((folder / "report.json").read_text()), items


def test_it_writes_scores_items_and_an_adapter_that_peft_loads(evaluate, given, tmp_path, capsys):
    from peft import PeftModel

    from workers.protocol.loading import load

    assert evaluate("--protocol", given / "eager.yaml", "--json") == 0
    report, items = written(tmp_path)
    assert json.loads(capsys.readouterr().out) == report
    assert report["score"] == sum(item["correct"] for item in items) / 16 > report["direct_score"]
    assert report["direct_score"] == sum(item["direct"]["correct"] for item in items) / 16
    assert {path.name for path in tmp_path.iterdir()} == {"adapter", "items.jsonl", "report.json"}
    adapted = PeftModel.from_pretrained(load(given / "model", "float32")[0], tmp_path / "adapter")
    assert all(weight.any() for name, weight in adapted.named_parameters() if "lora_B" in name)


@pytest.mark.slow
def test_on_a_group_it_splits_the_model_and_writes_an_ordinary_adapter(evaluate, given, tmp_path):
    from safetensors.torch import load_file

    def adapter(out):
        return load_file(out / "adapter" / "adapter_model.safetensors")

    flags, one, two = ["--protocol", given / "eager.yaml"], tmp_path / "one", tmp_path / "two"
    assert evaluate(*flags, out=one) == evaluate(*flags, "--device", "cpu:0,1", out=two) == 0
    (alone, _), (split, _) = written(one), written(two)
    assert "parallel" in split["environment"]["layout"] and split["score"] == alone["score"]
    torch.testing.assert_close(adapter(two), adapter(one), atol=1e-3, rtol=0)


@pytest.mark.parametrize(
    ("fractions", "expected"),
    [
        ([], "cpu"),
        ([2, 1, 1], "cuda:1"),
        ([2] * 4, "cuda:0,1"),
        ([3] * 8, "cuda:0,1,2,3"),
        ([8] * 3, "cuda:0,1,2"),
    ],
)
def test_a_model_takes_the_gpus_that_it_needs(given, monkeypatch, fractions, expected):
    """Each GPU has room for the model split in so many parts."""
    weights = (given / "model" / "model.safetensors").stat().st_size // 4
    sizes = (least_memory(weights, "bfloat16", parts) for parts in fractions)
    gpus = [Gpu(f"GPU-{number}", "card", size) for number, size in enumerate(sizes)]
    monkeypatch.setattr(local_device, "find_gpus", lambda: gpus)
    assert local_device.fitting_device(given / "model", "bfloat16") == expected


def test_earlier_results_are_moved_aside_whole_and_other_files_stay(
    evaluate, given, tmp_path, capsys
):
    def contents(folder):
        return {p.relative_to(folder): p.read_bytes() for p in folder.rglob("*") if p.is_file()}

    assert evaluate("--protocol", given / "eager.yaml", "--epochs", 2) == 0
    first = contents(tmp_path)
    assert len(first) == 4 and "Moved" not in capsys.readouterr().err
    (own := tmp_path / "tasks/colours/test.csv").parent.mkdir(parents=True)
    own.write_text("question,answer")
    for number in (1, 2):
        assert evaluate("--direct") == 0
        assert (
            f"Moved the earlier results to {tmp_path}/earlier-{number}" in capsys.readouterr().err
        )
    assert contents(tmp_path / "earlier-1") == first
    assert own.exists() and not (tmp_path / "adapter").exists()


def test_a_capped_direct_test_takes_the_first_rows_in_file_order(evaluate, tmp_path, capsys):
    assert evaluate("--direct", out=tmp_path / "all") == 0
    assert evaluate("--direct", "--max-test", 5, out=tmp_path / "five") == 0
    (_, every), (report, five) = written(tmp_path / "all"), written(tmp_path / "five")
    assert (report["test_items"], report["score"]) == (5, report["direct_score"])
    for item, expected in zip(five, every[:5], strict=True):
        assert item["loglikelihoods"] == pytest.approx(expected["loglikelihoods"], abs=1e-4)
    printed = capsys.readouterr()
    assert f"direct   {report['score']:.4f}" in printed.out
    assert "100%" in printed.err


def test_it_says_why_a_model_took_the_plain_path(evaluate, monkeypatch, capsys):
    monkeypatch.setattr(
        "workers.protocol.run.choose_engine", lambda model, *_: (Plain(model), "plain: it is odd")
    )
    assert evaluate("--direct", "--max-test", 2) == 0
    assert "The slower, plain path was taken: it is odd." in capsys.readouterr().out


@pytest.mark.parametrize(("epochs", "steps"), [(1, [0, 1, 2]), (3, [0, 2, 4, 6])])
def test_epochs_replace_those_of_the_schedule(evaluate, tmp_path, epochs, steps):
    assert evaluate("--epochs", epochs, "--max-validation", 2, "--max-test", 2) == 0
    assert [point["step"] for point in written(tmp_path)[0]["curve"]] == steps


def test_what_cannot_be_done_is_refused_with_its_cause(evaluate, given, tmp_path, capsys):
    assert evaluate(model=given / "data") == 1
    assert "has no config.json" in capsys.readouterr().err
    assert evaluate(model="not a/model/name") == 1
    assert "neither a folder nor a Hub id" in capsys.readouterr().err
    assert evaluate(out=given / "task.yaml") == 1
    assert "Cannot write into" in capsys.readouterr().err
    with pytest.raises(SystemExit):
        evaluate("--max-train", 0)
    assert "must be from 1" in capsys.readouterr().err
    assert not any(tmp_path.iterdir())
