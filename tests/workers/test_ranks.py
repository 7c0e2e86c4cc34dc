"""A group's ranks live and die together: tried on scripts, and then on the protocol itself."""

import json
import os
import time
from contextlib import closing
from dataclasses import replace

import pytest

from consortium.spec.report import Environment, Report
from tests.support.environment import ROOT
from tests.support.jobs import lay_out_job
from tests.support.servers.services import gone
from tests.support.stand_ins import failing_rank
from tests.support.stand_ins.tiny_models import save_tiny_model
from workers import child as child_module
from workers import ranks
from workers.child import LogTail
from workers.devices import Gpu, choose_devices
from workers.errors import Stopped
from workers.protocol.switches import CANNOT_SPLIT, NO_SPLIT, OUT_OF_MEMORY, SHORTAGES, UNSPLIT
from workers.warm_child import WarmChild
from workers.workspace import Workspace

pytestmark = pytest.mark.slow
ENVIRONMENT = Environment(device="", threads=1, precision="", platform="", libraries={})
# It notes its start, does what the test says, and then waits for the others as a rank would.
SCRIPT = f"""
import itertools, json, os, pathlib, sys, time
rank, ranks = (int(os.environ.get(name, 0)) for name in ("LOCAL_RANK", "CONSORTIUM_RANKS"))
for line in itertools.chain([sys.argv[1]], sys.stdin):
    work = pathlib.Path(line.strip())
    with (work / "starts").open("a") as starts:
        starts.write(json.dumps(dict(os.environ, pid=os.getpid())) + "\\n")
    if rank == 0:
        (work / "progress.json").write_text('{{"phase": "training", "fraction": 0}}')
    exec((work / "deed.py").read_text())
    (work / f"done-{{os.getpid()}}").touch()
    while len(list(work.glob("done-*"))) < ranks:
        time.sleep(0.01)
    if rank == 0:
        (work / "draft").write_bytes({Report(direct=(), environment=ENVIRONMENT).to_bytes()!r})
        (work / "draft").rename(work / "report.json")
"""


@pytest.fixture
def child(tmp_path, monkeypatch):
    monkeypatch.setenv("PYTHONPATH", os.pathsep.join([str(tmp_path), str(ROOT)]))
    monkeypatch.setattr(child_module, "ENDING_SECONDS", 0.5)
    (tmp_path / "script.py").write_text(SCRIPT)
    with closing(WarmChild(*choose_devices(["cpu:0,1"]), module="script")) as child:
        yield child


@pytest.fixture
def run(child, tmp_path):
    """Gives why the run stopped, if it did, and the environment of each process that took it."""

    def run(deed="", job="job"):
        (folder := tmp_path / job).mkdir()
        (folder / "deed.py").write_text(deed)
        stop = None
        try:
            child.run_job(Workspace(folder), tmp_path, lambda _: None, LogTail(), 60)
        except Stopped as error:
            stop = error
        return stop, [json.loads(line) for line in (folder / "starts").read_text().splitlines()]

    return run


def test_ranks_are_kept_warm_and_get_the_settings_of_their_network(run, monkeypatch):
    monkeypatch.setenv("NCCL_P2P_DISABLE", "1")
    monkeypatch.setenv("GLOO_SOCKET_IFNAME", "eth0")
    (_, first), (_, second) = run(), run(job="next")
    assert len(first) == 2 and {each["pid"] for each in first} == {each["pid"] for each in second}
    settings = {(each["NCCL_P2P_DISABLE"], each["GLOO_SOCKET_IFNAME"]) for each in first}
    assert settings == {("1", "lo")}


@pytest.mark.parametrize(
    ("deed", "cause"),
    [
        ("time.sleep(0.2); os.kill(os.getpid(), 9)", "killed by signal 9"),
        ("time.sleep(600)", "Rank 1 of 2 has stopped working"),
    ],
)
def test_a_rank_that_dies_or_hangs_stops_all_as_our_fault(run, monkeypatch, deed, cause):
    monkeypatch.setattr(ranks, "PATIENCE_SECONDS", 1)
    stop, starts = run(f"if rank: {deed}")
    assert stop.reason == "infrastructure" and cause in str(stop)
    assert all(gone(each["pid"]) for each in starts)


def test_the_memory_limit_is_for_all_ranks_together(child, run):
    child.device = replace(child.device, host_memory_bytes=3 * 2**26)
    stop, starts = run(
        "held = b'x' * 2**27; (work / 'progress.json').unlink(missing_ok=True)\n"
        "time.sleep(600 if ranks else 0.3)"
    )
    assert stop is None and starts[-1][UNSPLIT] == "its shares ran out of memory"


def test_short_of_memory_all_start_again_with_less_and_at_last_as_one_process(run):
    # The rank that has lost the other ends first.
    stop, starts = run(f"if ranks: time.sleep(0.2 * rank); sys.exit([1, {OUT_OF_MEMORY}][rank])")
    assert stop is None
    assert [each.get(SHORTAGES) for each in starts[:-1]] == [None, None, "1", "1", "2", "2"]
    assert "LOCAL_RANK" not in starts[-1]


def test_a_model_that_cannot_be_split_is_tried_only_once_and_then_stays_warm(run):
    deed = f"if ranks: sys.exit({CANNOT_SPLIT})"
    (stop, first), (_, second) = run(deed), run(deed, job="next")
    assert stop is None and len(first) == 3 and second == first[-1:]


def test_unlike_cards_and_an_operators_word_keep_a_model_in_one_process(child, run, monkeypatch):
    alike = child.device
    child.device = replace(alike, cards=(Gpu("a", "L4", 1), Gpu("b", "H100", 2)))
    assert [each[UNSPLIT] for each in run()[1]] == ["the GPUs are not alike"]
    child.close()
    child.device = alike
    monkeypatch.setenv(NO_SPLIT, "1")
    assert [each[UNSPLIT] for each in run(job="next")[1]] == [f"{NO_SPLIT} is set"]


def test_a_run_goes_on_after_a_kill_and_a_shortage_to_the_numbers_of_one_process(
    tmp_path, monkeypatch
):
    from workers.protocol.run import run_job

    monkeypatch.setenv("PYTHONPATH", str(ROOT))
    model, log = save_tiny_model(tmp_path / "model", "llama"), LogTail()
    alone, split = (lay_out_job(tmp_path / name) for name in ("alone", "split"))
    expected = run_job(alone, model, lambda _: None)
    failing_rank.plan_faults(split, (0, "dies", "training"), (1, "runs out of memory", "training"))

    with closing(WarmChild(*choose_devices(["cpu:0,1"]), module=failing_rank.__name__)) as child:
        with pytest.raises(Stopped, match="signal 9") as stop:
            child.run_job(split, model, lambda _: None, log)
        assert time.time() - (split.root / "struck").stat().st_mtime < 60
        assert stop.value.reason == "infrastructure" and not split.failure.exists()
        report = child.run_job(split, model, lambda _: None, log)

    assert "Resuming from step 3." in log.text and "Resuming from step 6." in log.text
    assert report.environment.paths["memory"].startswith("at most 512 tokens")
    assert (report.environment.devices, report.environment.layout) == (2, "tensor parallel")
    found, wanted = map(failing_rank.numbers, (report, expected))
    assert report.adapter and found == pytest.approx(wanted, abs=1e-4)
