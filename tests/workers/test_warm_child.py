"""Which runs share a process, tried on a script that stands where the protocol would."""

import os
from contextlib import closing
from dataclasses import replace

import pytest

from consortium.spec.report import Environment, Report
from tests.support.environment import ROOT
from tests.support.jobs import lay_out_job
from tests.support.servers.services import gone
from tests.support.stand_ins.tiny_models import save_tiny_model
from workers import warm_child
from workers.child import LogTail
from workers.devices import choose_devices
from workers.errors import Stopped
from workers.warm_child import WarmChild
from workers.workspace import Workspace

pytestmark = pytest.mark.slow
ENVIRONMENT = Environment(device="", threads=1, precision="", platform="", libraries={})
SCRIPT = f"""
import itertools, os, pathlib, sys, time
for line in itertools.chain([sys.argv[1]], sys.stdin):
    work = pathlib.Path(line.strip())
    (work / "pid").write_text(str(os.getpid()))
    if work.name == "slow":
        time.sleep(600)
    if work.name == "crash" or (work.name == "graph" and "CONSORTIUM_NO_GRAPHS" not in os.environ):
        os.abort()
    (work / "draft").write_bytes({Report(direct=(), environment=ENVIRONMENT).to_bytes()!r})
    (work / "draft").rename(work / "report.json")
"""


@pytest.fixture
def child(tmp_path, monkeypatch):
    monkeypatch.setenv("PYTHONPATH", os.pathsep.join([str(tmp_path), str(ROOT)]))
    (tmp_path / "script.py").write_text(SCRIPT)
    child = WarmChild(*choose_devices(["cpu"]), module="script")
    yield child
    child.close()


@pytest.fixture
def process_of(child, tmp_path):
    def run(job, model="one", watch=lambda _: None):
        (folder := tmp_path / job).mkdir(exist_ok=True)
        child.run_job(Workspace(folder), tmp_path / model, watch, LogTail(), 60)
        return int((folder / "pid").read_text())

    return run


def test_a_process_is_kept_for_its_own_model_and_for_no_other(process_of):
    first = process_of("a")
    assert process_of("b") == first
    assert process_of("c", model="another") != first and gone(first)


@pytest.mark.parametrize("job", ["crash", "slow"])
def test_no_process_outlives_a_run_that_failed_or_was_cancelled(process_of, job):
    def cancel(_):
        if job == "slow":
            raise Stopped("released", "Enough.")

    first = process_of("a")
    with pytest.raises(Stopped):
        process_of(job, watch=cancel)
    assert gone(first) and process_of("b") != first


def test_an_unused_process_gives_its_memory_back(child, process_of, monkeypatch):
    first = process_of("a")
    child.close_if_unused()
    assert not gone(first)
    monkeypatch.setattr(warm_child, "WARM_SECONDS", 0)
    child.close_if_unused()
    assert gone(first)


def test_on_a_gpu_a_crash_gets_one_more_try_without_graphs(child, process_of):
    with pytest.raises(Stopped, match="signal 6"):
        process_of("graph")
    spec = child.device.spec.model_copy(update={"name": "cuda:0"})
    child.device = replace(child.device, spec=spec)
    assert process_of("graph")
    with pytest.raises(Stopped, match="signal 6"):
        process_of("crash")


def test_a_warm_process_gives_the_bytes_of_a_cold_one(tmp_path):
    model, (device,) = save_tiny_model(tmp_path / "model", "llama"), choose_devices(["cpu"])
    with closing(WarmChild(device)) as child:
        cold = child.run_job(lay_out_job(tmp_path / "cold"), model, lambda _: None, LogTail())
    log = LogTail()
    with closing(WarmChild(device)) as child:
        for name, written in (("before", True), ("warm", False)):
            workspace = lay_out_job(tmp_path / name, written=written)
            warm = child.run_job(workspace, model, lambda _: None, log, 600)
    assert "still loaded" in log.text and cold.adapter
    assert (warm.adapter, warm.direct, warm.trained) == (cold.adapter, cold.direct, cold.trained)
