"""Supervision, tried on small scripts that stand where the protocol's process would."""

import json
import os
import signal
import subprocess
import sys
import textwrap

import psutil
import pytest

from consortium.spec.queue import LOG_CHARACTERS
from tests.support.environment import ROOT
from tests.support.servers.services import gone, wait_until
from workers.child import LogTail
from workers.devices import choose_devices
from workers.errors import Stopped
from workers.warm_child import WarmChild
from workers.workspace import Workspace

PRELUDE = """
import json, os, pathlib, subprocess, sys, time
work = pathlib.Path(sys.argv[1])
def announce(*pids):
    (work / "draft").write_text(json.dumps(pids))
    (work / "draft").rename(work / "pids")
"""
WITH_GRANDCHILD = """
announce(os.getpid(), subprocess.Popen(["sleep", "600"]).pid)
time.sleep(600)
"""


@pytest.fixture
def script(tmp_path, monkeypatch):
    monkeypatch.setenv("PYTHONPATH", os.pathsep.join([str(tmp_path), str(ROOT)]))
    return lambda code: (tmp_path / "script.py").write_text(PRELUDE + textwrap.dedent(code))


@pytest.fixture
def stopped(script, tmp_path):
    def run(code, memory_bytes=None, watch=lambda _: None, log=None, **options):
        script(code)
        child = WarmChild(*choose_devices(["cpu"], memory_bytes), module="script")
        with pytest.raises(Stopped) as caught:
            child.run_job(Workspace(tmp_path), tmp_path, watch, log or LogTail(), **options)
        return caught.value

    return run


def test_the_child_gets_no_token_and_is_offline(stopped, monkeypatch):
    for name in ("HF_TOKEN", "CONSORTIUM_WORKER_TOKEN", "CELERY_BROKER_URL", "AWS_SECRET"):
        monkeypatch.setenv(name, "hunter2")
    log = LogTail()
    stopped("print(json.dumps(dict(os.environ)))", log=log)
    assert "hunter2" not in log.text
    assert json.loads(log.text)["HF_HUB_OFFLINE"] == "1"


def test_the_child_says_whose_fault_a_failure_is(stopped):
    stop = stopped("""
        failure = {"reason": "model", "cause": "The loss is NaN."}
        (work / "failure.json").write_text(json.dumps(failure))
        sys.exit(1)
    """)
    assert (stop.reason, str(stop)) == ("model", "The loss is NaN.")


@pytest.mark.parametrize(
    ("code", "cause"),
    [
        ("os.kill(os.getpid(), 9)", "killed by signal 9"),
        ("raise SystemExit(3)", "ended with status 3"),
        ("(work / 'report.json').write_text('{')", "malformed"),
    ],
)
def test_an_unexplained_end_is_not_blamed_on_the_model(stopped, tmp_path, code, cause):
    (tmp_path / "failure.json").write_text('{"reason": "model", "cause": "An earlier attempt."}')
    stop = stopped(code)
    assert stop.reason == "infrastructure"
    assert cause in str(stop)


def test_a_run_past_its_time_limit_is_stopped(stopped):
    assert stopped("time.sleep(600)", time_limit_seconds=0.1).reason == "time"


def test_a_run_past_its_memory_limit_is_stopped(stopped):
    stop = stopped("held = b'x' * 2**27; time.sleep(600)", memory_bytes=2**26)
    assert stop.reason == "memory"
    assert "0.0625 GiB" in str(stop)


def test_only_the_end_of_a_flood_of_output_is_kept(stopped):
    log = LogTail()
    stopped(r"os.write(1, b'\xff'); print('é' * 500_000); print('last')", log=log)
    assert len(log.text) == LOG_CHARACTERS
    assert log.text.endswith("éé\nlast\n")


def test_whatever_the_watcher_raises_kills_the_child_and_its_children(stopped, tmp_path):
    def watch(progress):
        if (tmp_path / "pids").exists():
            raise Stopped("released", "Enough.")

    stopped(WITH_GRANDCHILD, watch=watch)
    pids = json.loads((tmp_path / "pids").read_text())
    assert wait_until(lambda: all(map(gone, pids)), "both to die", 10)


def test_the_child_dies_with_a_parent_that_is_killed(script, tmp_path):
    script(WITH_GRANDCHILD)
    code = f"""
        from pathlib import Path
        from workers.child import LogTail
        from workers.devices import choose_devices
        from workers.warm_child import WarmChild
        from workers.workspace import Workspace
        work = Path({str(tmp_path)!r})
        child = WarmChild(*choose_devices(["cpu"]), module="script")
        child.run_job(Workspace(work), work, id, LogTail())
    """
    with subprocess.Popen([sys.executable, "-c", textwrap.dedent(code)]) as parent:
        wait_until((tmp_path / "pids").exists, "the child to start")
        pids = json.loads((tmp_path / "pids").read_text())
        assert all(map(psutil.pid_exists, pids))
        parent.send_signal(signal.SIGKILL)
    assert wait_until(lambda: all(map(gone, pids)), "both to die", 10)
