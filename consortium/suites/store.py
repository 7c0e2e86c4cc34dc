"""Keeping frozen tasks and protocols, and reading a task's items back."""

from collections.abc import Iterable

from django.conf import settings

from consortium import blobs
from consortium.spec import protocol
from consortium.spec.hub_data import from_hub
from consortium.spec.items import Item, read_snapshot
from consortium.spec.task import FrozenTask, Split, TaskDefinition
from consortium.spec.task_data import TaskData
from consortium.suites.models import Protocol, Task


def hub_data(definition: TaskDefinition) -> TaskData:
    return from_hub(definition, settings.HUB_ENDPOINT)


def store_task(frozen: FrozenTask, snapshots: Iterable[bytes]) -> Task:
    for content in snapshots:
        blobs.store(content)
    defaults = {"name": frozen.definition.name, "record": frozen.to_json()}
    return Task.objects.get_or_create(digest=frozen.digest(), defaults=defaults)[0]


def store_protocol(spec: protocol.Protocol) -> Protocol:
    defaults = {"name": spec.name, "record": spec.to_json()}
    return Protocol.objects.get_or_create(digest=spec.digest(), defaults=defaults)[0]


def items(task: Task, split: Split) -> list[Item]:
    digest = getattr(task.spec.snapshots, split)
    return read_snapshot(blobs.read(digest), Item, digest)
