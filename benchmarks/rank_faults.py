"""Make one of two ranks fail, in each way and at each moment, and see the run end well after all.

For each it prints how long the ranks took to be gone, what was made of it, and how far the
finished run's losses and log-likelihoods lie from those of one process.
"""

import argparse
import os
import tempfile
import time
from contextlib import closing
from itertools import product
from pathlib import Path

import psutil

from consortium.spec.report import Progress, Report
from tests.support.environment import ROOT
from tests.support.jobs import lay_out_job
from tests.support.stand_ins import failing_rank
from tests.support.stand_ins.tiny_models import save_tiny_model
from workers.child import LogTail
from workers.devices import choose_devices
from workers.errors import Stopped
from workers.protocol.startup import load_protocol
from workers.warm_child import WarmChild
from workers.workspace import Workspace


def suffer(workspace: Workspace, model: Path) -> tuple[float, str, Report]:
    struck, verdict = workspace.root / "struck", "tried again at once"
    first: list[psutil.Process] = []
    last_seen = 0.0

    def watch(_: Progress) -> None:
        nonlocal last_seen
        first.extend([] if first else psutil.Process().children())
        if any(each.is_running() for each in first):
            last_seen = time.time()

    with closing(WarmChild(choose_devices(["cpu:0,1"])[0], failing_rank.__name__)) as child:
        try:
            report = child.run_job(workspace, model, watch, LogTail())
        except Stopped as stop:
            last_seen, verdict = time.time(), stop.reason
            report = child.run_job(workspace, model, watch, LogTail())
    return last_seen - struck.stat().st_mtime, verdict, report


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--faults", nargs="+", default=list(failing_rank.FAULTS))
    parser.add_argument("--moments", nargs="+", default=list(failing_rank.MOMENTS))
    arguments = parser.parse_args()
    os.environ["PYTHONPATH"] = str(ROOT)
    with tempfile.TemporaryDirectory() as scratch:
        run_job, model = load_protocol(), save_tiny_model(Path(scratch, "model"), "llama")
        expected = run_job(lay_out_job(Path(scratch, "alone")), model, lambda _: None)
        for number, (fault, moment) in enumerate(product(arguments.faults, arguments.moments)):
            if (fault, moment) == ("spins", "reading"):  # It looks like work, for half an hour.
                continue
            workspace, rank = lay_out_job(Path(scratch, str(number))), number % 2
            failing_rank.plan_faults(workspace, (rank, fault, moment))
            seconds, verdict, report = suffer(workspace, model)
            pairs = zip(*map(failing_rank.numbers, (report, expected)), strict=True)
            print(
                f"rank {rank} {fault}, in {moment}: gone in {seconds:.0f} s, {verdict}; "
                f"{report.environment.layout}, gap {max(abs(a - b) for a, b in pairs):.0e}",
                flush=True,
            )


if __name__ == "__main__":
    main()
