"""Finding this machine's devices, without loading torch."""

import os
import platform
import re
import shutil
import subprocess
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from importlib.metadata import version
from pathlib import Path

import psutil
from pydantic import ValidationError

from consortium.spec.errors import Refusal
from consortium.spec.queue import DeviceSpec

# The rest is left to the system and to the worker's own process.
USABLE_MEMORY = 0.85
# Memory would allow a processor far larger models than it could train within the time limit.
PROCESSOR_PARAMETERS = 500_000_000


@dataclass(frozen=True)
class Gpu:
    uuid: str
    name: str
    memory_bytes: int


@dataclass(frozen=True)
class Device:
    """A device as the server knows it, and what its runs may use of this machine."""

    spec: DeviceSpec
    host_memory_bytes: int
    environment: dict[str, str]


def choose_devices(
    names: Sequence[str],
    memory_bytes: int | None = None,
    threads: int | None = None,
    most_parameters: int | None = None,
) -> list[Device]:
    """The named devices; with no names, each GPU, or else the processor.

    Devices share the machine's memory and cores equally, unless told what each may use.
    """
    gpus = find_gpus()
    names = names or [f"cuda:{index}" for index in range(len(gpus))] or ["cpu"]
    memory_bytes = memory_bytes or int(_host_memory() * USABLE_MEMORY / len(names))
    environment = {}
    if threads or len(names) > 1:
        environment["OMP_NUM_THREADS"] = str(threads or max(1, _cores() // len(names)))
    devices, taken = [], set[str | int]()
    for name in names:
        try:
            spec = DeviceSpec(name=name, description=_processor(), memory_bytes=memory_bytes)
        except ValidationError:
            raise Refusal(f"{name!r} is not a device: name cpu, cuda:0 or cuda:0,1.") from None
        indices = [int(index) for index in re.findall(r"\d+", name)] if spec.kind == "cuda" else []
        parts: Sequence[str | int] = indices or [name]
        for part in parts:
            if part in taken:
                raise Refusal(f"{name} is named twice: a device does one run at a time.")
            taken.add(part)
        if any(index >= len(gpus) for index in indices):
            raise Refusal(f"There is no {name}: torch can use {len(gpus)} GPUs on this machine.")
        if cards := [gpus[index] for index in indices]:
            count = f"{len(cards)} × " if len(cards) > 1 else ""
            total = sum(card.memory_bytes for card in cards)
            spec = DeviceSpec(name=name, description=count + cards[0].name, memory_bytes=total)
        most = most_parameters or (None if cards else PROCESSOR_PARAMETERS)
        spec = spec.model_copy(update={"most_parameters": most})
        visible = {"CUDA_VISIBLE_DEVICES": ",".join(card.uuid for card in cards)}
        devices.append(Device(spec, memory_bytes, environment | visible))
    return devices


def find_gpus() -> list[Gpu]:
    """The GPUs that torch would see, in the order in which it would number them."""
    if not shutil.which("nvidia-smi") or version("torch").endswith("+cpu"):
        return []
    query = ["--query-gpu=uuid,name,memory.total", "--format=csv,noheader,nounits"]
    listing = subprocess.run(["nvidia-smi", *query], capture_output=True, text=True, check=False)
    if listing.returncode:
        raise Refusal(f"nvidia-smi failed: {(listing.stdout + listing.stderr).strip()}")
    return parse_gpus(listing.stdout, os.environ.get("CUDA_VISIBLE_DEVICES"))


def parse_gpus(listing: str, visible: str | None) -> list[Gpu]:
    gpus = []
    for line in listing.splitlines():
        uuid, name, mebibytes = (field.strip() for field in line.split(","))
        # A GPU that shares the host's memory reports none of its own.
        memory = int(mebibytes) * 2**20 if mebibytes.isdigit() else _host_memory()
        gpus.append(Gpu(uuid, name, memory))
    if visible is None:
        return gpus
    return [
        gpu
        for wanted in filter(None, map(str.strip, visible.split(",")))
        for index, gpu in enumerate(gpus)
        if wanted == str(index) or gpu.uuid.startswith(wanted)
    ]


def _host_memory() -> int:
    total: int = psutil.virtual_memory().total
    for limit in ("memory.max", "memory/memory.limit_in_bytes"):  # A container's, if any.
        with suppress(OSError, ValueError):
            total = min(total, int(Path("/sys/fs/cgroup", limit).read_text()))
    return total


def _cores() -> int:
    return psutil.cpu_count(logical=False) or 1


def _processor() -> str:
    with suppress(OSError):
        if found := re.search(r"model name\s*: (.{1,200})", Path("/proc/cpuinfo").read_text()):
            return " ".join(found[1].split())
    return platform.machine()
