"""A preview's way from request to forecast: select items, have them tested, estimate.

The arithmetic takes seconds, so it is done outside the lock, and kept only if the preview has not
moved on meanwhile.
"""

from collections.abc import Callable

from django.db.models import Exists, OuterRef, QuerySet
from django.utils import timezone
from numpy.random import default_rng

from consortium.core.lock import global_lock
from consortium.members import mail, retries
from consortium.previews import cost, pools, record
from consortium.previews.models import OPEN, Preview, TaskEstimate
from consortium.results.models import Reference
from consortium.runs.models import Purpose, Run
from consortium.runs.submissions import completion, planning
from consortium.spec.errors import Refusal, Unavailable
from consortium.spec.grading import Grades
from consortium.stats.estimates import texts
from consortium.stats.estimates.answers import Answers
from consortium.stats.estimates.estimator import Estimate, Estimator
from consortium.stats.estimates.forecast import forecast
from consortium.stats.estimates.plans import MethodName, Plan
from consortium.suites.models import Task

State = Preview.State
ITEMS = 100


def advance() -> None:
    """The tick's step. It takes one preview through each stage, so as not to hold up the rest."""
    runs = Run.objects.filter(estimates__preview=OuterRef("pk"))
    ended = ~Exists(runs.exclude(state=Run.State.DONE)) | Exists(runs.filter(state="failed"))
    _first("Selecting a preview's items", Preview.objects.filter(state=State.SELECTING), _select)
    _first("Concluding a preview", Preview.objects.filter(ended, state=State.TESTING), _conclude)
    record.match_results()


def end(preview: Preview, state: State) -> None:
    """Close a preview, and stop those of its runs that no other is waiting for."""
    preview.state, preview.finished_at = state, timezone.now()
    preview.save()
    own = Run.objects.filter(pk__in=preview.estimates.values("run"))
    completion.stop_runs(own.exclude(estimates__preview__state__in=OPEN))


def _first(work: str, previews: QuerySet[Preview], stage: Callable[[Preview], None]) -> None:
    def take_through(preview: Preview) -> None:
        try:
            stage(preview)
        except Unavailable:
            raise  # It will pass, so the preview is only put off.
        except Refusal as refusal:
            _fail(preview, Run.Fault.INFRASTRUCTURE, str(refusal))

    retries.each(work, previews.order_by("created_at"), take_through, most=1)


def _select(preview: Preview) -> None:
    protocol = preview.suite.protocol
    plans = {task: _plan(preview, task) for task in preview.suite.ordered_tasks()}
    subsets = {task: [int(item) for item in plan.items] for task, plan in plans.items()}
    questions = {task: planning.questions_for(task, subset) for task, subset in subsets.items()}
    with global_lock():
        if not _as_read(preview).update(state=State.TESTING):
            return
        secret_to = preview.organisation if _is_secret(preview) else None
        for task, plan in plans.items():
            run = planning.ensure_run(
                preview.model,
                task,
                protocol,
                protocol.spec.seeds[0],
                Purpose.PREVIEW,
                preview.organisation,
                mode=Run.Mode.DIRECT,
                subset=subsets[task],
                questions=questions[task],
                secret_to=secret_to,
            )
            preview.estimates.create(task=task, run=run, plan=plan.to_json())


def _is_secret(preview: Preview) -> bool:
    """Its model is private, or its own organisation holds a result of it."""
    own = preview.organisation.submissions.filter(model__weights=preview.model.weights)
    return not preview.model.is_public or any(each.is_held for each in own)


def _plan(preview: Preview, task: Task) -> Plan:
    method: MethodName = "auto" if task.spec.definition.scoring.right_or_wrong else "random"
    estimator = Estimator(pools.pool_for(preview, task), method)
    return estimator.select(min(ITEMS, task.spec.sizes.test), default_rng())


def _conclude(preview: Preview) -> None:
    rows = list(preview.estimates.select_related("task", "run__grading"))
    if failed := [row.run for row in rows if row.run.state == Run.State.FAILED]:
        run = max(failed, key=lambda each: each.is_models_fault)
        fault = Run.Fault.MODEL if run.is_models_fault else Run.Fault.INFRASTRUCTURE
        _fail(preview, fault, f"{run.task}: {run.cause}")
        return
    estimates = {row.task.name: _estimate(preview, row) for row in rows}
    published = pools.published_models(preview)
    preview.learned_from = len(published)
    reference = Reference.objects.filter(suite=preview.suite).first()
    if made := reference and forecast(estimates, published, reference.scores, preview.suite.floor):
        preview.ratio, preview.low, preview.high = made.ratio, made.low, made.high
        preview.extrapolated, preview.held_out_error = made.extrapolated, made.held_out_error
    preview.seconds, preview.full_seconds = cost.device_seconds(preview)
    with global_lock():
        if _as_read(preview).exists():
            for row in rows:
                row.save()
            end(preview, State.FINISHED)
            _write(preview, "is ready", "It is an estimate, and only your organisation sees it.")


def _estimate(preview: Preview, row: TaskEstimate) -> Estimate:
    assert row.run.grading
    plan, pool = Plan.model_validate(row.plan), pools.pool_for(preview, row.task)
    grades = row.run.grading.marks
    if row.task.spec.definition.scoring.right_or_wrong:
        answers = Answers((str(preview),), plan.items, pools.from_grades(grades)[None])
        [estimate] = Estimator(pool, plan.method).predict(plan, answers)
    else:
        estimate = texts.from_sample(str(preview), Grades.decode(grades), len(pool.items))
    row.score, row.low, row.high = estimate.score, estimate.low, estimate.high
    row.cautions, row.pool_size = list(estimate.cautions), len(pool.models)
    return estimate


@global_lock()
def _fail(preview: Preview, fault: str, cause: str) -> None:
    if _as_read(preview).exists():
        preview.fault, preview.cause = fault, cause
        end(preview, State.FAILED)
        ours = "\n\nThe fault is ours and has cost you no quota. You can ask again."
        _write(preview, "has failed", cause if fault == Run.Fault.MODEL else cause + ours)


def _as_read(preview: Preview) -> QuerySet[Preview]:
    return Preview.objects.filter(pk=preview.pk, state=preview.state)


def _write(preview: Preview, what: str, body: str) -> None:
    subject = f"The preview of {preview} {what}"
    mail.notify([preview.organisation], subject, body, f"/previews/{preview.pk}/")
