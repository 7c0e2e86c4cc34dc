"""Which trials a device is put to, in which order."""

from collections.abc import Callable
from functools import partial
from pathlib import Path

import torch

from consortium.spec.queue import DeviceSpec
from workers.protocol import machine
from workers.selfcheck import on_ranks
from workers.selfcheck.agreement import PRECISIONS
from workers.selfcheck.findings import Figures
from workers.selfcheck.trials import against_cpu, for_ranks, gpu_paths, real_shapes, require
from workers.selfcheck.trials.shapes import REAL_SHAPES, TOY_SHAPES

# A GPU has kernels of its own for mixtures, for attention with sinks and for recurrent layers.
AT_EVERY_START = {
    "cpu": ("gpt2", "llama"),
    "cuda": ("gpt2", "llama", "mixtral", "gpt_oss", "mamba", "qwen3_5_text"),
}


def programme(
    device: DeviceSpec, thorough: bool, folder: Path
) -> dict[str, Callable[[Path], Figures]]:
    """Each trial is given scratch space. What is to outlast this process goes into `folder`."""
    trials: dict[str, Callable[[Path], Figures]] = {"device": partial(_is_there, device)}
    for architecture in TOY_SHAPES if thorough else AT_EVERY_START[device.kind]:
        for precision in PRECISIONS:
            trial = partial(against_cpu.trial, architecture, precision)
            trials[f"toy {architecture} in {precision}"] = trial
    if device.parts > 1:
        alone = partial(for_ranks.trial, folder / on_ranks.MODEL, device.parts)
        trials["the ranks' jobs in one process"] = alone
    if thorough:
        trials |= gpu_paths.TRIALS if device.kind == "cuda" else {}
        trials |= {name: partial(real_shapes.trial, name, device) for name in REAL_SHAPES}
    return trials


def _is_there(device: DeviceSpec, _scratch: Path) -> Figures:
    machine.make_repeatable()
    if not device.gpus:
        return {"kernels": torch.backends.cpu.get_cpu_capability()}
    seen = torch.cuda.device_count() if machine.has_gpu() else 0
    require(
        seen == device.gpus,
        f"torch can use {seen} of its {device.gpus} GPUs. It is built for CUDA "
        f"{torch.version.cuda}: is the driver as new as that?",
    )
    return {
        "capability": "{}.{}".format(*torch.cuda.get_device_capability()),
        "cuda": str(torch.version.cuda),
    }
