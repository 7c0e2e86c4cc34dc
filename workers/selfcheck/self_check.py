"""Trying a device in a child process, just as a run would use it. No network is needed."""

import shutil
from collections.abc import Callable
from contextlib import closing
from pathlib import Path

from consortium.spec.report import Progress
from workers.child import Child, LogTail, how_it_ended, progress_of
from workers.devices import Device
from workers.errors import Stopped
from workers.selfcheck.findings import Finding, Findings
from workers.workspace import Workspace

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
    """`folder` is scratch space. A `Stopped` that `watch` raises fails the check."""
    workspace, log = Workspace(folder), LogTail()
    command = [TRIALS, str(folder), device.spec.model_dump_json(), *["--thorough"] * thorough]
    limit = THOROUGH_SECONDS if thorough else QUICK_SECONDS
    shutil.rmtree(folder, ignore_errors=True)
    try:
        try:
            folder.mkdir(parents=True)
            with closing(Child(command, workspace, device, log)) as child:
                child.follow(workspace, watch, limit)
            cause = f"The process {how_it_ended(child.status)}." if child.status else None
        except (Stopped, OSError) as error:
            cause = str(error)
        found = Findings()
        if workspace.findings.exists():
            found = Findings.model_validate_json(workspace.findings.read_bytes())
        if cause:
            last = Finding(name=progress_of(workspace).phase, ok=False, cause=cause)
            found = found.model_copy(update={"checks": (*found.checks, last)})
    finally:
        shutil.rmtree(folder, ignore_errors=True)
    return found.model_copy(update={"log": log.text}) if found.failure else found
