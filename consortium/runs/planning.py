"""Finding or making the runs that something needs, and the job that each run stands for."""

from collections.abc import Sequence

from django.db.models import Max, Q

from consortium import blobs
from consortium.members import audit
from consortium.members.models import Organisation
from consortium.runs import completion, dispatch
from consortium.runs.models import HubModel, Purpose, Run
from consortium.spec.items import write_snapshot
from consortium.spec.job import Job, JobData
from consortium.suites import store
from consortium.suites.models import Protocol, SuiteVersion, Task


@audit.one_act_at_a_time()
def ensure_run(
    model: HubModel,
    task: Task,
    protocol: Protocol,
    seed: int,
    purpose: Purpose,
    organisation: Organisation | None = None,
    *,
    mode: Run.Mode = Run.Mode.TRAIN,
    subset: Sequence[int] | None = None,
) -> Run:
    """The one trusted run of this content, queued if it is new or had been cancelled.

    A new submission also gives a fresh start to a run that failed through a fault of ours.
    """
    questions = task.spec.snapshots.questions
    if subset is not None:
        test = store.items(task, "test")
        questions = blobs.store(write_snapshot(test[index].question() for index in subset))
    content = {"model": model, "task": task, "protocol": protocol, "seed": seed}
    content |= {"mode": mode, "questions": questions}
    same = Run.objects.filter(**content)
    trusted = same.filter(original=None, discarded_at=None)
    asker = {"purpose": purpose, "organisation": organisation}
    revived = Q(state=Run.State.CANCELLED)
    if purpose == Purpose.SUBMISSION:
        revived |= Q(fault=Run.Fault.INFRASTRUCTURE)
    else:
        trusted.exclude(state=Run.State.DONE).update(kept=True)
    completion.requeue(trusted.filter(revived), **asker)
    if run := trusted.first():
        return run
    dispatch.soon()
    return Run.objects.create(
        **content,
        **asker,
        subset=None if subset is None else [int(index) for index in subset],
        replicate=same.aggregate(last=Max("replicate", default=-1))["last"] + 1,
        kept=purpose != Purpose.SUBMISSION,
    )


def ensure_suite_runs(
    model: HubModel, suite: SuiteVersion, purpose: Purpose, organisation: Organisation | None = None
) -> list[Run]:
    return [
        ensure_run(model, task, suite.protocol, seed, purpose, organisation)
        for task in suite.ordered_tasks()
        for seed in suite.protocol.spec.seeds
    ]


@audit.one_act_at_a_time()
def replicate(original: Run, mode: Run.Mode) -> Run:
    """Queue a finished run again for an audit: trained anew, or tested from its stored adapter."""
    content = {name: getattr(original, name) for name in ("model", "task", "protocol", "seed")}
    last = Run.objects.filter(**content).aggregate(last=Max("replicate"))["last"]
    dispatch.soon()
    return Run.objects.create(
        **content,
        mode=mode,
        questions=original.questions,
        replicate=last + 1,
        original=original,
        purpose=Purpose.AUDIT,
    )


def job_for(run: Run) -> Job:
    frozen = run.task.spec
    data = JobData(questions=run.questions)
    if run.mode == Run.Mode.TRAIN:
        splits = frozen.snapshots
        data = JobData(questions=run.questions, train=splits.train, validation=splits.validation)
    stored = run.original.adapter if run.original and run.mode == Run.Mode.RETEST else ""
    return Job(
        mode=run.mode,
        model=run.model.spec,
        task_name=run.task.name,
        task_digest=run.task.digest,
        scoring=frozen.definition.scoring,
        schedule=frozen.definition.schedule,
        data=data,
        protocol=run.protocol.spec,
        seed=run.seed,
        adapter=stored or None,
    )
