"""Finding this machine's devices, without loading torch."""

import logging
import os
import platform
import re
import shutil
import subprocess
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from importlib.metadata import version
from itertools import chain
from pathlib import Path

import psutil
from pydantic import TypeAdapter, ValidationError

from consortium.spec.errors import Refusal
from consortium.spec.queue import DeviceName, DeviceSpec, parts_of

logger = logging.getLogger(__name__)

# The rest is left to the system and to the worker's own process.
USABLE_MEMORY = 0.85
# Memory would allow a processor far larger models than it could train within the time limit.
PROCESSOR_PARAMETERS = 500_000_000
# In CUDA_VISIBLE_DEVICES, as people and container runtimes write it.
HIDES_THE_REST = ("", "-1", "none", "void", "NoDevFiles")


@dataclass(frozen=True)
class Gpu:
    uuid: str
    name: str
    memory_bytes: int
    capability: float | None = None

    @property
    def is_slice(self) -> bool:
        return self.uuid.startswith("MIG-")


@dataclass(frozen=True)
class Device:
    """A device as the server knows it, and what its runs may use of this machine.

    `host_memory_bytes` is for all of a run's processes together, and the threads in `environment`
    are for each. A share of the processor has no `cards`.
    """

    spec: DeviceSpec
    host_memory_bytes: int
    environment: dict[str, str]
    cards: tuple[Gpu, ...] = ()

    @property
    def like_parts(self) -> bool:
        """Only such can hold equal shares of a model."""
        return len({(card.name, card.memory_bytes) for card in self.cards}) <= 1


def choose_devices(
    names: Sequence[str],
    memory_bytes: int | None = None,
    threads: int | None = None,
    most_parameters: int | None = None,
) -> list[Device]:
    """The named devices; with no names, each GPU, or else the processor.

    Their parts share the machine's memory and cores equally, unless told what each run may use.
    """
    gpus = [] if names and all(name.startswith("cpu") for name in names) else find_gpus()
    names = names or [f"cuda:{index}" for index in range(len(gpus))] or ["cpu"]
    all_parts = _count_parts(names)
    cores = psutil.cpu_count(logical=False) or 1
    devices = []
    for name in names:
        parts, cards = len(parts_of(name)), _cards(name, gpus)
        host_memory = memory_bytes or int(_host_memory() * USABLE_MEMORY / all_parts) * parts
        environment = {}
        if threads or all_parts > 1:
            share = threads // parts if threads else cores // all_parts
            environment["OMP_NUM_THREADS"] = str(max(1, share))
        most = most_parameters or (None if cards else PROCESSOR_PARAMETERS)
        devices.append(make_device(name, cards, host_memory, environment, most))
    return devices


def make_device(
    name: str,
    cards: Sequence[Gpu],
    host_memory_bytes: int,
    environment: dict[str, str],
    most_parameters: int | None,
) -> Device:
    parts = len(parts_of(name))
    model = cards[0].name if cards else " ".join(processor_name().split())
    spec = DeviceSpec(
        name=name,
        description=(f"{parts} × {model}" if parts > 1 else model)[:200],
        memory_bytes=sum(card.memory_bytes for card in cards) or host_memory_bytes,
        most_parameters=most_parameters,
        capability=min(filter(None, (card.capability for card in cards)), default=None),
    )
    visible = {"CUDA_VISIBLE_DEVICES": ",".join(card.uuid for card in cards)}
    return Device(spec, host_memory_bytes, environment | visible, tuple(cards))


def _count_parts(names: Sequence[str]) -> int:
    taken = set()
    for name in names:
        try:
            TypeAdapter(DeviceName).validate_python(name)
        except ValidationError:
            raise Refusal(f"{name!r} is not a device: name cpu, cuda:0 or cuda:0,1.") from None
        for part in parts_of(name):
            if part in taken:
                raise Refusal(f"{part} is named twice: a device does one run at a time.")
            taken.add(part)
    return len(taken)


def _cards(name: str, gpus: Sequence[Gpu]) -> list[Gpu]:
    indices = [int(index) for index in re.findall(r"\d+", name)] if name.startswith("cuda") else []
    if any(index >= len(gpus) for index in indices):
        raise Refusal(f"There is no {name}: torch can use {len(gpus)} GPUs on this machine.")
    cards = [gpus[index] for index in indices]
    if len(cards) > 1 and any(card.is_slice for card in cards):
        raise Refusal(f"{name} cannot be one device: a run can use only one MIG slice.")
    return cards


def find_gpus() -> list[Gpu]:
    """The GPUs and MIG slices that torch would see, in the order in which it would number them."""
    if not shutil.which("nvidia-smi"):
        return []
    if version("torch").endswith("+cpu"):
        logger.warning("This machine's GPUs go unused: the installed torch is built for the CPU.")
        return []
    listing = _nvidia_smi(
        "--query-gpu=uuid,name,memory.total,compute_cap", "--format=csv,noheader,nounits"
    )
    return parse_gpus(listing, os.environ.get("CUDA_VISIBLE_DEVICES"), _nvidia_smi("-L"))


def _nvidia_smi(*options: str) -> str:
    answer = subprocess.run(["nvidia-smi", *options], capture_output=True, text=True, check=False)
    if answer.returncode:
        raise Refusal(f"nvidia-smi failed: {(answer.stdout + answer.stderr).strip()}")
    return answer.stdout


def parse_gpus(listing: str, visible: str | None, tree: str = "") -> list[Gpu]:
    """`tree` is what `nvidia-smi -L` prints: each card, with its MIG slices beneath it."""
    cards = [[field.strip() for field in line.split(",")] for line in listing.splitlines()]
    slices = {uuid: _slices(tree, uuid, name) for uuid, name, *_ in cards}

    def parts(uuid: str, name: str, mebibytes: str, capability: str = "") -> list[Gpu]:
        known = float(capability) if re.fullmatch(r"\d+\.\d+", capability) else None
        return slices[uuid] or [Gpu(uuid, name, _card_memory(name, mebibytes), known)]

    if visible is None:
        return [gpu for card in cards for gpu in parts(*card)]
    gpus = []
    for wanted in map(str.strip, visible.split(",")):
        if wanted in HIDES_THE_REST:
            break
        found = [gpu for gpu in chain(*slices.values()) if gpu.uuid.startswith(wanted)]
        for index, card in enumerate(cards):
            if wanted == str(index) or card[0].startswith(wanted):
                found += parts(*card)
        if not found:
            raise Refusal(
                f"CUDA_VISIBLE_DEVICES names {wanted}, which is no GPU or MIG slice of this "
                "machine. `nvidia-smi -L` lists them."
            )
        gpus += found
    return gpus


def _slices(tree: str, uuid: str, name: str) -> list[Gpu]:
    """A slice's memory is read from its profile, such as 3g.40gb: asking takes privileges."""
    beneath = tree.partition(f"(UUID: {uuid})")[2].partition("\nGPU ")[0]
    found = re.findall(r"MIG (\S*?(\d+)gb\S*)\s+Device\s+\d+: \(UUID: (MIG-[^)]+)\)", beneath)
    return [Gpu(own, f"{name} MIG {profile}", int(gb) * 10**9) for profile, gb, own in found]


def _card_memory(name: str, mebibytes: str) -> int:
    if mebibytes.isdigit():
        return int(mebibytes) * 2**20
    if mebibytes.strip("[]") in ("N/A", "Not Supported"):  # It shares the host's, and has none.
        return _host_memory()
    raise Refusal(
        f"nvidia-smi gives the memory of {name} as {mebibytes}, so what fits it is unknown. If it "
        "is divided by MIG, give this worker a slice that `nvidia-smi -L` lists."
    )


def _host_memory() -> int:
    total: int = psutil.virtual_memory().total
    for limit in ("memory.max", "memory/memory.limit_in_bytes"):  # A container's, if any.
        with suppress(OSError, ValueError):
            total = min(total, int(Path("/sys/fs/cgroup", limit).read_text()))
    return total


def processor_name() -> str:
    with suppress(OSError):
        if found := re.search(r"model name\s*: (.{1,200})", Path("/proc/cpuinfo").read_text()):
            return found[1]
    return platform.machine()
