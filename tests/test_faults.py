"""The short forms of `make faults`."""

import json
import subprocess
import sys

import pytest

from tests.support.environment import ROOT, free_port
from tests.support.servers.processes import clean_environment
from tests.support.servers.services import nginx_server, postgres_server, redis_server

pytestmark = [
    pytest.mark.skipif(sys.platform != "linux", reason="the faults are Linux's"),
    pytest.mark.slow,
]


def inject(*arguments):
    command = [sys.executable, "-m", "benchmarks.faults", "--tasks", "1", *arguments]
    done = subprocess.run(
        command, cwd=ROOT, env=clean_environment(), capture_output=True, text=True
    )
    assert done.returncode == 0, done.stdout + done.stderr
    return json.loads(done.stdout)


@pytest.mark.timeout(1500)
def test_faults_on_postgresql_and_redis_change_nothing():
    with postgres_server(), redis_server(), nginx_server(free_port()):
        pass  # This skips the test where they are not installed.
    found = inject(
        "--only",
        "broker_down_at_submission",
        "message_repeated",
        "visibility_timeout",
        "child_killed",
        "broker_emptied",
        "database_restarted",
        "web_killed_during_upload",
        "slow_readers",
        "poisoned_rows",
    )
    assert found["runs"] >= 1
    assert found["resumed"] >= 1


@pytest.mark.timeout(1500)
def test_faults_on_the_embedded_default_change_nothing():
    found = inject(
        "--embedded", "--only", "disk_full", "worker_killed", "message_repeated", "site_outages"
    )
    assert found["runs"] >= 1
    assert found["attempts"]["lost"] >= 1
