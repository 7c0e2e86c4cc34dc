"""Unfinished runs' checkpoints, kept so that another worker can go on from them.

Each is a file named by the attempt that sent it. Only the worker that has the run's lease can read
one, so it is as secret as the run. None is evidence, and none goes into a backup.
"""

from collections.abc import Iterator
from pathlib import PurePosixPath
from typing import IO

from django.db.models import Max

from consortium.core import storage
from consortium.core.lock import global_lock
from consortium.runs.models import Attempt, Run
from consortium.runs.scheduler import routing

FOLDER = "checkpoints/"


def to_resume_from(attempt: Attempt) -> Attempt | None:
    """The attempt whose checkpoint this one may go on from. An audit is one worker's word."""
    earlier = attempt.run.handed_on().order_by("number")
    if attempt.run.original_id:
        earlier = earlier.filter(device__worker=attempt.device.worker_id)
    return earlier.defer("log").last()


def read(attempt: Attempt) -> Iterator[bytes] | None:
    """None if it has gone, as with a run that has been retried or restored from a backup."""
    if (source := to_resume_from(attempt)) and storage.size(_name(source.pk)) is not None:
        return storage.read(_name(source.pk))
    return None


def keep(attempt: Attempt, step: int, content: IO[bytes]) -> None:
    """The cap is on attempts that get nowhere, so one that has come further starts it afresh."""
    storage.write(_name(attempt.pk), content)
    with global_lock():
        further = step > furthest_step(attempt.run)
        if routing.open_attempts().filter(pk=attempt.pk).update(checkpoint_step=step) and further:
            Run.objects.filter(pk=attempt.run_id).update(faults=0, outlasted_seconds=0)


def furthest_step(run: Run, but: Attempt | None = None) -> int:
    """Of any checkpoint that it has had, or -1."""
    attempts = run.attempts.exclude(pk=but.pk) if but else run.attempts.all()
    return attempts.aggregate(step=Max("checkpoint_step", default=-1))["step"]


def void(run: Run) -> None:
    """Nobody goes on from its work so far, even from a copy of their own. The caller saves it."""
    run.void_attempts = run.attempts.count()


def remove_spent() -> None:
    """All but the latest of each unfinished run, and those that are being sent."""
    # Listed first, so that whatever is listed has an attempt that can be seen below.
    names = [PurePosixPath(name).name for name in storage.names(FOLDER)]
    if not (stored := {int(name) for name in names if name.isdecimal()}):
        return
    unfinished = Attempt.objects.filter(run__state__in=Run.UNFINISHED)
    sending = set(unfinished.filter(ended_at=None).values_list("pk", flat=True))
    latest = unfinished.filter(Attempt.HANDED_ON).values("run").annotate(last=Max("pk"))
    for attempt in stored - sending - {row["last"] for row in latest}:
        storage.delete(_name(attempt))


def _name(attempt: int) -> str:
    return f"{FOLDER}{attempt}"
