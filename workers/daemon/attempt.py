"""One attempt at a run, from the lease to the report."""

import contextvars
import logging
import shutil
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from functools import partial
from pathlib import Path
from typing import TypeVar

from consortium.spec.errors import Conflict, Forbidden, Refusal, Unavailable
from consortium.spec.queue import Ending, Heartbeat, Lease
from consortium.spec.records import digest_of
from consortium.spec.release import PROCEDURE
from consortium.spec.report import Progress
from consortium.spec.terminal import printable
from workers.cache import FETCHING, SECRET, ModelCache
from workers.child import LogTail
from workers.daemon.checkpoints import Checkpoints
from workers.daemon.server import Intercepted, Rejected, Server
from workers.daemon.shutdown import Shutdown
from workers.errors import Stopped
from workers.warm_child import WarmChild
from workers.workspace import Workspace

logger = logging.getLogger(__name__)
Answer = TypeVar("Answer")

FETCH_AHEAD_AFTER_SECONDS = 20
KEEP_CHECKPOINTS_SECONDS = 7 * 24 * 3600
# A report that never got through. By then its run has surely been done elsewhere, or cancelled.
KEEP_REPORTS_SECONDS = 90 * 24 * 3600


def workspace_for(runs: Path, run: str, lease: Lease) -> Workspace:
    """The same folder for each attempt at a run, so that a later one finds the checkpoint.

    An audit has the same job as its original, but is another run and starts from nothing. So does
    a run that another procedure began, or whose earlier work the server has thrown away.
    """
    runs.mkdir(parents=True, exist_ok=True)
    for folder in runs.iterdir():
        finished = Workspace(folder).report.exists()
        kept_for = KEEP_REPORTS_SECONDS if finished else KEEP_CHECKPOINTS_SECONDS
        with suppress(FileNotFoundError):
            if folder.stat().st_mtime < time.time() - kept_for:
                shutil.rmtree(folder, ignore_errors=True)
    name = digest_of(f"{run} {PROCEDURE} {lease.void_attempts}".encode() + lease.job.to_bytes())
    # What a model writes can quote the items, and is in the checkpoint and the report.
    may_quote = lease.sealed and lease.job.scoring.written
    return Workspace(runs / (SECRET + name if may_quote or lease.secret else name))


def remove_secrets(runs: Path) -> None:
    """Whatever a process that was killed may have left of sealed items and held models."""
    for folder in runs.glob("*/"):
        if folder.name.startswith(SECRET):
            shutil.rmtree(folder)
        else:
            Workspace(folder).remove_snapshots()
            Workspace(folder).failure.unlink(missing_ok=True)


@contextmanager
def _in_background(work: Callable[[threading.Event], None]) -> Iterator[None]:
    """Start `work` in a thread, with an event that is set when the block is over."""
    over = threading.Event()
    threading.Thread(target=contextvars.copy_context().run, args=(work, over), daemon=True).start()
    try:
        yield
    finally:
        over.set()


class Attempt:
    """`review` has the last word on whose fault a stop was, and may take a minute over it."""

    def __init__(
        self,
        server: Server,
        lease: Lease,
        shutdown: Shutdown,
        review: Callable[[Stopped], Stopped],
        child: WarmChild,
    ) -> None:
        self.server, self.lease, self.shutdown, self.review = server, lease, shutdown, review
        self.child, self.log = child, LogTail()
        self.progress = FETCHING
        self.withdrawn: Refusal | None = None
        self.spoilt = False

    def execute(self, run: str, runs: Path, cache: ModelCache) -> None:
        job = self.lease.job
        self._note(
            f"Started {job.task_name} on {job.model.id}@{job.model.revision[:12]}, "
            f"on {self.child.device.spec.name}."
        )
        with _in_background(self._beat):
            try:
                self._work(workspace_for(runs, run, self.lease), cache)
            except (Conflict, Forbidden) as error:
                self._note(f"Left the run: {error}")
            except Stopped as stop:
                self._end(self.review(stop))
            except Refusal as refusal:
                self._end(Stopped("infrastructure", str(refusal)))
            except OSError as error:
                self._end(Stopped("infrastructure", f"The worker's disk or system failed: {error}"))
            except Exception as error:
                logger.exception("The worker itself failed.")
                self._end(Stopped("infrastructure", f"The worker itself failed: {error!r}"))

    def _work(self, workspace: Workspace, cache: ModelCache) -> None:
        job = self.lease.job
        if workspace.report.exists():
            self._note("Found the report of an earlier attempt.")
        else:
            checkpoints = Checkpoints(self.server, self.lease, workspace)
            try:
                workspace.prepare(job, self._fetch)
                self._retry(checkpoints.fetch)
                if workspace.checkpoint.exists():
                    self._note("Resuming from a checkpoint.")
                with (
                    cache.use(job.model, self._watch, self.lease.secret) as model,
                    _in_background(partial(self._fetch_ahead, cache)),
                    _in_background(partial(checkpoints.keep_sending, self.shutdown)),
                ):
                    self._train(workspace, model, checkpoints)
            finally:
                workspace.remove_snapshots()  # They may be sealed. Each attempt fetches its own.
        self._send_report(workspace)
        self._note("Reported.")

    def _train(self, workspace: Workspace, model: Path, checkpoints: Checkpoints) -> None:
        def watch(progress: Progress) -> None:
            if self.shutdown.release.is_set():
                checkpoints.save()
            if not workspace.report.exists():
                self._watch(progress)

        try:
            self.child.run_job(workspace, model, watch, self.log, self.lease.time_limit_seconds)
        except Stopped as stop:
            if stop.spoilt:
                self._discard(workspace)
            elif checkpoints.send():
                self._note("Handed its checkpoint on.")
            raise

    def _discard(self, workspace: Workspace) -> None:
        self.spoilt = True
        shutil.rmtree(workspace.root, ignore_errors=True)

    def _fetch_ahead(self, cache: ModelCache, over: threading.Event) -> None:
        """Once a run has lasted a while, the model that is likely to follow it is downloaded."""
        if over.wait(FETCH_AHEAD_AFTER_SECONDS):
            return
        try:
            if model := self.server.next_model(self.lease.attempt):
                cache.fetch_beside(model, self.lease.job.model)
        except (Refusal, OSError) as error:
            logger.info("Could not fetch the next model ahead: %s", error)

    def _send_report(self, workspace: Workspace) -> None:
        self.progress = Progress(phase="reporting", fraction=1)
        trained = self.lease.job.mode == "train" and workspace.adapter.exists()
        adapter = workspace.adapter.read_bytes() if trained else None
        report = workspace.report.read_bytes()
        try:
            self._retry(
                lambda: self.server.report(self.lease.attempt, report, adapter, self.log.text)
            )
        except Rejected as refusal:
            self._discard(workspace)
            raise Refusal(f"The server refused the report: {refusal}") from refusal
        # On any other error the report is kept: should the run come back here, it is not redone.
        shutil.rmtree(workspace.root, ignore_errors=True)

    def _fetch(self, digest: str) -> bytes:
        return self._retry(lambda: self.server.file(self.lease.attempt, digest))

    def _retry(self, request: Callable[[], Answer]) -> Answer:
        """Outlast any outage of the server, unless the run is taken back or the worker stops."""
        while True:
            try:
                return request()
            except (Unavailable, Intercepted) as error:
                logger.warning("%s The work is kept until it answers.", error)
            self.shutdown.release.wait(self.lease.pace.heartbeat_seconds)
            self._watch(self.progress)

    def _watch(self, progress: Progress) -> None:
        self.progress = progress
        if self.withdrawn:
            raise self.withdrawn
        if self.shutdown.release.is_set():
            raise Stopped("released", "The worker was shut down.")

    def _end(self, stop: Stopped) -> None:
        self._note(str(stop))
        cause, spoilt = str(stop)[:2000], self.spoilt or None
        ending = Ending(reason=stop.reason, cause=cause, log=self.log.text, spoilt=spoilt)
        try:
            self._retry(lambda: self.server.end(self.lease.attempt, ending))
        except Refusal as error:
            logger.warning("Could not tell the server: %s", error)

    def _note(self, message: str) -> None:
        logger.info("%s", printable(message))  # A cause can quote the model's files.
        self.log.write(message + "\n")

    def _beat(self, over: threading.Event) -> None:
        """From a thread, since a download or an upload may outlast the lease."""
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
