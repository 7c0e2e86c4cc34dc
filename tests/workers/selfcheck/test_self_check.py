"""A device proves itself in a real child, and its word against a model counts only then."""

import json
import os
import sys
import threading
from contextlib import closing
from types import SimpleNamespace

import pytest

from consortium.runs.models import Attempt, Device
from consortium.runs.submissions import submitting
from consortium.spec.errors import Refusal
from consortium.spec.grading import Output
from consortium.spec.release import PROCEDURE, release
from consortium.spec.report import Checkpoint, Environment, Report
from tests.support.environment import ROOT
from tests.support.factories import make_delegate
from tests.support.servers.services import wait_until
from tests.support.stand_ins.hub import read_files
from tests.support.stand_ins.tiny_models import ARCHITECTURES, edited_copy, save_tiny_model
from workers import devices
from workers.child import Child, LogTail
from workers.commands import main
from workers.daemon import fitness
from workers.daemon.fitness import CHECKING, Fitness
from workers.devices import choose_devices, parse_gpus
from workers.errors import Stopped
from workers.protocol.switches import NO_GRAPHS
from workers.selfcheck import on_ranks, self_check
from workers.selfcheck.findings import Finding, Findings
from workers.workspace import Workspace

pytestmark = pytest.mark.slow

# Python imports this in every process that has its folder on PYTHONPATH.
FAULTY_WHILE_FLAGGED = """
import pathlib, sys
if "workers.tether" in sys.orig_argv and pathlib.Path(__file__).with_name("flag").exists():
    import torch
    torch.nn.functional.scaled_dot_product_attention = lambda query, *_, **__: query * torch.nan
"""
FAILS_AT_FIRST = """
import json, os, pathlib, sys
def write(**finding):
    found = {"checks": [{"name": "toy", **finding}]}
    pathlib.Path(sys.argv[1], "findings.json").write_text(json.dumps(found))
write(ok=True) if "earlier process" in os.environ["CONSORTIUM_NO_GRAPHS"] else FAIL
"""


@pytest.fixture
def check(monkeypatch, tmp_path, capsys):
    def command(*flags):
        words = ["consortium-worker", "check", "--home", tmp_path / "home", *flags]
        monkeypatch.setattr(sys, "argv", list(map(str, words)))
        return main(), capsys.readouterr().out

    return command


def test_a_sound_group_passes_in_each_precision_and_leaves_only_its_file(check, tmp_path):
    status, printed = check("--device", "cpu:0,1", "--json", "--out", tmp_path / "found.json")
    found = json.loads(printed)
    [device] = found["devices"]
    assert (status, device["device"], device["ok"]) == (0, "cpu:0,1", True)
    names = {each["name"] for each in device["checks"]}
    for precision in ("float32", "bfloat16"):
        assert {f"toy llama in {precision}", f"toy mixtral on 2 ranks in {precision}"} < names
    assert (found["release"], device["environment"]["procedure"]) == (release(), PROCEDURE)
    assert json.loads((tmp_path / "found.json").read_text()) == found
    assert not any((tmp_path / "home").iterdir())


@pytest.mark.parametrize(
    ("changes", "cause"),
    [
        ({"layout": "one process, since its gradients differ"}, "It ran one process, since"),
        ({"score": -2.001}, "Its scoring differs from one process's by 5.0e-04"),
        ({"loss": 1.001}, "Its training differs"),
    ],
)
def test_ranks_fail_unless_they_split_the_model_and_give_one_processes_numbers(changes, cause):
    def report(layout="tensor parallel", score=-2.0, loss=1.0):
        machine = {"device": "", "threads": 1, "platform": "", "libraries": {}}
        return Report.model_construct(
            direct=[Output.model_construct(loglikelihoods=[score])],
            curve=[Checkpoint(step=step, validation_score=0, loss=loss) for step in (0, 1)],
            environment=Environment(precision="float32", layout=layout, **machine),
        )

    assert on_ranks.compare(report(), report(layout=None))["scoring_error"] == 0
    with pytest.raises(Refusal, match=cause):
        on_ranks.compare(report(**changes), report(layout=None))


def test_a_gpu_that_torch_cannot_use_fails_and_is_not_run_on_the_processor(check, monkeypatch):
    monkeypatch.setattr(devices, "find_gpus", lambda: parse_gpus("GPU-gone, Tesla T4, 15360", None))
    status, printed = check("--thorough", "--out", os.devnull + "/found.json")
    assert (status, printed) == (1, "")
    status, printed = check()
    assert status == 1
    assert "FAILED device: torch can use 0 of its 1 GPUs" in printed
    assert "toy" not in printed


def test_a_child_that_dies_fails_the_check(tmp_path, monkeypatch):
    monkeypatch.setattr(self_check, "TRIALS", "no_such_module")
    found = self_check.check_device(choose_devices(["cpu"])[0], tmp_path / "scratch")
    assert found.failure == "starting: The process ended with status 1."
    assert "no_such_module" in found.log


@pytest.mark.parametrize(
    ("with_graphs", "switch", "names"),
    [
        ("os.abort()", "", ["toy", "graphs"]),
        ("write(ok=False, unexplained=True)", "", ["toy", "graphs"]),
        ("write(ok=False)", "", ["toy"]),
        ("os.abort()", "the operator says so", ["starting"]),
    ],
)
def test_on_a_gpu_only_an_unexplained_failure_gets_a_second_try_without_graphs(
    tmp_path, monkeypatch, with_graphs, switch, names
):
    (tmp_path / "script.py").write_text(FAILS_AT_FIRST.replace("FAIL", with_graphs))
    monkeypatch.setenv("PYTHONPATH", os.pathsep.join([str(tmp_path), str(ROOT)]))
    monkeypatch.setenv(NO_GRAPHS, switch)
    monkeypatch.setattr(self_check, "TRIALS", "script")
    monkeypatch.setattr(devices, "find_gpus", lambda: parse_gpus("GPU-a, Tesla T4, 15360", None))
    found = self_check.check_device(choose_devices(["cuda:0"])[0], tmp_path / "scratch")
    assert [each.name for each in found.checks] == names
    assert (found.failure is None) == ("graphs" in names)


def test_no_architecture_asks_the_hub_or_a_compiler_for_a_kernel_on_cuda(tmp_path, monkeypatch):
    for architecture in ARCHITECTURES:
        save_tiny_model(tmp_path / "models" / architecture, architecture)
    asking = save_tiny_model(tmp_path / "models" / "asking", "mixtral") / "config.json"
    kernels = {"attn_implementation": "kernels-community/flash-attn2"}
    kernels |= {"experts_implementation": "sonicmoe"}
    asking.write_text(json.dumps(json.loads(asking.read_text()) | kernels))
    monkeypatch.setenv("PYTHONPATH", str(ROOT))
    command, log = ["tests.workers.as_on_cuda", str(tmp_path), str(tmp_path / "models")], LogTail()
    workspace = Workspace(tmp_path)
    with closing(Child(command, workspace, *choose_devices(["cpu"]), log)) as child:
        child.follow(workspace, lambda _: None, 500)
    assert (tmp_path / "loaded.json").exists(), log.text
    found = json.loads((tmp_path / "loaded.json").read_text())
    assert found["outcomes"].keys() == {*ARCHITECTURES, "asking"}
    assert {each for both in found["outcomes"].values() for each in both} == {"sdpa", "eager"}
    assert (found["asked"], found["compiles"]) == ([], False)


@pytest.fixture
def scripted(monkeypatch, tmp_path):
    """A device's fitness, and the list of the causes for which its next checks fail, or None."""
    causes = []

    def check_device(*_, **__):
        cause = causes.pop(0)
        return Findings(checks=[Finding(name="toy", ok=cause is None, cause=cause)])

    monkeypatch.setattr(fitness, "check_device", check_device)
    return Fitness(choose_devices(["cpu"])[0], tmp_path, threading.Event()), causes


def test_a_device_is_unfit_until_it_passes_and_is_tried_again_later(scripted, monkeypatch):
    device, causes = scripted
    causes += ["It is\nwrong. " * 50, None]
    assert device.unfit == CHECKING
    device.check_if_due()
    wait_until(lambda: device.unfit != CHECKING, "the check")
    assert device.unfit.startswith("Its self-check failed at toy: It is wrong.")
    assert len(device.unfit) == 200
    device.check_if_due()
    assert causes == [None]
    monkeypatch.setattr(fitness, "VALID_SECONDS", 0)
    wait_until(lambda: device.check_if_due() or device.unfit is None, "the second check")


def test_a_failed_check_stands_briefly_at_first_and_longer_each_time(scripted, monkeypatch):
    device, causes = scripted
    causes += ["The disk is full.", "The disk is full.", None]
    clock = SimpleNamespace(monotonic=lambda: now)
    monkeypatch.setattr(fitness, "time", clock)
    for now, left in [(0, 2), (14, 2), (16, 1), (45, 1), (47, 0)]:
        threads = set(threading.enumerate())
        device.check_if_due()
        for check in set(threading.enumerate()) - threads:
            check.join()
        assert len(causes) == left, now
    assert device.unfit is None


def test_each_models_first_failure_is_checked_and_blamed_only_by_a_sound_device(scripted):
    device, causes = scripted
    causes += [None, "It is wrong."]
    nan, outage = Stopped("model", "The loss is NaN."), Stopped("hub", "The Hub is down.")
    assert device.review("first", nan) is device.review("first", nan) is nan
    assert device.review("second", outage) is outage
    assert causes == ["It is wrong."]
    ours = device.review("second", nan)
    assert ours.reason == "infrastructure"
    assert "It is wrong." in str(ours) and "The loss is NaN." in str(ours)


def test_a_device_that_breaks_blames_no_model_takes_no_run_and_says_why(stack, client, tmp_path):
    (tmp_path / "site").mkdir()
    (tmp_path / "site" / "sitecustomize.py").write_text(FAULTY_WHILE_FLAGGED)
    suite, vendor = stack.make_suite(), make_delegate(kind="vendor")
    stack.start_worker(PYTHONPATH=os.pathsep.join([str(tmp_path / "site"), str(ROOT)]))
    sound = save_tiny_model(tmp_path / "sound", "llama")
    holed = edited_copy(sound, tmp_path / "holed", lambda weights: weights.pop("lm_head.weight"))
    for folder in (sound, holed):
        stack.hub.add_model(f"acme/{folder.name}", read_files(folder))

    broken = submitting.submit(vendor, suite, "acme/holed").submission
    assert stack.wait(broken.runs.filter(state="failed").first).fault == "model"

    (tmp_path / "site" / "flag").touch()
    innocent = submitting.submit(vendor, suite, "acme/sound").submission
    attempt = stack.wait(Attempt.objects.filter(run__in=innocent.runs.all(), outcome__gt="").first)
    assert (attempt.outcome, "NaN" in attempt.cause) == ("infrastructure", True)
    stack.wait(Device.objects.filter(unfit__contains="failed").exists)
    assert "Its self-check failed at toy gpt2 in float32" in client.get("/queue/").text
    run = innocent.runs.get()
    assert (run.state, run.attempts.count()) == ("queued", 1)
