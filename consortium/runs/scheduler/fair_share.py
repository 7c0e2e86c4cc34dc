"""Whose run goes next, and to which device. No database: dispatch and the forecast share it.

Runs wait in lanes: one for each organisation, and one for each kind of the consortium's own work.
A free device goes to the lane with the fewest busy devices, and among those to the one whose last
turn lies furthest back. Within a lane, a run whose model is still loaded goes first, and then the
oldest that fits.
"""

from collections import Counter, defaultdict, deque
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass

Lane = str


@dataclass(frozen=True)
class Waiting:
    """`devices` may take the run; `checkpointed_on` can resume it, and `warm_on` have its model."""

    run: int
    lane: Lane
    devices: frozenset[int]
    checkpointed_on: frozenset[int] = frozenset()
    warm_on: frozenset[int] = frozenset()


class FairShare:
    """`waiting` is oldest first. `busy` has a lane once for each device that it has."""

    def __init__(
        self, waiting: Iterable[Waiting], busy: Iterable[Lane], last_turns: Mapping[Lane, float]
    ) -> None:
        self.busy = Counter(busy)
        self.last_turns = dict(last_turns)
        # Runs that differ only in age form one queue, of which only the head need be looked at.
        self.queues: dict[Waiting, deque[tuple[int, Waiting]]] = defaultdict(deque)
        for age, each in enumerate(waiting):
            preferred = each.checkpointed_on & each.devices, each.warm_on & each.devices
            kind = Waiting(0, each.lane, each.devices, *preferred)
            self.queues[kind].append((age, each))

    def take(self, free: Sequence[int]) -> tuple[Waiting, int] | None:
        """The next run, and its device out of `free`, which is in order of preference."""

        def resumes(kind: Waiting) -> bool:
            return not kind.checkpointed_on.isdisjoint(free)

        def rank(kind: Waiting) -> tuple[bool, int, float, bool, int]:
            # An interrupted run keeps its turn where its checkpoint is.
            turn = self.busy[kind.lane], self.last_turns.get(kind.lane, 0)
            return not resumes(kind), *turn, kind.warm_on.isdisjoint(free), self.queues[kind][0][0]

        fitting = [kind for kind in self.queues if not kind.devices.isdisjoint(free)]
        if not fitting:
            return None
        kind = min(fitting, key=rank)
        _, chosen = self.queues[kind].popleft()
        if not self.queues[kind]:
            del self.queues[kind]
        self.busy[kind.lane] += 1
        self.last_turns[kind.lane] = max(self.last_turns.values(), default=0) + 1
        allowed = kind.checkpointed_on if resumes(kind) else kind.devices
        allowed = allowed & kind.warm_on.intersection(free) or allowed
        return chosen, next(device for device in free if device in allowed)

    def give_back(self, lane: Lane) -> None:
        self.busy[lane] -= 1
