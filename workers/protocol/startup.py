"""Preparing a process for the protocol. Some of it has to precede the import of torch."""

import ctypes
import gc
import os
import platform
from collections.abc import Callable
from functools import cache

from consortium.spec.report import Report
from workers.protocol.switches import NO_NEW_KERNELS

M_TRIM_THRESHOLD, M_MMAP_THRESHOLD = -1, -3


@cache
def load_protocol() -> Callable[..., Report]:
    """Import `run_job` into a process that is given over to it."""
    os.environ.setdefault("CUBLAS_WORKSPACE_CONFIG", ":4096:8")  # cuBLAS repeats itself only so
    os.environ.update(NO_NEW_KERNELS)
    # oneDNN and torch each keep a kernel for the last 1,024 shapes. Packed rows rarely repeat a
    # length, and the stale kernels, strewn over the heap, would make it grow by gigabytes. A
    # mixture's experts need about 100 shapes.
    for name in ("ONEDNN_PRIMITIVE_CACHE_CAPACITY", "LRU_CACHE_CAPACITY"):
        os.environ.setdefault(name, "128")
    _keep_freed_memory()
    # The libraries create a million objects that live for good. Searching those for garbage
    # would take a good part of the start-up, and again at exit.
    gc.disable()
    from transformers.utils import logging

    from workers.protocol.run import run_job

    gc.freeze()
    gc.enable()
    logging.disable_progress_bar()
    logging.set_verbosity_error()
    return run_job


def _keep_freed_memory() -> None:
    """glibc gives each large tensor back to the kernel, and faults in fresh pages for the next."""
    if platform.libc_ver()[0] == "glibc":
        libc = ctypes.CDLL(None)
        libc.mallopt(M_MMAP_THRESHOLD, 32 << 20)
        libc.mallopt(M_TRIM_THRESHOLD, 512 << 20)
