"""`consortium-worker`, whose runs go no faster than a test lets them, on a machine of any speed.

Files in its home steer it. `brake` holds each run, audits aside, once it has done the share of
its work that the file gives. `step-seconds` makes every step last so long. `hours-over` ends the
time of `--max-hours`. It notes its steps in `steps`, and saves checkpoints only as any worker does.
With SKIP_SELF_CHECK set, it starts some seconds sooner.
"""

import os
import runpy
import sys
import time
from contextlib import suppress
from pathlib import Path
from types import SimpleNamespace

MODULE = "tests.support.stand_ins.braked_worker"


def set_brake(home, share):
    home.mkdir(exist_ok=True)
    (home / "brake.draft").write_text(str(share))
    (home / "brake.draft").replace(home / "brake")


def release_brake(home):
    (home / "brake").unlink(missing_ok=True)


def held_child(home):
    """The id of the process that the brake holds, or held until it was killed."""
    return int(_number(home / "held")) or None


def steps_taken(home):
    """Each one's time and number."""
    lines = (home / "steps").read_text().splitlines() if (home / "steps").exists() else []
    return [(float(at), int(step)) for at, step in map(str.split, lines)]


def _number(path, default=0.0):
    try:
        return float(path.read_text())
    except (OSError, ValueError):
        return default


def _brake_the_protocol(home):
    from workers.protocol.run import Run
    from workers.protocol.training import Training

    is_asked, begin_step, saving = Run._is_asked_to_save, Training.begin_step, []

    def hold(run, until):
        def is_braked():
            share = run.meter.done / run.meter.total
            return not run.job.repeat and share >= _number(home / "brake", default=2)

        if is_braked():
            with suppress(OSError):
                (home / "held").write_text(str(os.getpid()))
            while is_braked() and not until():
                time.sleep(0.02)
            if not is_braked():
                (home / "held").unlink(missing_ok=True)

    def is_asked_once_held(run):
        hold(run, until=lambda: is_asked(run))
        saving[:] = [run] if is_asked(run) else []
        return bool(saving)

    def slow_step(training, done, examples):
        if saving:  # It has saved at the brake, and has nothing new to save while it stays there.
            run = saving.pop()
            hold(run, until=lambda: run.workspace.save_request.unlink(missing_ok=True))
        begin_step(training, done, examples)
        time.sleep(_number(home / "step-seconds"))
        with suppress(OSError), (home / "steps").open("a") as steps:
            steps.write(f"{time.time()} {done}\n")

    Run._is_asked_to_save, Training.begin_step = is_asked_once_held, slow_step


def _start(home):
    from workers.commands import main
    from workers.daemon import fitness
    from workers.daemon.limits import Limits
    from workers.warm_child import WarmChild

    left, over = Limits.seconds_left.fget, home / "hours-over"
    Limits.seconds_left = property(lambda it: 0 if it.hours and over.exists() else left(it))
    if os.environ.get("SKIP_SELF_CHECK"):
        fitness.check_device = lambda *_, **__: SimpleNamespace(failure=None)
    WarmChild.__init__.__defaults__ = (MODULE,)
    return main()


if __name__ == "__main__":
    if sys.argv[1] == "start":
        raise SystemExit(_start(Path(sys.argv[sys.argv.index("--home") + 1])))
    from workers.protocol.startup import load_protocol

    load_protocol()
    _brake_the_protocol(Path(sys.argv[1]).parents[1])
    runpy.run_module("workers.protocol", run_name="__main__")
