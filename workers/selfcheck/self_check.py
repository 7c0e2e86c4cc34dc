"""Trying a device in a child process, just as a run would use it. No network is needed."""

import logging
import shutil
from collections.abc import Callable
from contextlib import closing
from pathlib import Path

from consortium.spec.report import Progress
from workers.child import Child, LogTail, how_it_ended, progress_of
from workers.devices import Device
from workers.errors import Stopped
from workers.second_try import without_graphs
from workers.selfcheck import on_ranks
from workers.selfcheck.findings import Finding, Findings
from workers.workspace import Workspace

logger = logging.getLogger(__name__)

TRIALS = "workers.selfcheck.trials"
# Far more than either takes. A wedged GPU does not fail: it never answers.
QUICK_SECONDS, THOROUGH_SECONDS = 15 * 60, 3 * 3600


def check_device(
    device: Device,
    folder: Path,
    *,
    thorough: bool = False,
    watch: Callable[[Progress], None] = lambda _: None,
) -> Findings:
    """`folder` is scratch space. A `Stopped` that `watch` raises fails the check.

    Like a run, it has a second try after an unexplained failure. Wrong numbers get none.
    """
    found = _try(device, folder, thorough, watch)
    first = next((each for each in found.checks if not each.ok), None)
    if not (first and first.unexplained and (again := without_graphs(device))):
        return found
    logger.warning("%s checks itself again, without graphs: %s", device.spec.name, found.failure)
    note = Finding(name="graphs", ok=True, figures={"given_up_after": str(found.failure)})
    second = _try(again, folder, thorough, watch)
    return second.model_copy(
        update={"checks": (*second.checks, note), "log": second.log or found.log}
    )


def _try(
    device: Device, folder: Path, thorough: bool, watch: Callable[[Progress], None]
) -> Findings:
    workspace, log = Workspace(folder), LogTail()
    command = [TRIALS, str(folder), device.spec.model_dump_json(), *["--thorough"] * thorough]
    limit = THOROUGH_SECONDS if thorough else QUICK_SECONDS
    shutil.rmtree(folder, ignore_errors=True)
    try:
        try:
            folder.mkdir(parents=True)
            with closing(Child(command, workspace, device, log)) as child:
                child.follow(workspace, watch, limit)
            died = child.status != 0 or None
            cause = f"The process {how_it_ended(child.status)}." if died else None
        except (Stopped, OSError) as error:
            died, cause = None, str(error)
        found = Findings()
        if workspace.findings.exists():
            found = Findings.model_validate_json(workspace.findings.read_bytes())
        if cause:
            phase = progress_of(workspace).phase
            last = Finding(name=phase, ok=False, cause=cause, unexplained=died)
            found = found.model_copy(update={"checks": (*found.checks, last)})
        if not found.failure:
            split = on_ranks.findings(device, folder, watch, log)
            found = found.model_copy(update={"checks": (*found.checks, *split)})
    finally:
        shutil.rmtree(folder, ignore_errors=True)
    return found.model_copy(update={"log": log.text}) if found.failure else found
