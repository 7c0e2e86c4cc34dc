"""Trying a group as runs use it: with a process for each of its parts, which share out a model.

The trials' process has done the same jobs alone, and has ended, so the GPUs are free for the ranks.
"""

import os
import shutil
from collections.abc import Callable, Iterator
from contextlib import closing
from functools import partial
from pathlib import Path

from consortium.spec.errors import Refusal
from consortium.spec.report import Progress, Report
from workers.child import LogTail
from workers.devices import Device
from workers.protocol.switches import NO_SPLIT
from workers.selfcheck import agreement
from workers.selfcheck.findings import Figures, Finding, attempt
from workers.warm_child import WarmChild
from workers.workspace import Workspace

# In the self-check's folder: the model, and beside it a finished job in each precision.
MODEL = Path("for-ranks", "model")
SECONDS_A_JOB = 300


def findings(
    device: Device, folder: Path, watch: Callable[[Progress], None], log: LogTail
) -> Iterator[Finding]:
    if device.spec.parts == 1 or not device.like_parts or os.environ.get(NO_SPLIT):
        return
    model = folder / MODEL

    def trial(precision: str) -> Figures:
        alone = Workspace(model.with_name(precision))
        split = Workspace(shutil.copytree(alone.root, model.with_name(f"split-{precision}")))
        split.checkpoint.unlink()
        found = child.run_job(split, model, watch, log, SECONDS_A_JOB)
        return compare(found, Report.model_validate_json(alone.report.read_bytes()))

    with closing(WarmChild(device)) as child:
        for precision in agreement.PRECISIONS:
            name = f"toy mixtral on {device.spec.parts} ranks in {precision}"
            yield (finding := attempt(name, partial(trial, precision)))
            if not finding.ok:
                return


def compare(split: Report, alone: Report) -> Figures:
    if "parallel" not in (layout := split.environment.layout or ""):
        raise Refusal(f"It ran {layout}.")
    scores = (agreement.loglikelihoods(report.direct) for report in (split, alone))
    errors = {
        "scoring": agreement.relative_error(*scores),
        "training": agreement.relative_error(agreement.losses(split), agreement.losses(alone)),
    }
    figures = agreement.require_small(errors, split.environment.precision, "one process's")
    return figures | {"layout": layout}
