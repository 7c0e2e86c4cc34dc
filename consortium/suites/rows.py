"""The fingerprints of stored tasks' rows, and which tasks hold rows that another has sealed."""

from collections.abc import Iterable, Mapping

import numpy as np
from django.db.models import QuerySet

from consortium.core.lock import global_lock
from consortium.spec.task import SPLITS, Split
from consortium.suites import sealing
from consortium.suites.models import Overlap, RowSecret, Task, TaskRows
from consortium.suites.splits import StoredSplit
from consortium.taskdata.row_keys import RENDERED, Keys, RowKeys, among, joined, told_apart, unpack

PRACTICE: tuple[Split, ...] = ("train", "validation")


def secret() -> bytes:
    return bytes.fromhex(RowSecret.objects.get_or_create(pk=1)[0].secret)


def of(tasks: Iterable[Task] | QuerySet[Task], *splits: Split) -> Keys:
    """The rows in these splits of these tasks."""
    stored = TaskRows.objects.filter(task__in=tasks).values_list(*splits)
    return joined(unpack(packed) for each in stored for packed in each)


@global_lock()
def note(task: Task, rows: Mapping[Split, Keys]) -> None:
    """Keep a task's fingerprints, and compare them with the others' once and for all."""
    if TaskRows.objects.filter(task=task).exists():
        return
    every, earlier = joined(rows.values()), Task.objects.exclude(rows=None)
    pairs = [
        (other, task)
        for other in earlier.filter(record__definition__sealed=True)
        if among(of([other], "test"), every).any()
    ]
    if task.spec.definition.sealed:
        pairs += [(task, o) for o in earlier if among(rows["test"], of([o], *SPLITS)).any()]
    TaskRows.objects.create(task=task, **{split: rows[split].tobytes() for split in SPLITS})
    Overlap.objects.bulk_create(Overlap(sealed=sealed, other=other) for sealed, other in pairs)


def recover(task: Task, sources: Keys) -> dict[Split, Keys]:
    """The fingerprints of a task that was frozen without any.

    An item takes those of the row among the `sources` that it was made from, if there is one.
    """
    row_keys = RowKeys(task.spec.definition, secret())
    by_item = dict(zip(sources[:, RENDERED].tolist(), sources, strict=True))
    items = (item for split in SPLITS for item in StoredSplit(task, split, sealing.SERVER))
    keys = told_apart(unpack(b"".join(map(row_keys.of_item, items))))
    for row in keys:
        row[:] = by_item.get(int(row[RENDERED]), row)
    sizes = task.spec.sizes
    return dict(
        zip(SPLITS, np.split(keys, [sizes.train, sizes.train + sizes.validation]), strict=True)
    )
