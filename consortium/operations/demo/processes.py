"""The demonstration's web server, tick and worker, as child processes that end with it."""

import os
import signal
import subprocess
import sys
import time
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Self

from consortium.spec.errors import Refusal

GRACE_SECONDS = 15


class Processes:
    def __init__(self, logs: Path) -> None:
        self.logs = logs
        self.children: dict[str, subprocess.Popen[bytes]] = {}

    def start(self, name: str, *arguments: str, **environment: str) -> None:
        """Run `python -m ARGUMENTS` in a session of its own, so that only we signal it."""
        self.logs.mkdir(exist_ok=True)
        with (self.logs / f"{name}.log").open("ab") as log:
            self.children[name] = subprocess.Popen(
                [sys.executable, "-m", *arguments],
                env=os.environ | environment,
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
                start_new_session=True,
            )

    def wait_until(self, condition: Callable[[], object], pause: float = 0.5) -> None:
        while not condition():
            for name, child in self.children.items():
                if child.poll() is not None:
                    log = self.logs / f"{name}.log"
                    ending = log.read_text(errors="replace")[-1500:]
                    raise Refusal(f"The {name} has stopped. {log} ends:\n{ending}")
            time.sleep(pause)

    def __enter__(self) -> Self:
        for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
            signal.signal(number, signal.default_int_handler)
        return self

    def __exit__(self, *_: object) -> None:
        for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
            signal.signal(number, signal.SIG_IGN)
        # The worker goes first, while there is still a site to hand its run back to.
        for child in reversed(self.children.values()):
            child.send_signal(signal.SIGINT)
            with suppress(subprocess.TimeoutExpired):
                child.wait(GRACE_SECONDS)
            with suppress(ProcessLookupError, PermissionError):
                os.killpg(child.pid, signal.SIGKILL)
            child.wait()
