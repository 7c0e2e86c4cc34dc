"""Doing one model's jobs by hand: one load of the model, one progress bar, and resuming."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import closing, contextmanager
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from consortium.spec.errors import Refusal
from consortium.spec.job import Job, JobData, Mode, PinnedModel
from consortium.spec.protocol import Protocol
from consortium.spec.release import PROCEDURE
from consortium.spec.report import Progress, Report
from consortium.spec.task import FrozenTask
from consortium.spec.terminal import printable
from consortium.taskdata.freezing import Frozen
from workers.child import LogTail
from workers.devices import Device
from workers.errors import Stopped
from workers.evaluation.progress_bar import progress_bar
from workers.protocol.faults import failure_of, is_out_of_memory
from workers.protocol.progress import Meter
from workers.warm_child import WarmChild
from workers.workspace import Workspace, write_atomically

RunJob = Callable[[Workspace, Path, Callable[[Progress], None]], Report]


@dataclass(frozen=True)
class Done:
    """A finished job. Its adapter, if it has one, is in its workspace."""

    frozen: Frozen
    job: Job
    workspace: Workspace
    report: Report


def job_for(task: FrozenTask, mode: Mode, model: PinnedModel, protocol: Protocol, seed: int) -> Job:
    splits = {"questions", "train", "validation"} if mode == "train" else {"questions"}
    return Job(
        mode=mode,
        model=model,
        task_name=task.definition.name,
        task_digest=task.digest(),
        scoring=task.definition.scoring,
        schedule=task.definition.schedule,
        data=JobData(**task.snapshots.model_dump(include=splits)),
        protocol=protocol,
        seed=seed,
    )


def in_this_process(run_job: Callable[..., Report]) -> RunJob:
    from workers.protocol.warm import WarmModel

    warm = WarmModel()

    def run(workspace: Workspace, model: Path, notify: Callable[[Progress], None]) -> Report:
        try:
            return run_job(workspace, model, notify, warm)
        except (RuntimeError, MemoryError) as error:
            if is_out_of_memory(error):
                raise Refusal(failure_of(error).cause) from error
            raise

    return run


@contextmanager
def on_device(device: Device) -> Iterator[RunJob]:
    """In processes of their own, as on a worker."""

    def run(workspace: Workspace, model: Path, notify: Callable[[Progress], None]) -> Report:
        log = LogTail()
        try:
            return child.run_job(workspace, model, notify, log)
        except Stopped as stop:
            lines = [str(stop), *([] if stop.reason == "model" else log.text.splitlines()[-10:])]
            raise Stopped(stop.reason, "\n".join(map(printable, lines))) from stop

    with closing(WarmChild(device)) as child:
        yield run


def run_all(
    run_job: RunJob, jobs: Sequence[tuple[Frozen, Job]], model: Path, folder: Path
) -> list[Done]:
    """Each job keeps its checkpoint and its report in `folder`, so a second call carries on."""
    finished, works = list[Done](), [_work(*each) for each in jobs]
    with progress_bar() as draw:

        def notify(job: Job, progress: Progress) -> None:
            work = sum(works[: len(finished)]) + progress.fraction * works[len(finished)]
            name = f"{job.task_name}: " if len(jobs) > 1 else ""
            draw(Progress(phase=name + progress.phase, fraction=min(work / sum(works), 1)))

        for frozen, job in jobs:
            workspace = Workspace(folder / job.digest())
            if not (report := _earlier_report(workspace)):
                workspace.prepare(job, frozen.snapshots.__getitem__)
                report = run_job(workspace, model, partial(notify, job))
                write_atomically(workspace.report, report.to_bytes())
            finished.append(Done(frozen, job, workspace, report))
    return finished


def _earlier_report(workspace: Workspace) -> Report | None:
    try:
        report = Report.model_validate_json(workspace.report.read_bytes())
    except (FileNotFoundError, ValueError):
        return None
    return report if report.environment.procedure == PROCEDURE else None


def _work(frozen: Frozen, job: Job) -> int:
    """In the units of a job's own meter."""
    if job.mode == "direct":
        return len(frozen.test)
    schedule = job.protocol.schedules[job.schedule]
    tested = 2 * len(frozen.test) + (schedule.checkpoints + 1) * len(frozen.validation)
    return tested + Meter.EXAMPLE * schedule.epochs * len(frozen.train)
