"""Keeping frozen tasks and protocols, and reading a task's items back."""

from collections.abc import Iterable
from typing import Literal

from consortium import blobs
from consortium.spec import protocol
from consortium.spec.items import Item, read_snapshot
from consortium.spec.task import FrozenTask
from consortium.suites.models import Protocol, Task


def store_task(frozen: FrozenTask, snapshots: Iterable[bytes]) -> Task:
    for content in snapshots:
        blobs.store(content)
    defaults = {"name": frozen.definition.name, "record": frozen.to_json()}
    return Task.objects.get_or_create(digest=frozen.digest(), defaults=defaults)[0]


def store_protocol(spec: protocol.Protocol) -> Protocol:
    defaults = {"name": spec.name, "record": spec.to_json()}
    return Protocol.objects.get_or_create(digest=spec.digest(), defaults=defaults)[0]


def items(task: Task, split: Literal["train", "validation", "test"]) -> list[Item]:
    digest = getattr(task.spec.snapshots, split)
    return read_snapshot(blobs.read(digest), Item, digest)
