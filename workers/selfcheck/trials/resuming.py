"""A job that is interrupted and resumed must end as one that was not, to the bit."""

from contextlib import suppress
from pathlib import Path
from typing import Any

from consortium.spec.report import Progress, Report
from workers.protocol.run import Run
from workers.protocol.warm import WarmModel
from workers.selfcheck.trials import require
from workers.selfcheck.trials.jobs import lay_out_job

# Room for an interruption between two checkpoints.
TWO_CHECKPOINTS = {"five_epochs": {"epochs": 1, "checkpoints": 2}}


class _Interrupted(Exception):
    pass


def run_twice(scratch: Path, model: Path, warm: WarmModel, **job: Any) -> tuple[Run, Report]:
    """Gives the undisturbed run, which comes second and so is timed on a device that is warm."""
    broken, whole = (lay_out_job(scratch / name, **job) for name in ("broken", "whole"))
    phases: list[str] = []

    def interrupt(progress: Progress) -> None:
        if progress.phase not in phases[-1:]:
            phases.append(progress.phase)
        if phases.count("validation") == 2:
            raise _Interrupted

    with suppress(_Interrupted):
        Run(broken, model, interrupt, warm).execute()
    resumed = Run(broken, model, lambda _: None, warm)
    midway = 0 < resumed.state.step < len(resumed.steps)
    require(midway, "An interrupted run did not find its checkpoint.")
    first = resumed.execute()
    run = Run(whole, model, lambda _: None, warm)
    second = run.execute()
    for part in ("direct", "curve", "adapter", "trained"):
        same = getattr(first, part) == getattr(second, part)
        require(same, f"A resumed run differs from an undisturbed one, first in `{part}`.")
    last = resumed.state.latest_adapter == run.state.latest_adapter
    require(last, "A resumed run ends with another adapter than an undisturbed one.")
    return run, second
