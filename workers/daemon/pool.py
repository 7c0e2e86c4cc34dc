"""A machine's GPUs, each of which serves one device at a time, and the children on them."""

import threading
from collections.abc import Iterator, Sequence
from contextlib import contextmanager

from consortium.spec.queue import parts_of
from workers.devices import Device
from workers.warm_child import WarmChild


class Pool:
    """The server never offers one GPU twice, but it may give up on a run before we have."""

    def __init__(self, devices: Sequence[Device]) -> None:
        self.children = {device.spec.name: WarmChild(device) for device in devices}
        self._parts = {name: set(parts_of(name)) for name in self.children}
        self._in_use: set[str] = set()
        self._changed, self._closing = threading.Condition(), threading.Lock()

    @property
    def busy(self) -> bool:
        return bool(self._in_use)

    @property
    def is_full(self) -> bool:
        with self._changed:
            return all(parts & self._in_use for parts in self._parts.values())

    def sharing(self, name: str) -> list[str]:
        """The other devices that have a part of this one."""
        own = self._parts[name]
        return [other for other, parts in self._parts.items() if other != name and parts & own]

    @contextmanager
    def holding(self, name: str, wait_seconds: float = 0) -> Iterator[bool]:
        """All of the device's parts, or none, which gives False."""
        parts = self._parts[name]
        with self._changed:
            held = self._changed.wait_for(lambda: parts.isdisjoint(self._in_use), wait_seconds)
            if held:
                self._in_use |= parts
        try:
            yield held
        finally:
            if held:
                with self._changed:
                    self._in_use -= parts
                    self._changed.notify_all()

    def child_for(self, name: str) -> WarmChild:
        """For whoever holds the device. Other children give up the memory of its GPUs first."""
        # Two halves of a group may come at once, and neither may start until its child is gone.
        with self._closing:
            for other in self.sharing(name):
                self.children[other].close()
        return self.children[name]

    def close_unused_children(self) -> None:
        for name, child in self.children.items():
            with self.holding(name) as held:
                if held:
                    child.close_if_unused()

    def close(self) -> None:
        with self._closing:
            for child in self.children.values():
                child.close()
