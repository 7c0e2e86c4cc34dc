"""The main job, and the short forms of `make faults`, on real processes."""

import json
import subprocess
import sys

import httpx2
import pytest
import yaml

from tests.support.deployment import deployment
from tests.support.environment import ROOT, real_data
from tests.support.jobs import founding_protocol
from tests.support.processes import clean_environment
from tests.support.services import postgres_server, redis_server, wait_until

SUITE = """
slug: arc
title: ARC
description: Real rows, few of them.
protocol: brief.yaml
reference_model: EleutherAI/pythia-70m-deduped
tasks: [arc_challenge]
"""
ONE_EPOCH = {"epochs": 1, "checkpoints": 2}
CAPS = {"train": 16, "validation": 4, "test": 16}
VENDOR = """
from tests.support import factories
factories.set_bylaws(review_days=0, retest_share=0, retrain_share=0)
print(factories.bearer(factories.make_delegate(kind="vendor"))["Authorization"])
"""


@pytest.mark.timeout(1500)
def test_a_hub_model_submitted_over_http_is_trained_tested_and_ranked(tmp_path):
    data = real_data("tasks")
    (tmp_path / "arc.yaml").write_text(SUITE)
    brief = founding_protocol(name="brief", schedules={"five_epochs": ONE_EPOCH}, caps=CAPS)
    (tmp_path / "brief.yaml").write_text(yaml.safe_dump(brief.to_json()))
    with deployment(tmp_path, CONSORTIUM_TICK_SECONDS=1) as site:
        site.command("load_suite", tmp_path / "arc.yaml", "--data", data)
        worker = site.start_worker("worker", site.command("worker", "add", "first").strip())
        token = site.command("shell", "--no-imports", "--command", VENDOR).strip()
        with httpx2.Client(base_url=f"{site.url}/api/v1/", timeout=120) as api:
            vendor = {"Authorization": token}
            body = {"model": "distilbert/distilgpt2", "suite": "arc-sample"}
            receipt = api.post("submissions", json=body, headers=vendor).raise_for_status().json()

            def ranked():
                view = api.get(f"submissions/{receipt['id']}", headers=vendor).json()
                assert view["state"] in ("checking", "queued", "finished"), view
                rows = api.get("suites/arc-sample/leaderboard").json()["items"]
                return len(rows) == 2 and {row["model"]: row for row in rows}

            board = wait_until(ranked, "both models to be ranked", seconds=1200, pause=2)
            row = board["distilbert/distilgpt2"]
            logs = api.get(f"submissions/{receipt['id']}/logs", headers=vendor).json()["items"]
            page = api.get(f"{site.url}/suites/arc-sample/board/").text
    assert row["revision"] == receipt["revision"]
    assert row["ratio"] > 0
    assert board["EleutherAI/pythia-70m-deduped"]["ratio"] == pytest.approx(1)
    assert "Step 2 of 2" in logs[-1]["log"]
    assert "distilbert/distilgpt2" in page
    assert not list((worker.home / "runs").iterdir()), "a finished run leaves nothing behind"


def inject(*arguments):
    command = [sys.executable, "-m", "benchmarks.faults", "--tasks", "1", *arguments]
    done = subprocess.run(
        command, cwd=ROOT, env=clean_environment(), capture_output=True, text=True
    )
    assert done.returncode == 0, done.stdout + done.stderr
    return json.loads(done.stdout)


linux_only = pytest.mark.skipif(sys.platform != "linux", reason="the faults are Linux's")


@linux_only
@pytest.mark.timeout(1500)
def test_faults_on_postgresql_and_redis_change_nothing():
    with postgres_server(), redis_server():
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
    )
    assert found["runs"] >= 1
    assert found["resumed"] >= 1


@linux_only
@pytest.mark.timeout(1500)
def test_faults_on_the_embedded_default_change_nothing():
    found = inject("--embedded", "--only", "disk_full", "worker_killed", "message_repeated")
    assert found["runs"] >= 1
    assert found["attempts"]["lost"] >= 1
