"""Keeping a copy of a run's checkpoint on the server, so that any worker can go on from it."""

import logging
import os
import threading
import time
from contextlib import suppress

from consortium.spec import checkpoint
from consortium.spec.errors import Refusal
from consortium.spec.queue import Lease
from workers.child import progress_of
from workers.daemon.server import Server
from workers.daemon.shutdown import Shutdown
from workers.workspace import Workspace

logger = logging.getLogger(__name__)

# Schedulers commonly allow 30 seconds between SIGTERM and SIGKILL, and the upload needs some.
LONGEST_STEP_SECONDS = 10
POLL_SECONDS = 0.05


class Checkpoints:
    """Of one attempt."""

    def __init__(self, server: Server, lease: Lease, workspace: Workspace) -> None:
        self.server, self.lease, self.workspace = server, lease, workspace
        self._on_server: int | None = None  # When the file was written that the server has too.
        self._sending = threading.Lock()

    def fetch(self) -> None:
        """The server's, unless this machine's own has come as far."""
        if (theirs := self.lease.checkpoint_step) is not None and self._own_step() < theirs:
            self.server.fetch_checkpoint(self.lease.attempt, self.workspace.checkpoint)
            with suppress(FileNotFoundError):
                self._on_server = self.workspace.checkpoint.stat().st_mtime_ns

    def keep_sending(self, shutdown: Shutdown, over: threading.Event) -> None:
        """Each is begun early enough to have arrived when the last is an interval old."""
        interval, warned = self.lease.checkpoint_seconds, False
        due = time.monotonic() + interval / 2
        while not (over.wait(POLL_SECONDS) or shutdown.release.is_set()):
            if shutdown.warning.is_set() and not warned:
                warned, due = True, time.monotonic() + 2 * POLL_SECONDS
            if (begun := time.monotonic()) >= due:
                self.save()
                if not over.is_set() and self.send():
                    lead = max(interval / 10, 2 * (time.monotonic() - begun))
                    due = begun + interval - min(lead, interval / 2)
                else:
                    due = time.monotonic() + interval / 10

    def save(self) -> None:
        """Have the child save after its present step. In any other phase it has done so already."""
        request, deadline = self.workspace.save_request, time.monotonic() + LONGEST_STEP_SECONDS
        if self._is_training():
            with suppress(OSError):
                request.touch()
            while request.exists() and self._is_training() and time.monotonic() < deadline:
                time.sleep(POLL_SECONDS)

    def send(self) -> bool:
        """Whether there was a new one, and the server has taken it. The run goes on regardless."""
        try:
            with self._sending, self.workspace.checkpoint.open("rb") as file:
                if (written := os.fstat(file.fileno()).st_mtime_ns) == self._on_server:
                    return False
                self.server.send_checkpoint(self.lease.attempt, file)
                self._on_server = written
        except FileNotFoundError:
            return False
        except (Refusal, OSError) as error:
            logger.warning("The checkpoint stays on this machine only: %s", error)
            return False
        return True

    def _is_training(self) -> bool:
        return progress_of(self.workspace).phase == "training"

    def _own_step(self) -> int:
        with suppress(OSError, Refusal), self.workspace.checkpoint.open("rb") as file:
            return checkpoint.read(file)[0].step
        return -1
