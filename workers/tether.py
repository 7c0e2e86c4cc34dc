"""`python -m workers.tether MODULE ...` runs a module that cannot outlive its parent.

The parent holds the other end of standard input. However the parent dies, the system closes that
end, and this process then kills its whole group.
"""

import os
import runpy
import select
import signal
import sys
import threading
from contextlib import suppress
from pathlib import Path


def _die_with_parent() -> None:
    waiting = select.poll()
    waiting.register(sys.stdin, select.POLLHUP)
    waiting.poll()
    os.killpg(0, signal.SIGKILL)


if __name__ == "__main__":
    # Slurm and systemd signal every process of a job. The parent ends this one, once it has saved.
    signal.signal(signal.SIGTERM, signal.SIG_IGN)
    threading.Thread(target=_die_with_parent, daemon=True).start()
    with suppress(OSError):  # When Linux runs out of memory, it should pick us, not the parent.
        Path("/proc/self/oom_score_adj").write_text("1000")
    del sys.argv[0]
    runpy.run_module(sys.argv[0], run_name="__main__", alter_sys=True)
