"""Whose run goes next, and to which device. No database: dispatch and the forecast share it.

Runs wait in lanes: one for each organisation, and one for each kind of the consortium's own work.
It is the turn of the lane with the fewest busy GPUs, and among those of the one that has lately
used the least device time. But loading a model is time lost to all. So a device goes on with the
model that it has loaded, until that model's lane leads the other by `LONGEST_LEAD_SECONDS`.
"""

from collections import Counter, defaultdict, deque
from collections.abc import Callable, Hashable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import chain, islice

Lane = str
Model = Hashable

LONGEST_LEAD_SECONDS = 4 * 3600
# How far into each queue a short run is looked for: about one submission.
LOOK_AHEAD = 30


@dataclass(frozen=True)
class Waiting:
    """`devices` may take the run, and `checkpointed_on` have its work so far on their own disk.

    `booked_on` is the group that was booked for it when its turn came.
    """

    run: int
    lane: Lane
    devices: frozenset[int]
    model: Model = None
    checkpointed_on: frozenset[int] = frozenset()
    booked_on: frozenset[int] = frozenset()


# Runs that differ only in age and model, by model. Each has its age, and the oldest come first.
Queue = dict[Model, deque[tuple[int, Waiting]]]


class FairShare:
    """`waiting` is oldest first. `busy` counts each lane's GPUs.

    `used` gives each lane's recent seconds of device time, `loaded` the model that a device holds,
    and `parts` the GPUs of each device.
    """

    def __init__(
        self,
        waiting: Iterable[Waiting],
        busy: Mapping[Lane, int] | None = None,
        used: Mapping[Lane, float] | None = None,
        loaded: Mapping[int, Model] | None = None,
        parts: Mapping[int, frozenset[Hashable]] | None = None,
    ) -> None:
        self.busy, self.used = Counter(busy), defaultdict(float, used or {})
        self.parts, self.loaded = parts or {}, dict[int, Model]()
        self._holders: dict[Hashable, int] = {}
        for device, model in (loaded or {}).items():
            self._load(device, model)
        self.queues: dict[Waiting, Queue] = defaultdict(lambda: defaultdict(deque))
        self._wanted = Counter[Model]()
        for age, each in enumerate(waiting):
            ties = each.checkpointed_on & each.devices, each.booked_on & each.devices
            kind = Waiting(0, each.lane, each.devices, None, *ties)
            self.queues[kind][each.model].append((age, each))
            self._wanted[each.model] += 1

    def take(
        self,
        free: Sequence[int],
        bookable: Sequence[int] = (),
        free_at: Callable[[int], float] = lambda _device: 0,
        only: Callable[[int, int], bool] = lambda _run, _device: True,
    ) -> tuple[Waiting, int] | None:
        """The next run, and its device out of `free`, which is in order of preference.

        If none of those fits it, it gets the group out of `bookable` that will be free first.
        `only` can rule out a run on a device.
        """
        for kind, runs, devices in self._in_turn(free, bookable):
            for age, waiting in islice(runs, LOOK_AHEAD):
                if able := [device for device in devices if only(waiting.run, device)]:
                    starts = not kind.devices.isdisjoint(free)
                    device = self._best(waiting, able) if starts else min(able, key=free_at)
                    self._count_turn(kind, (age, waiting), device)
                    return waiting, device
        return None

    def give_back(self, lane: Lane, size: int = 1, seconds: float = 0) -> None:
        self.busy[lane] -= size
        self.used[lane] += size * seconds

    def _in_turn(
        self, free: Sequence[int], bookable: Sequence[int]
    ) -> Iterator[tuple[Waiting, Iterable[tuple[int, Waiting]], list[int]]]:
        """Each kind of run, its runs in their order, and the devices that they could have."""
        offered, warm = frozenset((*free, *bookable)), defaultdict(list)
        for device in free:
            if self._is_wanted(device):
                warm[self.loaded[device]].append(device)

        def rank(kind: Waiting) -> tuple[bool, int, float, int]:
            # An interrupted run keeps its turn where its work is.
            starts_anew, first = kind.checkpointed_on.isdisjoint(free), self.queues[kind].values()
            return starts_anew, self.busy[kind.lane], self.used[kind.lane], next(iter(first))[0][0]

        def usual(kind: Waiting) -> tuple[Waiting, Iterable[tuple[int, Waiting]], list[int]]:
            devices = free if not kind.devices.isdisjoint(free) else bookable
            fitting = [device for device in devices if device in kind.devices]
            return kind, chain.from_iterable(self.queues[kind].values()), fitting

        kinds = sorted((k for k in self.queues if not k.devices.isdisjoint(offered)), key=rank)
        # Nothing passes a run that resumes, nor one that has to book, which could else starve.
        while kinds and (not rank(kinds[0])[0] or kinds[0].devices.isdisjoint(free)):
            yield usual(kinds.pop(0))
        for kind in kinds:
            for model in filter(warm.__contains__, self.queues[kind]):
                if devices := [each for each in warm[model] if self._may_keep(kind, each, kinds)]:
                    yield kind, self.queues[kind][model], devices
        yield from map(usual, kinds)

    def _may_keep(self, kind: Waiting, device: int, in_turn: Sequence[Waiting]) -> bool:
        if device not in kind.devices:
            return False
        first = next(other for other in in_turn if device in other.devices)
        return self.used[kind.lane] - self.used[first.lane] < LONGEST_LEAD_SECONDS

    def _best(self, waiting: Waiting, devices: Sequence[int]) -> int:
        def fit(device: int) -> tuple[bool, bool, bool, bool]:
            ties = device in waiting.booked_on, device in waiting.checkpointed_on
            return *ties, self.loaded.get(device) == waiting.model, not self._is_wanted(device)

        return max(devices, key=fit)

    def _is_wanted(self, device: int) -> bool:
        """Whether runs wait for the model that it has loaded."""
        return device in self.loaded and self._wanted[self.loaded[device]] > 0

    def _count_turn(self, kind: Waiting, entry: tuple[int, Waiting], device: int) -> None:
        queue, model = self.queues[kind], entry[1].model
        queue[model].remove(entry)
        if not queue[model]:
            del queue[model]
        if not queue:
            del self.queues[kind]
        self._wanted[model] -= 1
        self.busy[kind.lane] += len(self.parts.get(device, [device]))
        self._load(device, model)

    def _load(self, device: int, model: Model) -> None:
        for part in self.parts.get(device, ()):
            self.loaded.pop(self._holders.get(part, device), None)
            self._holders[part] = device
        self.loaded[device] = model
