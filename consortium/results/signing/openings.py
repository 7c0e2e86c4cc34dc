"""The sealed half of a bundle: the test items and reports that it only committed to."""

from collections.abc import Iterable, Iterator
from tempfile import TemporaryFile

from django.http import FileResponse

from consortium.core import blobs
from consortium.members import roles
from consortium.results.models import Result
from consortium.spec.bundle import archive
from consortium.spec.bundle.manifest import Manifest, TaskEntry
from consortium.spec.errors import Conflict
from consortium.suites import sealing
from consortium.suites.models import Task


def sealed_when_signed(result: Result) -> dict[Task, TaskEntry]:
    signed = Manifest.model_validate_json(bytes(result.disclosure.manifest))
    pairs = zip(result.suite.ordered_tasks(), signed.tasks, strict=True)
    return {task: entry for task, entry in pairs if entry.sealed}


def readable(viewer: roles.Viewer, tasks: Iterable[Task]) -> list[Task]:
    return [task for task in tasks if sealing.may_read(viewer, task)]


def response(viewer: roles.Viewer, result: Result) -> FileResponse:
    """Of each task that has been opened since, or that the viewer keeps."""
    if not (entries := sealed_when_signed(result)):
        raise Conflict("This result's bundle has no sealed task, and needs no opening.")
    tasks = readable(viewer, entries) or list(entries)
    for task in tasks:
        sealing.admit(viewer, task, "its test items and a model's outputs")

    def parts() -> Iterator[tuple[str, bytes]]:
        for task in tasks:
            entry = entries[task]
            yield entry.snapshot_path("test"), blobs.read(task.spec.snapshots.test)
            yield from (
                (entry.report_path(run), blobs.read(run.report)) for run in entry.every_run()
            )

    file = TemporaryFile()  # noqa: SIM115 (the response closes it)
    archive.write(file, parts())
    file.seek(0)
    name, private = f"result-{result.pk}-opening.zip", {"Cache-Control": "no-store"}
    return FileResponse(file, as_attachment=True, filename=name, headers=private)
