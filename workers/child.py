"""A child process that does a job or a self-check, and gets files and nothing else."""

import codecs
import os
import signal
import subprocess
import sys
import threading
import time
from collections.abc import Callable, Sequence
from contextlib import suppress

import psutil
from pydantic import ValidationError

from consortium.spec.queue import LOG_CHARACTERS, Ending
from consortium.spec.records import explain
from consortium.spec.report import Progress, Report
from workers.cache import GIB
from workers.devices import Device
from workers.errors import Stopped
from workers.protocol.switches import NO_GRAPHS, NO_NEW_KERNELS
from workers.workspace import Workspace

LOADING = Progress(phase="starting", fraction=0)
WATCH_SECONDS = 0.1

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
    "PYTORCH_",
)


class LogTail:
    """The end of a log. It is kept in memory, so it is bounded and survives a full disk."""

    def __init__(self) -> None:
        self.text = ""

    def write(self, text: str) -> None:
        self.text = (self.text + text)[-LOG_CHARACTERS:]


class Child:
    """A process on a device. What it prints goes to `log`, which can be changed as it runs."""

    def __init__(
        self, command: Sequence[str], workspace: Workspace, device: Device, log: LogTail
    ) -> None:
        self.device, self.log = device, log
        self._process = subprocess.Popen(
            # -P keeps the present folder off the import path.
            [sys.executable, "-P", "-u", "-m", "workers.tether", *command],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            bufsize=0,
            env=child_environment(workspace, device),
            start_new_session=True,
        )
        self._reader = threading.Thread(target=self._copy_output, daemon=True)
        self._reader.start()

    @property
    def is_alive(self) -> bool:
        return self._process.poll() is None

    @property
    def status(self) -> int:
        return self._process.poll() or 0

    def tell(self, line: str) -> None:
        assert self._process.stdin
        with suppress(BrokenPipeError):  # `follow` finds that it has ended.
            self._process.stdin.write(os.fsencode(f"{line}\n"))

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
        while self.is_alive and not is_done():
            time.sleep(WATCH_SECONDS)
            watch(progress_of(workspace))
            if time.monotonic() > deadline:
                hours = time_limit_seconds / 3600
                raise Stopped("time", f"The run passed its time limit of {hours:.3g} hours.")
            if self._memory() > self.device.host_memory_bytes:
                limit = self.device.host_memory_bytes / GIB
                raise Stopped("memory", f"The run passed its memory limit of {limit:.3g} GiB.")

    def close(self) -> None:
        with self._process:
            with suppress(ProcessLookupError, PermissionError):
                os.killpg(self._process.pid, signal.SIGKILL)
            self._reader.join(5)

    def _copy_output(self) -> None:
        assert self._process.stdout
        decoder = codecs.getincrementaldecoder("utf-8")(errors="replace")
        while chunk := self._process.stdout.read(65536):
            self.log.write(decoder.decode(chunk))

    def _memory(self) -> int:
        """Mapped files, such as the weights, are left out: the system can take those pages back."""
        try:
            used = psutil.Process(self._process.pid).memory_info()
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
            raise Stopped(failure.reason, failure.cause)
    except ValidationError as error:
        cause = f"The training process wrote a malformed record: {explain(error)}"
        raise Stopped("infrastructure", cause) from None
    raise Stopped("infrastructure", f"The training process {how_it_ended(status)}.")
