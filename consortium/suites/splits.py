"""A stored split as a sequence of items, of which only those that are asked for are parsed."""

from array import array
from collections.abc import Iterable, Iterator, Sequence
from itertools import accumulate, islice
from typing import overload

from django.core.cache import cache

from consortium.core import blobs, storage
from consortium.spec.items import Item
from consortium.spec.task import Split
from consortium.suites import sealing
from consortium.suites.models import Task


class StoredSplit(Sequence[Item]):
    def __init__(self, task: Task, split: Split, reader: sealing.Reader = None) -> None:
        if split == "test":
            sealing.admit(reader, task, "its test items")
        self._digest: str = getattr(task.spec.snapshots, split)
        self._length: int = getattr(task.spec.sizes, split)

    def __len__(self) -> int:
        return self._length

    def __iter__(self) -> Iterator[Item]:
        self._starts()  # An altered file is named as such before any of it is parsed.
        return map(Item.model_validate_json, _lines(blobs.pieces(self._digest)))

    @overload
    def __getitem__(self, index: int) -> Item: ...
    @overload
    def __getitem__(self, index: slice) -> list[Item]: ...
    def __getitem__(self, index: int | slice) -> Item | list[Item]:
        wanted = range(self._length)[index]
        if isinstance(wanted, int):
            return self[wanted : wanted + 1][0]
        if not wanted or wanted.step != 1:
            return [self[position] for position in wanted]
        pieces = storage.read(blobs.name_of(self._digest), self._starts()[wanted.start])
        return list(map(Item.model_validate_json, islice(_lines(pieces), len(wanted))))

    def _starts(self) -> "array[int]":
        """Where each line starts. Finding out checks the digest, and is done once in a process."""

        def measure() -> "array[int]":
            lengths = (len(line) + 1 for line in _lines(blobs.pieces(self._digest)))
            return array("q", accumulate(lengths, initial=0))

        starts = cache.get_or_set(f"line-starts:{self._digest}", measure, timeout=None)
        assert starts
        return starts


def salt_of(task: Task) -> str:
    """Empty unless the task was sealed."""
    sealed = task.spec.definition.sealed
    return StoredSplit(task, "test", sealing.SERVER)[0].salt or "" if sealed else ""


def _lines(pieces: Iterable[bytes]) -> Iterator[bytes]:
    rest = b""
    for piece in pieces:
        *lines, rest = (rest + piece).split(b"\n")
        yield from lines
