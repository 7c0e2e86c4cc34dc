"""Doing one model's jobs in this process: one load of the model, one progress bar, and resuming."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from consortium.spec.errors import Refusal
from consortium.spec.job import Job, JobData, Mode, PinnedModel
from consortium.spec.protocol import Protocol
from consortium.spec.release import PROCEDURE
from consortium.spec.report import Progress, Report
from consortium.spec.task import FrozenTask
from consortium.taskdata.freezing import Frozen
from workers.evaluation.progress_bar import progress_bar
from workers.protocol.faults import failure_of, is_out_of_memory
from workers.protocol.progress import Meter
from workers.workspace import Workspace, write_atomically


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


def run_all(
    run_job: Callable[..., Report], jobs: Sequence[tuple[Frozen, Job]], model: Path, folder: Path
) -> list[Done]:
    """Each job keeps its checkpoint and its report in `folder`, so a second call carries on."""
    from workers.protocol.warm import WarmModel

    warm, finished, works = WarmModel(), list[Done](), [_work(*each) for each in jobs]
    with progress_bar() as draw:

        def notify(job: Job, progress: Progress) -> None:
            work = sum(works[: len(finished)]) + progress.fraction * works[len(finished)]
            name = f"{job.task_name}: " if len(jobs) > 1 else ""
            draw(Progress(phase=name + progress.phase, fraction=min(work / sum(works), 1)))

        for frozen, job in jobs:
            workspace = Workspace(folder / job.digest())
            if not (report := _earlier_report(workspace)):
                workspace.prepare(job, frozen.snapshots.__getitem__)
                try:
                    report = run_job(workspace, model, partial(notify, job), warm)
                except (RuntimeError, MemoryError) as error:
                    if is_out_of_memory(error):
                        raise Refusal(failure_of(error).cause) from error
                    raise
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
