"""A run's report: graded here on the server, stored whole, and read back."""

from functools import partial
from typing import Any, NamedTuple

from django.db import transaction
from django.utils import timezone

from consortium.core import blobs
from consortium.runs.models import Grading, Run, Worker
from consortium.spec import grading, peak
from consortium.spec.bundle.commitments import Commitments
from consortium.spec.items import Item
from consortium.spec.report import Report
from consortium.suites import sealing, store
from consortium.suites.sealing import SERVER


def tested_items(run: Run, reader: sealing.Reader = None) -> list[Item]:
    test = store.items(run.task, "test", reader)
    return test if run.subset is None else [test[index] for index in run.subset]


def report_of(run: Run, reader: sealing.Reader = None) -> Report:
    sealing.admit(reader, run.task, "a model's outputs")
    return Report.model_validate_json(blobs.read(run.report))


def validation_score(grading: Grading) -> float:
    noted = grading.validation_score
    return (peak.validation_score(report_of(grading.run, SERVER)) or 0) if noted is None else noted


class Graded(NamedTuple):
    """A report that is stored and graded, so that keeping it takes only a few writes."""

    report: Report
    digest: str
    values: dict[str, Any]


def grade(run: Run, report: Report) -> Grading:
    """The report's grading under today's grader."""
    return _grading(run, _values(run, report))


def prepare(run: Run, report: Report) -> Graded:
    values = _values(run, report)
    return Graded(report, blobs.store(report.to_bytes()), values)


@transaction.atomic
def keep(run: Run, graded: Graded, worker: Worker) -> None:
    report = graded.report
    run.grading, run.report = _grading(run, graded.values), graded.digest
    run.adapter = report.adapter or ""
    run.seconds = sum(report.seconds.values())
    run.release = report.environment.release or ""
    run.procedure = report.environment.followed
    run.worker, run.state, run.finished_at = worker, Run.State.DONE, timezone.now()
    run.save()


def finish(run: Run, report: Report, worker: Worker) -> None:
    keep(run, prepare(run, report), worker)


def _grading(run: Run, values: dict[str, Any]) -> Grading:
    version = grading.GRADER_VERSION
    return Grading.objects.get_or_create(run=run, grader_version=version, defaults=values)[0]


def _values(run: Run, report: Report) -> dict[str, Any]:
    scoring, items = run.task.spec.definition.scoring, tested_items(run, SERVER)
    graded = partial(grading.grade, scoring, items, version=grading.GRADER_VERSION)
    direct = graded(report.direct)
    trained = direct if report.trained is None else graded(report.trained)
    sealed = run.task.is_sealed and run.mode == Run.Mode.TRAIN and not run.original_id
    return {
        "score": trained.score,
        "direct_score": direct.score,
        "marks": trained.encode(),
        "direct_marks": direct.encode(),
        "metrics": trained.metrics,
        "direct_metrics": direct.metrics,
        "validation_score": peak.validation_score(report),
        "commitments": (
            blobs.store(Commitments.of(scoring, items, report).to_bytes()) if sealed else ""
        ),
    }
