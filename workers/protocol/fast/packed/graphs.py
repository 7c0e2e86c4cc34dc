"""Replaying a step as a CUDA graph, which takes the host one call instead of thousands.

A graph launches the very kernels that the step would, so it must give the same bits. One is used
only after it has, on other inputs than it was recorded with. Graphs therefore change no output, and
can be given up at any time.
"""

import logging
import os
import warnings
from collections import Counter
from collections.abc import Callable, Sequence
from typing import Any, ClassVar
from weakref import WeakSet

import torch
from torch import Tensor

from workers.protocol.budget import release_memory, spares
from workers.protocol.faults import is_out_of_memory
from workers.protocol.switches import NO_GRAPHS

log = logging.getLogger(__name__)

# From tensors to a tensor. Doing it twice on the same inputs must do no harm.
Step = Callable[..., Tensor]

NO_ROOM = "there was too little memory for them"
# Beside a step's tensors, a pool holds its stream's workspaces for cuBLAS, and gaps.
POOL_OVERHEAD = 256 * 2**20


class CudaRecorder:
    """Its graphs share their memory, so a result is copied out before the next one runs.

    They also share a stream, and so must end together: a graph that ends frees its stream's
    workspace for cuBLAS, whichever others still use it (pytorch issue 193402).
    """

    _living: ClassVar[WeakSet["CudaRecorder"]] = WeakSet()

    def __init__(self) -> None:
        self.pool: Any = torch.cuda.graph_pool_handle()
        self.graphs: list[torch.cuda.CUDAGraph] = []
        taken = [other.stream for other in self._living]
        self.stream: torch.cuda.Stream = torch.cuda.Stream()
        while self.stream in taken:  # torch hands out the same few in turn.
            self.stream = torch.cuda.Stream()
        self._living.add(self)

    def __call__(self, step: Step, inputs: Sequence[Tensor]) -> Step:
        static = [each.clone() for each in inputs]
        needed = _rehearse(step, static)
        # The step is also run as it is, to prove the graph, so the pool needs as much again.
        if not self.graphs and needed + POOL_OVERHEAD > _free_memory():
            raise torch.OutOfMemoryError(f"A graph would run out of memory: {needed:,} bytes.")
        graph = torch.cuda.CUDAGraph()
        with torch.cuda.graph(graph, self.pool, self.stream):
            result = step(*static)
        self.graphs.append(graph)

        def replay(*given: Tensor) -> Tensor:
            for place, each in zip(static, given, strict=True):
                place.copy_(each)
            graph.replay()
            return result.clone()

        return replay


def _rehearse(step: Step, inputs: Sequence[Tensor]) -> int:
    """Run the step, and give the memory that it took. The allocator keeps that for the next."""
    torch.cuda.empty_cache()
    before = torch.cuda.memory_reserved()
    # A step that waits for the GPU, as a mixture's routing may, cannot be recorded. Finding that
    # out while recording would leave CUDA unusable.
    with warnings.catch_warnings(action="ignore"):
        torch.cuda.set_sync_debug_mode("error")
    try:
        step(*inputs)
    finally:
        torch.cuda.set_sync_debug_mode("default")
    return torch.cuda.memory_reserved() - before


def _free_memory() -> float:
    """What the allocator could still take: from the card, and within this process's limit."""
    free, total = torch.cuda.mem_get_info()
    allowed = total * torch.cuda.get_per_process_memory_fraction()
    return min(free, allowed - torch.cuda.memory_reserved())


# The kinds of device on which work is laid out in fixed sizes, to be recorded.
RECORDERS: dict[str, Callable[[], Callable[[Step, Sequence[Tensor]], Step]]] = {
    "cuda": CudaRecorder
}


def has_graphs(model: Any) -> bool:
    devices = {weight.device for weight in model.parameters()}
    return len(devices) == 1 and model.device.type in RECORDERS


class Graphs:
    """One kind of step, with a graph for each size of inputs that keeps coming."""

    def __init__(self) -> None:
        self.refusal = os.environ.get(NO_GRAPHS)
        self.steps = self.replayed = 0
        self.forget()
        spares.add(self)

    def forget(self) -> None:
        """For when the tensors that the step works on have been replaced."""
        self._recorder: Callable[[Step, Sequence[Tensor]], Step] | None = None
        self._graphs: dict[object, Step] = {}
        self._proved: set[object] = set()
        self._seen: Counter[object] = Counter()
        self._largest = 0

    def run(self, step: Step, *inputs: Tensor) -> Tensor:
        """A size is recorded when it comes a second time, and proved when it comes a third."""
        size = tuple(each.shape for each in inputs)
        self.steps += 1
        self._seen[size] += 1
        if size in self._proved:
            self.replayed += 1
            return self._graphs[size](*inputs)
        found = None if self.refusal else self._prepare(size, step, inputs)
        expected = step(*inputs)
        if found is not None and torch.equal(found, expected):
            self._proved.add(size)
        elif found is not None:
            self._give_up("a graph gave other numbers than the step itself")
        return expected

    def give_back(self) -> bool:
        if had_any := bool(self._graphs):
            self._give_up(NO_ROOM)
        return had_any

    def describe(self) -> str:
        replayed = f"{self.replayed:,} of {self.steps:,} steps were replayed"
        return f"{replayed}; no more, since {self.refusal}"[:300] if self.refusal else replayed

    def _prepare(self, size: object, step: Step, inputs: Sequence[Tensor]) -> Tensor | None:
        """Record a graph, or give what one that is not yet proved makes of these inputs."""
        device = inputs[0].device
        try:
            with torch.random.fork_rng([device] if device.type == "cuda" else []):
                if size in self._graphs:
                    return self._graphs[size](*inputs)
                if self._seen[size] > 1:
                    self._record(size, step, inputs)
        except RuntimeError as error:
            log.debug("A graph failed.", exc_info=True)
            failed = f"one failed: {str(error).splitlines()[0]}"
            self._give_up(NO_ROOM if is_out_of_memory(error) else failed)
        return None

    def _record(self, size: object, step: Step, inputs: Sequence[Tensor]) -> None:
        # A small graph fits into the memory of a large one, but a large one would take its own.
        if not self._recorder or inputs[0].numel() > self._largest:
            self._graphs.clear()
            self._proved.clear()
            self._recorder, self._largest = RECORDERS[inputs[0].device.type](), inputs[0].numel()
        self._graphs[size] = self._recorder(step, inputs)

    def _give_up(self, why: str) -> None:
        log.warning("Going on without graphs, since %s.", why.rstrip("."))
        self.refusal = why
        self.forget()
        release_memory()
