"""How many tokens go through the model at once: a matter of memory, never of the result."""

import gc
import logging
import os
from collections.abc import Callable, Sequence
from typing import Protocol, TypeVar
from weakref import WeakSet

import torch

from workers.protocol.faults import is_out_of_memory, require_recoverable
from workers.protocol.switches import SHORTAGES

log = logging.getLogger(__name__)
Result = TypeVar("Result")

# In writing, the past is kept for this many budgets of tokens. More are faster on any device, but
# a CPU is held to one and a half times the memory that an ordinary batch of eight takes.
BUDGETS_STORED = {"cpu": 6, "cuda": 8}


class Spare(Protocol):
    """Holds memory only for the sake of speed."""

    def give_back(self) -> bool:
        """Whether it held any."""


spares: WeakSet[Spare] = WeakSet()


def starting_budget(device: torch.device) -> int:
    """A GPU needs long rows to keep busy. A CPU gains nothing from rows that outgrow its cache."""
    return (8192 if device.type == "cuda" else 2048) // 4 ** shortages()


def shortages() -> int:
    """Ranks cannot halve their budget as they go, since only one of them may have run short."""
    return int(os.environ.get(SHORTAGES, 0))


def batches(sizes: Sequence[int], budget: int) -> list[list[int]]:
    """Indices, largest first, in batches that stay within the budget even when padded."""
    found: list[list[int]] = []
    for index in sorted(range(len(sizes)), key=lambda index: -sizes[index]):
        if found and (len(found[-1]) + 1) * sizes[found[-1][0]] <= budget:
            found[-1].append(index)
        else:
            found.append([index])
    return found


def within_memory(work: Callable[[int], Result], budget: int, least: int) -> tuple[Result, int]:
    """Do `work(budget)`, halving the budget while memory runs out. Gives the budget that held.

    `least` is the largest piece that cannot be split: a budget at or below it saves no more.
    """
    while True:
        try:
            return work(budget), budget
        except (RuntimeError, MemoryError) as error:
            if not is_out_of_memory(error):
                raise
            require_recoverable(error)
            if not sum(each.give_back() for each in spares):
                if budget <= least:
                    raise
                budget //= 2
        log.warning("Out of memory; going on with %d tokens at a time.", budget)
        release_memory()


def release_memory() -> None:
    if torch.cuda.is_available():
        gc.collect()  # a failed pass leaves tensors in reference cycles
        torch.cuda.empty_cache()
