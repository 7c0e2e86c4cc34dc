"""What a parent does for the ranks of a group: it introduces them, and notices one that hangs."""

import socket
import time
from collections.abc import Sequence
from pathlib import Path

import psutil

from workers.protocol.switches import MEETING_FILE, NO_GRAPHS, PATIENCE, RANK, RANKS

# For so long a rank may show no sign of life, or keep the others waiting for its share of a sum.
PATIENCE_SECONDS = 40.0


def environments(ranks: int, folder: Path) -> list[dict[str, str]]:
    """They meet through a file in `folder`, and listen on the loopback interface alone."""
    loopback = next(name for _, name in socket.if_nameindex() if name in ("lo", "lo0"))
    common = {
        RANKS: str(ranks),
        MEETING_FILE: str(folder / "meeting"),
        PATIENCE: str(PATIENCE_SECONDS),
        # To record or prove a graph is to repeat a step's sums, and one rank might give up alone.
        NO_GRAPHS: "the model is split",
        "GLOO_SOCKET_IFNAME": loopback,
        "NCCL_SOCKET_IFNAME": f"={loopback}",
        "NCCL_IB_DISABLE": "1",
        # After a sum has timed out, end the process, and wait for no diagnosis first.
        "TORCH_NCCL_ASYNC_ERROR_HANDLING": "3",
        "TORCH_NCCL_WAIT_TIMEOUT_DUMP_MILSEC": "1000",
    }
    return [common | {RANK: str(rank)} for rank in range(ranks)]


class Pulses:
    """A sum has its own time limit. But a rank can also hang as it loads, where there is none."""

    def __init__(self, pids: Sequence[int]) -> None:
        self._pids, self._next_look = pids, 0.0
        self._last: dict[int, tuple[object, float]] = {}

    def silent_rank(self) -> int | None:
        if (now := time.monotonic()) < self._next_look:
            return None
        self._next_look = now + PATIENCE_SECONDS / 20
        for rank, pulse in enumerate(map(_pulse, self._pids)):
            if rank not in self._last or pulse is None or pulse != self._last[rank][0]:
                self._last[rank] = pulse, now
        rank = min(self._last, key=lambda each: self._last[each][1])
        return rank if now - self._last[rank][1] > PATIENCE_SECONDS else None


def _pulse(pid: int) -> object:
    """What changes while the main thread works, or waits on a disk. Other threads tick on idly."""
    try:
        process = psutil.Process(pid)
        main = [thread for thread in process.threads() if thread.id == pid]
        return main, process.num_ctx_switches(), process.io_counters().read_bytes
    except (psutil.Error, AttributeError, RuntimeError, ValueError):  # Not every system tells.
        return None
