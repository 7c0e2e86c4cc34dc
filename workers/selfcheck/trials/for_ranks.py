"""A group's one process does the jobs that its ranks will have to repeat."""

from pathlib import Path

from workers.protocol.run import run_job
from workers.selfcheck.agreement import PRECISIONS
from workers.selfcheck.findings import Figures
from workers.selfcheck.trials.jobs import founding_protocol, lay_out_job
from workers.selfcheck.trials.models import save_random_model
from workers.selfcheck.trials.resuming import TWO_CHECKPOINTS
from workers.selfcheck.trials.shapes import divisible_mixture
from workers.workspace import write_atomically


def trial(model: Path, parts: int, _scratch: Path) -> Figures:
    save_random_model(model, "mixtral", dtype="bfloat16", **divisible_mixture(parts))
    for precision in PRECISIONS:
        protocol = founding_protocol(
            precision=precision,
            schedules=TWO_CHECKPOINTS,
            adapter={"dropout": 0},
            optimiser={"learning_rate": 0.01},
        )
        workspace = lay_out_job(model.with_name(precision), protocol=protocol)
        report = run_job(workspace, model, lambda _: None)
        write_atomically(workspace.report, report.to_bytes())
    return {"path": report.environment.paths["training"]}
