"""What deploy/ has for Slurm and Kubernetes."""

import argparse
import subprocess
import sys
from pathlib import Path

import httpx2
import kubernetes_validate
import pytest
import yaml
from cloudcoil.models.keda import v1alpha1 as keda

from tests.support.environment import ROOT
from tests.support.servers.deployment import deployment
from tests.support.servers.processes import clean_environment
from tests.support.servers.services import wait_until
from tests.support.servers.slurm import slurm_cluster
from tests.support.servers.stack import tiny_files
from tests.support.stand_ins import braked_worker
from tests.support.stand_ins.hub import stand_in_hub
from workers.commands import start

FOUNDING = """
from tests.support import factories as make
make.set_bylaws(review_days=0, retest_share=0, retrain_share=0)
make.make_suite("1.0", [make.make_task(train=80, schedule="five_epochs")], reference_skill=0.99)
print(make.bearer(make.make_delegate())["Authorization"])
"""
# In the place of `consortium-worker`, for a job that must still be training when it is cancelled.
BRAKED = f"""#!/bin/bash
echo 0.5 > "$3/brake"
SKIP_SELF_CHECK=1 exec {sys.executable} -m {braked_worker.MODULE} "$@"
"""


@pytest.mark.slow
def test_slurm_jobs_with_no_broker_hand_a_run_on_and_finish_a_submission(tmp_path):
    """On PostgreSQL and behind nginx, with Redis down. A worker outside Slurm does the audit."""
    (scratch := tmp_path / "scratch").mkdir()
    (shim := tmp_path / "consortium-worker").write_text(BRAKED)
    shim.chmod(0o755)
    with (
        stand_in_hub() as hub,
        deployment(tmp_path, nginx=True, HF_ENDPOINT=hub.url, CONSORTIUM_TICK_SECONDS=1) as site,
        slurm_cluster() as slurm,
    ):
        site.redis.kill()
        hub.add_model("acme/tiny", tiny_files())
        member = {"Authorization": site.command("shell", "--no-imports", "-c", FOUNDING).strip()}
        api = httpx2.Client(
            base_url=f"{site.url}/api/v1/", headers=member | {"Connection": "close"}
        )
        settings = slurm.environment | {
            "CONSORTIUM_URL": site.url,
            "CONSORTIUM_WORKER_TOKEN": site.command("worker", "add", "cluster").strip(),
            "CONSORTIUM_SCRATCH": scratch,
            "CONSORTIUM_IDLE_SECONDS": 3,
            "HF_ENDPOINT": hub.url,
        }

        def from_cron(programs):
            command = [ROOT / "deploy/slurm/on-demand.sh", "2", "--time=30", "--mem=6G"]
            environment = clean_environment(**settings, PATH=f"{programs}:/usr/bin:/bin")
            subprocess.run(command, env=environment, cwd=tmp_path, check=True)
            return slurm.jobs()

        def all_have_left():
            return not slurm.run("squeue", "-h")

        assert from_cron(tmp_path) == {}
        receipt = api.post("submissions", json={"model": "acme/tiny", "suite": "1.0"}).json()
        [first] = from_cron(tmp_path)
        wait_until(lambda: any(scratch.glob("*/held")), "the job to be training")
        slurm.run("scancel", first)
        wait_until(all_have_left, "the job to leave")

        [second] = from_cron(Path(sys.executable).parent).keys() - {first}
        wait_until(all_have_left, "the next job to leave", pause=0.5)
        assert slurm.jobs()[second] == ("COMPLETED", 0) and not any(scratch.iterdir())
        last, handed_on = api.get(f"submissions/{receipt['id']}/logs").json()["items"]
        assert handed_on["outcome"] == "released" and "Resuming from step" in last["log"]
        assert api.get(f"submissions/{receipt['id']}").json()["state"] == "finished"
        assert len(from_cron(tmp_path)) == 2, "its audits wait, but not for this worker"

        token = site.command("worker", "add", "spot").strip()
        spot = site.start_worker("spot", token, None, "--max-runs", "1", polls=True)
        assert spot.process.wait(120) == 0
        given = api.get("ledger").json()["given"]
        assert {line["what"] for line in given} == {"cluster", "spot"}


def test_the_kubernetes_manifests_pass_their_schemas():
    text = (ROOT / "deploy/kubernetes/workers.yaml").read_text()
    namespace, *of_keda = yaml.safe_load_all(text)
    job = {"apiVersion": "batch/v1", "kind": "Job", "spec": of_keda[-1]["spec"]["jobTargetRef"]}
    of_keda[-1]["spec"]["jobTargetRef"] = {"template": {}}  # Kubernetes' own schema is stricter.
    for document in of_keda:
        read = getattr(keda, document["kind"]).model_validate(document)
        assert read.model_dump(by_alias=True, exclude_unset=True) == document, "no key is unknown"
    for document in (namespace, job | {"metadata": {"name": "worker"}}):
        kubernetes_validate.validate(document, "1.35", strict=True)

    start.configure(parser := argparse.ArgumentParser())
    command = job["spec"]["template"]["spec"]["containers"][0]["command"]
    assert parser.parse_args(command[2:]).exit_when_idle
