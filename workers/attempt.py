"""One attempt at a run, from the lease to the report."""

import contextvars
import logging
import shutil
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from consortium.spec.errors import Conflict, Forbidden, Refusal, Unavailable
from consortium.spec.queue import Ending, Heartbeat, Lease
from consortium.spec.records import digest_of
from consortium.spec.report import Progress
from workers.cache import FETCHING, ModelCache
from workers.child import LogTail, prepare, run_job
from workers.devices import Device
from workers.errors import Stopped
from workers.server import Server
from workers.workspace import Workspace

logger = logging.getLogger(__name__)

KEEP_CHECKPOINTS_SECONDS = 7 * 24 * 3600


def workspace_for(runs: Path, run: str, lease: Lease) -> Workspace:
    """The same folder for each attempt at a run, so that a later one finds the checkpoint.

    An audit has the same job as its original, but is another run and starts from nothing.
    """
    runs.mkdir(parents=True, exist_ok=True)
    for folder in runs.iterdir():
        with suppress(FileNotFoundError):
            if folder.stat().st_mtime < time.time() - KEEP_CHECKPOINTS_SECONDS:
                shutil.rmtree(folder, ignore_errors=True)
    return Workspace(runs / digest_of(run.encode() + lease.job.to_bytes()))


class Attempt:
    """`release` is set when the worker must stop: the run then goes back to the queue."""

    def __init__(self, server: Server, lease: Lease, release: threading.Event) -> None:
        self.server, self.lease, self.release = server, lease, release
        self.log = LogTail()
        self.progress = FETCHING
        self.withdrawn: Refusal | None = None

    def carry_out(self, run: str, runs: Path, cache: ModelCache, device: Device) -> None:
        job = self.lease.job
        self._note(
            f"Started {job.task_name} on {job.model.id}@{job.model.revision[:12]}, "
            f"on {device.spec.name}."
        )
        with self._heartbeats():
            try:
                self._work(workspace_for(runs, run, self.lease), cache, device)
            except (Conflict, Forbidden, Unavailable) as error:
                # The server has taken the run back, or will when the lease runs out.
                self._note(f"Left the run: {error}")
            except Stopped as stop:
                self._end(stop)
            except Refusal as refusal:
                self._end(Stopped("infrastructure", str(refusal)))
            except OSError as error:
                self._end(Stopped("infrastructure", f"The worker's disk or system failed: {error}"))
            except Exception as error:
                logger.exception("The worker itself failed.")
                self._end(Stopped("infrastructure", f"The worker itself failed: {error!r}"))

    def _work(self, workspace: Workspace, cache: ModelCache, device: Device) -> None:
        job, attempt = self.lease.job, self.lease.attempt
        if workspace.report.exists():
            self._note("Found the report of an earlier attempt.")
        else:
            if workspace.checkpoint.exists():
                self._note("Resuming from a checkpoint.")
            prepare(workspace, job, lambda digest: self.server.file(attempt, digest))
            with cache.hold(job.model, self._watch) as model:
                self._train(workspace, model, device)
        self._send_report(workspace)
        self._note("Reported.")

    def _train(self, workspace: Workspace, model: Path, device: Device) -> None:
        limit = self.lease.time_limit_seconds
        try:
            run_job(
                workspace, model, device, watch=self._watch, log=self.log, time_limit_seconds=limit
            )
        except Stopped:
            # What an interrupted child leaves is sound; what a failed one leaves may be the cause.
            if workspace.failure.exists() or workspace.report.exists():
                shutil.rmtree(workspace.root, ignore_errors=True)
            raise

    def _send_report(self, workspace: Workspace) -> None:
        self.progress = Progress(phase="reporting", fraction=1)
        trained = self.lease.job.mode == "train" and workspace.adapter.exists()
        adapter = workspace.adapter.read_bytes() if trained else None
        try:
            self.server.report(
                self.lease.attempt, workspace.report.read_bytes(), adapter, self.log.text
            )
        except (Conflict, Forbidden, Unavailable):
            raise  # The report is kept: should the run come back here, it need not be redone.
        except Refusal as refusal:
            shutil.rmtree(workspace.root, ignore_errors=True)
            raise Refusal(f"The server refused the report: {refusal}") from refusal
        shutil.rmtree(workspace.root, ignore_errors=True)

    def _watch(self, progress: Progress) -> None:
        self.progress = progress
        if self.withdrawn:
            raise self.withdrawn
        if self.release.is_set():
            raise Stopped("released", "The worker was shut down.")

    def _end(self, stop: Stopped) -> None:
        self._note(str(stop))
        ending = Ending(reason=stop.reason, cause=str(stop)[:2000], log=self.log.text)
        try:
            self.server.end(self.lease.attempt, ending)
        except Refusal as error:
            logger.warning("Could not tell the server: %s", error)

    def _note(self, message: str) -> None:
        logger.info("%s", message)
        self.log.write(message + "\n")

    @contextmanager
    def _heartbeats(self) -> Iterator[None]:
        """From a thread, since a download or an upload may outlast the lease."""
        over = threading.Event()
        context = contextvars.copy_context()
        threading.Thread(target=context.run, args=(self._beat, over), daemon=True).start()
        try:
            yield
        finally:
            over.set()

    def _beat(self, over: threading.Event) -> None:
        sent = ""
        while not over.wait(self.lease.pace.heartbeat_seconds):
            text = self.log.text
            heartbeat = Heartbeat(progress=self.progress, log=None if text == sent else text)
            try:
                self.server.heartbeat(self.lease.attempt, heartbeat)
                sent = text
            except (Conflict, Forbidden) as error:
                self.withdrawn = error
                return
            except Refusal as error:
                # The work goes on: its checkpoints are of use even if the lease is lost meanwhile.
                logger.warning("A heartbeat failed: %s", error)
