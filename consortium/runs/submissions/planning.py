"""Finding or making the runs that something needs, and the job that each run stands for."""

from collections.abc import Collection, Sequence

from django.db.models import Max, Q

from consortium.core import blobs
from consortium.core.lock import global_lock
from consortium.members.models import Organisation
from consortium.runs.models import HubModel, Purpose, Run, Submission, Worker, learning_rates
from consortium.runs.scheduler import dispatch
from consortium.runs.submissions import completion, reuse
from consortium.spec.errors import Conflict
from consortium.spec.items import write_snapshot
from consortium.spec.job import Job, JobData, Repeat
from consortium.suites import sealing, store
from consortium.suites.models import Protocol, SuiteVersion, Task


@global_lock()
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
    secret_to: Organisation | None = None,
) -> Run:
    """The trusted run of this content and secrecy, queued if it is new or had been cancelled.

    A new submission or preview also gives a fresh start to a run that failed, unless the fault was
    the model's. With a subset, get `questions` before taking the lock.
    """
    questions = questions or questions_for(task, subset)
    content = {"model": model, "task": task, "protocol": protocol, "seed": seed}
    content |= {"mode": mode, "questions": questions}
    same = Run.objects.filter(**content)
    usable = same.filter(original=None, discarded_at=None, secret_to=secret_to).order_by("pk")
    # A launch brings its runs beside any that others had asked for meanwhile.
    first = usable.filter(state=Run.State.DONE).first() or usable.first()
    trusted = usable.filter(pk=first.pk) if first else usable
    asker = {"purpose": purpose, "organisation": organisation}
    revived = Q(state=Run.State.CANCELLED)
    if purpose in (Purpose.SUBMISSION, Purpose.PREVIEW):
        revived |= ~completion.BLAMED
    if purpose != Purpose.SUBMISSION:
        trusted.exclude(state=Run.State.DONE).update(kept=True)
    completion.requeue(trusted.filter(revived), **asker)
    if run := trusted.first():
        return run
    dispatch.soon()
    return Run.objects.create(
        **content,
        **asker,
        secret_to=secret_to,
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


def rates_asked_for(suite: SuiteVersion, peak: bool) -> list[float]:
    rates = learning_rates(suite, with_peak=peak)
    if peak and len(rates) == 1:
        raise Conflict(f"{suite} lists no peak rates. The members set them by vote.")
    return rates


def fill(submission: Submission, slots: Sequence[reuse.Slot]) -> None:
    """Give it a run for each slot: the one that its quote counted on, if there is one."""
    model, organisation, secret_to = submission.model, submission.organisation, submission.secret_to
    assert model

    def ensure(slot: reuse.Slot) -> Run:
        content = model, slot.task, store.store_protocol(slot.protocol), slot.seed
        return ensure_run(*content, submission.purpose, organisation, secret_to=secret_to)

    found: Sequence[Run | None] = [None] * len(slots)
    if organisation:
        found = reuse.known_runs(organisation, model, slots, held=submission.is_held)
    submission.runs.add(*(run or ensure(slot) for slot, run in zip(slots, found, strict=True)))


@global_lock()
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
        secret_to=original.secret_to,
        purpose=Purpose.AUDIT,
        **independent_of(original, not_by),
    )


def independent_of(run: Run, others: Collection[int] = ()) -> dict[str, list[int]]:
    """Who may not repeat it: these workers, any that had a hand in it, and all that are owned by
    the bloc of one of those, or of the run's submitter.
    """
    workers = Worker.objects.filter(pk__in={*run.hands(), *others}).select_related("organisation")
    blocs = {each.bloc for each in (*workers, run.organisation) if each}
    return {
        "not_by": sorted(worker.pk for worker in workers),
        "not_by_blocs": sorted(filter(None, blocs)),
    }


def job_for(run: Run) -> Job:
    frozen = run.task.spec
    data = JobData(questions=run.questions)
    if run.mode == Run.Mode.TRAIN:
        splits = frozen.snapshots
        data = JobData(questions=run.questions, train=splits.train, validation=splits.validation)
    stored = run.original.adapter if run.original and run.mode == Run.Mode.RETEST else ""
    repeat = None
    if run.original:
        assert run.original.procedure
        repeat = Repeat.of(run.original.report, frozen.definition.scoring, run.original.procedure)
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
