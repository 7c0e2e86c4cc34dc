"""python -m workers.selfcheck.trials WORKSPACE DEVICE_SPEC_AS_JSON [--thorough]

Try this process's device, and keep the findings in the workspace as they come.
"""

import sys
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

from consortium.spec.queue import DeviceSpec
from consortium.spec.report import Progress
from workers.protocol.startup import load_protocol
from workers.selfcheck.findings import Findings, attempt
from workers.workspace import Workspace, write_atomically


def main() -> None:
    folder, device, *flags = sys.argv[1:]
    thorough = "--thorough" in flags
    load_protocol()
    from workers.protocol import machine
    from workers.selfcheck.trials.programme import programme

    workspace, findings = Workspace(Path(folder)), Findings()
    trials = programme(DeviceSpec.model_validate_json(device), thorough, workspace.root)
    for name, trial in trials.items():
        workspace.write_progress(Progress(phase=name, fraction=len(findings.checks) / len(trials)))
        with TemporaryDirectory(dir=workspace.root) as scratch:
            checks = (*findings.checks, attempt(name, partial(trial, Path(scratch))))
        # Without its device, torch would go on to pass every trial on the processor.
        found = machine.describe("each") if checks[0].ok else None
        findings = Findings(checks=checks, environment=found)
        write_atomically(workspace.findings, findings.to_bytes())
        if not (checks[-1].ok or (thorough and found)):
            break


main()
