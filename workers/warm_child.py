"""A device's child process, kept with its weights for the next run of the same model."""

import math
import os
import time
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path

from consortium.spec.queue import WARM_SECONDS
from consortium.spec.report import Progress, Report
from workers.child import Child, LogTail, outcome, progress_of
from workers.devices import Device
from workers.errors import Stopped
from workers.protocol.switches import CANNOT_SPLIT, MOST_SHORTAGES, NO_SPLIT, SHORTAGES, UNSPLIT
from workers.second_try import without_graphs
from workers.workspace import Workspace

PROTOCOL = "workers.protocol"


class WarmChild:
    """A process only ever loads one model, and outlives only a run that has ended well.

    On a group there is a process for each part, unless the model cannot be split.
    """

    def __init__(self, device: Device, module: str = PROTOCOL) -> None:
        self.device, self.module = device, module
        self._child: Child | None = None
        self._model: Path | None = None
        self._used_at = 0.0

    def run_job(
        self,
        workspace: Workspace,
        model: Path,
        watch: Callable[[Progress], None],
        log: LogTail,
        time_limit_seconds: float = math.inf,
    ) -> Report:
        """Run the prepared job to its report, or raise `Stopped`. What `watch` raises kills it.

        Some failures get another try at once, in new processes that go on from the checkpoint.
        """
        deadline, device = time.monotonic() + time_limit_seconds, _at_first(self.device)
        if warm := self._holding(model):
            device = warm.device
        while True:
            child = self._start(device, workspace, model, log)
            try:
                report = self._follow(child, workspace, watch, time_limit_seconds)
                break
            except Stopped as stop:
                if not (again := _another_try(device, stop, child.status, workspace)):
                    raise
                device, how = again
                log.write(f"{stop}\nTrying again {how}.\n")
            time_limit_seconds = deadline - time.monotonic()
        self._used_at = time.monotonic()
        if _shortages(device):  # The next run's texts may be shorter.
            self.close()
        return report

    def close(self) -> None:
        if self._child:
            self._child.close()
        self._child = self._model = None

    def close_if_unused(self) -> None:
        if time.monotonic() > self._used_at + WARM_SECONDS:
            self.close()

    def _holding(self, model: Path) -> Child | None:
        return (
            self._child if self._model == model and self._child and self._child.is_alive else None
        )

    def _start(self, device: Device, workspace: Workspace, model: Path, log: LogTail) -> Child:
        workspace.remove_outcome()
        if warm := self._holding(model):
            log.write("The model is still loaded.\n")
            warm.log = log
            warm.tell(str(workspace.root))
            return warm
        self.close()
        command = [self.module, str(workspace.root), str(model)]
        self._child, self._model = Child(command, workspace, device, log, _ranks(device)), model
        return self._child

    def _follow(
        self, child: Child, workspace: Workspace, watch: Callable[[Progress], None], seconds: float
    ) -> Report:
        try:
            child.follow(workspace, watch, seconds, workspace.report.exists)
            return outcome(workspace, child.status)
        except BaseException:
            self.close()
            raise


def _ranks(device: Device) -> int:
    return 1 if UNSPLIT in device.environment else device.spec.parts


def _shortages(device: Device) -> int:
    return int(device.environment.get(SHORTAGES, 0))


def _at_first(device: Device) -> Device:
    if device.spec.parts > 1 and os.environ.get(NO_SPLIT):
        return _with(device, {UNSPLIT: f"{NO_SPLIT} is set"})
    return device if device.like_parts else _with(device, {UNSPLIT: "the GPUs are not alike"})


def _another_try(
    device: Device, stop: Stopped, status: int, workspace: Workspace
) -> tuple[Device, str] | None:
    """The device as it is to be used next, and how that is, for the log."""
    if _ranks(device) > 1 and status == CANNOT_SPLIT:
        return _unsplit(device, str(stop))
    if _ranks(device) > 1 and stop.reason == "memory":
        shortages = _shortages(device)
        # No budget applies to loading and the proofs, and one process has more ways to save.
        if shortages == MOST_SHORTAGES or progress_of(workspace).phase in ("starting", "loading"):
            return _unsplit(device, "its shares ran out of memory")
        return _with(device, {SHORTAGES: str(shortages + 1)}), "with fewer tokens at a time"
    if stop.reason == "infrastructure" and (plain := without_graphs(device)):
        return plain, "in a new process, without graphs"
    return None


def _unsplit(device: Device, why: str) -> tuple[Device, str]:
    return _with(device, {UNSPLIT: why}), "in one process"


def _with(device: Device, switches: dict[str, str]) -> Device:
    return replace(device, environment=device.environment | switches)
