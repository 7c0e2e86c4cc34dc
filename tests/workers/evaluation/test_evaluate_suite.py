"""`consortium-worker evaluate --suite`, from folders and from a site."""

import json
import sys
import zipfile

import pytest
from transformers.utils import logging

from consortium.launches import self_runs
from consortium.runs.submissions import submitting
from consortium.spec.bundle.evidence import Evidence
from consortium.spec.records import digest_of
from consortium.stats.ratios import ratio
from tests.support.environment import free_port, real_data
from tests.support.factories import make_delegate
from tests.support.jobs import founding_protocol
from tests.support.stand_ins.hub import read_files
from tests.support.stand_ins.tiny_models import save_tiny_model
from workers.commands import main
from workers.protocol import warm
from workers.protocol.run import run_job

pytestmark = pytest.mark.slow
SUITE = """
slug: pair
title: Pair
description: Real rows, few of them.
protocol: brief.yaml
reference_model: acme/reference
tasks: [medmcqa, nq_open]
"""
CAPS = {"max_train": 16, "max_validation": 4, "max_test": 12}
FLAGS = [f"--{name.replace('_', '-')}={count}" for name, count in CAPS.items()]


@pytest.fixture(scope="module")
def given(tmp_path_factory):
    folder = tmp_path_factory.mktemp("given")
    for seed, name in enumerate(("model", "reference")):
        save_tiny_model(folder / name, "llama", seed=seed)
    brief = founding_protocol(
        name="brief", precision="bfloat16", optimiser={"learning_rate": 0.01}, max_new_tokens=4
    )
    (folder / "brief.yaml").write_bytes(brief.to_bytes())
    (folder / "pair.yaml").write_text(SUITE)
    return folder


@pytest.fixture
def evaluate(given, tmp_path, monkeypatch, capsys):
    logging.disable_progress_bar()
    # The command prepares its process for good, which must not happen to that of the tests.
    monkeypatch.setattr("workers.commands.evaluate.load_protocol", lambda: run_job)

    def command(*flags, model="model", out="out"):
        if "--suite" not in flags:
            flags = ("--suite", given / "pair.yaml", "--data", real_data("tasks"), *FLAGS, *flags)
        words = ["consortium-worker", "evaluate", given / model, "--out", tmp_path / out, *flags]
        monkeypatch.setattr(sys, "argv", list(map(str, words)))
        return main(), *capsys.readouterr()

    return command


def test_a_suite_takes_one_load_and_goes_on_after_an_interruption(evaluate, tmp_path, monkeypatch):
    loads, started, honest = [], [], warm.load
    monkeypatch.setattr(warm, "load", lambda *call: loads.append(call) or honest(*call))
    status, printed, progress = evaluate("--json", out="whole")
    whole = json.loads(printed)
    assert (status, list(whole["tasks"]), len(loads)) == (0, ["medmcqa", "nq_open"], 1)
    assert "ratio" not in whole
    assert "medmcqa has no train file" in progress and progress.count("  0%|") == 1
    assert json.loads((tmp_path / "whole/report.json").read_text()) == whole

    def interrupted_once(workspace, *rest):
        started.append(json.loads(workspace.job.read_text())["task_name"])
        if len(started) == 2:
            raise KeyboardInterrupt
        return run_job(workspace, *rest)

    monkeypatch.setattr("workers.commands.evaluate.load_protocol", lambda: interrupted_once)
    assert evaluate()[0] == 130
    assert evaluate("--direct")[0] == 0  # Another command in between costs the first nothing.
    status, printed, _ = evaluate()
    assert (status, started[4:]) == (0, ["nq_open"])
    assert (tmp_path / "out/earlier-1/tasks/medmcqa/seed-0/items.jsonl").exists()
    assert not (tmp_path / "out/.unfinished").exists()
    assert f"{whole['tasks']['medmcqa']['score']:.4f}" in printed
    for task in whole["tasks"]:
        one, other = (
            tmp_path / out / f"tasks/{task}/seed-0/items.jsonl" for out in ("whole", "out")
        )
        assert one.read_bytes() == other.read_bytes()


def test_a_ratio_is_taken_only_to_a_reference_that_did_the_same_work(evaluate, tmp_path):
    reference = json.loads(evaluate("--direct", "--json", model="reference", out="base")[1])
    own = json.loads(evaluate("--direct", "--json", "--reference", tmp_path / "base")[1])
    scores = [{name: t["score"] for name, t in each["tasks"].items()} for each in (own, reference)]
    assert own["ratio"] == ratio(*scores)
    assert "other items or settings" in evaluate("--reference", tmp_path / "base")[2]
    assert "holds no report.json" in evaluate("--reference", tmp_path)[2]


def test_peak_keeps_for_each_task_the_rate_that_did_best_on_validation(evaluate, tmp_path):
    status, printed, _ = evaluate("--peak", "--rates", "0.1")
    assert status == 0 and "peak at" in printed
    for name, task in json.loads((tmp_path / "out/report.json").read_text())["tasks"].items():
        base, other = (
            json.loads((tmp_path / f"out/tasks/{name}/{run}/report.json").read_text())
            for run in ("seed-0", "rate-0.1/seed-0")
        )
        best = max(base, other, key=lambda run: max(c["validation_score"] for c in run["curve"]))
        assert (task["score"], task["peak_score"]) == (base["score"], best["score"])
        assert task["peak_rate"] == (0.01 if best is base else 0.1)
    assert "cannot go with --direct" in evaluate("--peak", "--direct")[2]


def test_a_vendor_gets_from_a_site_the_number_that_the_consortium_gets(
    evaluate, given, stack, tmp_path
):
    import torch

    from consortium.operations.loading import load_suite

    for name in ("model", "reference"):
        stack.hub.add_model(f"acme/{name}", read_files(given / name))
    suite = load_suite(given / "pair.yaml", data=real_data("tasks"), **CAPS)
    submission = submitting.submit(make_delegate(), suite, "acme/model").submission
    stack.start_worker("--threads", str(torch.get_num_threads()))
    stack.finish(submission)
    result = stack.wait(submission.results.first)

    status, printed, _ = evaluate("--suite", suite.slug, "--site", stack.site)
    own = json.loads((tmp_path / "out/report.json").read_text())
    assert (status, own["ratio"], own["precision"]) == (0, result.ratio, "bfloat16")
    assert f"Ratio to acme/reference: {result.ratio:.4f}" in printed
    with zipfile.ZipFile(tmp_path / "out/evidence.zip") as files:
        evidence = Evidence.model_validate_json(files.read("evidence.json"))
        for run in evidence.runs:
            assert digest_of(files.read(f"{run.folder}/report.json")) == run.report
            assert (run.adapter or "") == result.runs().get(task__digest=run.task_digest).adapter
    assert (evidence.suite_digest, len(evidence.runs)) == (suite.digest, 2)
    with (tmp_path / "out/evidence.zip").open("rb") as file:
        assert self_runs.upload(make_delegate(), file, now=True)[0].ratio == result.ratio
    folders = json.loads(evaluate("--json", "--precision", "bfloat16", out="folders")[1])
    assert folders["tasks"] == own["tasks"]

    for flags, cause in (
        (["--suite", "1.0", "--site", stack.site], "no version '1.0'. It has: pair-sample"),
        (["--suite", suite.slug, "--site", stack.site, "--seed", 0], "--seed cannot go with"),
        (["--suite", suite.slug, "--site", stack.site, "--precision", "float32"], "in bfloat16"),
        (["--suite", suite.slug, "--site", f"http://127.0.0.1:{free_port()}"], "ConnectError"),
        (["--suite", suite.slug, "--site", "example.org"], "must start with https://"),
    ):
        status, _, message = evaluate(*flags)
        assert (status, cause in message) == (1, True), message
