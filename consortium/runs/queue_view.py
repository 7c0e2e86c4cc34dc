"""The queue as people see it. A model is named only to those who may know of it."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from datetime import datetime
from typing import Annotated, Literal
from uuid import UUID

from django.db.models import Count, Q
from pydantic import BaseModel, Field

from consortium.core.row_views import From, RowView
from consortium.members import roles
from consortium.members.models import Delegate
from consortium.runs.models import Device, Purpose, QueueState, Run, Submission
from consortium.runs.models.workers import Part
from consortium.runs.scheduler import forecast, queue_position, routing
from consortium.runs.scheduler.forecast import Forecast
from consortium.runs.scheduler.queue_position import QueuePosition
from consortium.runs.submissions import holds
from consortium.spec.release import PROCEDURE

UNSHOWN = ("publish_after", "trained_on_suite", "model__files")


class Work(RowView):
    purpose: Annotated[Purpose, From("run.purpose")]
    task: Annotated[str, From("run.task.name")]
    device: Annotated[str, From("device.name")] = Field(description="All that the run is on.")
    phase: Annotated[str, From("doing")]
    progress: Annotated[float, From("fraction")]
    started_at: datetime
    expected_finish: datetime | None


class DeviceView(RowView):
    worker: Annotated[str, From("worker.name")]
    name: str
    description: str
    memory_bytes: int
    release: str
    procedure: int
    trusted: bool = Field(description="It may be given sealed tasks and held models.")
    state: Literal["working", "idle", "paused", "offline"]
    note: str | None
    seen_at: datetime
    work: Work | None = Field(description="Null too while it is on another's held submission.")


class QueueEntry(QueuePosition):
    """A submission, or all other runs of one purpose. Others' held submissions are among those."""

    purpose: Purpose
    organisation: str | None = None
    suite: str | None = None
    submission: UUID | None = Field(None, description="Given only to its submitter.")
    model: str | None = Field(None, description="Given only to its submitter.")
    revision: str | None = Field(None, description="Given only to its submitter.")
    waiting: int
    running: int
    done: int | None = None


class QueueView(BaseModel):
    devices: list[DeviceView]
    items: list[QueueEntry]
    paused: bool = False
    notice: str | None = Field(None, description="Why an operator has paused the queue.")
    required_procedure: int = PROCEDURE


def queue_view(viewer: roles.Viewer) -> QueueView:
    forecasts, queue = forecast.of_every_run(), QueueState.read()
    entries = sorted(
        _entries(viewer, forecasts),
        key=lambda entry: (not entry.running, entry.place is None, entry.place or 0),
    )
    return QueueView(
        devices=_device_views(viewer, forecasts),
        items=entries,
        paused=queue.paused_at is not None,
        notice=queue.notice or None,
    )


def _entries(viewer: roles.Viewer, forecasts: dict[int, Forecast]) -> Iterable[QueueEntry]:
    unfinished = Run.objects.filter(state__in=Run.UNFINISHED)
    rows = unfinished.values_list("pk", "state", "purpose", "secret_to", named=True)
    by_id = {run.pk: run for run in rows}
    unlisted = dict(by_id)

    def counts(runs: Sequence[int]) -> dict[str, int]:
        running = sum(by_id[pk].state == Run.State.RUNNING for pk in runs)
        return {"running": running, "waiting": len(runs) - running}

    open_states = (Submission.State.CHECKING, Submission.State.QUEUED)
    submissions = Submission.objects.filter(state__in=open_states).order_by("created_at")
    runs_of = defaultdict(list)
    for submission_id, pk in submissions.values_list("pk", "runs"):
        if pk in by_id:
            runs_of[submission_id].append(pk)
    counted = submissions.annotate(done=Count("runs", filter=Q(runs__state=Run.State.DONE)))
    for each in counted.select_related("organisation", "suite", "model", "hold").defer(*UNSHOWN):
        if not roles.acts_for(viewer, each.organisation_id) and holds.conceals(each):
            continue
        for pk in runs_of[each.pk]:
            unlisted.pop(pk, None)
        named = each.organisation is None or holds.is_insider(viewer, each)
        yield QueueEntry(
            **queue_position.of_submission(each, runs_of[each.pk], forecasts),
            **counts(runs_of[each.pk]),
            purpose=each.purpose,
            organisation=each.organisation.name if each.organisation else None,
            suite=each.suite.slug,
            submission=each.pk if named else None,
            model=str(each) if named else None,
            revision=each.model.revision if named and each.model else None,
            done=each.done,
        )
    is_operator = isinstance(viewer, Delegate) and viewer.is_staff
    for purpose in Purpose:
        if runs := [pk for pk, run in unlisted.items() if run.purpose == purpose]:
            # Why a secret run waits and when it will end tell of its model. An operator must know.
            told = [pk for pk in runs if is_operator or by_id[pk].secret_to is None]
            yield QueueEntry(
                **queue_position.of_runs(told, forecasts), **counts(runs), purpose=purpose
            )


def _device_views(viewer: roles.Viewer, forecasts: dict[int, Forecast]) -> list[DeviceView]:
    """The devices as their operators know them. A group on demand shows in each of its parts."""

    def may_know(run: Run) -> bool:
        return run.secret_to_id is None or roles.acts_for(viewer, run.secret_to_id)

    attempts = routing.open_attempts().select_related("run__task", "device")
    attempt_on = {part: each for each in attempts for part in each.device.parts}
    present = set(routing.present_devices().select_related("booked_by"))
    notes: dict[Part, str] = {}
    for group in sorted((each for each in present if each.on_demand), key=lambda each: -each.size):
        run = group.booked_by
        if run and run.state == Run.State.QUEUED and may_know(run):
            notes |= dict.fromkeys(group.parts, f"A run waits for all of {group.name}.")
        elif note := _note(group):
            notes |= dict.fromkeys(group.parts, f"As {group.name}: {note}")

    def view(device: Device) -> DeviceView:
        parts = sorted(device.parts)
        attempt = next(filter(None, map(attempt_on.get, parts)), None)
        state = "working" if attempt else "paused" if routing.why_unavailable(device) else "idle"
        note = _note(device) or next(filter(None, map(notes.get, parts)), None)
        work = None
        if attempt and may_know(attempt.run):
            finish = forecasts.get(attempt.run_id, Forecast()).finish
            work = Work.of(attempt, expected_finish=finish)
        if device not in present:
            state, note = "offline", None
        return DeviceView.of(
            device, trusted=device.worker.trusted, state=state, note=note, work=work
        )

    named = routing.known_devices().filter(on_demand=False)
    return [view(device) for device in named.order_by("worker__name", "machine", "name")]


def _note(device: Device) -> str | None:
    if reason := routing.why_unavailable(device):
        return reason
    if device.missed_offers:
        return "It is not receiving messages about its runs."
    if device.faults_in_a_row > 1:
        return f"Its last {device.faults_in_a_row} attempts failed."
    return None
