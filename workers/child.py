"""A child process that does a job or a self-check, and gets files and nothing else."""

import codecs
import os
import signal
import subprocess
import sys
import threading
import time
from collections.abc import Callable, Sequence
from contextlib import ExitStack, suppress
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import IO

import psutil
from pydantic import ValidationError

from consortium.spec.queue import LOG_CHARACTERS, Ending
from consortium.spec.records import explain
from consortium.spec.report import Progress, Report
from workers.cache import GIB
from workers.devices import Device
from workers.errors import Stopped
from workers.protocol.switches import CANNOT_SPLIT, NO_GRAPHS, NO_NEW_KERNELS, OUT_OF_MEMORY
from workers.ranks import Pulses, environments
from workers.workspace import Workspace

LOADING = Progress(phase="starting", fraction=0)
WATCH_SECONDS = 0.1
ENDING_SECONDS = 3

# The child inherits these and no others, so no token or password reaches it by oversight.
INHERITED = frozenset(
    {"PATH", "HOME", "USER", "LANG", "TMPDIR", "TZ", "CC", "CXX", "PYTHONPATH", "LD_LIBRARY_PATH"}
    | {NO_GRAPHS}
)
INHERITED_PREFIXES = (
    "LC_",
    "OMP_",
    "GOMP_",
    "MKL_",
    "OPENBLAS_",
    "ONEDNN_",
    "ATEN_",
    "CUDA_",
    "CUBLAS_",
    "NVIDIA_",
    "NCCL_",
    "TORCH_NCCL_",
    "GLOO_",
    "PYTORCH_",
)


class LogTail:
    """The end of a log. It is kept in memory, so it is bounded and survives a full disk."""

    def __init__(self) -> None:
        self.text = ""

    def write(self, text: str) -> None:
        self.text = (self.text + text)[-LOG_CHARACTERS:]


class Child:
    """A process on a device, or one for each of its `ranks`, which live and die together.

    What they print goes to `log`, which can be changed as they run.
    """

    def __init__(
        self,
        command: Sequence[str],
        workspace: Workspace,
        device: Device,
        log: LogTail,
        ranks: int = 1,
    ) -> None:
        self.device, self.log = device, log
        with ExitStack() as undo:
            places = [dict[str, str]()]
            if ranks > 1:
                folder = undo.enter_context(TemporaryDirectory(prefix="consortium-ranks-"))
                places = environments(ranks, Path(folder))
            output, printed = os.pipe()
            reader = threading.Thread(target=self._copy_output, args=[output], daemon=True)
            reader.start()
            undo.callback(reader.join, 5)
            shared = child_environment(workspace, device)
            with os.fdopen(printed, "wb") as sink:
                started = (_tethered(command, shared | place, sink) for place in places)
                self._processes = list(map(undo.enter_context, started))
            undo.callback(self._kill)
            self._undo = undo.pop_all()

    @property
    def is_alive(self) -> bool:
        return all(process.poll() is None for process in self._processes)

    @property
    def status(self) -> int:
        """Of several, the one that says most: the others will have ended for want of that rank."""
        ended = [status for process in self._processes if (status := process.poll())]
        telling = [status for status in ended if status in (OUT_OF_MEMORY, CANNOT_SPLIT)]
        return min(telling or ended, default=0)

    def tell(self, line: str) -> None:
        for process in self._processes:
            assert process.stdin
            with suppress(BrokenPipeError):  # `follow` finds that it has ended.
                process.stdin.write(os.fsencode(f"{line}\n"))

    def follow(
        self,
        workspace: Workspace,
        watch: Callable[[Progress], None],
        time_limit_seconds: float,
        is_done: Callable[[], bool] = lambda: False,
    ) -> None:
        """Keep it within the limits until it ends, or until its work is done.

        `watch` is called several times a second, and may raise.
        """
        deadline = time.monotonic() + time_limit_seconds
        pids = [process.pid for process in self._processes]
        pulses = Pulses(pids)
        while self.is_alive and not is_done():
            time.sleep(WATCH_SECONDS)
            watch(progress_of(workspace))
            if time.monotonic() > deadline:
                hours = time_limit_seconds / 3600
                raise Stopped("time", f"The run passed its time limit of {hours:.3g} hours.")
            if sum(map(_memory, pids)) > self.device.host_memory_bytes:
                limit = self.device.host_memory_bytes / GIB
                raise Stopped("memory", f"The run passed its memory limit of {limit:.3g} GiB.")
            if len(pids) > 1 and (rank := pulses.silent_rank()) is not None:
                raise Stopped("infrastructure", f"Rank {rank} of {len(pids)} has stopped working.")
        if not self.is_alive:
            self._let_all_end()

    def close(self) -> None:
        self._undo.close()

    def _kill(self) -> None:
        for process in self._processes:
            with suppress(ProcessLookupError, PermissionError):
                os.killpg(process.pid, signal.SIGKILL)

    def _let_all_end(self) -> None:
        """The rank that ends first need not be the one that failed first."""
        deadline = time.monotonic() + ENDING_SECONDS
        for process in self._processes:
            with suppress(subprocess.TimeoutExpired):
                process.wait(max(deadline - time.monotonic(), 0))

    def _copy_output(self, pipe: int) -> None:
        decoder = codecs.getincrementaldecoder("utf-8")(errors="replace")
        with os.fdopen(pipe, "rb", buffering=0) as output:
            while chunk := output.read(65536):
                self.log.write(decoder.decode(chunk))


def _tethered(
    command: Sequence[str], environment: dict[str, str], output: IO[bytes]
) -> subprocess.Popen[bytes]:
    return subprocess.Popen(
        # -P keeps the present folder off the import path.
        [sys.executable, "-P", "-u", "-m", "workers.tether", *command],
        stdin=subprocess.PIPE,
        stdout=output,
        stderr=output,
        bufsize=0,
        env=environment,
        start_new_session=True,
    )


def _memory(pid: int) -> int:
    """Mapped files, such as the weights, are left out: the system can take those pages back."""
    try:
        used = psutil.Process(pid).memory_info()
    except psutil.Error:
        return 0
    return used.rss - getattr(used, "shared", 0)


def how_it_ended(status: int) -> str:
    return f"was killed by signal {-status}" if status < 0 else f"ended with status {status}"


def child_environment(workspace: Workspace, device: Device) -> dict[str, str]:
    inherited = {
        name: value
        for name, value in os.environ.items()
        if name in INHERITED or name.startswith(INHERITED_PREFIXES)
    }
    offline = {"HF_HUB_OFFLINE": "1", "HF_HOME": str(workspace.root / "no-hub")}
    # By default OpenMP's idle threads spin for milliseconds, which is ruinous on a shared machine.
    patient = {"GOMP_SPINCOUNT": "10000"}
    return patient | inherited | offline | NO_NEW_KERNELS | device.environment


def progress_of(workspace: Workspace) -> Progress:
    try:
        return Progress.model_validate_json(workspace.progress.read_bytes())
    except (OSError, ValidationError):
        return LOADING


def outcome(workspace: Workspace, status: int) -> Report:
    try:
        if workspace.report.exists():
            return Report.model_validate_json(workspace.report.read_bytes())
        if workspace.failure.exists():
            failure = Ending.model_validate_json(workspace.failure.read_bytes())
            raise Stopped(failure.reason, failure.cause, spoilt=bool(failure.spoilt))
    except ValidationError as error:
        cause = f"The training process wrote a malformed record: {explain(error)}"
        raise Stopped("infrastructure", cause, spoilt=True) from None
    if status == OUT_OF_MEMORY:
        raise Stopped("memory", "One of the ranks ran out of memory.")
    raise Stopped("infrastructure", f"The training process {how_it_ended(status)}.")
