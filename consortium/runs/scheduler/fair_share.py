"""Whose run goes next, and to which device. No database: dispatch and the forecast share it.

Runs wait in lanes: one for each organisation, and one for each kind of the consortium's own work.
A free device goes to the lane with the fewest busy GPUs, and among those to the one whose last
turn lies furthest back. Within a lane, a run whose model is still loaded goes first, and then the
oldest that fits.
"""

from collections import Counter, defaultdict, deque
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from itertools import islice

Lane = str

# How far into each queue a short run is looked for: about one submission.
LOOK_AHEAD = 30


@dataclass(frozen=True)
class Waiting:
    """`devices` may take the run; `checkpointed_on` can resume it, and `warm_on` have its model.

    `booked_on` is the group that was booked for it when its turn came.
    """

    run: int
    lane: Lane
    devices: frozenset[int]
    checkpointed_on: frozenset[int] = frozenset()
    warm_on: frozenset[int] = frozenset()
    booked_on: frozenset[int] = frozenset()


class FairShare:
    """`waiting` is oldest first. `busy` has a lane once for each GPU that it has.

    `sizes` counts the GPUs of each group.
    """

    def __init__(
        self,
        waiting: Iterable[Waiting],
        busy: Iterable[Lane],
        last_turns: Mapping[Lane, float],
        sizes: Mapping[int, int] | None = None,
    ) -> None:
        self.busy, self.sizes = Counter(busy), sizes or {}
        self.last_turns = dict(last_turns)
        # Runs that differ only in age form one queue, of which only the head need be looked at.
        self.queues: dict[Waiting, deque[tuple[int, Waiting]]] = defaultdict(deque)
        for age, each in enumerate(waiting):
            ties = each.checkpointed_on, each.warm_on, each.booked_on
            kind = Waiting(0, each.lane, each.devices, *(tie & each.devices for tie in ties))
            self.queues[kind].append((age, each))

    def take(
        self,
        free: Sequence[int],
        bookable: Sequence[int] = (),
        free_at: Callable[[int], float] = lambda _device: 0,
        only: Callable[[int], bool] = lambda _run: True,
    ) -> tuple[Waiting, int] | None:
        """The next run, and its device out of `free`, which is in order of preference.

        If none of those fits it, it gets the group out of `bookable` that will be free first.
        """
        offered = frozenset((*free, *bookable))

        def rank(kind: Waiting) -> tuple[bool, int, float, bool, int]:
            # An interrupted run keeps its turn where its checkpoint is.
            starts_anew = kind.checkpointed_on.isdisjoint(free)
            turn = self.busy[kind.lane], self.last_turns.get(kind.lane, 0)
            # Warm runs do not pass one that has to book, or its own lane could starve it.
            cold = kind.warm_on.isdisjoint(free) and not kind.devices.isdisjoint(free)
            return starts_anew, *turn, cold, self.queues[kind][0][0]

        fitting = [kind for kind in self.queues if not kind.devices.isdisjoint(offered)]
        for kind in sorted(fitting, key=rank):
            for place, (_, waiting) in enumerate(islice(self.queues[kind], LOOK_AHEAD)):
                if only(waiting.run):
                    device = _best(kind, free) or _soonest(kind, bookable, free_at)
                    self._count_turn(kind, place, device)
                    return waiting, device
        return None

    def give_back(self, lane: Lane, size: int = 1) -> None:
        self.busy[lane] -= size

    def _count_turn(self, kind: Waiting, place: int, device: int) -> None:
        del self.queues[kind][place]
        if not self.queues[kind]:
            del self.queues[kind]
        self.busy[kind.lane] += self.sizes.get(device, 1)
        self.last_turns[kind.lane] = max(self.last_turns.values(), default=0) + 1


def _best(kind: Waiting, free: Sequence[int]) -> int | None:
    best = [device for device in free if device in kind.devices]
    for tie in (kind.booked_on, kind.checkpointed_on, kind.warm_on):
        best = [device for device in best if device in tie] or best
    return next(iter(best), None)


def _soonest(kind: Waiting, bookable: Sequence[int], free_at: Callable[[int], float]) -> int:
    return min((group for group in bookable if group in kind.devices), key=free_at)
