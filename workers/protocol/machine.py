"""The machine that a job runs on: making it repeat itself, and describing it for the report."""

import os
import platform
import resource
import sys
from importlib.metadata import version
from typing import Any

import torch
from torch import Tensor
from torch.nn import functional
from torch.nn.functional import scaled_dot_product_attention

from consortium.spec.release import PROCEDURE, release
from consortium.spec.report import Environment
from workers.devices import processor_name
from workers.protocol import group
from workers.protocol.switches import UNSPLIT

LIBRARIES = ("torch", "transformers", "peft", "tokenizers")


def has_gpu() -> bool:
    return torch.cuda.is_available()


def make_repeatable() -> None:
    """Left to themselves, GPU kernels add in whatever order their threads finish, or round."""
    if has_gpu():
        torch.use_deterministic_algorithms(True)
        torch.utils.deterministic.fill_uninitialized_memory = False  # type: ignore[attr-defined]
        # cuDNN plans its attention anew for each shape, and hardly two batches have the same.
        torch.backends.cuda.enable_cudnn_sdp(False)
        torch.backends.cudnn.allow_tf32 = False  # It would round a float32 convolution to 10 bits.
        # cuBLAS would add the parts of a long product in bfloat16.
        torch.backends.cuda.matmul.allow_bf16_reduced_precision_reduction = False
        functional.scaled_dot_product_attention = attention_with_own_keys


def attention_with_own_keys(
    query: Tensor, key: Tensor, value: Tensor, *more: Any, **options: Any
) -> Tensor:
    """torch's attention, where no two heads read their keys from the same memory.

    If they do, its efficient kernel can misread the mask of the last of 32n + 1 tokens, and say
    nothing: https://github.com/pytorch/pytorch/issues/191937.
    """
    if key.dim() == 4:
        heads = (key if options.get("enable_gqa") else query).shape[1]
        key, value = (each.expand(-1, heads, -1, -1) for each in (key, value))
        key = key if key.stride(1) else key.contiguous()
    return scaled_dot_product_attention(query, key, value, *more, **options)


def describe(precision: str) -> Environment:
    gpus = torch.cuda.device_count()
    return Environment(
        device=torch.cuda.get_device_name() if gpus else f"CPU ({processor_name()})",
        devices=gpus or group.size(),
        layout=_unsplit_layout(gpus),
        threads=torch.get_num_threads(),
        precision=precision,
        platform=f"{platform.system()} {platform.machine()}, Python {platform.python_version()}",
        libraries={name: version(name) for name in LIBRARIES},
        release=release(),
        procedure=PROCEDURE,
    )


def _unsplit_layout(gpus: int) -> str | None:
    if why := os.environ.get(UNSPLIT):
        return f"{'layer by layer' if gpus > 1 else 'one process'}, since {why}"[:300]
    return None


def forget_peak_memory() -> None:
    """A process's own peak cannot be reset, so on a CPU it covers the jobs before."""
    for index in range(torch.cuda.device_count() if torch.cuda.is_initialized() else 0):
        torch.cuda.reset_peak_memory_stats(index)


def peak_memory_bytes() -> int:
    """On the GPUs together where there are any, else of the processes."""
    return sum(map(int, group.gather(str(_own_peak()))))


def _own_peak() -> int:
    if gpus := torch.cuda.device_count():
        return sum(torch.cuda.max_memory_allocated(index) for index in range(gpus))
    unit = 1 if sys.platform == "darwin" else 1024
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * unit
