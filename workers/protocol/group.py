"""This process's place among the ranks. One that was started alone is a group of one.

Ranks compare notes through a file, apart from the sums that they compute together. So a rank that
has fallen out of step can never have its note taken for a share of some layer's output.
"""

import os
from datetime import timedelta
from functools import cache
from itertools import count
from typing import Any

from workers.protocol.switches import MEETING_FILE, PATIENCE, RANK, RANKS

# One rank may take far longer to read its files than another. The parent stops one that is idle.
WAIT_AFTER_READING = timedelta(minutes=30)

_meetings = count()


class OutOfStep(RuntimeError):
    """The ranks no longer do the same thing, so none of their numbers can be trusted."""


def size() -> int:
    return int(os.environ.get(RANKS, 1))


def rank() -> int:
    return int(os.environ[RANK]) if size() > 1 else 0


def leads() -> bool:
    """The first rank alone writes files."""
    return rank() == 0


def join() -> None:
    if size() == 1:
        return
    import torch
    import torch.distributed as dist

    require_agreement("Started.", after_reading=True)
    if on_gpus := torch.cuda.is_available():
        torch.cuda.set_device(rank())
    # Left to transformers, a rank would wait two hours for one that is lost.
    dist.init_process_group(
        "nccl" if on_gpus else "gloo",
        store=_store(),
        rank=rank(),
        world_size=size(),
        timeout=_patience(),
    )


def gather(note: str, *, after_reading: bool = False) -> list[str]:
    """Every rank's note, once each has come this far."""
    if size() == 1:
        return [note]
    meeting = next(_meetings)
    keys = [f"{meeting}/{each}" for each in range(size())]
    _store().set(keys[rank()], note)
    try:
        _store().wait(keys, WAIT_AFTER_READING if after_reading else _patience())
    except RuntimeError as error:
        raise OutOfStep("Another rank has not come this far in time.") from error
    return [_store().get(key).decode() for key in keys]


def require_agreement(note: str, *, after_reading: bool = False) -> None:
    if len(set(notes := gather(note, after_reading=after_reading))) > 1:
        raise OutOfStep(f"The ranks disagree: {notes}")


def _patience() -> timedelta:
    return timedelta(seconds=float(os.environ[PATIENCE]))


@cache
def _store() -> Any:
    import torch.distributed as dist

    return dist.FileStore(os.environ[MEETING_FILE], size())  # type: ignore[attr-defined]
