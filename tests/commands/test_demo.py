"""The demonstration, with tiny models on a stand-in Hub under the real ones' names."""

import re
import signal
import socket
import sys

import httpx2
import psutil
import pytest

from consortium.operations.demo import cast
from tests.support.environment import free_port
from tests.support.servers.processes import clean_environment, consortium
from tests.support.servers.services import Service, wait_until
from tests.support.servers.stack import tiny_files
from tests.support.stand_ins.hub import stand_in_hub

pytestmark = pytest.mark.slow


def test_it_trains_stops_every_child_on_ctrl_c_and_carries_on(tmp_path):
    port = free_port()
    arguments = ["demo", "--home", tmp_path / "home", "--port", port]
    with stand_in_hub() as hub:
        for name in ("distilbert/distilgpt2", *cast.MODELS):
            hub.add_model(name, tiny_files())
        # A real consortium's database in the environment must not be touched.
        environment = clean_environment(
            HF_ENDPOINT=hub.url, DATABASE_URL="postgres://127.0.0.1:1/x"
        )
        command = [sys.executable, "-m", "consortium", *arguments]
        demo = Service("the demonstration", command, tmp_path / "log", env=environment)
        demo.stop_signal = signal.SIGINT

        def printed(text, times=1):
            wait_until(lambda: not demo.running or demo.output().count(text) >= times, text, 400)
            assert demo.running, demo.output()

        try:
            demo.start()
            printed(" trained\n")
            assert "already running" in consortium(*arguments, check=False).stderr
            children = psutil.Process(demo.process.pid).children(recursive=True)
            demo.stop()
            assert demo.process.returncode == 0
            wait_until(lambda: not any(map(is_alive, children)), "the children to end", 20)

            demo.start()
            printed("Password: ", times=2)
            assert len(set(re.findall("Password: .*", demo.output()))) == 1
            suites = httpx2.get(f"http://127.0.0.1:{port}/api/v1/suites", timeout=60).json()
            assert [(s["slug"], s["demonstration"]) for s in suites["items"]] == [("demo", True)]
        finally:
            demo.stop()


def is_alive(process):
    try:
        return process.status() != psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return False


def test_a_port_in_use_is_refused_before_anything_starts(tmp_path):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        port = taken.getsockname()[1]
        done = consortium("demo", "--home", tmp_path, "--port", port, check=False)
    assert (done.returncode, done.stdout) == (1, "")
    assert f"Cannot listen on port {port}" in done.stderr
