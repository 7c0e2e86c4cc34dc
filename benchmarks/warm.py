"""How long a loaded model takes from getting its next job to starting on the first test item."""

import argparse
import tempfile
import time
from pathlib import Path

from tests.support.environment import real_data
from workers.evaluation.local_runs import job_for
from workers.evaluation.model_source import find_model
from workers.evaluation.suite_source import from_files
from workers.protocol.startup import load_protocol
from workers.workspace import Workspace


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model", nargs="?", default="distilbert/distilgpt2")
    parser.add_argument("--rows", type=int, help="a cap on each split")
    arguments = parser.parse_args()
    caps = dict.fromkeys(("max_train", "max_validation", "max_test"), arguments.rows)
    suite = from_files("1.0", None, real_data("tasks"), lambda _: None, **caps)
    (pinned, folder), started = find_model(arguments.model), time.process_time()
    load_protocol()
    from workers.protocol.run import Run
    from workers.protocol.warm import WarmModel

    warm = WarmModel()
    for frozen in [suite.tasks[-1], *suite.tasks]:
        with tempfile.TemporaryDirectory() as scratch:
            job = job_for(frozen.task, "train", pinned, suite.protocol, seed=0)
            workspace = Workspace(Path(scratch))
            workspace.prepare(job, frozen.snapshots.__getitem__)
            name = job.task_name if warm.proofs else "a new process"
            Run(workspace, folder, lambda _: None, warm)
        rows = len(frozen.train) + len(frozen.validation) + len(frozen.test)
        print(f"{name:15} {rows:6,} rows  {time.process_time() - started:5.2f} s", flush=True)
        started = time.process_time()


if __name__ == "__main__":
    main()
