"""python -m workers.selfcheck.trials WORKSPACE DEVICE_SPEC_AS_JSON [--thorough]

Try this process's device, and keep the findings in the workspace as they come.
"""

import logging
import sys
import time
from collections.abc import Callable
from pathlib import Path
from tempfile import TemporaryDirectory

from consortium.spec.errors import Refusal
from consortium.spec.queue import DeviceSpec
from consortium.spec.report import Progress
from workers.protocol.faults import failure_of
from workers.protocol.startup import load_protocol
from workers.selfcheck.findings import Finding, Findings
from workers.selfcheck.trials import Figures
from workers.workspace import Workspace, write_atomically


def attempt(name: str, trial: Callable[[Path], Figures], scratch: Path) -> Finding:
    started = time.monotonic()
    try:
        with TemporaryDirectory(dir=scratch) as folder:
            found = Finding(name=name, ok=True, figures=trial(Path(folder)))
    except Exception as error:
        logging.exception("%s failed.", name)
        ending = failure_of(error)
        unexplained = ending.reason == "infrastructure" and not isinstance(error, Refusal)
        found = Finding(name=name, ok=False, cause=ending.cause, unexplained=unexplained or None)
    return found.model_copy(update={"seconds": round(time.monotonic() - started, 1)})


def main() -> None:
    folder, device, *flags = sys.argv[1:]
    thorough = "--thorough" in flags
    load_protocol()
    from workers.protocol import machine
    from workers.selfcheck.trials.programme import programme

    workspace, findings = Workspace(Path(folder)), Findings()
    trials = programme(DeviceSpec.model_validate_json(device), thorough)
    for name, trial in trials.items():
        workspace.write_progress(Progress(phase=name, fraction=len(findings.checks) / len(trials)))
        checks = (*findings.checks, attempt(name, trial, workspace.root))
        # Without its device, torch would go on to pass every trial on the processor.
        found = machine.describe("each") if checks[0].ok else None
        findings = Findings(checks=checks, environment=found)
        write_atomically(workspace.findings, findings.to_bytes())
        if not (checks[-1].ok or (thorough and found)):
            break


main()
