"""The main job on real rows, with PostgreSQL, Redis and two worker processes.

A consortium is founded on the nine tasks with small caps, a vendor submits a Hub model, and each
worker audits the other. The result's bundle is verified, and the board's ratio is compared with the
one that the vendor gets from `evaluate --suite --site`.
"""

import argparse
import json
import subprocess
import sys
import tempfile
import time
from collections import Counter
from pathlib import Path

import httpx2

from tests.support.environment import real_data
from tests.support.servers.deployment import deployment
from tests.support.servers.processes import clean_environment
from tests.support.servers.services import wait_until

SUITE = "1.0-sample"
CHARTER = """
organisations:
  - {name: First member, delegates: [first@example.org]}
  - {name: Second member, delegates: [second@example.org]}
chair: first@example.org
suite: "1.0"
pilot_panel: [distilbert/distilgpt2]
bylaws: {review_days: 0, retest_share: 0, retrain_share: 0}
"""
VENDOR = """
from tests.support import factories
print(factories.bearer(factories.make_delegate(kind="vendor"))["Authorization"])
"""


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model", nargs="?", default="HuggingFaceTB/SmolLM2-135M")
    model, started = parser.parse_args().model, time.monotonic()
    caps = ["--max-train", "8", "--max-validation", "4", "--max-test", "16"]
    with tempfile.TemporaryDirectory() as scratch, deployment(folder := Path(scratch)) as site:
        (folder / "charter.yaml").write_text(CHARTER)
        print(site.command("found", folder / "charter.yaml", "--data", real_data("tasks"), *caps))
        for name in ("first", "second"):
            site.start_worker(name, site.command("worker", "add", name).strip())
        token = site.command("shell", "--no-imports", "--command", VENDOR).strip()
        options = {"headers": {"Authorization": token}, "timeout": 120}
        with httpx2.Client(base_url=f"{site.url}/api/v1/", **options) as api:
            body = {"model": model, "suite": SUITE}
            receipt = api.post("submissions", json=body).raise_for_status().json()

            def ranked() -> object:
                view = api.get(f"submissions/{receipt['id']}").json()
                assert view["state"] in ("checking", "queued", "finished"), view
                rows = api.get(f"suites/{SUITE}/leaderboard").json()["items"]
                return next((row for row in rows if row["model"] == model), None)

            row = wait_until(ranked, "the model to be ranked", seconds=4 * 3600, pause=10)
            logs = api.get(f"submissions/{receipt['id']}/logs").json()["items"]
            result = api.get(f"results/{row['result_id']}").json()
            bundle = api.get(f"results/{result['id']}/bundle", follow_redirects=True)
        (folder / "bundle.zip").write_bytes(bundle.content)
        print(site.command("verify", folder / "bundle.zip", "--key", result["key"]))
        outcomes = Counter(audit["outcome"] for audit in result["audits"])
        print(f"It is {result['audit_state']}. Its audits: {dict(outcomes)}")
        fast = sum("Path: packed" in entry["log"] for entry in logs)
        print(f"Ranked {row['rank']} after {time.monotonic() - started:.0f} s: {row['ratio']}")
        print(f"{fast} of its {len(logs)} attempts took the packed path.", flush=True)

        command = [sys.executable, "-m", "workers", "evaluate", model, "--suite", SUITE]
        command += ["--site", site.url, "--out", str(folder / "own")]
        subprocess.run(command, env=clean_environment(OMP_NUM_THREADS=1), check=True)
        own = json.loads((folder / "own" / "report.json").read_text())
    print(f"The board has {row['ratio']}, and the vendor's own run {own['ratio']}.")
    sys.exit(own["ratio"] != row["ratio"] or result["audit_state"] != "checked")


if __name__ == "__main__":
    main()
