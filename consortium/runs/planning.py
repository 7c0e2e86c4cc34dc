"""Finding or making the runs that something needs, and the job that each run stands for."""

from collections.abc import Collection, Sequence

from django.db.models import Max, Q

from consortium import blobs
from consortium.members import audit
from consortium.members.models import Organisation
from consortium.runs import completion, dispatch
from consortium.runs.models import HubModel, Purpose, Run
from consortium.spec import peak
from consortium.spec.errors import Conflict
from consortium.spec.items import write_snapshot
from consortium.spec.job import Job, JobData, Repeat
from consortium.spec.release import UNRECORDED_PROCEDURE
from consortium.suites import sealing, store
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
    questions: str | None = None,
) -> Run:
    """The one trusted run of this content, queued if it is new or had been cancelled.

    A new submission or preview also gives a fresh start to a run that failed, unless the fault was
    proved to be the model's. With a subset, get `questions` before taking the lock.
    """
    questions = questions or questions_for(task, subset)
    content = {"model": model, "task": task, "protocol": protocol, "seed": seed}
    content |= {"mode": mode, "questions": questions}
    same = Run.objects.filter(**content)
    trusted = same.filter(original=None, discarded_at=None)
    asker = {"purpose": purpose, "organisation": organisation}
    revived = Q(state=Run.State.CANCELLED)
    if purpose in (Purpose.SUBMISSION, Purpose.PREVIEW):
        revived |= ~completion.PROVEN
    if purpose != Purpose.SUBMISSION:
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


def questions_for(task: Task, subset: Sequence[int] | None) -> str:
    """The digest of the stored questions at these positions of the test split, or of all."""
    if subset is None:
        return task.spec.snapshots.questions
    test = store.items(task, "test", sealing.SERVER)
    return blobs.store(write_snapshot(test[index].question() for index in subset))


def ensure_suite_runs(
    model: HubModel, suite: SuiteVersion, purpose: Purpose, organisation: Organisation | None = None
) -> list[Run]:
    return [
        ensure_run(model, task, suite.protocol, seed, purpose, organisation)
        for task in suite.ordered_tasks()
        for seed in suite.protocol.spec.seeds
    ]


def require_peak_rates(suite: SuiteVersion) -> None:
    if not peak.other_rates(suite.protocol.spec, suite.peak_rates):
        raise Conflict(f"{suite} lists no peak rates. The members set them by vote.")


def peak_protocols(suite: SuiteVersion) -> list[Protocol]:
    """The version's protocol at each of its other learning rates."""
    base = suite.protocol.spec
    rates = peak.other_rates(base, suite.peak_rates)
    return [store.store_protocol(peak.at_rate(base, rate)) for rate in rates]


def ensure_peak_runs(
    model: HubModel, suite: SuiteVersion, organisation: Organisation | None
) -> list[Run]:
    return [
        ensure_run(model, task, protocol, seed, Purpose.SUBMISSION, organisation)
        for protocol in peak_protocols(suite)
        for task in suite.ordered_tasks()
        for seed in protocol.spec.seeds
    ]


@audit.one_act_at_a_time()
def replicate(original: Run, mode: Run.Mode, not_by: Collection[int] = ()) -> Run:
    """Queue a finished run for another worker: trained anew, or tested from its stored adapter."""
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
        not_by=sorted(filter(None, {original.worker_id, *not_by})),
    )


def job_for(run: Run) -> Job:
    frozen = run.task.spec
    data = JobData(questions=run.questions)
    if run.mode == Run.Mode.TRAIN:
        splits = frozen.snapshots
        data = JobData(questions=run.questions, train=splits.train, validation=splits.validation)
    stored = run.original.adapter if run.original and run.mode == Run.Mode.RETEST else ""
    repeat = None
    if run.original:
        procedure = run.original.procedure or UNRECORDED_PROCEDURE
        repeat = Repeat.of(run.original.report, frozen.definition.scoring, procedure)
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
        repeat=repeat,
    )
