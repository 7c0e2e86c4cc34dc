"""Which run has which GPUs, and from when. No database: dispatch and the forecast share it.

A machine's devices overlap: cuda:0,1 is free only while cuda:0 and cuda:1 are. Small runs would
take each card as it came free, and a run that needs both would wait for ever. So when its turn
comes it books the group, whose cards then take only runs that should end before it can start.
Batch schedulers call this backfilling.
"""

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass

from consortium.runs.models.workers import Device, Part
from consortium.runs.scheduler.fair_share import FairShare, Lane, Waiting


@dataclass(frozen=True, eq=False)
class Slot:
    """A run's time on a device. One that is `booked` starts when the runs before it have ended."""

    run: int
    lane: Lane
    device: Device
    start: float = 0
    booked: bool = False


class Timetable:
    """`devices` are in order of preference. Times are seconds from now.

    `seconds` says how long a run has to go on a device, and is asked only about a booking.
    `has_time` says whether a device will stay long enough for a run.
    """

    def __init__(
        self,
        devices: Sequence[Device],
        running: Iterable[Slot],
        seconds: Callable[[int, Device], float],
        has_time: Callable[[int, Device], bool] = lambda _run, _device: True,
    ) -> None:
        self.seconds, self.has_time, self.clock = seconds, has_time, 0.0
        self._devices = {device.pk: device for device in devices}
        self._preference = {device.pk: place for place, device in enumerate(devices)}
        self._slots: dict[Part, list[Slot]] = defaultdict(list)
        self._sharing: dict[Part, list[Device]] = defaultdict(list)
        # Devices with nothing on them, groups that can be booked, and those free until a booking.
        self._free: set[int] = set()
        self._bookable: set[int] = set()
        self._gaps: dict[int, float] = {}
        self._booked_before = [device for device in devices if device.booked_by_id]
        for device in devices:
            self._classify(device)
            for part in device.parts:
                self._sharing[part].append(device)
        for slot in running:
            self._add(slot)

    def fill(self, turns: FairShare) -> Iterator[Slot]:
        """Start and book all that can be at this moment."""
        while self._booked_before:
            if turn := self._renew(turns, self._booked_before.pop()):
                yield self._place(*turn)
        while turn := turns.take(
            self._preferred(self._free), self._preferred(self._bookable), self._free_at, self._stays
        ):
            yield self._place(*turn)
        for device in self._preferred(self._gaps):
            if short := self._take_short_run(turns, device):
                yield self._start(short, device)

    def end(self, slot: Slot) -> None:
        """Move the clock on to the end of this run."""
        self.clock = self.end_of(slot)
        for part in slot.device.parts:
            self._slots[part].remove(slot)
        self._reclassify_around(slot.device)

    def end_of(self, slot: Slot) -> float:
        return slot.start + self.seconds(slot.run, slot.device)

    def _renew(self, turns: FairShare, group: Device) -> tuple[Waiting, int] | None:
        """A run keeps its booking, or moves to where it starts sooner and harms no other's."""
        promised = {part for other in self._booked_before for part in other.parts}

        def unpromised(devices: set[int]) -> list[int]:
            return self._preferred(
                pk for pk in devices if promised.isdisjoint(self._devices[pk].parts)
            )

        free, bookable = unpromised(self._free), unpromised(self._bookable)
        (free if group.pk in self._free else bookable).insert(0, group.pk)

        def is_booked(run: int, device: int) -> bool:
            return run == group.booked_by_id and self._stays(run, device)

        return turns.take(free, bookable, self._free_at, is_booked)

    def _stays(self, run: int, device: int) -> bool:
        return self.has_time(run, self._devices[device])

    def _place(self, waiting: Waiting, device: int) -> Slot:
        if device in self._free:
            return self._start(waiting, device)
        group, start = self._devices[device], self._free_at(device)
        return self._add(Slot(waiting.run, waiting.lane, group, start, booked=True))

    def _start(self, waiting: Waiting, device: int) -> Slot:
        return self._add(Slot(waiting.run, waiting.lane, self._devices[device], self.clock))

    def _take_short_run(self, turns: FairShare, device: int) -> Waiting | None:
        # A gap only shrinks, so it is tried once.
        if (until := self._gaps.pop(device, None)) is None:
            return None

        def is_short(run: int, device: int) -> bool:
            end = self.clock + self.seconds(run, self._devices[device])
            return end <= until and self._stays(run, device)

        turn = turns.take([device], only=is_short)
        return turn[0] if turn else None

    def _free_at(self, group: int) -> float:
        parts = self._devices[group].parts
        return max(self.end_of(slot) for part in parts for slot in self._slots[part])

    def _preferred(self, devices: Iterable[int]) -> list[int]:
        return sorted(devices, key=self._preference.__getitem__)

    def _add(self, slot: Slot) -> Slot:
        for part in slot.device.parts:
            self._slots[part].append(slot)
        self._reclassify_around(slot.device)
        return slot

    def _reclassify_around(self, device: Device) -> None:
        for other in {other for part in device.parts for other in self._sharing[part]}:
            self._classify(other)

    def _classify(self, device: Device) -> None:
        self._free.discard(device.pk)
        self._bookable.discard(device.pk)
        self._gaps.pop(device.pk, None)
        slots = [slot for part in device.parts for slot in self._slots[part]]
        ahead = [slot.start for slot in slots if slot.booked and slot.start >= self.clock]
        if not slots:
            self._free.add(device.pk)
        elif len(ahead) == len(slots):
            self._gaps[device.pk] = min(ahead)
        elif not ahead and not all(self._slots[part] for part in device.parts):
            self._bookable.add(device.pk)
