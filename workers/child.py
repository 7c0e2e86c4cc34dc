"""Running a job in a child process, which gets files and nothing else."""

import codecs
import os
import signal
import subprocess
import sys
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

import psutil
from pydantic import ValidationError

from consortium.spec.job import Job
from consortium.spec.queue import LOG_CHARACTERS
from consortium.spec.records import explain
from consortium.spec.report import Failure, Progress, Report
from workers.cache import GIB
from workers.devices import Device
from workers.errors import Stopped
from workers.workspace import Workspace, write_atomically

PROTOCOL = "workers.protocol"
LOADING = Progress(phase="starting", fraction=0)
WATCH_SECONDS = 0.25

# The child inherits these and no others, so no token or password reaches it by oversight.
INHERITED = frozenset(
    {"PATH", "HOME", "USER", "LANG", "TMPDIR", "TZ", "CC", "CXX", "PYTHONPATH", "LD_LIBRARY_PATH"}
)
INHERITED_PREFIXES = (
    "LC_",
    "OMP_",
    "GOMP_",
    "MKL_",
    "OPENBLAS_",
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


def prepare(workspace: Workspace, job: Job, fetch: Callable[[str], bytes]) -> None:
    """Lay out the job and its files, which `fetch` gives by digest. A checkpoint is left as is."""
    write_atomically(workspace.job, job.to_bytes())
    for digest in job.files():
        path = workspace.adapter if digest == job.adapter else workspace.snapshot(digest)
        write_atomically(path, fetch(digest))


def run_job(
    workspace: Workspace,
    model: Path,
    device: Device,
    *,
    watch: Callable[[Progress], None] = lambda _: None,
    log: LogTail | None = None,
    time_limit_seconds: float = float("inf"),
    module: str = PROTOCOL,
) -> Report:
    """Run the prepared job to its report, or raise `Stopped`.

    `watch` is called several times a second. Whatever it raises kills the child.
    """
    log = log or LogTail()
    workspace.failure.unlink(missing_ok=True)
    deadline = time.monotonic() + time_limit_seconds
    with _spawn(module, workspace, model, device, log) as child:
        while not _has_ended(child):
            watch(_progress(workspace))
            if time.monotonic() > deadline:
                hours = time_limit_seconds / 3600
                raise Stopped("time", f"The run passed its time limit of {hours:.3g} hours.")
            if _memory(child) > device.host_memory_bytes:
                limit = device.host_memory_bytes / GIB
                raise Stopped("memory", f"The run passed its memory limit of {limit:.3g} GiB.")
    return _outcome(workspace, child.returncode)


def child_environment(workspace: Workspace, device: Device) -> dict[str, str]:
    inherited = {
        name: value
        for name, value in os.environ.items()
        if name in INHERITED or name.startswith(INHERITED_PREFIXES)
    }
    offline = {"HF_HUB_OFFLINE": "1", "HF_HOME": str(workspace.root / "no-hub")}
    # By default OpenMP's idle threads spin for milliseconds, which is ruinous on a shared machine.
    patient = {"GOMP_SPINCOUNT": "10000"}
    return patient | inherited | offline | device.environment


@contextmanager
def _spawn(
    module: str, workspace: Workspace, model: Path, device: Device, log: LogTail
) -> Iterator[subprocess.Popen[bytes]]:
    # -P keeps the present folder off the import path.
    command = [sys.executable, "-P", "-u", "-m", "workers.tether", module]
    with subprocess.Popen(
        [*command, str(workspace.root), str(model)],
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        env=child_environment(workspace, device),
        start_new_session=True,
    ) as child:
        assert child.stdout
        reader = threading.Thread(target=_copy, args=(child.stdout.fileno(), log), daemon=True)
        reader.start()
        try:
            yield child
        finally:
            with suppress(ProcessLookupError, PermissionError):
                os.killpg(child.pid, signal.SIGKILL)
            reader.join(5)


def _copy(descriptor: int, log: LogTail) -> None:
    decoder = codecs.getincrementaldecoder("utf-8")(errors="replace")
    while chunk := os.read(descriptor, 65536):
        log.write(decoder.decode(chunk))


def _has_ended(child: subprocess.Popen[bytes]) -> bool:
    with suppress(subprocess.TimeoutExpired):
        child.wait(WATCH_SECONDS)
    return child.returncode is not None


def _progress(workspace: Workspace) -> Progress:
    try:
        return Progress.model_validate_json(workspace.progress.read_bytes())
    except (OSError, ValidationError):
        return LOADING


def _memory(child: subprocess.Popen[bytes]) -> int:
    """Mapped files, such as the weights, are left out: the system can take those pages back."""
    try:
        used = psutil.Process(child.pid).memory_info()
    except psutil.Error:
        return 0
    return used.rss - getattr(used, "shared", 0)


def _outcome(workspace: Workspace, status: int) -> Report:
    try:
        if workspace.report.exists():
            return Report.model_validate_json(workspace.report.read_bytes())
        if workspace.failure.exists():
            failure = Failure.model_validate_json(workspace.failure.read_bytes())
            raise Stopped("memory" if failure.out_of_memory else failure.fault, failure.cause)
    except ValidationError as error:
        cause = f"The training process wrote a malformed record: {explain(error)}"
        raise Stopped("infrastructure", cause) from None
    how = f"was killed by signal {-status}" if status < 0 else f"ended with status {status}"
    raise Stopped("infrastructure", f"The training process {how}.")
