"""python -m workers.protocol WORKSPACE MODEL_FOLDER

Do the job that lies in the workspace, and then that of each workspace that standard input names.
"""

import logging
import os
import sys
from collections.abc import Callable
from functools import cache, partial
from itertools import chain
from pathlib import Path

from consortium.spec.errors import Refusal
from consortium.spec.report import Progress, Report
from workers.protocol import group
from workers.protocol.faults import CannotSplit, failure_of, is_out_of_memory, lies_with_the_machine
from workers.protocol.startup import load_protocol
from workers.protocol.switches import CANNOT_SPLIT, OUT_OF_MEMORY
from workers.workspace import Workspace, write_atomically


@cache
def _warm_runner() -> Callable[..., Report]:
    run_job = load_protocol()
    from workers.protocol.warm import WarmModel

    group.join()
    return partial(run_job, warm=WarmModel())


def _do(workspace: Workspace, model: Path) -> None:
    if not group.leads():
        _warm_runner()(workspace, model, lambda _: None)
        return
    workspace.remove_outcome()
    workspace.write_progress(Progress(phase="starting", fraction=0))
    report = _warm_runner()(workspace, model, workspace.write_progress)
    write_atomically(workspace.report, report.to_bytes())


def _fail(workspace: Workspace, error: Exception) -> int:
    """Ranks give a verdict only together. Whatever else stops one leaves the checkpoint sound."""
    if group.size() > 1 and not isinstance(error, Refusal):
        if lies_with_the_machine(error):
            return OUT_OF_MEMORY if is_out_of_memory(error) else 1
        # Some of the model's code that no proof reached may count on its whole weights.
        error = CannotSplit(f"running it in shares failed ({type(error).__name__})")
    group.require_agreement(str(error))
    if group.leads():
        write_atomically(workspace.failure, failure_of(error).to_bytes())
    group.require_agreement("The failure is written.")
    return CANNOT_SPLIT if isinstance(error, CannotSplit) else 1


def main() -> int:
    first, model = map(Path, sys.argv[1:])
    who = f" rank {group.rank()}" if group.size() > 1 else ""
    logging.basicConfig(format=f"%(asctime)s %(levelname)s{who} %(message)s")
    logging.getLogger("workers").setLevel(logging.INFO if group.leads() else logging.ERROR)
    later = (Path(line.removesuffix("\n")) for line in sys.stdin)
    for workspace in map(Workspace, chain([first], later)):
        try:
            _do(workspace, model)
        except CannotSplit as error:
            return _fail(workspace, error)
        except Exception as error:
            logging.exception("The job failed.")
            return _fail(workspace, error)
    return 0


# An orderly exit would wait for the other ranks, which may be gone. Output is not buffered.
os._exit(main())
