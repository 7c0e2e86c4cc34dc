"""A device's child process, kept with its weights for the next run of the same model."""

import math
import time
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path

from consortium.spec.queue import WARM_SECONDS
from consortium.spec.report import Progress, Report
from workers.child import Child, LogTail, outcome
from workers.devices import Device
from workers.errors import Stopped
from workers.protocol.switches import NO_GRAPHS
from workers.workspace import Workspace

PROTOCOL = "workers.protocol"


class WarmChild:
    """A process only ever loads one model, and outlives only a run that has ended well."""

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

        A graph that fails can leave CUDA unusable in its process, so on a GPU an unexplained
        failure gets a second try, in a new one and without graphs.
        """

        def run(device: Device, seconds: float) -> Report:
            child = self._start(device, workspace, model, log)
            try:
                child.follow(workspace, watch, seconds, workspace.report.exists)
                report = outcome(workspace, child.status)
            except BaseException:
                self.close()
                raise
            self._used_at = time.monotonic()
            return report

        deadline = time.monotonic() + time_limit_seconds
        try:
            return run(self.device, time_limit_seconds)
        except Stopped as stop:
            if stop.reason != "infrastructure" or self.device.spec.kind != "cuda":
                raise
            log.write(f"{stop}\nTrying again in a new process, without graphs.\n")
        plain = self.device.environment | {NO_GRAPHS: "an earlier process failed on this run"}
        return run(replace(self.device, environment=plain), deadline - time.monotonic())

    def close(self) -> None:
        if self._child:
            self._child.close()
        self._child = self._model = None

    def close_if_unused(self) -> None:
        if time.monotonic() > self._used_at + WARM_SECONDS:
            self.close()

    def _start(self, device: Device, workspace: Workspace, model: Path, log: LogTail) -> Child:
        workspace.remove_outcome()
        if self._child and self._child.is_alive and self._model == model:
            log.write("The model is still loaded.\n")
            self._child.log = log
            self._child.tell(str(workspace.root))
        else:
            self.close()
            command = [self.module, str(workspace.root), str(model)]
            self._child, self._model = Child(command, workspace, device, log), model
        return self._child
