"""The main job, on real processes with PostgreSQL and Redis."""

import json

import httpx2
import pytest
import yaml

from tests.support.jobs import founding_protocol
from tests.support.servers.deployment import deployment
from tests.support.servers.services import wait_until

pytestmark = pytest.mark.slow
SUITE = """
slug: arc
title: ARC
description: Made-up rows in the columns of ARC.
protocol: brief.yaml
reference_model: distilbert/distilgpt2
tasks: [arc_challenge]
"""
ONE_EPOCH = {"epochs": 1, "checkpoints": 2}
CAPS = {"train": 16, "validation": 4, "test": 16}
VENDOR = """
from tests.support import factories
factories.set_bylaws(review_days=0, retest_share=0, retrain_share=0)
print(factories.bearer(factories.make_delegate(kind="vendor"))["Authorization"])
"""


def write_rows(data):
    (folder := data / "arc_challenge").mkdir(parents=True)
    for start, split in enumerate(CAPS):
        rows = (question(number) for number in range(start, 120, len(CAPS)))
        (folder / f"{split}.jsonl").write_text("".join(f"{json.dumps(row)}\n" for row in rows))


def question(number):
    answers = [f"{number - number % 4 + each + 1} stones" for each in range(4)]
    return {
        "question": f"A jar holds {number} stones, and one is added. How many does it hold?",
        "choices": {"text": answers, "label": list("ABCD")},
        "answerKey": "ABCD"[number % 4],
    }


@pytest.mark.timeout(1500)
def test_a_hub_model_submitted_over_http_is_trained_tested_and_ranked(tmp_path):
    write_rows(data := tmp_path / "data")
    (tmp_path / "arc.yaml").write_text(SUITE)
    brief = founding_protocol(name="brief", schedules={"five_epochs": ONE_EPOCH}, caps=CAPS)
    (tmp_path / "brief.yaml").write_text(yaml.safe_dump(brief.to_json()))
    with deployment(tmp_path, CONSORTIUM_TICK_SECONDS=1) as site:
        site.command("load_suite", tmp_path / "arc.yaml", "--data", data)
        worker = site.start_worker("worker", site.command("worker", "add", "first").strip())
        token = site.command("shell", "--no-imports", "--command", VENDOR).strip()
        with httpx2.Client(base_url=f"{site.url}/api/v1/", timeout=120) as api:
            vendor = {"Authorization": token}
            body = {"model": "HuggingFaceTB/SmolLM2-135M", "suite": "arc-sample"}
            receipt = api.post("submissions", json=body, headers=vendor).raise_for_status().json()

            def ranked():
                view = api.get(f"submissions/{receipt['id']}", headers=vendor).json()
                assert view["state"] in ("checking", "queued", "finished"), view
                rows = api.get("suites/arc-sample/leaderboard").json()["items"]
                return len(rows) == 2 and {row["model"]: row for row in rows}

            # The server closes a connection that has been idle for two seconds.
            board = wait_until(ranked, "both models to be ranked", seconds=1200, pause=1)
            row = board["HuggingFaceTB/SmolLM2-135M"]
            logs = api.get(f"submissions/{receipt['id']}/logs", headers=vendor).json()["items"]
            page = api.get(f"{site.url}/suites/arc-sample/board/").text
            runs = worker.home / "runs"
            wait_until(lambda: not any(runs.iterdir()), "finished runs to leave nothing behind")
    assert row["revision"] == receipt["revision"]
    assert row["ratio"] > 0
    assert board["distilbert/distilgpt2"]["ratio"] == pytest.approx(1)
    assert "Step 2 of 2" in logs[-1]["log"]
    assert "HuggingFaceTB/SmolLM2-135M" in page
