"""Keeping frozen tasks and protocols, and reading a task's items back."""

from collections.abc import Iterable, Mapping
from datetime import timedelta

from django.conf import settings

from consortium.core import blobs
from consortium.core.lock import global_lock
from consortium.spec import protocol
from consortium.spec.items import Item, read_snapshot
from consortium.spec.records import digest_of
from consortium.spec.task import FrozenTask, Split, TaskDefinition
from consortium.suites import pending_blobs, rows, sealing
from consortium.suites.models import Protocol, Task
from consortium.suites.splits import salt_of
from consortium.taskdata.freezing import Frozen, FrozenFiles
from consortium.taskdata.hub_data import from_hub
from consortium.taskdata.task_data import TaskData


def hub_data(definition: TaskDefinition, commit: str | None = None) -> TaskData:
    """At that `commit`, or else wherever the definition's revision points today."""
    if commit and definition.hub:
        pinned = definition.hub.model_copy(update={"revision": commit})
        definition = definition.model_copy(update={"hub": pinned})
    return from_hub(definition, settings.HUB_ENDPOINT)


def put_pending(content: bytes, grace: timedelta = pending_blobs.GRACE) -> str:
    """Store task data, which stays only if a proposal or a version comes to refer to it."""
    pending_blobs.note([blobs.name_of(digest_of(content))], grace)
    return blobs.store(content)


def store_task(frozen: FrozenTask, snapshots: Iterable[bytes]) -> Task:
    for content in snapshots:
        put_pending(content)
    defaults = {"name": frozen.definition.name, "record": frozen.to_json()}
    return Task.objects.get_or_create(digest=frozen.digest(), defaults=defaults)[0]


def store_files(frozen: FrozenFiles) -> Task:
    pending_blobs.note(map(blobs.name_of, frozen.snapshots))
    for digest, file in frozen.snapshots.items():
        blobs.store_file(digest, file)
    return store_frozen(frozen)


@global_lock()
def store_frozen(frozen: Frozen | FrozenFiles) -> Task:
    """With the fingerprints of its rows. Its snapshots are stored already."""
    task = store_task(frozen.task, ())
    rows.note(task, frozen.rows)
    return task


def put_uploads(files: Mapping[str, bytes], salt: str) -> dict[str, str]:
    """Their digests are public, so a sealed task's are stored behind its salt."""
    return {name: put_pending(salt.encode() + content) for name, content in files.items()}


def uploads_of(task: Task, digests: Mapping[str, str]) -> dict[str, bytes]:
    start = len(salt_of(task))
    return {name: blobs.read(digest)[start:] for name, digest in digests.items()}


def store_protocol(spec: protocol.Protocol) -> Protocol:
    defaults = {"name": spec.name, "record": spec.to_json()}
    return Protocol.objects.get_or_create(digest=spec.digest(), defaults=defaults)[0]


def items(task: Task, split: Split, reader: sealing.Reader = None) -> list[Item]:
    if split == "test":
        sealing.admit(reader, task, "its test items")
    digest = getattr(task.spec.snapshots, split)
    return read_snapshot(blobs.read(digest), Item, digest)
