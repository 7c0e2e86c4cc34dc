"""This process's place among the ranks. One that has joined no group is a group of one.

Ranks compare notes through a file, apart from the sums that they compute together. So a rank that
has fallen out of step can never have its note taken for a share of some layer's output.
"""

import os
from dataclasses import dataclass
from datetime import timedelta
from typing import Any

from workers.protocol.switches import MEETING_FILE, PATIENCE, RANK, RANKS

# One rank may take far longer to read its weights than another. The parent stops any that hangs.
LONGEST_WAIT = timedelta(hours=1)


class OutOfStep(RuntimeError):
    """The ranks no longer do the same thing, so none of their numbers can be trusted."""


@dataclass
class _Group:
    rank: int = 0
    size: int = 1
    store: Any = None
    meetings: int = 0


_group = _Group()


def join() -> None:
    """Meet the other ranks, if the parent has started any."""
    if MEETING_FILE not in os.environ:
        return
    import torch
    import torch.distributed as dist

    _group.rank, _group.size = int(os.environ[RANK]), int(os.environ[RANKS])
    _group.store = dist.FileStore(os.environ[MEETING_FILE], _group.size)
    _group.store.set_timeout(LONGEST_WAIT)
    require_agreement("started")
    if on_gpus := torch.cuda.is_available():
        torch.cuda.set_device(_group.rank)
    # Left to transformers, a rank would wait two hours for one that is lost.
    dist.init_process_group(
        "nccl" if on_gpus else "gloo",
        store=dist.PrefixStore("sums", _group.store),
        rank=_group.rank,
        world_size=_group.size,
        timeout=timedelta(seconds=float(os.environ[PATIENCE])),
    )


def rank() -> int:
    return _group.rank


def size() -> int:
    return _group.size


def leads() -> bool:
    """The first rank alone writes files."""
    return _group.rank == 0


def gather(note: str) -> list[str]:
    """Every rank's note, once each has come this far."""
    if _group.size == 1:
        return [note]
    _group.meetings += 1
    keys = [f"{_group.meetings}/{each}" for each in range(_group.size)]
    _group.store.set(keys[_group.rank], note)
    return [_group.store.get(key).decode() for key in keys]


def require_agreement(note: str) -> None:
    if len(set(notes := gather(note))) > 1:
        raise OutOfStep(f"The ranks disagree: {notes}")
