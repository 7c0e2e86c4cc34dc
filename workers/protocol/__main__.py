"""Do the job that lies in a workspace: python -m workers.protocol WORKSPACE MODEL_FOLDER"""

import argparse
import logging
from functools import partial
from pathlib import Path

from consortium.spec.report import Progress
from workers.protocol.faults import failure_of
from workers.protocol.startup import load_protocol
from workers.workspace import Workspace, write_atomically


def publish(workspace: Workspace, progress: Progress) -> None:
    write_atomically(workspace.progress, progress.to_bytes())


def main() -> int:
    parser = argparse.ArgumentParser(prog="python -m workers.protocol", description=__doc__)
    parser.add_argument("workspace", type=Path)
    parser.add_argument("model", type=Path)
    arguments = parser.parse_args()
    logging.basicConfig(format="%(asctime)s %(levelname)s %(message)s")
    logging.getLogger("workers").setLevel(logging.INFO)

    workspace = Workspace(arguments.workspace)
    workspace.failure.unlink(missing_ok=True)
    workspace.report.unlink(missing_ok=True)
    try:
        publish(workspace, Progress(phase="starting", fraction=0))
        report = load_protocol()(workspace, arguments.model, partial(publish, workspace))
        write_atomically(workspace.report, report.to_bytes())
    except Exception as error:
        logging.exception("The job failed.")
        write_atomically(workspace.failure, failure_of(error).to_bytes())
        return 1
    return 0


raise SystemExit(main())
