"""The devices that a machine offers beside those that were named, so that a model takes only as
many GPUs as it needs. The server gives each run the smallest that holds it.
"""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import replace

from consortium.spec.memory import BYTES_A_PARAMETER
from consortium.spec.queue import LONGEST_DEVICE_NAME, parts_of
from workers.devices import Device, make_device

# A model's heads and experts divide by these.
SIZES = (1, 2, 4, 8, 16)


def on_demand(named: Sequence[Device], disk_bytes: int = 2**50) -> list[Device]:
    """Groups of the single devices that are alike, and the first GPUs of each named group.

    Nobody has asked for the former, so they draw no model that `disk_bytes` could not store.
    """
    alike = defaultdict(list)
    for device in filter(_can_join, named):
        alike[device.spec.kind, device.spec.description, device.spec.memory_bytes].append(device)
    storable = max(1, disk_bytes // BYTES_A_PARAMETER["bfloat16"])
    joined = [group for singles in alike.values() for group in _joined(singles, storable)]
    narrowed = [part for device in named for part in _narrowed(device)]
    return [
        replace(device, spec=device.spec.model_copy(update={"on_demand": True}))
        for device in (*joined, *narrowed)
    ]


def _can_join(device: Device) -> bool:
    is_slice = any(card.is_slice for card in device.cards)
    return device.spec.parts == 1 and device.spec.name != "cpu" and not is_slice


def _joined(singles: Sequence[Device], storable: int) -> Iterator[Device]:
    """Neighbours, as in 0,1 and 2,3 and 0,1,2,3, and no others, which keeps the list short."""
    environment, most = singles[0].environment, singles[0].spec.most_parameters or storable
    for size in SIZES[1:]:
        for first in range(0, len(singles) - size + 1, size):
            members = singles[first : first + size]
            name = _name([member.spec.name for member in members])
            if len(name) <= LONGEST_DEVICE_NAME:
                cards = [card for member in members for card in member.cards]
                memory = sum(member.host_memory_bytes for member in members)
                yield make_device(name, cards, memory, environment, min(most, storable))


def _narrowed(group: Device) -> Iterator[Device]:
    """A model is faster on fewer GPUs, if it fits them. Not so on fewer shares of a processor."""
    for size in SIZES:
        if size < len(group.cards) and group.like_parts:
            name, cards = _name(parts_of(group.spec.name)[:size]), group.cards[:size]
            memory, most = group.host_memory_bytes, group.spec.most_parameters
            yield make_device(name, cards, memory, group.environment, most)


def _name(parts: Sequence[str]) -> str:
    """cuda:0 and cuda:1 make cuda:0,1."""
    return ",".join([parts[0], *(part.partition(":")[2] for part in parts[1:])])
