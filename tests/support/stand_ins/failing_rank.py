"""The protocol's process, in which a rank meets each fault that its workspace lists, once."""

import json
import os
import runpy
import signal
import sys
import time
from importlib import import_module
from pathlib import Path

from workers.protocol import group
from workers.protocol.startup import load_protocol

# Where a fault can strike: in which function, and at which of its calls.
MOMENTS = {
    "reading": ("workers.protocol.ranks.shards", "install", 2),
    "proof of the plan": ("workers.protocol.ranks.shards", "Cut.forward", 2),
    "proof of the path": ("workers.protocol.ranks.shards", "Cut.forward", 60),
    "test": ("workers.protocol.testing", "require_finite", 1),
    "training": ("workers.protocol.training", "Training._gradients", 5),
}


def _run_out():
    raise RuntimeError("DefaultCPUAllocator: can't allocate memory")


FAULTS = {
    "dies": lambda: os.kill(os.getpid(), signal.SIGKILL),
    "hangs": lambda: time.sleep(3600),
    "spins": lambda: any(False for _ in iter(int, 1)),
    "runs out of memory": _run_out,
}


def plan_faults(workspace, *faults):
    """Each is a rank, what it does and when. One strikes in each start of the ranks."""
    (workspace.root / "faults.json").write_text(json.dumps(faults))


def numbers(report):
    """What must come out the same after all: the losses and the log-likelihoods."""
    outputs = (*report.direct, *report.trained)
    return [each.loss for each in report.curve[1:]] + [v for o in outputs for v in o.loglikelihoods]


def _strike(listed):
    faults = json.loads(listed.read_text())
    if not faults or faults[0][0] != group.rank():
        return
    (_, fault, moment), *later = faults
    module, name, call = MOMENTS[moment]
    *owners, name = name.split(".")
    owner = getattr(import_module(module), *owners) if owners else import_module(module)
    own, calls = getattr(owner, name), []

    def failing(*arguments):
        calls.append(None)
        if len(calls) == call:
            listed.write_text(json.dumps(later))
            listed.with_name("struck").touch()
            FAULTS[fault]()
        return own(*arguments)

    setattr(owner, name, failing)


def _forbid_writing(event, arguments):
    assert event != "open" or not str(arguments[0]).endswith(".draft"), "Only one rank writes."


if __name__ == "__main__":
    load_protocol()
    if not group.leads():
        sys.addaudithook(_forbid_writing)
    _strike(Path(sys.argv[1], "faults.json"))
    runpy.run_module("workers.protocol", run_name="__main__")
