"""python -m workers.protocol WORKSPACE MODEL_FOLDER

Do the job that lies in the workspace, and then that of each workspace that standard input names.
"""

import logging
import sys
from collections.abc import Callable
from functools import cache, partial
from itertools import chain
from pathlib import Path

from consortium.spec.report import Progress, Report
from workers.protocol.faults import failure_of
from workers.protocol.startup import load_protocol
from workers.workspace import Workspace, write_atomically


@cache
def _warm_runner() -> Callable[..., Report]:
    run_job = load_protocol()
    from workers.protocol.warm import WarmModel

    return partial(run_job, warm=WarmModel())


def _succeeds(workspace: Workspace, model: Path) -> bool:
    workspace.remove_outcome()
    try:
        workspace.write_progress(Progress(phase="starting", fraction=0))
        report = _warm_runner()(workspace, model, workspace.write_progress)
        write_atomically(workspace.report, report.to_bytes())
    except Exception as error:
        logging.exception("The job failed.")
        write_atomically(workspace.failure, failure_of(error).to_bytes())
        return False
    return True


def main() -> int:
    first, model = map(Path, sys.argv[1:])
    logging.basicConfig(format="%(asctime)s %(levelname)s %(message)s")
    logging.getLogger("workers").setLevel(logging.INFO)
    later = (Path(line.removesuffix("\n")) for line in sys.stdin)
    return 0 if all(_succeeds(Workspace(each), model) for each in chain([first], later)) else 1


raise SystemExit(main())
